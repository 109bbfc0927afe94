import os
import subprocess
import sys
from io import BytesIO

import pytest

from composerkit.storage import open_store
from composerkit.storage.base import Changed, NotFound, StoreError

COUNT_UP = """
import io, sys
from composerkit.storage import open_store
from composerkit.storage.base import Changed
store, done = open_store(sys.argv[1]), 0
print("ready", flush=True)
sys.stdin.read()
while done < 40:
    try:
        [seen] = store.list("count", hashes=False)
        store.read("count", text := io.BytesIO(), generation=seen.generation)
        data = text.getvalue() + sys.argv[2].encode()
        store.write("count", io.BytesIO(data), len(data), replaces=seen.generation)
        done += 1
    except Changed:
        pass
"""


def test_the_folder_is_made_by_the_first_write_and_ignored_by_git(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    store = open_store(str(tmp_path / "local #1" / "[bucket]"), create=True)
    assert store.list("dags/") == []
    with pytest.raises(NotFound):
        store.read_bytes("dags/a.py")
    assert not (tmp_path / "local #1").exists()
    store.write_bytes("dags/a.py", b"x")
    assert (tmp_path / "local #1" / "[bucket]" / "dags" / "a.py").read_bytes() == b"x"
    assert [stored.name for stored in store.list("")] == ["dags/a.py"]
    assert subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path) == b""


def test_a_folder_that_was_there_is_not_hidden_from_git(tmp_path):
    open_store(tmp_path.as_uri(), create=True).write_bytes("a", b"x")
    assert (tmp_path / "a").exists()
    assert not (tmp_path / ".gitignore").exists()


def test_processes_lose_no_update(tmp_path):
    store = open_store(str(tmp_path))
    store.write_bytes("count", b"")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    racers = [subprocess.Popen([sys.executable, "-c", COUNT_UP, tmp_path, mark], **pipes) for mark in "abc"]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert sorted(store.read_bytes("count")) == sorted(b"abc" * 40)


def test_an_edit_by_hand_is_a_new_generation(tmp_path):
    store = open_store(str(tmp_path))
    stored = store.write_bytes("a", b"one")
    (tmp_path / "a").write_bytes(b"two")
    with pytest.raises(Changed):
        store.delete("a", stored.generation)


def test_a_write_that_fails_midway_leaves_nothing(tmp_path):
    class Failing(BytesIO):
        def read(self, size=-1):
            if self.tell():
                raise OSError(5, "Input/output error")
            return super().read(1)

    store = open_store(str(tmp_path))
    with pytest.raises(StoreError, match="Input/output error"):
        store.write("a", Failing(b"data"), 4)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_files_that_a_killed_process_left_are_swept_up(tmp_path):
    staging = tmp_path / ".composerkit" / ".staging"
    staging.mkdir(parents=True)
    (staging / "old.tmp").touch()
    (staging / "new.tmp").touch()
    os.utime(staging / "old.tmp", (0, 0))
    open_store(str(tmp_path)).write_bytes("a", b"x")
    assert os.listdir(staging) == ["new.tmp"]


def test_odd_entries_do_not_break_a_listing(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "dangling").symlink_to("none")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "up").symlink_to(".")
    (tmp_path / "empty" / "deeper").mkdir(parents=True)
    store = open_store(str(tmp_path))
    assert store.list("") == []
    assert store.write_bytes("empty", b"x").size == 1


def test_a_file_and_a_folder_cannot_share_a_name(tmp_path):
    store = open_store(str(tmp_path))
    store.write_bytes("dags/x/y.py", b"x")
    with pytest.raises(StoreError, match="a folder with files in it has that name"):
        store.write_bytes("dags/x", b"x")
    with pytest.raises(StoreError, match=r"dags/x/y\.py/z"):
        store.write_bytes("dags/x/y.py/z", b"x")


def test_a_name_cannot_leave_the_folder(tmp_path):
    with pytest.raises(StoreError, match="cannot hold"):
        open_store(str(tmp_path / "bucket"), create=True).write_bytes("dags/../../outside", b"x")
    assert not (tmp_path / "outside").exists()


def test_a_disk_that_ignores_case_does_not_mistake_a_renamed_file_for_written(tmp_path, monkeypatch):
    store = open_store(str(tmp_path))
    store.write_bytes("Report.py", b"x")
    link = os.link
    monkeypatch.setattr(os, "link", lambda source, target: link(source, target.replace("report", "Report")))
    with pytest.raises(StoreError, match="differs only by case"):
        store.write_bytes("report.py", b"x")


def test_a_url_that_fsspec_does_not_know_is_explained():
    with pytest.raises(StoreError, match="cannot be opened"):
        open_store("nonsense://bucket")
