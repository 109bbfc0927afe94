"""What a sync starts early, on a guess, must not decide anything."""

import threading

import pytest

from composerkit.core.errors import Refusal
from composerkit.operations.sync.file_watcher import FileWatcher, WatchedPaths
from composerkit.operations.sync.operation import Sync
from composerkit.releases.formats import layout
from composerkit.releases.view import Bucket
from composerkit.storage.base import STATE
from tests.releases.support import Spy, context_of, dag


def test_packs_are_listed_again_if_a_release_lands_beside_the_listing(project):
    project.write({"dags/a.sql": "one"}).run("sync", "local")
    store, packs_listed = Spy(project.bucket), threading.Event()
    bucket = Bucket(store)
    bucket.watch_packs()
    [owner] = bucket.observe().state.owners

    def list_(prefix, **options):
        if prefix == STATE:
            assert packs_listed.wait(30), "the packs wait for the head"
            project.write({"dags/a.sql": "two"}).run("sync", "local")
        found = store.real.list(prefix, **options)
        if prefix == layout.OWNERS:
            packs_listed.set()
        return found

    store.list = list_
    view = bucket.observe()
    assert (view.state.releases, view.lost_packs(owner)) == (2, [])


def test_a_wrong_guess_at_the_changed_files_hides_no_syntax_error(project):
    project.write({"dags/a.py": dag("a"), "dags/b.py": dag("b") + "def (\n"})
    sync = Sync(context_of(project))
    sync.work_ahead(("dags/a.py",))
    with pytest.raises(Refusal) as refused:
        sync.perform()
    assert [(found.rule, found.location.file) for found in refused.value.findings] == [("syntax-error", "dags/b.py")]


@pytest.mark.timeout(60)
def test_a_batch_of_saves_is_announced_before_it_is_reported(tmp_path):
    events, paths = [], WatchedPaths(frozenset({(str(tmp_path), 0)}), frozenset())
    ticks = iter(FileWatcher(paths, threading.Event(), lambda: events.append("announced")))
    assert next(ticks)  # the watch has begun
    events.clear()
    (tmp_path / "a.py").write_text("")
    while not next(ticks):
        assert events == []
    assert events == ["announced"]
