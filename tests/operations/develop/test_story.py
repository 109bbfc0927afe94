"""A day's work on real Airflow, in a project whose folders are not named as the bucket's."""

import json
import subprocess
from importlib.resources import files

import pytest
import yaml

from composerkit.airflow.rest.records import Pool
from composerkit.definitions import Project
from composerkit.operations.check.imports import probe
from composerkit.sources.scan import scan
from tests.support.airflow import IMAGES, LIMIT, LoggedIn, Up, dag_file
from tests.support.fakes.fake_composer import FakeComposer

pytestmark = pytest.mark.slow

FROM_INIT = "templates/project/tests/test_dags.py.tmpl"
PASSWORD = 'p@ss/"wörd"-91'
SALES = """
    import os
    from datetime import datetime

    from airflow.decorators import dag, task
    from airflow.hooks.base import BaseHook
    from airflow.models import Variable
    from shared.maths import share

    @dag(schedule=None, start_date=datetime(2026, 1, 1))
    def sales():
        @task(pool="warehouse")
        def read(ds=None):
            with open("/home/airflow/gcs/dags/shared/maths.py") as mounted:
                assert "share" in mounted.read()
            warehouse = BaseHook.get_connection("warehouse")
            assert len(warehouse.password) == 14
            print("saw", ds, Variable.get("region"), os.environ["TEAM"], warehouse.host)
            return [1, 2]

        @task
        def each(number):
            return number

        @task
        def result(dag_run=None):
            return share(dag_run.conf.get("parts", 0))

        @task(trigger_rule="all_done")
        def clean():
            pass

        @task
        def announce():
            pass

        each.expand(number=read()) >> result() >> [clean(), announce()]

    sales()
"""
NIGHTLY = dag_file("nightly", "1", "from datetime import datetime").replace(
    "schedule=None", 'schedule="@daily", start_date=datetime(2026, 1, 1), catchup=False'
)
TESTS = """
    import pytest
    from airflow.models import Pool, Variable
    from helper import ANSWER
    from shared.maths import share

    def test_share():
        assert (share(2), ANSWER, Variable.get("region")) == (6, 42, "north")
        assert share.__code__.co_filename.endswith("lib/maths.py")
        assert Pool.get_pool("warehouse").slots == 2

    def test_skipped():
        pytest.skip()
"""
OBJECTS = """
protected: true
pools: {warehouse: 2}
connections: {warehouse: {conn_type: generic, host: db.invalid, login: me, password: "${env:WAREHOUSE_PASSWORD}"}}
"""


def spawned(project, *args, code=0, typed=""):
    """For commands whose child writes to the terminal."""
    process = project.spawn(*args, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    out, err = process.communicate(typed, LIMIT)
    assert process.returncode == code, out + err
    return out, err


@pytest.mark.parametrize("version", ["2.11", "3.3"])
def test_a_dag_is_tested_run_deployed_fails_is_understood_fixed_and_retried(project, version, gcs_server, monkeypatch):
    project.commit(
        {
            ".gitignore": ".env\n.composerkit/\n.pytest_cache/\n__pycache__/\n",
            ".env": f"WAREHOUSE_PASSWORD='{PASSWORD}'\n",
            "environments/base.yaml": f"""
                owner: analytics
                image: {IMAGES[version]}
                sources: [{{from: flows, to: dags}}, {{from: lib, to: dags/shared}}, {{from: extras, to: plugins}}]
                env: {{TEAM: data}}
                variables: {{region: north}}
            """,
            "environments/prod.yaml": f"bucket: {project.bucket}\nairflow_url: http://127.0.0.1:9{OBJECTS}",
            "flows/sales.py": SALES,
            "flows/nightly.py": NIGHTLY,
            "lib/maths.py": "def share(parts):\n    return 12 // parts\n",
            "extras/helper.py": "ANSWER = 42\n",
            "tests/test_maths.py": TESTS,
            "tests/test_dags.py": (files("composerkit.scaffold") / FROM_INIT).read_text(),
        }
    )
    it_is_tested(project)
    it_is_run(project)

    # `up` stands for a team's own Airflow: prod reaches it only by its address and its bucket.
    project.run("sync", "local")
    with Up(project, "--no-watch") as up:
        monkeypatch.setenv("COMPOSERKIT_AIRFLOW_USER", up.ready["user"])
        monkeypatch.setenv("COMPOSERKIT_AIRFLOW_PASSWORD", up.ready["password"])
        project.commit({"environments/prod.yaml": f"bucket: {project.bucket}\nairflow_url: {up.url}{OBJECTS}"})
        up.api.set_pool(Pool(name="by_hand", slots=3, description="Ann's", include_deferred=False))
        up.api.set_connection("by_hand", {"conn_type": "ftp", "host": "files", "login": "ann", "password": "hunter2"})
        up.api.set_variable("by_hand", "kept")

        it_is_deployed(project, up)
        it_fails_and_is_understood(project)
        it_is_fixed_and_retried(project, up)
        with FakeComposer(gcs_server.endpoint) as composer, LoggedIn(up.api) as proxy:
            monkeypatch.setenv("COMPOSERKIT_COMPOSER_ENDPOINT", composer.endpoint)
            monkeypatch.setenv("STORAGE_EMULATOR_HOST", gcs_server.endpoint)
            composer.airflow_uri = proxy.endpoint
            composer.add("old", IMAGES[version])
            its_objects_are_imported(project, up)
        only_what_was_declared_is_removed(project, up)

    stored = [path.read_bytes() for path in project.bucket.rglob("*") if path.is_file()]
    assert not any(b"p@ss" in content for content in stored)


def it_is_tested(project):
    assert "2 passed" in spawned(project, "test", "prod")[0]
    assert "No test ran" in spawned(project, "test", "prod", "--", "-k", "skipped", code=1)[1]
    python = project.root / ".composerkit/prod/venv/bin/python"
    subprocess.run([python, "-c", "import shared.maths, helper, pytest, jinja2"], check=True)


def it_is_run(project):
    run = ("run", "prod", "sales", "--yes")
    project.write({"flows/other.py": f"# airflow dag\nopen({str(project.root / 'loaded')!r}, 'w')\n"})
    project.write({"flows/sales.py": SALES.replace("schedule=None", "schedule=None, default_args={'retries': 3}")})
    typed = "p f'parts is {parts}'\nc\n"
    out, err = spawned(project, *run, "--date", "2026-03-04", "--pdb", "--json", code=1, typed=typed)
    tasks = {(task["task"], task["map_index"]): task for task in json.loads(out)["tasks"]}
    assert [tasks[key]["state"] for key in [("read", -1), ("each", 0), ("each", 1)]] == ["success"] * 3, err
    failed = tasks["result", -1]
    assert (failed["state"], failed["place"], failed["source"]) == ("failed", "lib/maths.py:2", "return 12 // parts")
    assert err.count("saw 2026-03-04 north data db.invalid") == 1
    assert f"{project.root}/lib/maths.py(2)" in err
    assert "parts is 0" in err

    out, _ = spawned(project, *run, "result", "--conf", '{"parts": 3}')
    assert out.endswith("result: success\n")
    assert out.count("Returned value was: 4") == 1
    assert "north data" not in out
    assert "DagRun Finished" not in out
    assert not (project.root / "loaded").exists()
    assert "Nothing ran" in spawned(project, *run, "--date", "2020-01-01", code=1)[1]
    project.write({"flows/other.py": None, "flows/sales.py": SALES})


def actions(project):
    steps = project.json("env", "plan", "prod")["steps"]
    return {(step["kind"], change["name"]): change["action"] for step in steps for change in step["changes"]}


def deploy(project, *flags):
    said = project.run("deploy", "prod", "--yes", "--json", "--copy-delay", 1, "--timeout", LIMIT, *flags)
    assert "p@ss" not in said.output
    return json.loads(said.stdout)["result"]


def it_is_deployed(project, up):
    project.run("deploy", "local", "--skip-deep-check")  # only `up` can show that the plugin and the settings arrived
    assert actions(project) == {("pools", "warehouse"): "add", ("connections", "warehouse"): "add"}
    project.commit({"flows/sales.py": SALES + "    # Reviewed.\n"})
    assert deploy(project) == "live"
    project.run("env", "plan", "prod", "--exit-code")
    assert up.api.dag("nightly").paused
    assert not up.runs("nightly")


def it_fails_and_is_understood(project):
    cause = ["lib/maths.py:2 in share", "return 12 // parts", "ZeroDivisionError: integer division or modulo by zero"]
    assert "Did you mean `sales`?" in project.run("trigger", "prod", "slaes", "--yes", exit_code=1).stderr
    failed = project.run("trigger", "prod", "sales", "--yes", "--unpause", "--timeout", LIMIT, exit_code=1)
    assert "\n".join(cause) in "\n".join(line.strip() for line in failed.stderr.splitlines())
    order = [line.split()[0] for line in failed.stdout.splitlines()[1:7]]
    assert order == ["read", "each[0]", "each[1]", "result", "announce", "clean"]
    assert "Failed: sales (1)" in project.run("status", "prod").stdout
    assert [line.strip() for line in project.run("status", "prod", "sales").stdout.splitlines()[-3:]] == cause
    assert "north data db.invalid" in project.run("logs", "read", "prod", "--dag", "sales", "--task", "read").stdout


def it_is_fixed_and_retried(project, up):
    project.commit({"lib/maths.py": "def share(parts):\n    return 12 // parts if parts else 7\n"})
    assert deploy(project, "--skip-deep-check") == ("live" if up.api.major == 3 else "unverified")  # it is a module
    retried = project.json("retry", "prod", "sales", "--yes", "--timeout", LIMIT)
    assert (retried["run"]["state"], up.returned(retried["run"])) == ("success", "7")
    tries = {task["task_id"]: task["try_number"] for task in retried["tasks"]}
    assert tries == {"read": 1, "each": 1, "result": 2, "clean": 2, "announce": 1}
    assert project.json("pause", "prod", "*", "--yes")["dags"] == ["sales"]
    assert up.api.dag("sales").paused


def its_objects_are_imported(project, up):
    up.api.set_variable("region", "south")
    said = project.run("env", "import", "old", "--project", "acme", "--location", "europe-west1").output
    text = (project.root / "environments/old.yaml").read_text()
    imported = yaml.safe_load(text)
    assert imported["pools"] == {"by_hand": {"slots": 3, "description": "Ann's"}, "warehouse": 2}
    by_hand = {"conn_type": "ftp", "host": "files", "login": "ann", "password": "${env:BY_HAND_PASSWORD}"}
    assert imported["connections"]["by_hand"] == by_hand
    assert imported["connections"]["warehouse"]["password"] == "${env:WAREHOUSE_PASSWORD}"
    assert imported["variables"] == {"region": "south"}
    assert "Left out the Variables by_hand" in said
    assert not any(secret in said + text for secret in ("hunter2", "p@ss"))
    project.git("clean", "-fq", "environments")


def only_what_was_declared_is_removed(project, up):
    definition = f"bucket: {project.bucket}\nairflow_url: {up.url}\nprotected: true\nvariables: {{size: 5}}"
    project.commit({"environments/prod.yaml": definition})
    removed = dict.fromkeys([("pools", "warehouse"), ("connections", "warehouse")], "remove")
    assert actions(project) == removed | {("variables", "region"): "change", ("variables", "size"): "add"}
    project.run("env", "apply", "prod", "--yes", "--prune")
    assert {pool.name for pool in up.api.pools()} == {"default_pool", "by_hand"}
    assert {"by_hand", "warehouse"}.intersection(up.api.connection_ids()) == {"by_hand"}
    assert up.api.variables() == {"region": "north", "size": "5", "by_hand": "kept"}
    assert actions(project) == {}


SURROUNDINGS = """
import os
from pathlib import Path
from airflow.hooks.base import BaseHook
from airflow.models import Variable
from helper import TIER

def seen():
    names = [os.environ[name] for name in ("COMPOSER_ENVIRONMENT", "COMPOSER_LOCATION", "TEAM")]
    texts = [Path(root, "rate.txt").read_text() for root in ("/home/airflow/gcs/dags", os.environ["DAGS_FOLDER"])]
    hosts = [BaseHook.get_connection(name).host for name in ("real", "vault")]
    return " ".join([*names, *texts, *hosts, Variable.get("secret"), TIER])

def scratch():
    Path("/home/airflow/gcs/data/out").mkdir(exist_ok=True)
    Path("/home/airflow/gcs/data/out/new.txt").write_text("written")
    Path("/home/airflow/gcs/data/out/new.txt").replace("/home/airflow/gcs/data/out/done.txt")
    return Path("/home/airflow/gcs/data/out/done.txt").read_text()

assert seen() == "airflow-dev europe-west1 data 5 5 real.invalid vault.invalid stood-in gold", seen()
"""


def test_a_dag_sees_the_same_in_the_deep_check_and_under_run_and_up(project):
    project.write(
        {
            "environments/local.yaml": None,
            "environments/dev.yaml": f"""
                image: {IMAGES["2.11"]}
                composer: {{project: acme, location: europe-west1, name: airflow-dev}}
                env: {{TEAM: data}}
                variables: {{tier: gold}}
                connections: {{real: "generic://real.invalid"}}
                stand_ins: {{variables: {{secret: stood-in}}, connections: {{vault: "generic://vault.invalid"}}}}
            """,
            "dags/rate.txt": "5",
            "dags/same.py": dag_file("same", "scratch()", SURROUNDINGS),
            "plugins/helper.py": "from airflow.models import Variable\nTIER = Variable.get('tier')\n",
        }
    )
    checked = probe(env := Project(project.root).load("dev"), scan(env.root, env.sources).files)
    assert (list(checked.dags), [one for one in checked.findings if one.severity == "error"]) == (["same"], [])
    assert "Returned value was: written" in spawned(project, "run", "dev", "same")[0]
    with Up(project, "--real-connections", env="dev") as up:
        assert up.result_of("same") == "written"
        assert (project.root / ".composerkit/dev/nodes/main/current/data/out/done.txt").exists()

        project.write({"dags/slip.py": "import airflow  # a DAG\nimport pandsa\n"})
        up.until(lambda: "dags/slip.py:2 in <module>\n    import pandsa\n  ModuleNotFoundError" in up.output)
        up.until(lambda: "pandsa" in project.run("logs", "read", "dev", "--local", "--severity", "error").stdout)
        project.write({"dags/slip.py": "import airflow  # a DAG\n"})
        up.until(lambda: "dags/slip.py no longer fails to import" in up.output)
        assert "gigabyte" not in up.output


@pytest.mark.parametrize("version", ["2.11", "3.3"])
def test_run_gives_a_task_the_values_that_the_database_would(project, version):
    settings = {
        "variables": {"big": "x" * 140_000, "region": "lower", "REGION": "upper"},
        "connections": {"api": "http://127.0.0.1/?verify=false&timeout=30"},
    }
    seen = "len(V.get('big')), V.get('region'), V.get('REGION'), BaseHook.get_connection('api').extra_dejson"
    imports = "from airflow.models import Variable as V\nfrom airflow.hooks.base import BaseHook"
    base = yaml.safe_dump({"owner": "analytics", "image": IMAGES[version], **settings})
    project.write({"environments/base.yaml": base, "dags/a.py": dag_file("a", f"print('saw', {seen})", imports)})
    said = project.spawn("run", "local", "a").communicate(timeout=LIMIT)[0]
    assert "saw 140000 lower upper {'verify': False, 'timeout': 30}" in said
