"""Holding new tasks back for a step that would kill them, and giving the pools their slots back whatever happens."""

import json

import pytest

from composerkit.definitions import Project
from composerkit.platforms import platform_for
from composerkit.releases.drain_record import DRAIN
from tests.airflow.failing import Failing

POOLS = {"default_pool": 128, "warehouse": 4, "unlimited": -1, "shut": 0}
EMPTY = dict.fromkeys(POOLS, 0)


@pytest.fixture(autouse=True)
def _busy(team, fake, dev):
    """There is a running task for as long as any pool has a slot."""
    fake.airflow.pools = dict(POOLS)
    fake.airflow.running = lambda: ["load"] if any(fake.airflow.pools.values()) else []
    team.define(protected=True, env={"A": "b"})


def record(fake):
    return fake.buckets.contents(fake.bucket_of("dev"), DRAIN).get(DRAIN)


def on_change(fake, react):
    fake.before = lambda request: request.action in ("get", "list") or react(request)


def pools_at_each_change(fake):
    seen = []
    on_change(fake, lambda _: seen.append(dict(fake.airflow.pools)))
    return seen


def hanging(team, fake):
    """An apply in a process of its own, in the middle of its step."""
    fake.held = True
    job = team.spawn("env", "apply", "dev", "--yes")
    while "Step 1 of 1" not in (line := job.stdout.readline()):
        assert line
    return job


@pytest.mark.parametrize("image", ["composer-3-airflow-2", "composer-3-airflow-3"])
def test_the_pools_are_empty_from_the_first_step_that_kills_to_the_last(team, fake, image):
    fake.add("dev", image)
    fake.airflow.major, seen = int(image[-1]), pools_at_each_change(fake)
    team.define({"size": "large"}, image=image, protected=True, env={"A": "b"}, overrides={"core-parallelism": 8})
    team.apply()
    assert (seen, fake.airflow.pools, record(fake)) == ([EMPTY, EMPTY, POOLS], POOLS, None)


def test_the_bucket_knows_of_a_pool_before_it_is_emptied(team, fake):
    answer, recorded = fake.airflow.answer, []

    def watching(verb, path, query, body):
        if body.get("slots") == 0:
            recorded.append(json.loads(record(fake))["slots"])
        return answer(verb, path, query, body)

    fake.airflow.answer = watching
    team.apply()
    assert recorded == [{"default_pool": 128, "warehouse": 4, "unlimited": -1}] * 3


def test_deploy_and_rollback_of_packages_drain_too(team, fake):
    quick = "deploy", "dev", "--yes", "--skip-deep-check", "--timeout", 0
    seen = pools_at_each_change(fake)
    for pin in ("humanize==4.9.0", "humanize==4.10.0"):
        team.define(packages=pin, protected=True).write({"dags/a.sql": pin}).commit()
        team.run(*quick, exit_code=1)  # this Airflow parses nothing
    team.run("rollback", "dev", "--packages", "--yes")
    assert (seen, fake.airflow.pools, fake.entries("dev", "packages")) == ([EMPTY] * 3, POOLS, {"humanize": "==4.9.0"})


def test_packages_that_are_refused_after_the_files_went_back_are_no_refusal(team, fake):
    for pin in ("humanize==4.9.0", "humanize==4.10.0"):
        team.define(packages=pin, protected=True).write({"dags/a.sql": pin}).commit()
        team.apply("--skip-package-check")
        team.run("sync", "dev", "--yes")
    fake.edit("dev", {"state": "HIBERNATED"})
    result = team.json("rollback", "dev", "--packages", "--yes", exit_code=1)
    assert "is hibernated" in result["error"]
    assert "The files are back as release 3, but the packages are not." in result["error"]


@pytest.mark.parametrize("loaded", [{}, {"default_pool": 64, "warehouse": 0}])
def test_a_restore_drains_after_its_backup_and_leaves_the_snapshots_pools(team, fake, loaded):
    snapshot, seen = team.json("env", "snapshot", "dev")["snapshot"], []

    def react(request):
        seen.append(dict(fake.airflow.pools))
        fake.airflow.pools |= loaded if request.action == "loadSnapshot" else {}

    on_change(fake, react)
    team.run("env", "restore", "dev", snapshot, "--yes")
    assert (seen, fake.airflow.pools, record(fake)) == ([POOLS, EMPTY], EMPTY | loaded if loaded else POOLS, None)


@pytest.mark.parametrize(("trouble", "exit_code"), [("tasks", 3), ("step", 1)])
def test_a_refusal_or_a_failure_gives_the_slots_back(team, fake, trouble, exit_code):
    fake.airflow.running = lambda: ["load"] * (trouble == "tasks")
    fake.failing["UPDATE"] = "Internal error."
    team.apply("--wait-for-tasks", 60, exit_code=exit_code)
    assert (fake.airflow.pools, record(fake)) == (POOLS, None)


def test_what_somebody_does_to_a_pool_meanwhile_stays(team, fake):
    def edit(_):
        fake.airflow.pools |= {"warehouse": 9, "new": 2}
        del fake.airflow.pools["unlimited"]

    on_change(fake, edit)
    team.apply()
    assert fake.airflow.pools == {"default_pool": 128, "warehouse": 9, "shut": 0, "new": 2}


def test_a_pool_that_is_opened_during_the_wait_is_held_too_and_keeps_its_new_slots(team, fake):
    edits, seen = [{"warehouse": 9}], pools_at_each_change(fake)
    fake.airflow.running = lambda: fake.airflow.pools.update(edits.pop() if edits else {}) or []
    team.apply()
    assert (seen, fake.airflow.pools) == ([EMPTY], POOLS | {"warehouse": 9})


def test_the_pools_are_open_while_the_allowed_addresses_change(team, fake):
    seen = pools_at_each_change(fake)
    team.define({"network": {"allowed_ips": ["192.0.2.0/24"]}}, protected=True, env={"A": "b"}).apply()
    assert seen == [POOLS, EMPTY]


def test_a_web_server_that_stays_down_is_a_failure_and_the_next_apply_mends_it(team, fake):
    on_change(fake, lambda _: setattr(fake.airflow, "refusing", 404))
    output = team.apply(exit_code=1).output
    assert ("NO TASK CAN START" in output, "warehouse 4" in output, fake.airflow.pools) == (True, True, EMPTY)
    fake.airflow.refusing = None
    team.apply()
    assert (fake.airflow.pools, record(fake)) == (POOLS, None)


def test_a_cancelled_job_gives_the_slots_back(team, fake):
    job = hanging(team, fake)
    assert fake.airflow.pools == EMPTY
    job.terminate()
    job.communicate(timeout=60)
    assert (job.returncode, fake.airflow.pools, record(fake)) == (143, POOLS, None)


def test_a_killed_job_shows_in_status_until_the_next_command(team, fake):
    job = hanging(team, fake)
    job.kill()
    job.communicate(timeout=60)
    fake.held = False
    assert "Draining" in team.run("status", "dev").output
    assert team.json("status", "dev")["drain"]["slots"]["warehouse"] == 4
    assert "stopped new tasks from starting" in team.run("env", "plan", "dev").output
    assert {pool.name: pool.slots for pool in platform_for(Project(team.root).load("dev")).pools()} == POOLS
    assert fake.airflow.pools == EMPTY
    team.apply()
    assert (fake.airflow.pools, team.json("status", "dev")["drain"]) == (POOLS, None)


def test_declared_pools_keep_their_slots_through_a_drain(team, fake):
    team.define(protected=True, env={"A": "b"}, pools={"warehouse": 4})
    job = hanging(team, fake)
    job.kill()
    job.communicate(timeout=60)
    fake.held = False
    assert (fake.airflow.pools, "pools" in team.steps()) == (EMPTY, False)
    team.define(protected=True, env={"A": "c"}, pools={"warehouse": 6, "unlimited": 0}).apply()
    assert (fake.airflow.pools, record(fake)) == (POOLS | {"warehouse": 6, "unlimited": 0}, None)


@pytest.mark.parametrize("case", ["dead", "alive", "refused"])
def test_a_sync_ends_a_dead_drain_or_warns(team, fake, case):
    renewed = "2020-01-01T00:00:00Z" if case != "alive" else team.clock.now().isoformat()
    theirs = {"format": 1, "id": "1", "owner": "finance", "actor": {"who": "ann"}, "slots": POOLS}
    fake.buckets.put(fake.bucket_of("dev"), DRAIN, json.dumps(theirs | {"started": renewed, "renewed": renewed}))
    fake.airflow.pools, fake.airflow.refusing = dict(EMPTY), 403 if case == "refused" else None
    output = team.write({"dags/q.sql": "1"}).run("sync", "dev", "--yes").output
    is_ended = case == "dead"
    assert fake.airflow.pools == (POOLS if is_ended else EMPTY)
    assert (record(fake) is None, "no task starts" not in output) == (is_ended, is_ended)


@pytest.mark.parametrize("command", ["trigger", "retry"])
@pytest.mark.parametrize("is_dead", [True, False])
def test_starting_tasks_ends_a_dead_drain_or_says_why_none_starts(team, fake, command, is_dead):
    renewed = "2020-01-01T00:00:00Z" if is_dead else team.clock.now().isoformat()
    theirs = {"format": 1, "id": "1", "owner": "finance", "actor": {"who": "ann"}, "slots": POOLS}
    fake.buckets.put(fake.bucket_of("dev"), DRAIN, json.dumps(theirs | {"started": renewed, "renewed": renewed}))
    fake.airflow.pools, about_pools = dict(EMPTY), fake.airflow.answer
    with Failing("2.11.1") as runs:
        fake.airflow.answer = lambda verb, path, *rest: (about_pools if "/pools" in path else runs.answer)(
            verb, path, *rest
        )
        output = team.run(command, "dev", "orders", "--yes").output
    assert fake.airflow.pools == (POOLS if is_dead else EMPTY)
    assert ("no task starts" in output, "env apply dev" in output) == (not is_dead, not is_dead)


def test_the_drain_of_a_command_that_is_alive_is_left_alone(team, fake, monkeypatch):
    theirs = {"format": 1, "id": "1", "owner": "finance", "actor": {"who": "ann"}, "slots": {"default_pool": 128}}
    theirs |= dict.fromkeys(["started", "renewed"], "2027-01-01T00:00:00Z")
    sleep = team.clock.sleep

    def renew(seconds=0):
        fake.buckets.put(fake.bucket_of("dev"), DRAIN, json.dumps(theirs))
        sleep(seconds)

    renew()
    monkeypatch.setattr(team.clock, "sleep", renew)
    fake.airflow.pools = dict(EMPTY)
    assert "ann of finance" in team.apply("--wait-for-tasks", 5, exit_code=3).output
    assert "ann of finance" in team.define(pools={"warehouse": 6}).apply("--wait-for-tasks", 5, exit_code=3).output
    assert (fake.changes, fake.airflow.pools) == ([], EMPTY)


def test_a_long_step_keeps_its_record_moving(team, fake):
    versions, fake.held = set(), True

    def watch(_):
        versions.add(record(fake))
        fake.held = len(versions - {None}) < 3

    fake.before = watch
    team.apply()
    assert len(versions - {None}) >= 3


@pytest.mark.parametrize(("stored", "said"), [(b'{"format": 2}', "format 2"), (b"{", "damaged")])
def test_a_record_that_cannot_be_read_stops_an_apply(team, fake, stored, said):
    fake.buckets.put(fake.bucket_of("dev"), DRAIN, stored)
    assert said in team.apply(exit_code=1).output
    assert fake.changes == []


def test_a_restarting_web_server_is_not_taken_for_airflow_2(team, fake):
    fake.add("dev", "composer-3-airflow-3")
    fake.airflow.major, fake.airflow.refusing = 3, 404
    platform = platform_for(Project(team.root).load("dev"))
    assert platform.airflow.major == 3
    fake.airflow.refusing = None
    assert platform.airflow.version() == "3.3.1"
