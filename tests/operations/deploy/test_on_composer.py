"""One plan for settings and files, against the fake of the Composer API."""

import sys
from collections import Counter

import pytest

from composerkit.checks.deep.verdict import Probe
from composerkit.checks.definitions import check_definition
from composerkit.cli import runner
from composerkit.core.errors import Refusal
from composerkit.operations.deploy import checks
from composerkit.releases.formats.manifest import Dag
from composerkit.sources.scan import Selection
from composerkit.storage import open_store
from tests.operations.deploy.parsing_airflow import ParsingAirflow
from tests.platforms.composer.conftest import audit_log, fake, team  # noqa: F401
from tests.releases.support import dag
from tests.support.clock import FastClock

FLAGS = ("--skip-deep-check", "--copy-delay", 0)


@pytest.fixture
def airflow(fake, team):  # noqa: F811
    team.clock = team.clock or FastClock()

    def read_bucket():
        store = open_store(f"gs://{fake.bucket_of('dev')}")
        return {stored.name: store.read_bytes(stored.name) for stored in store.list("dags/")}

    with ParsingAirflow(read_bucket, clock=team.clock) as server:
        server.read_dags, fake.airflow_uri = read_bucket, server.endpoint
        yield server


def test_a_first_deploy_creates_the_environment_and_a_rerun_does_nothing(team, fake, airflow):  # noqa: F811
    team.define(packages="humanize==4.9.0", protected=True).write({"dags/a.py": dag("a")})
    plan = team.run("deploy", "dev", *FLAGS, "--dry-run", "--exit-code", exit_code=4).stdout
    assert plan.index("1. create") < plan.index("2. packages") < plan.index("+ dags/a.py")
    team.run("deploy", "dev", *FLAGS, exit_code=3)
    assert fake.changes == []

    assert (
        team.run("deploy", "dev", *FLAGS, "--yes").stdout.splitlines()[-1]
        == "Airflow has parsed 1 DAG of release 1, with no new error. It has arrived: Airflow shows its code."
    )
    assert fake.entries("dev", "packages") == {"humanize": "==4.9.0"}
    changes = fake.changes
    assert team.json("deploy", "dev", *FLAGS)["changed"] is False
    assert fake.changes == changes


def test_packages_are_in_place_before_the_files_and_a_failed_build_holds_them_back(team, fake, airflow):  # noqa: F811
    fake.add("dev")
    fake.conflict = lambda image, packages: "humanize 4.9.0 needs another Python."
    team.define(packages="humanize==4.9.0").write({"dags/a.py": dag("a")})
    assert "needs another Python" in team.run("deploy", "dev", *FLAGS, "--yes", exit_code=1).stderr
    assert "dags/a.py" not in airflow.read_dags()


def test_a_refusal_of_the_files_comes_before_any_change_of_settings(team, fake, airflow):  # noqa: F811
    fake.add("dev")
    team.write({f"dags/{number}.txt": "" for number in range(5)}).run("sync", "dev")
    team.define(env={"REGION": "eu"}).write({f"dags/{number}.txt": None for number in range(4)})
    team.run("deploy", "dev", *FLAGS, "--yes", exit_code=3)
    assert fake.changes == []


def test_on_composer_only_the_code_that_airflow_shows_is_proven(team, fake, airflow):  # noqa: F811
    fake.add("dev")
    result = team.write({"dags/a.py": dag("a"), "dags/q.sql": ""}).json("deploy", "dev", *FLAGS, "--yes")
    assert (result["result"], result["airflow"]["unproven"]) == ("unverified", ["dags/q.sql"])
    result = team.write({"dags/a.py": dag("a", "@hourly")}).json("deploy", "dev", *FLAGS, "--yes")
    assert (result["result"], result["airflow"]["proof"]) == ("live", "source")


def test_a_change_of_settings_alone_is_verified_too(team, fake, airflow):  # noqa: F811
    fake.add("dev")
    team.define(env={"REGION": "eu"}).write({"dags/a.py": dag("a")}).run("deploy", "dev", *FLAGS, "--yes")
    needs_region = {"dags/a.py": (dag("a") + "BOOM").encode()}
    airflow.read_bucket = lambda: airflow.read_dags() if fake.entries("dev", "env") else needs_region
    result = team.define().run("deploy", "dev", *FLAGS, "--yes", exit_code=1)
    assert "this deploy changed only settings" in result.stderr
    assert "may be older" in team.run("deploy", "dev", *FLAGS, "--yes", exit_code=1).stderr


def test_a_promoted_release_is_deployed_with_the_requirements_that_it_ran_with(team, fake, airflow):  # noqa: F811
    fake.add("dev")
    team.define(packages="humanize==4.9.0")
    team.write({"environments/local.yaml": f"bucket: {team.bucket}\nrequirements: requirements.txt"})
    commit = team.commit({"dags/a.py": dag("a")})
    team.run("sync", "local")
    promoted = ("deploy", "dev", "--from", "local", "--commit", commit, *FLAGS, "--yes")
    team.write({"dags/a.py": dag("untested"), "requirements.txt": "humanize==4.10.0"})
    assert "other requirements" in team.run(*promoted, exit_code=3).stderr
    assert team.write({"requirements.txt": "humanize==4.9.0"}).json(*promoted)["result"] == "live"
    assert list(airflow.dags) == ["a"]


def test_undoing_the_first_sync_leaves_the_packages_that_were_there_before(team, fake, airflow):  # noqa: F811
    fake.add("dev", packages={"humanize": "==4.9.0"})
    team.define(packages="humanize==4.9.0").write({"dags/a.py": dag("a")}).run("deploy", "dev", *FLAGS, "--yes")
    assert "packages stay" in team.run("rollback", "dev", "--packages", "--yes").stderr
    assert fake.entries("dev", "packages") == {"humanize": "==4.9.0"}


@pytest.fixture
def deep_checks(monkeypatch):
    """Stands in for the import under real Airflow, which the slow tests have."""
    done = []
    found = Probe(findings=[], dags={"a": Dag(file="dags/a.py")})
    monkeypatch.setattr(checks.Prober, "probe", lambda _self, env, *_, **__: done.append(env) or found)
    return done


def test_the_sources_are_scanned_and_the_definition_is_checked_once(team, fake, airflow, deep_checks):  # noqa: F811
    fake.add("dev")
    team.define(env={"REGION": "eu"}).write({"dags/a.py": dag("a")})
    counted = {check_definition.__code__: "definition", Selection.read.__code__: "scan"}
    calls = Counter()

    def count(frame, event, _):
        if event == "call" and frame.f_code in counted:
            calls[counted[frame.f_code]] += 1

    sys.setprofile(count)
    try:
        team.run("deploy", "dev", "--copy-delay", 0, "--yes")
    finally:
        sys.setprofile(None)
    assert (calls, len(deep_checks)) == ({"definition": 1, "scan": 1}, 1)


@pytest.mark.parametrize("agrees", [True, False])
def test_a_changed_plan_of_the_files_is_asked_about_again(team, fake, airflow, deep_checks, monkeypatch, agrees):  # noqa: F811
    fake.add("dev")
    team.define(protected=True).write({"dags/a.py": dag("a"), "dags/b.txt": "1"}).run("sync", "dev", "--yes")
    questions = []

    def answer(question):
        questions.append(question)
        if len(questions) == 1:
            store = open_store(f"gs://{fake.bucket_of('dev')}")
            store.delete("dags/a.py", next(iter(store.list("dags/a.py"))).generation)
        elif not agrees:
            raise Refusal("not confirmed.")

    monkeypatch.setattr(runner, "confirm", answer)
    team.define(protected=True, env={"REGION": "eu"}).write({"dags/b.txt": "2"})
    result = team.run("deploy", "dev", "--copy-delay", 0, exit_code=0 if agrees else 1)
    assert (len(questions), result.stdout.count("+ REGION")) == (2, 1)
    assert len(deep_checks) == 2  # this tree and the live release, each once
    assert fake.entries("dev", "env") == {"REGION": "eu"}
    assert ("dags/a.py" in airflow.read_dags()) == agrees
    assert ("The settings were applied, but the files were refused" in result.stderr) != agrees
