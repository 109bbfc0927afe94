"""Variables, health and a drain, with a real Airflow as the fake environment's web server."""

import pytest

from tests.support.airflow import IMAGES, LIMIT, LoggedIn, Up

pytestmark = pytest.mark.slow

WAITING = """
    import time
    from pathlib import Path
    from airflow.decorators import dag, task

    @dag(schedule=None)
    def waiting():
        @task
        def hold():
            while not Path({flag!r}).exists():
                time.sleep(0.2)

        hold()

    waiting()
"""

BUSY = """
    from datetime import datetime, timedelta
    from pathlib import Path
    from airflow import DAG
    from airflow.decorators import task
    from airflow.models.baseoperator import BaseOperator
    try:
        from airflow.providers.standard.triggers.file import FileTrigger
        from airflow.sdk import Asset
    except ImportError:
        from airflow.datasets import Dataset as Asset
        from airflow.triggers.file import FileTrigger

    class Deferring(BaseOperator):
        def execute(self, context):
            self.defer(trigger=FileTrigger({flag!r}, poke_interval=0.5), method_name="resume")

        def resume(self, context, event):
            pass

    def work():
        pass

    usual = dict(start_date=datetime(2026, 1, 1), catchup=False, is_paused_upon_creation=True)
    with DAG("producer", schedule=timedelta(seconds=12), **usual):
        task(work, outlets=[Asset("file://orders/")])()
    with DAG("consumer", schedule=[Asset("file://orders/")], **usual):
        task(work, pool="warehouse")()
    with DAG("waiters", schedule=None, **usual):
        Deferring(task_id="deferred")
        # Airflow 3 fails a sensor that falls due before its executor has reported the last poke.
        task.sensor(task_id="poking", mode="reschedule", poke_interval=25)(lambda: Path({flag!r}).exists())()
"""


@pytest.mark.parametrize("version", ["2.11", "3.3"])
def test_variables_health_and_a_drain(project, team, fake, tmp_path, monkeypatch, version):
    monkeypatch.delenv("UV_OFFLINE")
    monkeypatch.delenv("UV_CACHE_DIR")
    flag, image = tmp_path / "finish", IMAGES[version]
    project.write({"dags/waiting.py": WAITING.format(flag=str(flag)), "dags/broken.py": "import airflow\n{}['dag']\n"})
    project.write({"environments/base.yaml": f"owner: analytics\nimage: {image}\n"})
    arrived = tmp_path / "arrived"
    project.write({"dags/busy.py": BUSY.format(flag=str(arrived))})
    declared = "pools: {seeded: 3}\nconnections: {seeded: 'http://https://me:pw@example.org:1/a?b=1'}\n"
    project.write({"environments/local.yaml": f"bucket: {project.bucket}\n{declared}"})
    project.run("sync", "local")
    with Up(project, "--no-watch") as up, LoggedIn(up.api) as proxy:
        fake.airflow_uri = proxy.endpoint
        fake.add("dev", image)
        pools_and_connections(up, project, team, image, monkeypatch)
        variables = {"batch": 500, "shape": {"b": [1.5, "é"], "a": None}, "empty": "", "db_password": "x"}
        team.define(image=image, variables=variables).apply()
        team.plan("--exit-code")
        assert up.api.variables().keys() == variables.keys()

        up.until(lambda: up.api.dag("waiting") and up.api.import_errors())
        up.api.set_paused("waiting", False)
        run = up.api.trigger("waiting")
        up.until(up.api.running_tasks)
        team.define(image=image, protected=True, env={"A": "b"})
        assert "waiting.hold" in team.apply("--wait-for-tasks", 1, exit_code=3).output
        flag.touch()
        team.apply()
        assert up.api.wait(run, 300).state == "success"
        assert up.api.variables() == {}

        health = team.json("status", "dev")["health"]
        assert health["recent_runs"] == {"success": 1, "failed": 0, "running": 0}
        assert [broken["error"] for broken in health["import_errors"]] == ["KeyError: 'dag'"]
        assert health["components"]["metadatabase"] == "healthy"

        team.define(image=image, protected=True, env={"A": "c"})
        drain_while_busy(up, team, fake, arrived)


def pools_and_connections(up, project, team, image, monkeypatch):
    api = up.api
    monkeypatch.setenv("API_TOKEN", 'p@ss/"wörd"')

    def pools():
        return {pool.name: (pool.slots, pool.description, pool.include_deferred) for pool in api.pools()}

    assert pools()["seeded"] == (3, None, False)  # by `up`
    seeded = {"conn_type": "http", "host": "https://example.org", "port": 1, "schema": "a", "extra": {"b": 1}}
    assert api.connection("seeded").items() >= seeded.items()

    token = "${env:API_TOKEN}"
    secret = {"conn_type": "http", "host": "h", "port": 1, "password": token, "extra": {"token": token, "a": [1]}}
    connections = {"secret": secret, "plain": "postgresql://me@db:5432/sales?sslmode=require"}
    most = -1 if api.major == 3 else 1000
    wanted = {"a pool": {"slots": most, "description": "Ours", "include_deferred": True}, "default_pool": 64}
    team.define(image=image, pools=wanted, connections=connections).apply()
    steps = team.plan("--exit-code")["steps"]
    assert [(one["name"], one["action"]) for step in steps for one in step["changes"]] == [("secret", "rewrite")]
    assert (pools()["a pool"], pools()["default_pool"][0]) == ((most, "Ours", True), 64)

    connections = {"secret": secret | {"port": 2}, "plain": "mysql://other"}
    team.define(image=image, pools={"a pool": 2}, connections=connections).apply()
    team.plan("--exit-code")
    assert (pools()["a pool"], api.connection("plain")) == ((2, "Ours", False), {"conn_type": "mysql", "host": "other"})
    stored = project.spawn("airflow", "local", "--", "connections", "get", "secret", "-o", "json")
    assert r'"password": "p@ss/\"w' in stored.communicate(timeout=LIMIT)[0]

    team.define(image=image).apply()
    assert pools().keys() == {"default_pool", "seeded"}
    assert {"secret", "plain", "seeded"}.intersection(api.connection_ids()) == {"seeded"}
    api.delete_pool("seeded")


def drain_while_busy(up, team, fake, arrived):
    api, asset = up.api, "asset" if up.api.major == 3 else "dataset"

    def states(dag_id="~"):
        tasks = api.listing(f"/dags/{dag_id}/dagRuns/~/taskInstances", "task_instances")
        return {(one["dag_id"], one["dag_run_id"], one["task_id"]): one["state"] for one in tasks}

    def ended():
        return {
            key for key, state in states().items() if state not in (None, "scheduled", "deferred", "up_for_reschedule")
        }

    api.request(
        "POST", "/pools", body={"name": "warehouse", "slots": 2, "description": "Ours", "include_deferred": True}
    )
    pools = api.pools()
    for dag_id in ("consumer", "waiters", "producer"):
        up.until(lambda: api.dag(dag_id))  # noqa: B023
        api.set_paused(dag_id, False)
    api.trigger("waiters")
    up.until(lambda: set(states("waiters").values()) == {"deferred", "up_for_reschedule"})

    fake.held, sent = True, len(fake.changes)
    job = team.spawn("env", "apply", "dev", "--yes")
    try:
        up.until(lambda: fake.changes[sent:] or job.poll() is not None)
        before, produced = ended(), len(states("producer"))
        assert [pool.slots for pool in api.pools()] == [0, 0]
        arrived.touch()
        # Intervals and events still get their runs, and the waiting tasks come due. None of them starts.
        up.until(lambda: len(states("producer")) >= produced + 2)
        consumed = len(states("consumer"))
        if api.major == 3:
            event = {"asset_id": next(api.listing("/assets", "assets"))["id"]}
        else:
            event = {"dataset_uri": next(api.listing("/datasets", "datasets"))["uri"]}
        api.request("POST", f"/{asset}s/events", body=event)
        up.until(lambda: len(states("consumer")) > consumed)
        up.until(lambda: set(states("waiters").values()) <= {"scheduled", "failed"})
        assert (ended(), api.tasks_under_way()) == (before, [])
    finally:
        fake.held = False
        output = job.communicate(timeout=LIMIT)[0]
    assert (job.returncode, api.pools()) == (0, pools), output

    held = states().keys()
    up.until(lambda: all(state in ("success", "failed") for key, state in states().items() if key in held))
    assert {state for key, state in states().items() if key in held} == {"success"}
