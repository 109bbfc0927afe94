"""The static rules, the deep check, and what generated files save a task over dag-factory."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import COMPOSERKIT, Timing, measure, precompile, print_table
from composerkit.definitions import Project
from composerkit.operations.check.venv import venv_for
from tests.support.offline import OFFLINE

RUNS = 3
FILES = 1000
AIRFLOWS = {"2.11.2": "airflow.operators.bash", "3.3.1": "airflow.providers.standard.operators.bash"}

TEMPLATE = '''\
"""Loads the {{ name }} table."""

from datetime import datetime, timedelta

from airflow import DAG
from MODULE import BashOperator

with DAG(
    {{ name }},
    schedule={{ schedule }},
    start_date=datetime(2026, 1, 1),
    catchup=False,
    default_args={"owner": "analytics", "retries": 2, "retry_delay": timedelta(minutes=5)},
):
{%- for step in range(steps) %}
    step_{{ step }} = BashOperator(
        task_id="step_{{ step }}",
        bash_command="load --table {{ name }} --part {{ step }} --day {% raw %}{{ ds }}{% endraw %}",
        env={"TABLE": {{ name }}},
    )
{%- endfor %}
{%- for step in range(1, steps) %}
    step_{{ step - 1 }} >> step_{{ step }}
{%- endfor %}
'''
# What most repositories hold: functions, a shared module, a template file, and a plugin's macro.
HEAD = """\
from datetime import datetime

from airflow import DAG
from OPERATORS.bash import BashOperator
from OPERATORS.python import PythonOperator
from DECORATORS import task

from common.defaults import default_args, table_name

TABLE = table_name("NAME")
"""
WITH_DAG = """\
with DAG("NAME", schedule="CRON", start_date=datetime(2026, 1, 1), catchup=False, default_args=default_args("NAME")):"""
TYPICAL = [
    f"""{HEAD}
{WITH_DAG}
    @task
    def extract(day):
        return [{{"table": TABLE, "day": day, "part": part}} for part in range(3)]

    @task
    def count(rows):
        print(len(rows), "rows of", TABLE)

    count(extract("{{{{ ds }}}}")) >> BashOperator(task_id="load", bash_command="load NAME --part 0")
""",
    f"""{HEAD}
def export(table, **context):
    import json

    return json.dumps({{"table": table.upper(), "day": context["ds"]}})

{WITH_DAG}
    first = BashOperator(task_id="wait", bash_command="wait NAME --part 0 --day {{{{ macros.team.quoted(ds) }}}}")
    second = PythonOperator(task_id="export", python_callable=export, op_kwargs={{"table": TABLE}})
    first >> second >> BashOperator(task_id="done", bash_command="touch {{{{ run_id }}}}")
""",
    f"""{HEAD}from common.warehouse import Query

{WITH_DAG}
    steps = [Query(task_id=name, sql=f"sql/{{name}}.sql", params={{"table": TABLE}}) for name in ("NAME", "merge")]
    steps[0] >> steps[1] >> BashOperator(task_id="load", bash_command="load NAME --part 0 --day {{{{ ds }}}}")
""",
]
SHARED = {
    "dags/common/__init__.py": "",
    "dags/common/defaults.py": """\
import os
from datetime import timedelta

def default_args(name):
    return {"owner": name.partition("_")[0], "retries": 2, "retry_delay": timedelta(minutes=5)}

def table_name(name):
    return ".".join([os.environ.get("DATASET", "analytics"), name.lower()])
""",
    "dags/common/warehouse.py": """\
from airflow.models.baseoperator import BaseOperator

class Query(BaseOperator):
    template_fields, template_ext = ("sql",), (".sql",)

    def __init__(self, sql, **options):
        super().__init__(**options)
        self.sql = sql

    def execute(self, context):
        self.log.info(self.sql)
""",
    "dags/sql/merge.sql": "merge {{ params.table }} using staged on day = '{{ ds }}' when matched then delete",
    "plugins/team.py": """\
from airflow.plugins_manager import AirflowPlugin

def quoted(text):
    return f"'{text}'"

class Team(AirflowPlugin):
    name, macros = "team", [quoted]
""",
}
# What a worker does before a task: load the file that holds its DAG.
LOAD = """
import sys
try:
    from airflow.dag_processing.dagbag import DagBag
except ImportError:
    from airflow.models.dagbag import DagBag
bag = DagBag(sys.argv[1])
assert len(bag.dags) == int(sys.argv[2]), bag.import_errors
"""
PARSE = "import ast, pathlib\nfor path in pathlib.Path('dags').glob('*.py'): ast.parse(path.read_bytes())"


def make_project(root: Path, airflow: str, steps: list[int]) -> None:
    """One generated DAG file for each number of tasks."""
    sets = (f'- {{name: table_{n}, schedule: "{n % 60} {n % 24} * * *", steps: {c}}}\n' for n, c in enumerate(steps))
    generator = '{template: dag.py.j2, parameters: tables.yaml, to: "dags/{{ name }}.py"}'
    write(root / "environments/local.yaml", f"owner: bench\nairflow: {airflow}\nbucket: ./b\ngenerate: [{generator}]")
    write(root / "dag.py.j2", TEMPLATE.replace("MODULE", AIRFLOWS[airflow]))
    write(root / "tables.yaml", "".join(sets))
    subprocess.run([*COMPOSERKIT, "generate", "-C", root], check=True, capture_output=True)


def make_plain(root: Path, airflow: str) -> None:
    make_project(root, airflow, [3] * FILES)


def make_typical(root: Path, airflow: str) -> None:
    write(root / "environments/local.yaml", f"owner: bench\nairflow: {airflow}\nbucket: ./b\n")
    words = {"OPERATORS": AIRFLOWS[airflow].removesuffix(".bash")}
    words["DECORATORS"] = "airflow.decorators" if airflow < "3" else "airflow.sdk"
    for name, text in SHARED.items():
        write(root / name, text)
    for number in range(FILES):
        name, text = f"table_{number}", TYPICAL[number % len(TYPICAL)]
        for word, value in (words | {"NAME": name, "CRON": f"{number % 60} {number % 24} * * *"}).items():
            text = text.replace(word, value)
        write(root / f"dags/{name}.py", text)
        if "Query" in text:
            write(root / f"dags/sql/{name}.sql", f"select * from raw.{name} where day = '{{{{ ds }}}}'")


PROJECTS = {"typical": make_typical, "plain": make_plain}


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def best(command: list[object], **options) -> Timing:
    return min(measure(command, **options) for _ in range(RUNS))


def loader(root: Path, dags: Path):
    python = venv_for(Project(root).load("local")).python
    environ = {"AIRFLOW_HOME": str(root / "home"), "AIRFLOW__CORE__DAGS_FOLDER": str(dags)}
    environ |= {"AIRFLOW__CORE__LOAD_EXAMPLES": "False", "AIRFLOW__CORE__PLUGINS_FOLDER": str(root / "plugins")}
    environ |= {"PYTHONPATH": str(dags)}  # Airflow 3 leaves that to its DAG processor
    return lambda file, count: measure([python, "-c", LOAD, file, count], env=environ)


def static_rules(root: Path) -> dict[str, Timing]:
    dice = random.Random(1)
    make_project(root, "2.11.2", [min(int(dice.lognormvariate(2.1, 0.7)) + 1, 100) for _ in range(1000)])
    return {
        "composerkit check": best([*COMPOSERKIT, "check"], cwd=root),
        "Python's parser alone": best([sys.executable, "-c", PARSE], cwd=root),
    }


def deep_check(root: Path, airflow: str, kind: str) -> dict[str, dict[str, Timing]]:
    PROJECTS[kind](root, airflow)
    command, edited = [*COMPOSERKIT, "check", "--deep"], root / "dags/table_0.py"
    load, original = loader(root, root / "dags"), edited.read_text(encoding="utf-8")

    def edit() -> None:
        write(edited, original.replace("--part 0", f"--part {random.getrandbits(32)}"))

    def after_an_edit() -> Timing:
        edit()
        return measure(command, cwd=root)

    load(edited, 1)  # so that neither side compiles Airflow
    # A variable that no earlier run had, so that nothing is kept for it.
    write(root / "environments/base.yaml", f"env: {{RUN_{random.getrandbits(64)}: cold}}")
    ours = {"cold": measure(command, cwd=root)}
    peer = min(load(root / "dags", FILES) for _ in range(2))
    ours |= {"unchanged": best(command, cwd=root), "one edited file": min(after_an_edit() for _ in range(2))}
    ours["a save under --watch"] = watched([*command, "--watch", "--json"], root, edit)
    return {
        f"Deep check, {FILES:,} {kind} files, Airflow {airflow}, {case}": {"composerkit": timing, "One DagBag": peer}
        for case, timing in ours.items()
    }


def diff(root: Path, airflow: str, kind: str) -> dict[str, dict[str, Timing]]:
    """With the results of the other files kept."""
    PROJECTS[kind](root, airflow)
    for words in ("init -q", "add -A", "-c user.name=b -c user.email=b@example.org commit -qm All"):
        subprocess.run(["git", *words.split()], cwd=root, check=True)
    measure([*COMPOSERKIT, "sync", "local"], cwd=root)
    measure([*COMPOSERKIT, "diff", "local"], cwd=root)
    edited = root / "dags/table_0.py"
    load, original = loader(root, root / "dags"), edited.read_text(encoding="utf-8")

    def after_an_edit(*flags: str) -> Timing:
        write(edited, original.replace("--part 0", f"--part {random.getrandbits(32)}"))
        return measure([*COMPOSERKIT, "diff", "local", *flags], cwd=root)

    peer = min(load(root / "dags", FILES) for _ in range(RUNS))
    sides = {"the live release": (), "a commit": ("--base", "HEAD")}
    return {
        f"Diff of one edit in {FILES:,} {kind} files, Airflow {airflow}, against {side}": {
            "composerkit": min(after_an_edit(*flags) for _ in range(RUNS)),
            "One DagBag": peer,
        }
        for side, flags in sides.items()
    }


def watched(command: list[str], root: Path, edit: Callable[[], None]) -> Timing:
    """From the save to the result's line."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=root, env=os.environ | OFFLINE, **pipes) as process:
        timings = []
        for _ in range(RUNS + 1):  # the first line comes unasked
            started = time.perf_counter()
            if timings:
                edit()
            assert json.loads(process.stdout.readline())["errors"] == 0
            timings.append(Timing(time.perf_counter() - started))
            time.sleep(0.3)
        process.terminate()
    return min(timings[1:])


def task_start(root: Path, airflow: str) -> dict[str, Timing]:
    make_project(root, airflow, [3])
    factory = root / "factory"
    write(factory / "load.py", "import airflow\nfrom dagfactory import load_yaml_dags\nload_yaml_dags(globals())")
    for number in range(300):
        task = f"operator: {AIRFLOWS[airflow]}.BashOperator, bash_command: load, env: {{TABLE: t}}"
        tasks = f"a: {{{task}}}, b: {{{task}, dependencies: [a]}}, c: {{{task}, dependencies: [b]}}"
        text = f"table_{number}: {{schedule: '@daily', start_date: 2026-01-01, catchup: false, tasks: {{{tasks}}}}}"
        write(factory / f"table_{number}.yml", text)
    write(root / "requirements.txt", "dag-factory==1.1.0")
    write(root / "environments/base.yaml", "requirements: requirements.txt")
    load = loader(root, factory)
    rounds = [(load(root / "dags/table_0.py", 1), load(factory / "load.py", 300)) for _ in range(RUNS + 1)]
    return dict(zip(("A generated file", "dag-factory"), map(min, zip(*rounds, strict=True)), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deep", action="store_true", help="only the deep check")
    parser.add_argument("--diff", action="store_true", help="only the diff")
    parser.add_argument("--airflow", choices=AIRFLOWS, help="only this version")
    parser.add_argument("--files", choices=PROJECTS, help="only this kind of file, in the deep check and the diff")
    args = parser.parse_args()
    precompile()
    with tempfile.TemporaryDirectory() as folder:
        is_whole = not (args.deep or args.diff)
        cases = {"Static rules, 1,000 DAG files": static_rules(Path(folder, "static"))} if is_whole else {}
        for airflow in [args.airflow] if args.airflow else AIRFLOWS:
            for kind in [args.files] if args.files else PROJECTS:
                if is_whole or args.deep:
                    cases |= deep_check(Path(folder, f"{airflow}-{kind}"), airflow, kind)
                if is_whole or args.diff:
                    cases |= diff(Path(folder, f"{airflow}-{kind}-diff"), airflow, kind)
            if is_whole:
                cases[f"A task's start, 300 DAGs, Airflow {airflow}"] = task_start(
                    Path(folder, f"{airflow}-task"), airflow
                )
    print_table("DAG checks", cases)


if __name__ == "__main__":
    main()
