import pytest

from composerkit.definitions import Project
from composerkit.operations.airflow.causes import Causes
from composerkit.operations.common.context import Context
from tests.support.airflow import IMAGES


def health_of(env):
    context = Context(env)
    return context.platform.health(Causes(context).broken_file)


@pytest.mark.parametrize("major", [2, 3])
def test_a_composer_environment(team, fake, major):
    image = IMAGES["3.3" if major == 3 else "2.11"]
    fake.add("dev", image)
    airflow = fake.airflow
    airflow.major, airflow.runs = major, ["success"] * 1500 + ["failed"]
    airflow.components["scheduler"] = "unhealthy"
    airflow.import_errors = {"etl.py": "Traceback:\n  ...\nKeyError: 'REGION'\n"}
    assert team.run("status", "dev").stdout.splitlines()[-8:] == [
        f"Composer: RUNNING, {image}",
        "  Workloads: scheduler 1 ok, celery_worker 1 ok, web_server 1 ok",
        f"Airflow {'3.3.1' if major == 3 else '2.11.1'} at {airflow.endpoint}",
        "  Components: metadatabase healthy, scheduler unhealthy",
        "  Runs in the last 24 hours: 1,500 success, 1 failed, 0 running",
        "  Failed: etl (1). `composerkit status dev etl` says why.",
        "  1 import error:",
        "    dags/etl.py: KeyError: 'REGION'",
    ]
    assert len(airflow.requests) < 10


def test_an_airflow_that_does_not_answer_is_reported(team, fake, dev):
    env = Project(team.root).load("dev")
    fake.airflow.refusing = 403
    assert "access was denied" in health_of(env).unreachable
    dev["state"] = "HIBERNATED"
    assert "env resume" in health_of(env).unreachable


def test_other_environments(team, fake):
    assert health_of(Project(team.root).load("local")) is None
    team.write({"environments/own.yaml": f"bucket: gs://acme\nairflow_url: {fake.airflow.endpoint}\n"})
    health = health_of(Project(team.root).load("own"))
    assert (health.state, health.airflow) == (None, "2.11.1")


def test_without_a_release_status_does_not_say_that_nothing_has_drifted(team, dev):
    team.define(env={"TEAM": "data"}).apply()
    said = team.run("status", "dev").stdout
    assert "analytics: no live release" in said
    assert "No drift" not in said
