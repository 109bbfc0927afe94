"""`trigger`, `airflow` and `up`, as far as they go without real Airflow."""

import os
import socket
from datetime import UTC, datetime

import psutil
import pytest

from composerkit.definitions import Project
from composerkit.platforms.local.home import Home, Running
from composerkit.platforms.local.rehearsal import rehearsal_of
from tests.airflow.scripted import Scripted
from tests.support.fakes.fake_composer import FakeComposer
from tests.support.project import ProjectFolder

COMPOSER = "image: composer-3-airflow-2\ncomposer: {project: acme, location: europe-west1, name: prod}\n"


@pytest.fixture
def airflow(project):
    with Scripted(3) as server:
        project.write({"environments/prod.yaml": f"bucket: gs://acme\nairflow_url: {server.endpoint}\nprotected: true"})
        yield server


@pytest.fixture
def composer(project, monkeypatch):
    with Scripted(2) as server, FakeComposer(airflow_uri=server.endpoint) as fake:
        monkeypatch.setenv("COMPOSERKIT_COMPOSER_ENDPOINT", fake.endpoint)
        project.write({"environments/prod.yaml": f"{COMPOSER}protected: true\n"})
        fake.add("prod")
        fake.runs = server.runs
        yield fake


def announce(project, name, url, started=None):
    home = Home(project.root, name)
    home.make()
    started = started or psutil.Process().create_time()
    facts = {"url": url, "airflow": "2.11.1", "bucket": str(project.bucket), "switched": datetime.now(UTC)}
    home.announce(Running(pid=os.getpid(), started=started, ready=True, settled=datetime.now(UTC), **facts))


def test_a_protected_environment_asks_first(project, airflow):
    assert "--yes" in project.run("trigger", "prod", "orders", exit_code=3).stderr
    assert not airflow.runs
    result = project.json("trigger", "prod", "orders", "--yes", "--conf", '{"day": 1}')
    assert airflow.runs[result["run"]["run_id"]]["conf"] == {"day": 1}


@pytest.fixture
def neighbour(project, tmp_path):
    """Another owner has made the bucket of `prod` protected. This project's definition does not say so."""

    def define(where):
        other = ProjectFolder(tmp_path / "other", owner="billing")
        other.write({"dags/b.py": "", "environments/prod.yaml": f"bucket: {tmp_path / 'shared'}\nprotected: true"})
        project.write({"environments/prod.yaml": f"bucket: {tmp_path / 'shared'}\n{where}"})
        return lambda: other.run("sync", "prod", "--yes")

    return define


def test_the_bucket_remembers_protection_for_trigger(project, airflow, neighbour):
    protect = neighbour(f"airflow_url: {airflow.endpoint}")
    project.run("trigger", "prod", "orders")
    protect()
    assert "prod is protected" in project.run("trigger", "prod", "orders", exit_code=3).stderr
    assert len(airflow.runs) == 1


def test_the_bucket_remembers_protection_for_airflow(project, composer, neighbour):
    protect = neighbour(COMPOSER)
    project.run("airflow", "prod", "--", "dags", "pause", "orders")
    protect()
    assert "prod is protected" in project.run("airflow", "prod", "--", "dags", "pause", "orders", exit_code=3).stderr


def test_a_bucket_that_cannot_be_read_is_not_taken_for_unprotected(project, airflow):
    project.write({"environments/prod.yaml": f"bucket: ./file\nairflow_url: {airflow.endpoint}", "file": ""})
    assert "may be protected" in project.run("trigger", "prod", "orders", exit_code=3).stderr
    assert not airflow.runs
    project.run("trigger", "prod", "orders", "--yes")


def test_a_lock_stops_neither(project, composer, neighbour):
    neighbour(COMPOSER)
    project.run("lock", "prod", "-m", "incident")
    project.run("trigger", "prod", "orders")
    project.run("airflow", "prod", "--", "dags", "pause", "orders")
    assert len(composer.runs) == 1


def test_local_does_not_waive_protection_where_up_runs_the_real_bucket(project):
    project.write({"environments/local.yaml": f"bucket: {project.bucket}\nprotected: true"})
    announce(project, "local", "http://127.0.0.1:9")
    assert "is protected" in project.run("airflow", "local", "--local", "--", "db", "reset", exit_code=3).stderr


def test_a_running_rehearsal_does_not_catch_what_is_meant_for_the_real_one(project, airflow):
    with Scripted(2) as rehearsal:
        announce(project, "prod", rehearsal.endpoint)
        project.run("trigger", "prod", "orders", "--yes")
        assert len(airflow.runs) == 1
        assert not rehearsal.tokens


def test_local_does_not_fall_back_on_the_real_one(project, airflow):
    assert "composerkit up prod" in project.run("trigger", "prod", "orders", "--local", "--yes", exit_code=1).stderr
    assert not airflow.tokens


def test_a_record_left_by_a_dead_up_is_ignored(project):
    announce(project, "local", "http://127.0.0.1:9", started=1.0)
    assert "not running" in project.run("airflow", "local", "--", "version", exit_code=1).stderr


def test_a_bucket_alone_does_not_say_where_airflow_is(project):
    project.write({"environments/prod.yaml": "bucket: gs://acme\n"})
    assert "airflow_url" in project.run("trigger", "prod", "orders", exit_code=1).stderr


def test_a_paused_dag_is_unpaused_only_on_request(project, airflow):
    airflow.dags["orders"]["is_paused"] = True
    assert "--unpause" in project.run("trigger", "prod", "orders", "--yes", exit_code=3).stderr
    project.run("trigger", "prod", "orders", "--unpause", exit_code=3)
    assert airflow.dags["orders"]["is_paused"]
    project.run("trigger", "prod", "orders", "--unpause", "--yes")
    assert not airflow.dags["orders"]["is_paused"]


@pytest.mark.parametrize(("outcome", "code"), [("success", 0), ("failed", 1)])
def test_the_exit_code_is_the_outcome_of_the_run(project, airflow, outcome, code):
    airflow.outcome = outcome
    assert f"load  {outcome}" in project.run("trigger", "prod", "orders", "--yes", "--wait", exit_code=code).stdout


def test_an_unknown_dag_gets_a_suggestion_and_the_import_errors(project, airflow):
    airflow.import_errors = [{"filename": "order.py", "stack_trace": "Traceback\nNameError: x"}]
    said = project.run("trigger", "prod", "order", "--yes", exit_code=1).stderr
    assert "Did you mean `orders`?" in said
    assert "NameError: x" in said


@pytest.mark.parametrize("conf", ["{day: 1}", "[1]", ""])
def test_conf_must_be_a_json_object(project, conf):
    assert "JSON object" in project.run("trigger", "local", "orders", "--conf", conf, exit_code=2).stderr


def test_the_login_comes_from_the_environment(project, airflow, monkeypatch):
    airflow.token = "right"
    assert "COMPOSERKIT_AIRFLOW_TOKEN" in project.run("trigger", "prod", "orders", "--yes", exit_code=1).stderr
    monkeypatch.setenv("COMPOSERKIT_AIRFLOW_TOKEN", "right\n")
    project.run("trigger", "prod", "orders", "--yes")


def test_composer_is_asked_for_its_address(project, composer):
    project.run("trigger", "prod", "orders", "--yes")
    assert len(composer.runs) == 1


def test_airflow_commands_that_change_a_protected_composer_ask_first(project, composer):
    assert project.run("airflow", "prod", "--", "dags", "list").stdout == "dags list\n"
    refused = project.run("airflow", "prod", "--", "variables", "set", "key", "hunter2", exit_code=3)
    assert "hunter2" not in refused.output
    composer.run_command = lambda args: ([], 7)
    project.run("airflow", "prod", "--yes", "--", "dags", "pause", "orders", exit_code=7)


def test_a_self_hosted_airflow_takes_no_commands(project, airflow):
    assert "cannot run commands" in project.run("airflow", "prod", "--", "version", exit_code=2).stderr


@pytest.mark.parametrize(
    ("definition", "watch", "rehearsed"),
    [
        ("bucket: ./.composerkit/dev/bucket", True, False),
        ("bucket: ./.composerkit/dev/bucket\nprotected: true", True, True),
        ("bucket: /mnt/share", True, True),
        ("bucket: /mnt/share", False, False),
        ("bucket: /mnt/share\nairflow_url: https://airflow.example.org", False, True),
        ("bucket: /mnt/share\nlogging: {project: acme-dev}", False, True),
        ("bucket: gs://acme\nlogging: {project: acme-dev}", False, True),
        (COMPOSER, True, True),
    ],
)
def test_which_environments_are_rehearsed(project, definition, watch, rehearsed):
    env = Project(project.write({"environments/dev.yaml": definition}).root).load("dev")
    run = rehearsal_of(env, watch=watch)
    if rehearsed:
        assert run.bucket == str(project.root / ".composerkit/dev/rehearsal")
        assert (run.composer, run.logging, run.airflow_url) == (None, None, None)
    else:
        assert run is env


class TestUpStopsEarly:
    @pytest.fixture(autouse=True)
    def _defined(self, project):
        project.write({"environments/base.yaml": "owner: analytics\nairflow: 3.3.1\n", "dags/a.py": "import airflow\n"})

    def test_on_a_busy_port(self, project):
        with socket.create_server(("127.0.0.1", 0)) as taken:
            port = taken.getsockname()[1]
            assert f"port {port} is in use" in project.run("up", "--port", port, exit_code=1).stderr

    def test_without_a_version_of_airflow(self, project):
        project.write({"environments/base.yaml": "owner: analytics\n"})
        assert "error no-airflow" in project.run("up", exit_code=3).stderr

    def test_on_an_airflow_that_is_too_old(self, project):
        project.write({"environments/base.yaml": "owner: analytics\nairflow: 2.5.3\n"})
        assert "2.6.2 or later" in project.run("up", exit_code=3).stderr

    def test_on_a_dag_that_sync_refuses(self, project):
        project.write({"dags/a.py": "import airflow\ndag = (\n"})
        assert "dags/a.py:" in project.run("up", "--port", 0, exit_code=3).stderr

    def test_on_references_that_are_not_set(self, project):
        more = "env: {A: '${env:FIRST}'}\nvariables: {b: '${env:SECOND}'}\n"
        project.write({"environments/local.yaml": f"bucket: {project.bucket}\n{more}"})
        assert "FIRST, SECOND" in project.run("up", "--port", 0, exit_code=3).stderr

    def test_without_redis(self, project, monkeypatch):
        monkeypatch.setattr("shutil.which", lambda name: None)
        assert "--broker-url" in project.run("up", "--port", 0, "--workers", 2, exit_code=1).stderr

    def test_on_a_database_that_is_not_postgresql(self, project):
        said = project.run("up", "--database-url", "mysql://ann:hunter2@db/x", exit_code=2).stderr
        assert "PostgreSQL" in said
        assert "hunter2" not in said

    @pytest.mark.parametrize(
        ("record", "code", "said"), [(1, 3, "made by Airflow 2.11.1"), (2, 1, "newer composerkit")]
    )
    def test_on_the_data_of_another_version(self, project, record, code, said):
        home = Home(project.root, "local")
        home.make()
        home.write("airflow.db", "history")
        home.write("database-sqlite.json", {"format": record, "airflow": "2.11.1"})
        assert said in project.run("up", "--port", 0, exit_code=code).stderr
        assert (home.airflow / "airflow.db").read_text() == "history"
