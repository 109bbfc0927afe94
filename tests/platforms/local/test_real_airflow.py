"""`up`, `trigger` and `airflow` on real Airflow. Starting it is the cost, so each test is a whole journey."""

import os
import signal
import stat
from pathlib import Path

import psutil
import pytest
import requests

from composerkit.airflow.rest.client import AirflowApi, Login, Rejected
from composerkit.airflow.settings import NO_KEY, airflow_environ
from composerkit.airflow.venvs.venv import Venv
from composerkit.platforms.local.home import Home
from composerkit.platforms.local.processes.servers import start_postgres, start_redis
from composerkit.platforms.local.processes.supervisor import Supervisor
from composerkit.worker.airflow_options import airflow_options
from tests.support.airflow import IMAGES, LIMIT, Up, dag_file
from tests.support.log_files import eventually

pytestmark = pytest.mark.slow

SPANNING = """
    import pathlib, time
    from airflow.decorators import dag, task

    @dag(schedule=None)
    def spanning():
        @task
        def hold(dag_run=None):
            gate = pathlib.Path(dag_run.conf["gate"])
            gate.with_suffix(".reached").touch()
            while not gate.exists():
                time.sleep(0.1)

        @task
        def result():
            from shared import numbers
            return numbers.ANSWER

        hold() >> result()

    spanning()
"""
# Each task waits for the other, and a worker has one slot, so they can only finish on two workers.
MEETING = """
    import os, pathlib, time
    from airflow.decorators import dag, task

    @dag(schedule=None)
    def meeting():
        @task
        def meet(name, dag_run=None):
            place = pathlib.Path(dag_run.conf["place"])
            (place / name).write_text(os.environ["AIRFLOW__CORE__PLUGINS_FOLDER"])
            while len(list(place.iterdir())) < 2:
                time.sleep(0.1)

        meet.expand(name=["a", "b"])

    meeting()
"""
EAGER = dag_file("eager", "1", "from datetime import datetime").replace(
    "schedule=None", 'schedule="@daily", start_date=datetime(2026, 1, 1), is_paused_upon_creation=False'
)
ANSWER = dag_file("answer", "numbers.ANSWER", "from shared import numbers")
ON_COMPOSER = dag_file(
    "on_composer",
    "SEEN",
    "import os\nfrom airflow.hooks.base import BaseHook\n"
    "KEY = BaseHook.get_connection('google_cloud_default').extra_dejson.get('key_path')\n"
    "SEEN = f\"{os.environ['GOOGLE_CLOUD_PROJECT']} {os.environ['GCS_BUCKET']} {KEY}\"",
)


def answer(number):
    return {"dags/shared/numbers.py": f"ANSWER = {number}\n"}


def define(project, airflow, more=""):
    project.write({"environments/base.yaml": f"owner: analytics\nimage: {IMAGES[airflow]}\n{more}"})


def assert_only_on_loopback(up):
    listening = set()
    for process in up.processes():
        try:
            listening |= {one.laddr.ip for one in process.net_connections() if one.status == psutil.CONN_LISTEN}
        except psutil.Error:
            continue
    assert listening == {"127.0.0.1"}


def assert_two_workers_have_their_own_folders(up, place):
    place.mkdir()
    up.trigger("meeting", "--timeout", LIMIT, "--conf", f'{{"place": "{place}"}}')
    nodes = up.project.root / ".composerkit" / up.env / "nodes"
    assert {file.read_text() for file in place.iterdir()} == {f"{nodes}/worker-{n}/current/plugins" for n in (1, 2)}


@pytest.mark.parametrize("airflow", ["2.11", "3.3"])
def test_a_save_changes_the_result_and_a_rollback_changes_it_back(project, airflow, capfd):
    more = ", ".join(f"v{number}: 1" for number in range(8))  # written at once, they would deadlock Airflow 3
    variables = f"variables: {{batch: 500, {more}}}\n"
    define(project, airflow, variables + "env: {TEAM: '${env:WHO}'}\noverrides: {core-parallelism: 3}\n")
    settings = "f\"{Variable.get('batch')} {os.environ['TEAM']} {conf.get('core', 'parallelism')} {extra.NAME}\""
    imports = "import os, extra\nfrom airflow.models import Variable\nfrom airflow.configuration import conf"
    project.write(
        answer(1)
        | {
            "dags/answer.py": ANSWER,
            "plugins/extra.py": "NAME = 'old'\n",
            "dags/failing.py": dag_file("failing", "1 / 0"),
        }
        | {
            "dags/settings_dag.py": dag_file("settings", settings, imports),
            "dags/broken.py": "import airflow\nno_dag\n",
        }
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("GOOGLE_CLOUD_PROJECT", raising=False)
        patch.setenv("WHO", "secret-team")
        patch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "postgresql://127.0.0.1:9/another-airflow")
        with Up(project) as up:
            assert up.result_of("answer") == "1"
            project.write(answer(2))
            up.until(lambda: project.json("status", "local")["owners"][0]["live"]["number"] == 2)
            assert up.result_of("answer") == "2"
            project.run("rollback", "local")
            assert up.result_of("answer") == "1"

            failed = project.run("trigger", "local", "failing", "--wait", exit_code=1)
            assert "ZeroDivisionError" in failed.stderr
            check_the_rest_client(up, airflow)
            assert_only_on_loopback(up)
            up.until(lambda: "ZeroDivisionError" in project.run("logs", "read", "local", "--dag", "failing").stdout)
            project.run("airflow", "local", "--", "variables", "get", "batch")
            assert capfd.readouterr().out.split()[-1] == "500"
            assert "already running" in project.run("up", "--port", "0", exit_code=3).stderr

            project.write({"dags/failing.py": None, "dags/on_composer.py": ON_COMPOSER})
            up.until(lambda: "failing" not in [dag.dag_id for dag in up.api.dags()])
            project.write({"plugins/extra.py": "NAME = 'new'\n"})
            up.until(lambda: "The plugins changed: restarting" in up.output)
            assert up.result_of("settings") == "500 secret-team 3 new"
            assert up.result_of("on_composer") == f"local local.invalid {NO_KEY}"

            if airflow == "2.11":  # once is enough: it takes two starts
                project.write(answer(3) | {"plugins/extra.py": "import os\nos._exit(9)\n"})
                up.until(lambda: "Airflow keeps the release that it has" in up.output)
                assert "did not start" in project.run("trigger", "local", "answer", exit_code=1).stderr
                project.write({"plugins/extra.py": "NAME = 'new'\n"})
                up.until(lambda: Home(project.root, "local").running().refused is None)
                assert up.result_of("answer") == "3"

            kept = project.root / ".composerkit/local/airflow"
            assert stat.S_IMODE((kept / "secrets.json").stat().st_mode) == 0o600
            assert not any("secret-team" in file.read_text() for file in kept.glob("*.json"))
            assert up.stop(signal.SIGINT) == 0

    assert "not running" in project.run("trigger", "local", "answer", exit_code=1).stderr
    define(project, "2.10")
    assert "env upgrade local" in project.run("up", "--port", "0", exit_code=3).stderr


def check_the_rest_client(up, airflow):
    api = AirflowApi(up.url, requests.Session(), Login(user="admin", password=up.ready["password"]))
    assert api.version().startswith(airflow)
    assert api.health()["metadatabase"] == "healthy"
    with pytest.raises(Rejected, match="access was denied"):
        AirflowApi(up.url, requests.Session(), Login(user="admin", password="wrong")).dags()

    (broken,) = up.until(api.import_errors)
    assert broken.file.endswith("broken.py")
    assert "no_dag" in broken.message
    api.set_paused("failing", True)
    assert {dag.dag_id: dag.paused for dag in api.dags()} == {"answer": False, "failing": True, "settings": True}
    runs = up.runs()
    assert [run.state for run in runs] == ["success", "success", "success", "failed"]

    declared = {"batch": "500"} | {f"v{number}": "1" for number in range(8)}
    for value in ("first", "zwölf"):
        api.set_variable("a/b c", value)
    assert api.variables() == declared | {"a/b c": "zwölf"}
    for _ in range(2):
        api.delete_variable("a/b c")
    assert api.variables() == declared


def test_two_workers_on_airflow_3_keep_a_run_on_its_release(project, tmp_path):
    define(project, "3.3", "overrides: {celery-worker_concurrency: 1}\n")
    project.write(answer(1) | {"dags/answer.py": ANSWER, "dags/spanning.py": SPANNING, "dags/meeting.py": MEETING})
    gate = tmp_path / "gate"
    with Up(project, "--workers", "2", "--no-watch") as up:
        assert not (project.bucket / "dags").exists()
        project.run("sync", "local")
        assert_two_workers_have_their_own_folders(up, tmp_path / "place")

        run = up.trigger("spanning", "--conf", f'{{"gate": "{gate}"}}')
        up.until(gate.with_suffix(".reached").exists)
        assert [task.task_id for task in up.api.running_tasks()] == ["hold"]
        project.write(answer(2)).run("sync", "local")
        assert up.result_of("answer") == "2"
        up.until(lambda: up.api.dag("spanning").bundle_version != run["bundle_version"])
        gate.touch()
        assert up.api.wait(up.api.run("spanning", run["run_id"]), LIMIT).state == "success"
        assert up.returned(run) == "1"
        assert_only_on_loopback(up)

        (scheduler,) = [one for one in psutil.Process(up.process.pid).children() if "scheduler" in str(one.cmdline())]
        up.processes()
        scheduler.kill()
        assert up.process.wait(120) == 1
        assert "scheduler was killed by signal 9" in up.output


@pytest.fixture
def elsewhere(tmp_path):
    """Stands for another machine: it has the database and the broker, and can run a worker."""
    home = Home(tmp_path, "elsewhere")
    home.make()
    with Supervisor() as supervisor:
        urls = {"DATABASE": start_postgres(home, supervisor), "BROKER": start_redis(home, supervisor)}
        yield supervisor, {f"COMPOSERKIT_{name}_URL": url for name, url in urls.items()}


def join_worker(up, supervisor):
    """As docs/guides/develop/up.md says."""
    home = Home(up.project.root, up.env)
    folder, venv = home.releases("worker-2"), Venv(Path(home.running().venv))
    up.project.run("pull", up.ready["bucket"], folder)
    assert "staging" not in (folder / "current/airflow.env").read_text()
    script = f"set -a; . {home.airflow}/worker.env; exec airflow celery worker --skip-serve-logs -c 1 -H j@127.0.0.1"
    options = airflow_options(folder, 2, up.ready["bucket"])
    options["core"]["hostname_callable"] = "socket.gethostname"
    environ = venv.environ() | airflow_environ(options, {"AIRFLOW_HOME": str(folder.parent / "home")}, {})
    supervisor.start("joined", ["sh", "-c", script], folder.parent / "joined.log", env=environ)


def test_a_rehearsal_on_airflow_2_that_a_worker_joins(project, gcs_bucket, elsewhere, tmp_path, monkeypatch):
    supervisor, urls = elsewhere
    for name, url in urls.items():
        monkeypatch.setenv(name, url)
    project.write(
        {
            "dags/meeting.py": MEETING,
            "dags/eager.py": EAGER,
            "environments/staging.yaml": f"""
                airflow: 2.11.1
                bucket: {gcs_bucket.url}
                airflow_url: http://127.0.0.1:9
                logging: {{project: acme-staging}}
                protected: true
                env: {{AIRFLOW_CONN_WAREHOUSE: "${{env:NOT_SET_HERE}}"}}
                connections: {{real: "http://127.0.0.1:9"}}
                pools: {{warehouse: 2}}
                variables: {{tier: gold}}
                overrides:
                  celery: {{worker_concurrency: 1}}
                  core: {{dags_are_paused_at_creation: false}}
                  database: {{sql_alchemy_conn: "postgresql://127.0.0.1:9/staging"}}
            """,
        }
    )
    with Up(project, "--workers", "1", env="staging") as up:
        join_worker(up, supervisor)
        assert up.ready["rehearsal"]
        assert "real" not in up.api.connection_ids()
        assert "warehouse" in [pool.name for pool in up.api.pools()]
        assert Home(project.root, "staging").running().environ["AIRFLOW_VAR_TIER"] == "gold"
        assert "database.sql_alchemy_conn" in up.output
        assert not up.until(lambda: up.api.dag("eager")).paused
        assert up.until(lambda: up.api.dag("meeting")).paused
        assert_two_workers_have_their_own_folders(up, tmp_path / "place")
        assert up.api.request("GET", "/dags/eager/dagRuns")["dag_runs"] == []
        assert_only_on_loopback(up)
        assert gcs_bucket.names("") == []

        up.processes()
        os.kill(up.process.pid, signal.SIGKILL)
        up.process.wait()
        eventually(lambda: not up.processes())

    project.write({"environments/local.yaml": f"bucket: {project.bucket}\nairflow: 2.11.1"})
    assert "Name an empty one" in project.run("up", "--port", 0, "--workers", 1, exit_code=3).stderr
