"""Crashes, damage, packs and retention."""

import json
import os
import shutil
import threading

import pytest
import zstandard

from composerkit.core import waiting
from composerkit.releases.packs.unpacking import read_files
from composerkit.releases.view import Bucket
from tests.releases.support import Clock, Crash, Spy, by_hand, everything, live, sync_through


def newest(project, pattern):
    return max((project.bucket / ".composerkit").rglob(pattern), key=lambda path: path.stat().st_mtime_ns)


@pytest.fixture
def deployed(project):
    for text in "12":
        project.write({"dags/a.txt": text, "dags/b.txt": "kept"}).run("sync", "local")
    return project


@pytest.mark.parametrize("writes", range(1, 8))
@pytest.mark.parametrize("sync_again", [False, True])
def test_after_a_crash_at_any_write_a_rollback_finds_the_hotfix(deployed, no_wait_for_the_dead, writes, sync_again):
    by_hand(deployed.bucket, "dags/a.txt", b"hotfix")
    before = live(deployed.bucket)
    deployed.write({"dags/a.txt": "3", "dags/b.txt": None, "dags/new.txt": "", "dags/newer.txt": ""})
    with pytest.raises(Crash):
        sync_through(deployed, Spy(deployed.bucket, dies_after=writes))
    if sync_again:
        deployed.write({"dags/a.txt": "4", "dags/new.txt": None, "dags/newer.txt": None}).run("sync", "local")
        assert live(deployed.bucket) == {"dags/a.txt": b"4"}
    if sync_again or live(deployed.bucket) != before:
        deployed.run("rollback", "local")
    assert live(deployed.bucket) == before


def test_status_and_history_show_an_unfinished_deploy(deployed):
    with pytest.raises(Crash):
        sync_through(deployed.write({"dags/a.txt": "3", "dags/c.txt": ""}), Spy(deployed.bucket, dies_after=4))
    status = deployed.run("status", "local", "--exit-code", exit_code=4).stdout
    assert "Release 3" in status
    assert "dags/a.txt  (changed by the unfinished deploy)" in status
    assert "sync (unfinished)" in deployed.run("history", "local").stdout


def test_a_deploy_that_died_before_its_manifest_is_no_damage(deployed):
    with pytest.raises(Crash):
        sync_through(deployed.write({"dags/a.txt": "3"}), Spy(deployed.bucket, dies_after=3))
    newest(deployed, "*.manifest").unlink()
    for command in (["history", "local", 3], ["rollback", "local", 3, "--before"]):
        assert "stopped before it changed anything" in deployed.run(*command, exit_code=2).stderr


class Renewing(waiting.Clock):
    """Its holder renews the lease a hundred times as often."""

    def wait(self, event, seconds):
        return super().wait(event, seconds / 100)


class Hurried(waiting.Clock):
    """A minute passes in three seconds."""

    def steady(self):
        return super().steady() * 20

    def sleep(self, seconds):
        super().sleep(seconds / 20)


def test_a_deploy_waits_for_a_running_one_up_to_its_limit(deployed, neighbour):
    deployed.clock, neighbour.clock = Renewing(), Hurried()
    writing, go_on = threading.Event(), threading.Event()

    def stall(name):
        if name == "dags/a.txt":
            writing.set()
            go_on.wait(60)

    spy = Spy(deployed.bucket, before_write=stall)
    holder = threading.Thread(target=sync_through, args=(deployed.write({"dags/a.txt": "slow"}), spy))
    holder.start()
    assert writing.wait(60)
    refusal = neighbour.write({"dags/c.txt": ""}).run("sync", "local", "--wait", 30, exit_code=3).stderr
    assert "a sync of analytics" in refusal
    threading.Timer(0.2, go_on.set).start()
    assert neighbour.json("sync", "local")["release"] == 4
    holder.join()
    assert live(deployed.bucket)["dags/a.txt"] == b"slow"


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: b"{}"])
@pytest.mark.parametrize("command", ["sync", "status", "history", "rollback"])
def test_a_damaged_journal_entry_is_an_error_with_a_way_out(deployed, no_wait_for_the_dead, damage, command):
    entry = newest(deployed, "*.json")
    entry.write_bytes(damage(entry.read_bytes()))
    before = everything(deployed.bucket)
    message = deployed.run(command, "local", exit_code=1).stderr
    assert f"{entry.name} is damaged" in message
    assert everything(deployed.bucket) == before
    entry.unlink()
    deployed.run("sync", "local")
    deployed.run("rollback", "local")
    assert live(deployed.bucket)["dags/a.txt"] == b"1"


def test_a_lost_journal_is_not_an_empty_bucket(deployed):
    shutil.rmtree(deployed.bucket / ".composerkit/journal")
    assert "is gone" in deployed.run("sync", "local", exit_code=1).stderr


def test_a_stray_object_among_the_state_is_ignored(deployed):
    by_hand(deployed.bucket, ".composerkit/.DS_Store", b"")
    by_hand(deployed.bucket, ".composerkit/journal/0.json", b"")
    assert deployed.json("sync", "local")["live_release"] == 2


@pytest.mark.parametrize(("pattern", "version"), [("*.json", 2), ("*.manifest", 3)])
def test_a_newer_format_is_refused_and_never_repaired(deployed, pattern, version):
    path, newer = newest(deployed, pattern), json.dumps({"format": version, "anything": "else"}).encode()
    path.write_bytes(newer if pattern == "*.json" else zstandard.compress(newer))
    assert f"format {version}" in deployed.run("sync", "local", "--repair", exit_code=1).stderr


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data[:-9] + b"123456789", None])
def test_a_damaged_manifest_stops_everyone_until_its_owner_repairs_it(deployed, neighbour, damage):
    path = newest(deployed, "*.manifest")
    by_hand(path.parent, path.name, damage and damage(path.read_bytes()))
    assert "--repair" in deployed.run("sync", "local", exit_code=1).stderr
    neighbour.write({"dags/c.txt": ""}).run("sync", "local", "--prune", "--repair", exit_code=1)
    deployed.run("sync", "local", "--repair")
    neighbour.run("sync", "local", "--prune")
    deployed.run("rollback", "local", 1)
    assert live(deployed.bucket) == {"dags/a.txt": b"1", "dags/b.txt": b"kept", "dags/c.txt": b""}


@pytest.mark.parametrize("damage", [lambda data: data[:3], lambda data: data.replace(b"1", b"7"), None])
def test_a_damaged_pack_stops_a_rollback_before_any_write(deployed, damage):
    for path in list(deployed.bucket.rglob("*.pack")):
        by_hand(path.parent, path.name, damage and damage(path.read_bytes()))
    before = everything(deployed.bucket)
    assert "The pack" in deployed.run("rollback", "local", exit_code=1).stderr
    assert everything(deployed.bucket) == before

    deployed.run("sync", "local", "--repair")
    deployed.write({"dags/a.txt": "3", "dags/b.txt": "3"}).run("sync", "local")
    deployed.run("rollback", "local")
    assert live(deployed.bucket) == {"dags/a.txt": b"2", "dags/b.txt": b"kept"}


def test_many_small_releases_leave_few_packs_and_store_a_large_file_once(project):
    project.write({f"dags/{number}.txt": os.urandom(500) for number in range(60)})
    project.write({"dags/big.jar": bytes(9 << 20)}).run("sync", "local")
    for number in range(15):
        sync_through(project.write({f"dags/{number}.txt": os.urandom(500)}), Spy(project.bucket))
        bucket = Bucket(spy := Spy(project.bucket))
        (manifest,) = bucket.live_manifests(bucket.journal.head().state).values()
        assert read_files(spy, manifest.files) == live(project.bucket)
        assert len(spy.reads) <= 10
        assert "/1-" in manifest.files["dags/big.jar"].place.pack


def test_retention_keeps_a_count_and_an_age_and_bounds_the_state(project, neighbour):
    neighbour.write({"dags/theirs.txt": "old, and live"}).run("sync", "local")
    project.write({"environments/base.yaml": "owner: analytics\nretention: {releases: 3, days: 2}"})
    clock, sizes = Clock(), []
    Spy(project.bucket, clock=clock).list(".composerkit/")
    for number in range(36):
        sync_through(project.write({"dags/a.txt": str(number)}), Spy(project.bucket, clock=clock))
        clock.advance(hours=6 if number < 24 else 72)
        sizes.append(len(everything(project.bucket)))
        if number == 23:
            assert len(project.json("history", "local")["events"]) == 1 + 8
    assert sizes[23] == sizes[17]
    assert [event["release"]["number"] for event in project.json("history", "local")["events"]] == [37, 36, 35, 1]
    assert "no longer kept" in project.run("rollback", "local", 34, exit_code=2).stderr
    for _ in range(3):
        project.run("rollback", "local")
    assert live(project.bucket)["dags/a.txt"] == b"32"
    assert "no longer kept" in project.run("rollback", "local", exit_code=3).stderr
    neighbour.run("rollback", "local")
