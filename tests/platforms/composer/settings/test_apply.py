import json

import pytest
from msgspec.structs import replace

from composerkit.releases.formats.state import Actor, Lock, now
from composerkit.releases.journal import Journal
from composerkit.storage import open_store
from tests.support.fakes.composer_rules import IMAGE, NODE, PRIVATE, WORKLOADS, at

EVERYTHING = {
    "size": "medium",
    "resilience": "high",
    "workloads": {"worker": {"min_count": 2, "max_count": 6, "cpu": 2, "memory_gb": 7.5}, "triggerer": {"count": 0}},
    "network": {"network": "main", "subnetwork": "airflow", "private_ip": True, "private_builds": True}
    | {"allowed_ips": ["192.0.2.0/24", "198.51.100.7"]},
    "maintenance": {"start": "22:30", "hours": 4, "days": ["SU", "FR", "SA"]},
    "snapshots": {"location": "gs://backups/dev/", "schedule": "0 4 * * *", "time_zone": "UTC+1"},
    "lineage": True,
    "labels": {"team_1": "analytics"},
}
SETTINGS = {"overrides": {"core": {"parallelism": 48}}, "env": {"TEAM": "analytics"}, "variables": {"batch": 500}}


def test_create_change_and_do_nothing(team, fake, audit_log):
    team.define(EVERYTHING, "humanize==4.9.0\n", **SETTINGS)
    assert team.plan("--exit-code", "--skip-package-check", exit_code=4)["state"] is None
    assert fake.changes == []

    created = team.json("env", "apply", "dev", "--skip-package-check")  # nothing runs there yet, so nothing is asked
    assert created["applied"] == ["create", "packages", "overrides", "env", "variables"]
    assert fake.entries("dev", "packages") == {"humanize": "==4.9.0"}
    assert fake.airflow.variables == {"batch": "500"}
    assert at(fake.environments["dev"], NODE + "network") == "projects/acme/global/networks/main"
    assert len(audit_log.entries) == 1

    team.define(EVERYTHING, "", overrides={"core": {"parallelism": 64}})
    shown = team.apply().stdout
    assert "1. overrides (kills running tasks)\n       ~ core-parallelism: 48 -> 64" in shown
    assert [fake.entries("dev", "env"), fake.entries("dev", "packages"), fake.airflow.variables] == [{}, {}, {}]

    sent, objects = len(fake.changes), fake.buckets.contents(fake.bucket_of("dev"))
    assert team.run("env", "apply", "dev").stdout == "No changes.\n"
    assert team.run("env", "plan", "dev", "--exit-code").stdout == "No changes.\n"
    assert (len(fake.changes), fake.buckets.contents(fake.bucket_of("dev"))) == (sent, objects)


def test_every_field_changes_in_place_and_back(team, fake, dev):
    team.define(EVERYTHING).apply()
    assert team.steps() == []
    assert at(dev, WORKLOADS + ".scheduler") == {"count": 2, "cpu": 0.5, "memoryGb": 2, "storageGb": 1}
    assert dev["config"]["maintenanceWindow"]["recurrence"] == "FREQ=WEEKLY;BYDAY=FR,SA,SU"

    network = {"attachment": "psc", "private_ip": False, "private_builds": False, "allowed_ips": []}
    back = {"resilience": "standard", "workloads": {"scheduler": {"count": 1}}, "network": network}
    team.define(back | {"lineage": False, "snapshots": {"enabled": False}}).apply()
    assert team.steps() == []
    assert at(dev, NODE + "network") is None
    assert dev["config"]["webServerNetworkAccessControl"] == {}
    assert fake.airflow.requests == []


@pytest.mark.parametrize(
    ("worker", "kills"), [({"max_count": 5}, False), ({"max_count": 2}, True), ({"storage_gb": 20}, True)]
)
def test_scaling_asks_only_when_it_kills_tasks(team, dev, worker, kills):
    team.define({"workloads": {"worker": worker}})
    assert team.plan()["steps"][0]["interrupts_tasks"] is kills
    assert ("--yes" in team.run("env", "apply", "dev", exit_code=3 * kills).output) is kills


def test_a_minimum_above_the_live_maximum_is_refused(team, fake, dev):
    assert "worker-range" in team.define({"workloads": {"worker": {"min_count": 5}}}).apply(exit_code=3).output
    assert fake.changes == []


def test_a_single_scheduler_is_refused_while_resilience_stays_high(team, dev):
    team.define({"resilience": "high"}).apply()
    assert "resilience: standard" in team.define({"workloads": {"scheduler": {"count": 1}}}).apply(exit_code=3).output


def test_server_defaults_and_floats_on_composer_2_settle(team, fake):
    block = {"network": {"private_ip": True}, "workloads": {"worker": {"memory_gb": 3.1, "storage_gb": 0.7}}}
    team.define(block, image="composer-2-airflow-2").apply()
    assert at(fake.environments["dev"], WORKLOADS + ".worker.memoryGb") != 3.1
    assert at(fake.environments["dev"], PRIVATE + "cloudSqlIpv4CidrBlock")
    assert team.define(block, image="composer-2-airflow-2", env={"A": "b"}).steps() == ["env"]


@pytest.mark.parametrize(
    ("image", "block"),
    [
        ("composer-2-airflow-2", {"network": {"private_ip": True}}),
        ("composer-3-airflow-2", {"network": {"tags": ["airflow"]}}),
        ("composer-3-airflow-2", {"service_account": "other@acme.iam.gserviceaccount.com"}),
    ],
)
def test_a_field_fixed_at_creation_is_refused(team, fake, image, block):
    fake.add("dev", image)
    team.define(block, image=image, env={"A": "b"})
    assert "fixed-at-creation" in team.apply(exit_code=3).output
    assert team.plan(exit_code=3)["steps"][0]["kind"] == "env"
    assert fake.changes == []


def test_another_image_points_to_upgrade_and_an_alias_does_not(team, fake):
    fake.add("dev", "composer-3-airflow-2.10.5")
    assert "env upgrade dev --to composer-3-airflow-2.11.1-build.21" in team.apply(exit_code=3).output
    assert team.define(image="composer-3-airflow-2").steps() == []
    assert at(fake.environments["dev"], IMAGE) == "composer-3-airflow-2.10.5-build.52"


def test_policy_comes_before_any_call(team, fake):
    team.define(overrides={"core": {"dags_folder": "/x"}}, env={"GCP_PROJECT": "x"})
    assert len(json.loads(team.apply("--json", exit_code=3).stdout)["findings"]) == 2
    assert fake.requests == []


def test_creation_names_what_it_lacks(team, fake):
    assert "composer.service_account" in team.define({"service_account": None}).apply(exit_code=3).output
    assert "no `composer:` block" in team.run("env", "apply", "local", exit_code=2).output


def test_an_unmanaged_environment_has_to_exist(team):
    assert "does not exist" in team.define({"managed": False}).apply(exit_code=1).output


def test_an_unmanaged_environment_is_only_compared(team, fake, dev):
    before = fake.buckets.contents(fake.bucket_of("dev"))
    team.define({"managed": False, "size": "large"}, image="composer-3-airflow-3", **SETTINGS)
    result = team.run("env", "apply", "dev")
    assert "~ size: small -> large" in result.stdout
    assert "warning image-differs" in result.stderr
    team.plan("--exit-code", exit_code=4)
    assert (fake.changes, fake.airflow.variables, fake.buckets.contents(fake.bucket_of("dev"))) == ([], {}, before)


class TestProtected:
    @pytest.fixture(autouse=True)
    def _protected(self, team, dev):
        team.define({"network": {"allowed_ips": ["192.0.2.0/24"]}}, protected=True, env={"A": "b"})

    def test_yes_alone_kills_no_task(self, team, fake):
        fake.airflow.running = lambda: ["load"]
        team.run("env", "apply", "dev", "--interrupt-tasks", exit_code=3)
        output = team.apply("--wait-for-tasks", "0.01", exit_code=3).output
        assert "etl.load" in output
        assert "--interrupt-tasks" in output
        assert fake.changes == []
        team.apply("--interrupt-tasks")
        assert fake.entries("dev", "env") == {"A": "b"}

    def test_it_waits_before_each_step_that_kills(self, team, fake):
        polls, seen = iter([["load"], [], ["next"], ["next"], []]), []
        fake.airflow.running = lambda: seen.append(len(fake.changes)) or next(polls)
        team.apply()
        assert seen == [0, 0, 1, 1, 1]

    def test_a_task_that_is_about_to_start_counts(self, team, fake):
        fake.airflow.queued = ["load"]
        assert "etl.load" in team.apply("--wait-for-tasks", "0.01", exit_code=3).output
        assert fake.changes == []

    def test_a_lock_that_comes_during_the_wait_stops_the_step(self, team, fake):
        journal = Journal(open_store(f"gs://{fake.bucket_of('dev')}"))

        def lock_after_the_first_step():
            if fake.changes:
                lock = Lock(Actor("ann"), now(), "Year end")
                head = journal.head()
                journal.append(head, "lock", replace(head.state, lock=lock), lock.actor)
            return []

        fake.airflow.running = lock_after_the_first_step
        assert "Year end" in team.apply(exit_code=1).output
        assert fake.entries("dev", "env") == {}

    def test_an_airflow_that_cannot_be_asked_is_not_taken_as_idle(self, team, fake):
        fake.airflow.refusing = 403
        assert "new tasks cannot be stopped from starting" in team.apply(exit_code=3).output

    def test_the_bucket_binds_other_owners(self, team, other):
        team.apply()
        assert "protected" in other.define({"lineage": True}).run("env", "apply", "dev", exit_code=3).output


class TestVariables:
    def test_airflow_3_masks_some_so_they_are_set_again(self, team, fake, dev):
        fake.airflow.major, image = 3, "composer-3-airflow-3"
        fake.add("dev", image)
        team.define(image=image, variables={"api_token": "${env:HOME}", "shape": {"a": [1, 2]}}).apply()
        fake.airflow.variables |= {"api_token": "stale", "shape": '{"a":[1,2]}', "watermark": "7"}
        assert team.plan("--exit-code")["steps"][0]["changes"][0]["action"] == "rewrite"
        team.apply("--prune")
        assert fake.airflow.variables["api_token"] != "stale"
        assert fake.airflow.variables["watermark"] == "7"

    def test_a_broken_airflow_does_not_hold_back_the_other_steps(self, team, fake, dev):
        fake.airflow.refusing = 404
        output = team.define(**SETTINGS).apply(exit_code=1).output
        assert "Variables were not compared" in output
        assert fake.entries("dev", "overrides") == {"core-parallelism": "48"}


def test_a_long_list_is_folded_and_the_question_says_that_tasks_are_killed(team, dev):
    team.define(protected=True, env={"A": "b"}, variables={f"v{number:02}": "x" for number in range(77)})
    refused = team.run("env", "apply", "dev", exit_code=3)
    assert "       + v04\n       + and 72 more (--verbose lists them)\nPlan: 78 changes" in refused.stdout
    assert "dev is protected. This kills running tasks. Apply this plan?" in refused.stderr
    assert "+ v76" in team.run("env", "plan", "dev", "--verbose").stdout


@pytest.mark.parametrize("option", ["--yes", "--dry-run"])
def test_plan_does_not_take_the_options_of_a_real_run(team, option):
    assert "No such option" in team.run("env", "plan", "dev", option, exit_code=2).output
