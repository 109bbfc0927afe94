"""Whatever goes wrong, the last good release stays, and the next poll recovers."""

import errno
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from composerkit.core.errors import Failure
from composerkit.releases.formats.manifest import File
from composerkit.sources.content import content_of
from composerkit.storage import open_store
from composerkit.worker.poller import Poller
from composerkit.worker.trees import building
from composerkit.worker.trees.contents import Contents, OwnerRelease
from composerkit.worker.trees.validate import validate
from tests.worker.support import deploy, forge_manifest, packs_of

OLD = {"dags/a.sql": "old", "dags/sub/b.sql": "same"}
NEW = OLD | {"dags/a.sql": "new"}


@pytest.fixture
def behind(project, worker):
    """A worker at OLD, whose bucket is at NEW."""
    deploy(project, OLD)
    worker.pull()
    deploy(project, NEW)
    return worker


def assert_refused(worker, cause, *args):
    assert cause in worker.pull(*args, exit_code=1).stderr
    assert worker.files == OLD
    assert not (worker.folder / ".pull/draft").exists()


def assert_recovers(worker):
    worker.pull()
    assert worker.files == NEW


def test_a_damaged_pack(project, behind):
    pack = packs_of(project)[-1]
    sound = pack.read_bytes()
    pack.write_bytes(sound[:-1] + b"!")
    assert_refused(behind, "is damaged")
    pack.unlink()
    assert_refused(behind, "is missing")
    pack.write_bytes(sound)
    assert_recovers(behind)


def test_a_bucket_that_refuses(project, worker, wan):
    deploy(project, OLD)
    worker.pull()
    deploy(project, NEW)
    wan.rule = lambda request: 403 if request.path.endswith(".pack") else None
    assert_refused(worker, project.bucket)
    wan.rule = None
    assert_recovers(worker)


def test_a_full_disk(behind, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(building, "write_document", fail)
        assert_refused(behind, "No space left")
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        assert_refused(behind, "no room")
    assert_recovers(behind)


def test_old_trees_give_way_on_a_full_disk(project, behind, monkeypatch):
    behind.pull()
    deploy(project, OLD)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0 if behind.old_trees else 1 << 30))
    behind.pull()
    assert behind.files == OLD


_DIE_AT = """
import os, pathlib, sys
from composerkit.storage import open_store
from composerkit.worker import poller
from composerkit.worker.trees import folder
bucket, path, name = sys.argv[1:]
setattr({"exchange": folder, "prune": folder.Folder}.get(name, poller), name, lambda *_, **__: os.kill(os.getpid(), 9))
poller.Poller(open_store(bucket), pathlib.Path(path)).poll()
"""


@pytest.mark.parametrize(("step", "expected"), [("seal", OLD), ("exchange", OLD), ("prune", NEW)])
def test_a_killed_poller(project, behind, step, expected):
    assert subprocess.run([sys.executable, "-c", _DIE_AT, project.bucket, behind.folder, step]).returncode == -9
    assert behind.files == expected
    assert_recovers(behind)


def overwrite_keeping_the_time(path):
    before = path.stat()
    path.write_text("\0" * before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "harm",
    [
        lambda tree: (tree / "dags/a.sql").write_text("wen"),
        lambda tree: overwrite_keeping_the_time(tree / "dags/sub/b.sql"),
        lambda tree: shutil.rmtree(tree / "dags/sub"),
        lambda tree: (tree / "plugins").rmdir(),
        lambda tree: (tree / "dags/stray.py").touch(),
        lambda tree: (tree / "release.json").write_text(""),
        lambda tree: (tree / ".contents").write_text("?"),
        lambda tree: (tree / "airflow.env").unlink(),
        shutil.rmtree,
    ],
)
def test_a_damaged_tree_is_rebuilt(behind, harm):
    behind.pull()
    harm(behind.current)
    assert behind.facts()["switched"]
    assert behind.files == NEW
    assert not behind.facts()["switched"]


def test_an_edit_in_place_reaches_no_later_release(behind):
    (behind.current / "dags/sub/b.sql").write_text("edit")
    assert_recovers(behind)


def test_what_tasks_leave_behind_causes_no_switch(behind):
    behind.pull()
    (behind.current / "dags/target").mkdir()
    (behind.current / "dags/target/compiled.py").touch()
    (behind.current / "dags/a.sql").touch()
    assert not behind.facts()["switched"]


def test_a_newer_format_is_refused(behind):
    (behind.current / "release.json").write_text('{"format": 99}')
    assert_refused(behind, "Upgrade")


def test_pollers_side_by_side_switch_once(project, behind):
    with ThreadPoolExecutor(4) as pool:
        polls = pool.map(lambda _: Poller(open_store(str(project.bucket)), behind.folder).poll(), range(4))
        assert sum(served.switched for served in polls) == 1
    assert behind.files == NEW


@pytest.mark.parametrize(
    "name",
    [
        "../x",
        "dags/../../../../x",
        "{tmp}/x",
        "C:/x",
        "dags/..\\..\\x",
        "dags//x",
        "airflow.env",
        "dags",
        "dags/a.sql/x",
    ],
)
def test_a_manifest_cannot_write_elsewhere(project, behind, tmp_path, name):
    name = name.format(tmp=tmp_path)
    forge_manifest(project, lambda files: files.update({name: files["dags/a.sql"]}))
    assert_refused(behind, "both a file and a folder" if "a.sql" in name else "cannot be unpacked")
    assert not list(tmp_path.rglob("x"))


@pytest.mark.parametrize(("size", "cause"), [(1 << 60, "over the limit"), (-1, "negative"), (2, "damaged")])
def test_a_manifest_cannot_unpack_without_bound(project, behind, size, cause):
    def resize(files):
        file = files["dags/a.sql"]
        files["dags/a.sql"] = replace(file, content=replace(file.content, size=size))

    forge_manifest(project, resize)
    assert_refused(behind, cause)


@given(st.lists(st.sampled_from(["dags", "/", "/", ".", "..", "a", "\\", "\n", "C:"]), max_size=8).map("".join))
def test_a_name_that_passes_is_plainly_inside(rest):
    name = f"dags{rest}"
    try:
        validate(Contents(version="1", parts={"a": OwnerRelease(1, "", {name: File(content_of(b""))})}), 1)
    except Failure:
        return
    assert name.startswith("dags/")
    assert os.path.normpath(name) == name
