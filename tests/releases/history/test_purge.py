"""What retention drops and what `purge` removes is gone: the tests look for the bytes in every object."""

import os
from datetime import timedelta
from io import BytesIO

import pytest
import zstandard

from composerkit.core.errors import Refusal
from composerkit.operations.common.operation import Outdated
from composerkit.operations.purge import Purge
from composerkit.operations.rollback.operation import Destination, Rollback
from composerkit.releases.formats.state import now
from composerkit.releases.history import retention
from composerkit.releases.view import Bucket
from composerkit.storage import open_store
from composerkit.worker.trees.contents import version_of
from composerkit.worker.trees.versions import Versions
from tests.releases.support import Clock, Crash, Spy, by_hand, context_of, everything, live, sync_through
from tests.support.project import ProjectFolder

SECRET = b"hunter2-" * 20
BULK = os.urandom(4000)  # keeps the first pack in use


def holders(project, secret=SECRET):
    store, found = open_store(str(project.bucket)), []
    for stored in store.list(""):
        data = store.read_bytes(stored.name)
        if stored.name.endswith((".pack", ".manifest")):
            data += zstandard.ZstdDecompressor().stream_reader(BytesIO(data), read_across_frames=True).read()
        if secret in data:
            found.append(stored.name)
    return found


def leak(project):
    """Releases 1 and 2 hold a version of the secret each, and 3 none."""
    project.write({"dags/bulk.bin": BULK, "dags/db.cfg": SECRET, "dags/z.txt": "1"}).run("sync", "local")
    project.write({"dags/db.cfg": SECRET + b"2", "dags/z.txt": "2"}).run("sync", "local")
    project.write({"dags/db.cfg": None, "dags/z.txt": "3"}).run("sync", "local")
    return project


def keep(project, limits):
    return project.write({"environments/base.yaml": f"owner: analytics\nretention: {limits}"})


def purge_of(project, store=None):
    return Purge(context_of(project, store), ["dags/db.cfg"])


@pytest.fixture
def leaked(project):
    return leak(project)


@pytest.mark.parametrize("how", ["synced", "by hand", "unowned", "rolled back to"])
def test_what_retention_drops_leaves_the_bucket(project, tmp_path, how):
    keep(project, "{releases: 2, days: 0}").write({"dags/z.txt": "first"}).run("sync", "local")
    if how in ("by hand", "unowned"):
        by_hand(project.bucket, "dags/z.txt" if how == "by hand" else "dags/stray.txt", SECRET)
    else:
        project.write({"dags/db.cfg": SECRET})
    project.write({"dags/bulk.bin": BULK}).run("sync", "local", "--prune")
    (project.root / "dags/db.cfg").unlink(missing_ok=True)
    project.write({"dags/z.txt": "mended"}).run("sync", "local")
    if how == "rolled back to":
        project.run("rollback", "local")
    assert holders(project)
    for number in range(4):
        project.write({"dags/z.txt": str(number)}).run("sync", "local")
    assert holders(project) == []
    project.run("rollback", "local")
    project.run("pull", project.bucket, tmp_path / "worker")
    assert (tmp_path / "worker/current/dags/bulk.bin").read_bytes() == BULK


@pytest.mark.parametrize("changes", [{}, {"dags/z.txt": "5"}])
def test_an_owner_who_seldom_deploys_is_cleaned_too(project, monkeypatch, changes):
    clock = Clock()
    keep(project, "{releases: 2, days: 7}")
    for files in (
        {"dags/bulk.bin": BULK, "dags/db.cfg": SECRET},
        {"dags/db.cfg": None},
        *({"dags/z.txt": n} for n in "34"),
    ):
        sync_through(project.write(files), Spy(project.bucket, clock=clock))
    assert holders(project)
    clock.advance(days=8)
    monkeypatch.setattr(retention, "now", lambda: now() + timedelta(days=8))
    sync_through(project.write(changes), Spy(project.bucket, clock=clock))
    assert holders(project) == []
    for days in (10, 12):  # it looks once more, in case that cleaning died, and then rests
        monkeypatch.setattr(retention, "now", lambda days=days: now() + timedelta(days=days))
        sync_through(project, spy := Spy(project.bucket, clock=clock))
    assert spy.writes == []


def test_a_purge_removes_every_version_and_leaves_the_history_usable(project, tmp_path):
    project.commit({"dags/z.txt": "0"})
    leak(project)
    before = everything(project.bucket)
    planned = project.json("purge", "local", "./dags/db.cfg", "--dry-run")
    assert planned["objects"] == [{"name": "dags/db.cfg", "versions": 2, "releases": [1, 2]}]
    refused = project.run("purge", "local", "dags/db.cfg", exit_code=3)
    assert "--yes" in refused.stderr
    assert "(2 versions, in releases 1, 2)" in refused.stdout
    assert everything(project.bucket) == before

    assert "Workers keep old releases" in project.run("purge", "local", "dags/db.cfg", "--yes").stdout
    assert holders(project) == []
    event = project.json("history", "local")["events"][0]
    assert (event["action"], event["message"]) == ("purge", "purged dags/db.cfg")
    assert not project.json("purge", "local", "dags/db.cfg")["changed"]
    assert not project.json("sync", "local")["changed"]
    project.run("status", "local", "--exit-code")
    assert [change["name"] for change in project.json("history", "local", 2)["changes"]] == ["dags/z.txt"]
    assert "purged" in project.run("rollback", "local").stderr
    assert live(project.bucket) == {"dags/bulk.bin": BULK, "dags/z.txt": b"2"}
    project.run("rollback", "local", 1)
    project.write({"environments/next.yaml": f"bucket: {tmp_path / 'next'}"}).run("promote", "local", "next")
    project.run("pull", project.bucket, tmp_path / "worker")
    assert live(tmp_path / "next") == {"dags/bulk.bin": BULK, "dags/z.txt": b"1"}
    assert everything(tmp_path / "worker/current/dags") == {"bulk.bin": BULK, "z.txt": b"1"}


def test_a_release_that_lost_a_file_is_no_longer_its_commit(project):
    project.commit({"dags/db.cfg": SECRET, "dags/z.txt": "1"})
    project.run("sync", "local")
    project.commit({"dags/db.cfg": None})
    project.run("sync", "local")
    project.run("purge", "local", "dags/db.cfg", "--yes")
    project.run("rollback", "local", 1)
    assert project.json("history", "local")["events"][0]["origin"]["dirty"]


def test_the_bundle_still_gets_an_old_version(project, tmp_path):
    project.write({"dags/db.cfg": SECRET, "dags/z.txt": "1"}).run("sync", "local")
    version = version_of(Bucket(Spy(project.bucket)).journal.head().state)
    project.write({"dags/db.cfg": None, "dags/z.txt": "2"}).run("sync", "local")
    project.run("purge", "local", "dags/db.cfg", "--yes")
    versions = Versions(str(project.bucket), tmp_path / "node", tmp_path / "node/versions", None, 1 << 30)
    versions.fetch(version)
    assert everything(versions.path_of(version) / "dags") == {"z.txt": b"1"}


def test_a_folder_is_purged_with_what_was_put_there_by_hand(project):
    project.write({"dags/keys/a.txt": "fine", "dags/keys.txt": "stays"}).run("sync", "local")
    by_hand(project.bucket, "dags/keys/a.txt", SECRET)
    by_hand(project.bucket, "dags/keys/b.txt", SECRET + b"b")
    project.write({"dags/keys/a.txt": None}).run("sync", "local", "--prune")
    project.run("purge", "local", "dags/keys/", "--yes")
    assert holders(project) == []
    project.run("rollback", "local")
    assert live(project.bucket) == {"dags/keys.txt": b"stays"}


def test_a_live_path_is_refused_unless_its_live_version_may_stay(leaked):
    leaked.write({"dags/db.cfg": "clean"}).run("sync", "local")
    assert "--keep-live" in leaked.run("purge", "local", "dags/db.cfg", "--yes", exit_code=3).stderr
    assert leaked.json("purge", "local", "dags/db.cfg", "--dry-run", exit_code=3)["live"] == ["dags/db.cfg"]
    leaked.run("purge", "local", "dags/db.cfg", "--yes", "--keep-live")
    assert holders(leaked) == []
    leaked.run("rollback", "local", 1)
    assert live(leaked.bucket) == {"dags/bulk.bin": BULK, "dags/db.cfg": b"clean", "dags/z.txt": b"1"}


@pytest.mark.parametrize("path", ["dags/db.cgf", "db.cfg", "dags/db", "", "/", ".", "../x", "dags/theirs.txt"])
def test_a_path_that_matches_nothing_is_refused(leaked, neighbour, path):
    neighbour.write({"dags/theirs.txt": ""}).run("sync", "local")
    before = everything(leaked.bucket)
    assert "holds no" in leaked.run("purge", "local", "dags/db.cfg", path, "--yes", exit_code=3).stderr
    assert everything(leaked.bucket) == before


def test_a_purge_obeys_the_lock_even_one_set_after_its_plan(leaked):
    purge = purge_of(leaked)
    planned = purge.plan()
    leaked.run("lock", "local", "--message", "Month end")
    with pytest.raises(Refusal, match="Month end"):
        purge.apply(planned)
    assert "Month end" in leaked.run("purge", "local", "dags/db.cfg", "--yes", exit_code=3).stderr
    assert holders(leaked)
    leaked.run("purge", "local", "dags/db.cfg", "--yes", "--ignore-lock")
    assert holders(leaked) == []


def test_copies_that_stay_are_named(leaked, neighbour):
    leaked.write({"dags/renamed.cfg": SECRET}).run("sync", "local")
    neighbour.write({"dags/theirs.cfg": SECRET}).run("sync", "local")
    theirs = everything(leaked.bucket / ".composerkit/owners/sales")
    assert leaked.json("purge", "local", "dags/db.cfg", "--yes")["copies"] == [
        {"owner": "analytics", "name": "dags/renamed.cfg"},
        {"owner": "sales", "name": "dags/theirs.cfg"},
    ]
    assert everything(leaked.bucket / ".composerkit/owners/sales") == theirs


@pytest.mark.parametrize("writes", range(7))
def test_after_a_crash_at_any_write_history_works_and_a_second_purge_finishes(leaked, writes):
    with pytest.raises(Crash):
        purge_of(leaked, Spy(leaked.bucket, dies_after=writes)).perform()
    assert "purge" not in [event["action"] for event in leaked.json("history", "local")["events"]]
    assert ("purge of dags/db.cfg" in leaked.run("status", "local").stdout) == (writes > 0)
    leaked.run("rollback", "local", 1)
    leaked.run("sync", "local")
    assert leaked.json("purge", "local", "dags/db.cfg", "--yes")["changed"]
    assert holders(leaked) == []
    assert "purge" not in leaked.run("status", "local").stdout.replace(str(leaked.bucket), "")


def test_a_rollback_that_gets_in_first_keeps_its_bytes(leaked, tmp_path):
    def roll_back_once(name):
        if name.endswith(".manifest") and "dags/db.cfg" not in live(leaked.bucket):
            leaked.run("rollback", "local")

    purge = purge_of(leaked, Spy(leaked.bucket, before_write=roll_back_once))
    with pytest.raises(Outdated):
        purge.apply(purge.plan())
    leaked.run("pull", leaked.bucket, tmp_path / "worker")
    assert (tmp_path / "worker/current/dags/db.cfg").read_bytes() == SECRET + b"2"


def test_a_rollback_that_waited_at_its_question_plans_again(project):
    project.write({"dags/z.txt": "1"}).run("sync", "local")
    by_hand(project.bucket, "dags/db.cfg", SECRET)
    project.write({"dags/z.txt": "2"}).run("sync", "local", "--prune")

    def purge_meanwhile(plan):
        project.run("purge", "local", "dags/db.cfg", "--yes")

    Rollback(context_of(project), Destination()).perform(purge_meanwhile)
    assert live(project.bucket) == {"dags/z.txt": b"1"}
    assert holders(project) == []


def test_on_cloud_storage(tmp_path, gcs_bucket):
    project = leak(ProjectFolder(tmp_path / "project", bucket=gcs_bucket.url))
    said = project.run("purge", "local", "dags/db.cfg", "--yes").stdout
    assert "Soft delete" in said
    assert "Object versioning" in said
    assert holders(project) == []
    project.run("rollback", "local", 1)
