"""Composer 2 to 3 and Airflow 2 to 3."""

import pytest

from tests.operations.upgrade.support import AIRFLOW_3, COMPOSER_2, NEW, OLD, found
from tests.support.fakes.composer_rules import IMAGE, PRIVATE, RETENTION, at

ACTIVE = {"sales", "weekly", "airflow_monitoring"}
ONLY_COMPOSERS_OWN = {"airflow_monitoring"}
PAUSED_AT_CREATION = "core-dags_are_paused_at_creation"
KEY = "projects/acme/locations/europe-west1/keyRings/ring/cryptoKeys/airflow"
PARTICULAR = {
    "config.encryptionConfig.kmsKeyName": KEY,
    RETENTION: {"retentionMode": "RETENTION_MODE_ENABLED", "retentionDays": 400},
    PRIVATE + "enablePrivateBuildsOnly": True,
    "config.webServerNetworkAccessControl": {"allowedIpRanges": [{"value": "192.0.2.0/24"}]},
    "config.softwareConfig.cloudDataLineageIntegration.enabled": True,
    "config.maintenanceWindow": {
        "startTime": "2024-01-01T22:30:00Z",
        "endTime": "2024-01-02T04:30:00Z",
        "recurrence": "FREQ=WEEKLY;BYDAY=SA,SU",
    },
}


@pytest.mark.parametrize(("old", "new", "name"), [(COMPOSER_2, NEW, "dev-c3"), (NEW, AIRFLOW_3, "dev-af3")])
def test_a_trial_and_then_the_cut_over(world, team, other, old, new, name):
    team.start_on(world, old, overrides={"core-parallelism": "8"}, packages="humanize==4.9.0\n")
    other.define(image=old, env={"REGION": "eu"}).apply()
    definition = team.text()
    assert "cannot be done in place" in team.upgrade(new).output
    assert (at(world.fake.environments[name], IMAGE), world.image, team.text()) == (new, old, definition)
    assert (world.airflow.active, world.airflows[name].active) == (ACTIVE, ONLY_COMPOSERS_OWN)
    assert set(world.airflows[name].paused) == set(world.airflow.paused)
    assert world.fake.entries(name, "env") == {"REGION": "eu"}
    assert team.json("env", "plan", name, "--skip-package-check")["steps"] == []

    team.write({"dags/mended.py": "x = 1\n"}).run("sync", name)
    team.upgrade(new, "--cut-over")
    assert (world.airflow.active, world.airflows[name].active) == (ONLY_COMPOSERS_OWN, ACTIVE)
    assert world.fake.buckets.contents(world.fake.bucket_of(name), "dags/mended.py")
    assert "delete" not in world.changes
    assert "in use" in team.upgrade(new, "--cut-over", exit_code=3).output


def test_a_change_that_begins_just_before_the_new_environment_gets_its_overrides_is_waited_out(world, team):
    def begin_another(what):
        if PAUSED_AT_CREATION in what and what not in world.changes:
            world.fake.held = True
            world.fake.start(world.fake.environments["dev-af3"], "UPDATE")

    def before(request):
        world.fake.held = world.fake.held and "/operations/" not in request.path
        note(request)

    team.start_on(world, NEW)
    note, world.fake.before, world.on_change = world.fake.before, before, begin_another
    team.upgrade("3.3")
    assert sum(PAUSED_AT_CREATION in what for what in world.changes) == 2
    assert world.fake.entries("dev-af3", "overrides")[PAUSED_AT_CREATION] == "True"


def test_the_files_come_along_also_where_the_definition_names_the_bucket(world, team):
    team.start_on(world, NEW).write(
        {"environments/dev.yaml": f"{team.text()}\nbucket: gs://{world.fake.bucket_of('dev')}"}
    )
    team.write({"dags/sales.py": "x = 1\n"}).run("sync", "dev")
    team.upgrade("3.3")
    assert world.fake.buckets.contents(world.fake.bucket_of("dev-af3"), "dags/sales.py")


def test_a_retried_job_writes_the_new_definition_again(world, team):
    team.start_on(world, NEW)
    world.airflows["dev-af3"].stuck = {"sales"}
    assert "PAUSED" in team.upgrade("3.3", "--cut-over", exit_code=1).output
    world.airflows["dev-af3"].stuck = set()
    team.write({"environments/dev-af3.yaml": None}).upgrade("3.3")
    assert AIRFLOW_3 in team.text("dev-af3")
    assert (world.changes.count("create"), world.airflows["dev-af3"].active) == (1, ACTIVE)


def test_what_the_definition_leaves_out_is_taken_from_the_live_environment(world, team):
    world.fake.add("dev", COMPOSER_2, paths={"config.privateEnvironmentConfig.enablePrivateEnvironment": True})
    team.write({"environments/dev.yaml": "composer: {project: acme, location: europe-west1, name: dev}\n"})
    team.upgrade(NEW, "--as", "next")
    assert at(world.fake.environments["dev-c3"], "config.privateEnvironmentConfig.networkingType") == "PRIVATE"
    assert "service_account" in team.text("next")


def test_an_option_that_composer_3_blocks_can_be_left_out_of_the_new_definition(world, team):
    team.start_on(world, COMPOSER_2, overrides={"metrics-statsd_allow_list": "scheduler"})
    report = team.report(NEW, exit_code=3)
    assert "metrics.statsd_allow_list" in found(report, "blocked-option")[0]
    assert "composerkit env new dev-c3 --from dev" in " ".join(report["advice"])
    team.define({"database_retention_days": 0}, name="dev-c3", image=NEW).upgrade(NEW, "--cut-over")
    assert world.fake.entries("dev-c3", "overrides") == {}


def test_what_no_snapshot_holds_is_carried_over_and_the_private_index_comes_before_the_packages(world, team):
    team.start_on(world, NEW, packages="acme-private==1\n")
    fake, pip, at_build = world.fake, {"config/pip/pip.conf": b"[global]\n", "config/pip/ca.pem": b"ca"}, []
    old = fake.edit("dev", PARTICULAR)["name"]
    fake.user_workloads[f"{old}/userWorkloadsConfigMaps/pods"] = {"region": "eu"}
    for name, data in pip.items():
        fake.buckets.put(fake.bucket_of("dev"), name, data)
    world.on_change = lambda what: (
        what == "packages" and at_build.append(fake.buckets.contents(fake.bucket_of("dev-af3"), "config/"))
    )
    team.upgrade("3.3")
    assert {path: at(fake.environments["dev-af3"], path) for path in PARTICULAR} == PARTICULAR
    assert (at_build, fake.user_workloads[f"{old}-af3/userWorkloadsConfigMaps/pods"]) == ([pip], {"region": "eu"})


def test_composer_3_does_not_delete_the_history_that_composer_2_kept(world, team):
    team.start_on(world, COMPOSER_2).upgrade(NEW)
    assert at(world.fake.environments["dev-c3"], RETENTION) == {"retentionMode": "RETENTION_MODE_DISABLED"}


def test_a_definition_written_by_hand_must_not_lose_the_key_or_the_history(world, team):
    team.start_on(world, NEW).define(name="dev-af3", image=AIRFLOW_3)
    world.fake.edit("dev", PARTICULAR)
    output = team.upgrade("3.3", exit_code=3).output
    assert all(text in output for text in (KEY, "`database_retention_days` of dev, which is 400", "private_builds"))
    assert world.changes == []


def test_the_cut_over_waits_for_the_secrets_that_cannot_be_copied(world, team):
    team.start_on(world, NEW)
    old = world.fake.environments["dev"]["name"]
    world.fake.user_workloads[f"{old}/userWorkloadsSecrets/warehouse"] = {"password": "eA=="}
    assert "Secrets warehouse" in team.upgrade("3.3").output
    assert "Secrets warehouse" in team.upgrade("3.3", "--cut-over", exit_code=3).output
    world.fake.user_workloads[f"{old}-af3/userWorkloadsSecrets/warehouse"] = {"password": "eA=="}
    team.upgrade("3.3", "--cut-over")


@pytest.mark.parametrize("at_once", [True, False])
def test_a_snapshot_that_is_not_loaded_lets_the_old_dags_run_again(world, team, at_once):
    team.start_on(world, NEW)
    assert "europe-west1 may not be one yet" in " ".join(team.report("3.3")["warnings"])
    world.fake.loads_into_airflow_3, world.fake.failing["LOAD_SNAPSHOT"] = not at_once, "Internal error."
    assert "run as before" in team.upgrade("3.3", "--cut-over", exit_code=1).output
    assert world.airflow.active == ACTIVE


@pytest.mark.parametrize("declared", [{}, {PAUSED_AT_CREATION: "False"}])
def test_new_dags_start_paused_in_the_copy_until_the_cut_over(world, team, other, declared):
    team.start_on(world, NEW, overrides=declared)
    other.define(image=NEW, overrides={"core-parallelism": "8"}).apply()
    theirs = {"core-parallelism": "8"}
    team.upgrade("3.3")
    assert next(made for made in world.fake.changes if made.action == "loadSnapshot").body[
        "skipAirflowOverridesSetting"
    ]
    assert world.fake.entries("dev-af3", "overrides") == theirs | {PAUSED_AT_CREATION: "True"}
    team.run("env", "apply", "dev-af3", "--yes", "--prune")
    assert world.fake.entries("dev-af3", "overrides") == {PAUSED_AT_CREATION: "True"}
    team.upgrade("3.3", "--cut-over")
    assert (world.fake.entries("dev-af3", "overrides"), world.fake.entries("dev-af3", "labels")) == (
        theirs | declared,
        {},
    )


def test_a_dag_that_follows_a_dataset_is_never_paused_while_its_producer_runs(world, team):
    team.start_on(world, COMPOSER_2)
    world.airflow.schedules["weekly"] = "Dataset"
    active_while_draining = []
    world.airflow.running = lambda: active_while_draining.append(world.airflow.active) or []
    team.upgrade(NEW)
    assert active_while_draining == [{"weekly", "airflow_monitoring"}, {"airflow_monitoring"}]
    assert world.airflow.switched == ["sales", "weekly", "weekly", "sales"]


def test_a_path_that_composer_lacks_is_refused_with_the_one_that_works(world, team):
    team.start_on(world, OLD)
    team.write({"dags/old.py": "from airflow import DAG\ndag = DAG('old', schedule_interval=None)\n"})
    said = team.upgrade("3", "--dry-run", exit_code=3).output
    assert said.index("AIR301") < said.index("--to 2.11.1`") < said.index("--cut-over`") < said.index("2.11.1 first")
    assert "Upgrade to 2.11.1 first" in team.upgrade("3", "--allow-dirty", "--allow-broken-dags", exit_code=3).output
    assert "side-by-side" in team.upgrade(NEW, "--cut-over", exit_code=2).output
    assert f"`2.1` is older than the current {OLD}" in team.upgrade("2.1", exit_code=3).output
    assert "neither an image" in team.upgrade("banana", exit_code=2).output
    assert world.changes == []
