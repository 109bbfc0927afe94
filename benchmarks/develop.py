"""The inner loop: `run` against Airflow's own command, `test` against bare pytest, and a save under `up`."""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median_low

from benchmarks.dags import best, make_project, write
from benchmarks.harness import COMPOSERKIT, Timing, measure, precompile, print_table
from composerkit.definitions import Project
from composerkit.operations.check.venv import venv_for
from tests.support.airflow import IMAGES
from tests.support.offline import OFFLINE

FILES = 300
SAVES = 5
AIRFLOWS = {"2.11": "2.11.2", "3.3": "3.3.1"}  # which spelling of the generated files suits each image
TWO_TASKS = """
from pathlib import Path
from airflow.decorators import dag, task

@dag(schedule=None)
def pair():
    @task
    def first():
        return {number}

    @task
    def second(number):
        Path({proof!r}).write_text(str(number))

    second(first())

pair()
"""
TEST = "import table_7\n\ndef test_it_loads():\n    assert table_7.step_1.upstream_task_ids == {'step_0'}\n"


def define(root: Path, airflow: str) -> None:
    write(root / "environments/local.yaml", f"owner: bench\nimage: {IMAGES[airflow]}\nbucket: ./bucket\n")


def without_up(root: Path, airflow: str) -> dict[str, dict[str, Timing]]:
    make_project(root, AIRFLOWS[airflow], [3] * FILES)
    define(root, airflow)
    for path in (root / "dags").iterdir():
        write(path, path.read_text(encoding="utf-8").replace('"load ', '"echo '))
    write(root / "tests/test_table.py", TEST)
    run, test = [*COMPOSERKIT, "run", "local", "table_7", "step_1"], [*COMPOSERKIT, "test"]
    for command in (run, test):  # the first of each installs things
        measure(command, cwd=root)

    venv, home = venv_for(Project(root).load("local")), root / "home"
    home.mkdir()
    shutil.copyfile(venv.path / "empty.db", home / "airflow.db")
    environ = {"AIRFLOW_HOME": str(home), "AIRFLOW__CORE__DAGS_FOLDER": str(root / "dags")}
    environ |= {"AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
    theirs = [venv.bin / "airflow", "tasks", "test", "table_7", "step_1"]
    pytest = [root / ".composerkit/local/venv/bin/python", "-m", "pytest"]
    return {
        f"One task among {FILES} DAG files, Airflow {airflow}": {
            "composerkit run": best(run, cwd=root),
            "airflow tasks test": best(theirs, cwd=root, env=environ),
            "Importing Airflow alone": best([venv.python, "-c", "import airflow.models.dagbag"], env=environ),
        },
        f"One test, Airflow {airflow}": {
            "composerkit test": best(test, cwd=root),
            "pytest": best(pytest, cwd=root, env=environ),
        },
    }


def save_to_run(root: Path, airflow: str, program: list[str]) -> Timing:
    """The median, since each save meets Airflow's loops at another point. `trigger` starts once `up` has synced."""
    proof = root / "proof"
    define(root, airflow)
    write(root / "dags/pair.py", TWO_TASKS.format(number=0, proof=str(proof)))
    trigger, timings = [*program, "trigger", "local", "pair", "--wait"], []
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*program, "up", "--port", "0"], cwd=root, env=os.environ | OFFLINE, **pipes) as up:
        try:
            next(line for line in up.stdout if "Watching for changes" in line)
            measure(trigger, cwd=root)
            for number in range(1, SAVES + 1):
                time.sleep(1 + number / SAVES)
                started = time.perf_counter()
                write(root / "dags/pair.py", TWO_TASKS.format(number=number, proof=str(proof)))
                next(line for line in up.stdout if f"release {number + 1}" in line.lower())
                measure(trigger, cwd=root)
                timings.append(Timing(time.perf_counter() - started))
                assert proof.read_text() == str(number), "the run had the old code"
        finally:
            up.terminate()
            up.communicate()
    return median_low(timings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--airflow", choices=AIRFLOWS, help="only this version")
    parser.add_argument("--only", choices=("run", "up"), help="only `run` and `test`, or only the save")
    parser.add_argument("--beside", metavar="PROGRAM", help="another composerkit to time the save with")
    args = parser.parse_args()
    precompile()
    programs = {"composerkit": COMPOSERKIT} | ({args.beside: [args.beside]} if args.beside else {})
    cases = {}
    with tempfile.TemporaryDirectory() as folder:
        for airflow in [args.airflow] if args.airflow else AIRFLOWS:
            if args.only != "up":
                cases |= without_up(Path(folder, airflow), airflow)
            if args.only != "run":
                cases[f"From a save to a finished run, Airflow {airflow}"] = {
                    name: save_to_run(Path(folder, f"{airflow}-up-{number}"), airflow, program)
                    for number, (name, program) in enumerate(programs.items())
                }
    print_table("The inner loop", cases)


if __name__ == "__main__":
    main()
