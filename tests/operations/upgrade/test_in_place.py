"""The upgrade on Composer, through the command line, against the fake service."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from composerkit.platforms.composer.platform import ComposerPlatform
from composerkit.releases.upgrade_record import UNFINISHED, UpgradeRecords
from tests.operations.upgrade.support import AIRFLOW_3, NEW, OLD, PREVIOUS, Upgrader, found
from tests.support.fakes.composer_rules import Refused

ACTIVE = {"sales", "weekly", "airflow_monitoring"}
OPEN = {"default_pool": 128}


def libx_conflict(image, packages):
    """The old image needs libx<2 and the new one libx>=2."""
    wrong = "<2" if image == NEW else ">=2"
    return f"apache-airflow is incompatible with libx{wrong}" if packages.get("libx") == wrong else None


def test_without_a_target_the_allowed_ones_are_listed(world, team):
    team.start_on(world, PREVIOUS)
    assert {one["to"]: one["route"] for one in team.json("env", "upgrade", "dev")["targets"]} == {
        AIRFLOW_3: "side_by_side",
        "composer-3-airflow-3.2.2-build.8": "side_by_side",
        NEW: "in_place",
    }


def test_it_drains_and_upgrades_and_pauses_no_dag(world, team, audit_log):
    team.start_on(world, OLD)
    tasks = [[], ["load"], ["load"]]
    world.airflow.running = lambda: tasks.pop() if tasks else []
    output = team.upgrade("2.11").output
    assert world.log[1:] == [("saveSnapshot", {"sales", "weekly"}), ("image", set())]
    assert (world.image, world.airflow.active, tasks) == (NEW, ACTIVE, [])
    assert (world.airflow.switched, world.airflow.pools) == ([], OPEN)
    assert f"image: {NEW}" in team.text()
    assert "environments/dev.yaml now names the new version. Commit it." in output
    assert team.steps() == []
    assert f"upgraded to {NEW}" in team.run("history", "dev").output
    assert "upgrade" in str(audit_log.entries)

    world.log.clear()
    assert "already runs" in team.upgrade("2.11").output
    assert world.log == []


def test_a_dry_run_changes_nothing_and_the_real_one_asks(world, team):
    team.start_on(world, OLD)
    bucket, definition = world.stored(""), team.text()
    assert len(team.report(NEW)["steps"]) == 5
    assert "--yes" in team.run("env", "upgrade", "dev", "--to", NEW, "--skip-deep-check", exit_code=3).output
    assert (world.changes, world.airflow.active, world.stored(""), team.text()) == ([], ACTIVE, bucket, definition)


def test_a_dry_run_needs_no_right_to_change_anything(world, team):
    def deny(what):
        raise Refused("Permission denied", "PERMISSION_DENIED", 403)

    team.start_on(world, OLD)
    world.on_change = deny
    assert "warning" in found(team.report(NEW), "service-check")[0]
    team.upgrade(NEW, exit_code=3)


def test_a_dry_run_says_what_it_skipped_and_that_it_is_one(world, team):
    shown = team.start_on(world, OLD).upgrade(NEW, "--dry-run").stdout
    assert "Not checked: the packages, the DAGs' imports and their schedules (--skip-deep-check)." in shown
    assert shown.endswith("Dry run: nothing was changed.\n")


def test_dags_that_cannot_be_listed_refuse_the_dry_run_as_they_do_the_real_one(world, team):
    team.start_on(world, OLD)
    world.airflow.refusing = 403
    assert "could not be listed" in team.upgrade(NEW, exit_code=3).output
    assert world.log == []
    report = team.report(NEW, exit_code=3)
    assert (report["steps"][1], "could not be listed" in report["refusals"][0]) == (
        "stop new tasks from starting, and let running tasks finish",
        True,
    )


def test_image_and_packages_cannot_change_together(world, team):
    world.fake.conflict = libx_conflict
    team.start_on(world, OLD, packages="libx<2\nhumanize==4.9.0\n")
    assert "libx<2" in found(team.report(NEW, exit_code=3), "package-conflict")[0]

    team.define(image=NEW, packages="libx>=2\nhumanize==4.9.0\n")
    seen = []
    world.on_change = lambda what: what == "image" and seen.append(dict(world.fake.entries("dev", "packages")))
    team.upgrade(NEW)
    assert world.changes == ["saveSnapshot", "packages", "image", "packages"]
    assert seen == [{"libx": "", "humanize": "==4.9.0"}]
    assert world.fake.entries("dev", "packages") == {"libx": ">=2", "humanize": "==4.9.0"}
    assert team.steps("--skip-package-check") == []


def test_a_package_with_no_version_for_both_images_is_left_out_meanwhile(world, team):
    world.fake.conflict = lambda image, packages: "no" if packages.get("libx") == "" else libx_conflict(image, packages)
    team.start_on(world, OLD, packages="libx<2\n").define(image=NEW, packages="libx>=2\n").upgrade(NEW)
    assert (world.image, world.fake.entries("dev", "packages")) == (NEW, {"libx": ">=2"})


@pytest.mark.parametrize("step", ["snapshot", "hold", "bridge", "image", "pins", "verify", "unpause"])
def test_another_machine_resumes_after_any_step(world, team, tmp_path, monkeypatch, step):
    world.fake.conflict = libx_conflict
    team.start_on(world, OLD, packages="libx<2\n").define(image=OLD, packages="libx>=2\n")
    retry = Upgrader(tmp_path / "retry")
    shutil.copytree(team.root, retry.root, dirs_exist_ok=True)
    save = UpgradeRecords.save

    def die_before_recording(self, record):
        if step in record.done:
            record.done.remove(step)
            raise KeyboardInterrupt
        save(self, record)

    with monkeypatch.context() as patch:
        patch.setattr(UpgradeRecords, "save", die_before_recording)
        output = team.upgrade(NEW, exit_code=130).output
    assert "--abandon" in output
    assert ("PAUSED" in output) == (world.airflow.active != ACTIVE)
    assert (world.airflow.pools, world.airflow.active == ACTIVE) == (OPEN, step in ("snapshot", "hold", "unpause"))
    retry.upgrade("2.11.1")
    assert (world.image, world.fake.entries("dev", "packages")) == (NEW, {"libx": ">=2"})
    assert (world.airflow.active, world.changes.count("image")) == (ACTIVE, 1)
    assert all(active == set() for what, active in world.log if what in ("image", "packages"))
    assert NEW in retry.text()
    assert UNFINISHED not in world.stored()


def test_an_operation_in_flight_is_waited_for_and_not_repeated(world, team, monkeypatch):
    team.start_on(world, OLD)
    world.on_change = lambda what: setattr(world.fake, "held", what == "image")
    with monkeypatch.context() as patch:
        patch.setattr("composerkit.platforms.composer.operations.TIME_LIMIT", 0.3)
        assert "PAUSED: sales, weekly" in team.upgrade(NEW, exit_code=1).output
    assert "2 DAGs paused" in team.upgrade(PREVIOUS, exit_code=3).output
    world.fake.held = False
    team.upgrade(NEW)
    assert (world.changes, world.airflow.active) == (["saveSnapshot", "image"], ACTIVE)


@pytest.mark.parametrize(("trouble", "exit_code"), [("tasks", 3), ("image", 1)])
def test_a_failure_that_changed_nothing_lets_the_dags_run_again(world, team, trouble, exit_code):
    team.start_on(world, OLD)
    world.airflow.running = lambda: ["load"] * (trouble == "tasks")
    world.fake.failing["UPDATE"] = "The database is too large."
    assert "run as before" in team.upgrade(NEW, "--wait-for-tasks", 0.05, exit_code=exit_code).output
    assert (world.image, world.airflow.active, world.airflow.pools) == (OLD, ACTIVE, OPEN)
    assert OLD in team.text()
    assert UNFINISHED not in world.stored()


def test_abandoning_puts_the_packages_back(world, team, other):
    world.fake.conflict = libx_conflict
    team.start_on(world, OLD, packages="libx<2\n").define(image=NEW, packages="libx>=2\n")
    world.on_change = lambda what: what == "image" and world.fake.failing.update(UPDATE="Internal error.")
    assert "PAUSED" in team.upgrade(NEW, exit_code=1).output
    assert "--take-over analytics" in other.define().abandon(exit_code=3).output
    other.abandon("--take-over", "analytics")
    assert (world.fake.entries("dev", "packages"), world.airflow.active) == ({"libx": "<2"}, ACTIVE)
    assert "no unfinished upgrade" in team.abandon().output


def test_requirements_that_cannot_be_read_are_not_taken_for_none_on_resuming(world, team):
    world.fake.conflict = libx_conflict
    team.start_on(world, OLD, packages="libx<2\n").define(image=NEW, packages="libx>=2\n")
    world.on_change = lambda what: what == "image" and world.fake.failing.update(UPDATE="Internal error.")
    team.upgrade(NEW, exit_code=1)
    output = team.write({"requirements.txt": "libx>=>2\n"}).upgrade(NEW, exit_code=3).output
    assert ("requirements.txt:1" in output, "2 DAGs paused" in output, world.image) == (True, True, OLD)


def in_the_middle_of_the_image(world, team):
    team.start_on(world, OLD)
    world.on_change = lambda what: setattr(world.fake, "held", what == "image")
    job = team.spawn("env", "upgrade", "dev", "--to", NEW, "--yes", "--skip-deep-check")
    while "Changing the image" not in (line := job.stdout.readline()):
        assert line
    return job


def test_a_cancelled_job_says_what_it_leaves_paused(world, team):
    job = in_the_middle_of_the_image(world, team)
    job.terminate()
    assert "PAUSED: sales, weekly" in job.communicate(timeout=60)[0]
    assert (world.airflow.active, world.airflow.pools) == ({"airflow_monitoring"}, OPEN)
    world.on_change, world.fake.held = lambda what: None, False
    team.abandon()
    assert world.airflow.active == ACTIVE


@pytest.mark.parametrize("way", [("--to", NEW, "--skip-deep-check"), ("--abandon",)])
def test_going_on_or_giving_up_ends_the_drain_of_a_killed_job(world, team, way):
    job = in_the_middle_of_the_image(world, team)
    job.kill()
    job.communicate(timeout=60)
    world.on_change, world.fake.held = lambda what: None, False
    assert world.airflow.pools == {"default_pool": 0}
    team.run("env", "upgrade", "dev", "--yes", *way)
    assert (world.airflow.active, world.airflow.pools) == (ACTIVE, OPEN)


def break_on_upgrade(world):
    errors = {"/home/airflow/gcs/dags/sales.py": "Traceback\nImportError: no name `Gone`"}
    world.on_change = lambda what: what == "image" and world.airflow.import_errors.update(errors)


def test_a_snapshot_does_not_undo_an_upgrade(world, team, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2-resolved")
    team.start_on(world, OLD, env={"API_TOKEN": "${env:API_TOKEN}", "DB_PASSWORD": "hunter2-in-clear"})
    world.fake.rolls_back = False
    assert "In some regions" in team.report(NEW)["way_back"]
    assert NEW in team.upgrade("composer-3-airflow-2.11.1-build.99", exit_code=3).output
    assert world.changes == []

    world.airflow.import_errors["/home/airflow/gcs/dags/old.py"] = "SyntaxError"
    break_on_upgrade(world)
    output = team.upgrade(NEW, exit_code=1).output
    record = json.loads(world.stored()[UNFINISHED])
    assert "sales.py (ImportError: no name `Gone`)" in output
    assert ("old.py" in output, "one-way" in output) == (False, True)
    assert f"composerkit env restore dev-old {record['snapshot']}" in output
    assert (record["definition"]["image"], record["definition"]["env.API_TOKEN"]) == (OLD, "${env:API_TOKEN}")
    assert "hunter2" not in output + str(world.stored(""))

    team.abandon()
    assert (world.airflow.active, NEW in team.text()) == (ACTIVE, True)
    assert "a snapshot does not change the image" in team.upgrade(OLD, exit_code=3).output


def test_a_rollback_takes_over_from_an_upgrade_that_broke_dags(world, team):
    team.start_on(world, PREVIOUS)
    break_on_upgrade(world)
    assert (
        f"rollback for 30 days: `composerkit env upgrade dev --to {PREVIOUS}`" in team.upgrade(NEW, exit_code=1).output
    )
    world.on_change = lambda what: what == "image" and world.airflow.import_errors.clear()
    output = team.upgrade(PREVIOUS).output
    assert f"dev was rolled back to {PREVIOUS}." in output
    assert f"To go back: Upgrade again with `composerkit env upgrade dev --to {NEW}`." in output
    assert (world.image, world.airflow.active) == (PREVIOUS, ACTIVE)


def test_a_change_of_airflows_version_can_be_rolled_back_with_a_caveat(world, team):
    team.start_on(world, OLD)
    assert "comes back empty" in team.report(NEW)["way_back"]
    assert f"rollback for 30 days: `composerkit env upgrade dev --to {OLD}`. A rollback" in team.upgrade(NEW).output
    assert "comes back empty" in team.upgrade(OLD).output
    assert (world.image, world.airflow.active) == (OLD, ACTIVE)


def test_a_dag_that_is_never_parsed_again_is_not_taken_for_well(world, team):
    team.start_on(world, OLD)
    world.airflow.stuck = {"weekly"}
    assert "has not parsed weekly" in team.upgrade(NEW, "--wait-for-airflow", 0.2, exit_code=1).output
    team.upgrade(NEW, "--allow-broken-dags")
    assert world.airflow.active == ACTIVE


def test_a_run_fires_on_unpause_despite_catchup_being_off(world, team):
    team.start_on(world, OLD)
    now = datetime.now(UTC)
    world.airflow.next_runs = dict.fromkeys(["weekly", "retired"], now + timedelta(hours=12))
    world.airflow.stuck = {"sales"}
    assert team.report(NEW)["due_runs"] == []
    team.upgrade(NEW, "--wait-for-airflow", 0, exit_code=1)

    world.airflow.stuck = set()
    saturday = now - timedelta(days=3)  # and now it is Tuesday
    world.airflow.next_runs = dict.fromkeys(["weekly", "retired"], saturday) | {"sales": now + timedelta(hours=1)}
    assert [run["dag_id"] for run in team.report(NEW)["due_runs"]] == ["weekly"]
    assert f"start now:\n  weekly, due {saturday:%Y-%m-%d %H:%M}" in team.upgrade(NEW).output
    assert world.airflow.active == ACTIVE


def test_the_lock_the_commit_guards_and_the_images_owner_are_obeyed(world, team, other):
    team.start_on(world, OLD, protected=True).commit()
    assert "--take-over analytics" in other.define(image=OLD).upgrade(NEW, exit_code=3).output
    team.define(image=NEW, protected=True)
    assert "--allow-dirty" in team.upgrade(NEW, exit_code=3).output
    team.commit()
    team.run("lock", "dev", "--message", "quarter end")
    assert "quarter end" in team.upgrade(NEW, exit_code=3).output
    assert "quarter end" in team.report(NEW, exit_code=3)["refusals"][0]
    assert world.changes == []
    other.upgrade(NEW, "--take-over", "analytics", "--ignore-lock")
    assert world.image == NEW


def test_a_lock_that_comes_meanwhile_stops_it_before_the_image(world, team, monkeypatch):
    team.start_on(world, OLD)
    monkeypatch.setattr(ComposerPlatform, "wait_for_tasks", lambda *_: team.run("lock", "dev", "--message", "incident"))
    output = team.upgrade(NEW, exit_code=1).output
    assert ("incident" in output, world.airflow.active, world.airflow.pools, world.image) == (True, ACTIVE, OPEN, OLD)


def test_an_environment_that_another_tool_manages_gets_the_report_only(world, team):
    world.fake.add("dev", OLD)
    team.define({"managed": False}, image=OLD)
    assert team.report(NEW)["route"] == "manual"
    assert {one["route"] for one in team.json("env", "upgrade", "dev")["targets"]} == {"manual"}
    assert "managed: false" in team.upgrade(NEW, exit_code=3).output
    refused = json.loads(team.upgrade(NEW, "--json", exit_code=3).stdout)
    assert refused["report"]["steps"] == team.report(NEW)["steps"] != []
    assert ("managed: false" in refused["error"], refused["outcome"], refused["changed"]) == (True, None, False)
    assert (world.changes, world.stored(), world.airflow.active) == ([], {}, ACTIVE)


def test_overrides_that_the_service_or_the_new_image_blocks_stop_it(world, team, other):
    team.start_on(world, OLD)
    other.define(image=OLD, overrides={"core-parallelism": "8"}).apply()
    world.fake.blocked[NEW] = {"core-parallelism"}
    world.log.clear()
    assert "Overriding [core]parallelism is not permitted" in team.upgrade(NEW, exit_code=3).output
    assert world.changes == []


def test_a_record_of_a_newer_format_is_refused(world, team):
    team.start_on(world, OLD)
    world.fake.buckets.put(world.fake.bucket_of("dev"), UNFINISHED, b'{"format": 2}')
    assert "format 2" in team.upgrade(NEW, exit_code=1).output
    world.fake.buckets.put(world.fake.bucket_of("dev"), UNFINISHED, b"{")
    assert "damaged" in team.upgrade(NEW, exit_code=1).output
    assert world.changes == []
