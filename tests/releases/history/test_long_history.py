"""In a bucket with many owners and releases, a command costs what it shows or touches."""

import os
from datetime import timedelta

import pytest
from msgspec.structs import replace

from composerkit.releases.formats.state import Actor, Origin
from composerkit.releases.history.entries import history, kept_release
from composerkit.releases.history.retention import clean
from composerkit.releases.view import Bucket
from composerkit.storage import open_store
from tests.releases.support import Spy
from tests.support.network.wan import Wan
from tests.support.project import ProjectFolder

ACTOR = Actor("test")


def crowd(project, owners, releases):
    """Two real releases, and then other owners' entries, whose state soon outgrows an object's metadata."""
    for text in "12":
        project.write({"dags/a.txt": text}).run("sync", "local")
    bucket = Bucket(open_store(str(project.bucket)))
    head = bucket.journal.head()
    like = head.state.owner("analytics").live
    for number in range(3, releases + 1):
        owner, state = f"team-{number % owners}", replace(head.state, releases=number)
        origin = Origin(commit=os.urandom(20).hex(), ancestors=tuple(os.urandom(6).hex() for _ in range(40)))
        release = replace(like, number=number, owner=owner, origin=origin)
        head = bucket.journal.append(head, "begin", state, ACTOR, owner=owner, release=release)
        state = state.with_owner(owner, origin=origin)
        head = bucket.journal.append(head, "commit", state, ACTOR, owner=owner, release=release)
    return bucket


def requests(wan):
    """Since the last call. A HEAD only opens a connection."""
    return sum(request.method != "HEAD" for request in wan.take().requests)


def test_requests_do_not_grow_with_the_history(tmp_path, gcs_server, gcs_bucket, monkeypatch):
    project = ProjectFolder(tmp_path / "project", bucket=gcs_bucket.url)
    crowd(project, owners=25, releases=60)
    with Wan(gcs_server.port) as wan:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", wan.endpoint)
        for command, most in [("history", 5), ("history -n 10", 5), ("history 2", 7), ("rollback 1 --dry-run", 20)]:
            name, *rest = command.split()
            project.run(name, "local", *rest)
            assert requests(wan) <= most, command
        bucket = Bucket(open_store(gcs_bucket.url))
        clean(bucket, bucket.journal.head(), "analytics", ACTOR, 1, timedelta(0))
        assert requests(wan) <= 12
        events = project.json("history", "local")["events"]
    assert [event["release"]["number"] for event in events] == [*range(60, 1, -1)]


@pytest.fixture
def spy(project):
    crowd(project, owners=3, releases=100)
    return Spy(project.bucket)


def test_without_metadata_a_part_of_the_history_is_read_in_part(spy):
    journal = Bucket(spy).journal
    assert [entry.release.number for entry in history(journal, limit=10)] == [*range(100, 90, -1)]
    assert len(spy.reads) <= 25
    for number in (1, 2, 50, 100):
        spy.reads.clear()
        entry = kept_release(journal, number)
        assert (entry.kind, entry.release.number) == ("commit", number)
        assert len(spy.reads) <= 13


def test_a_limit_gives_the_start_of_the_whole_history(project):
    project.write({"environments/base.yaml": "owner: analytics\nretention: {releases: 2, days: 0}"})
    project.run("lock", "local", "--message", "first")
    for number in range(6):
        project.write({"dags/a.txt": str(number)}).run("sync", "local", "--ignore-lock")
    events = project.json("history", "local")["events"]
    for limit in range(1, 6):
        assert project.json("history", "local", "-n", limit)["events"] == events[:limit]
