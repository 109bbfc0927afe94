"""`pull` never deletes what a task wrote under current/data."""

import os

import pytest

from composerkit.worker.trees import folder
from tests.worker.support import deploy

SOURCES = "owner: analytics\nsources: [{from: dags, to: dags}, {from: data, to: data}]"


@pytest.fixture(params=[True, False], ids=["exchanged", "linked"])
def data(project, worker, request, monkeypatch):
    if not request.param:
        monkeypatch.setattr(folder, "can_exchange", lambda _: False)
    files = {"dags/q.sql": "", "data/seed/a.csv": "shipped", "data/b.csv": "shipped"}
    deploy(project, {"environments/base.yaml": SOURCES} | files)
    worker.pull()
    return worker.current / "data"


def release(project, worker, files, keep=0):
    deploy(project, files)
    return worker.pull("--keep", keep)


def test_it_moves_on_with_every_switch_and_the_release_s_files_do_not(project, worker, data):
    (data / "run/empty").mkdir(parents=True)
    (data / "seed/mine.csv").write_text("mine")
    (data / "link").symlink_to("nowhere")
    with (data / "run/out.csv").open("w") as out, (data / "top.csv").open("w") as top:
        release(project, worker, {"data/seed/a.csv": None})
        out.write("late")
        top.write("late")
    release(project, worker, {"dags/q.sql": "2"})
    assert {name: text for name, text in worker.files.items() if name.startswith("data/")} == {
        "data/b.csv": "shipped",
        "data/run/out.csv": "late",
        "data/seed/mine.csv": "mine",
        "data/top.csv": "late",
    }
    assert (data / "run/empty").is_dir()
    assert os.readlink(data / "link") == "nowhere"
    assert not (worker.folder / "displaced").exists()


def test_what_lies_in_an_old_tree_is_gathered_when_pull_starts(project, worker, data):
    release(project, worker, {"dags/q.sql": "1"}, keep=5)
    old = next(tree for tree in worker.old_trees if tree != worker.current.resolve()) / "data"
    (old / "out.csv").write_text("result")
    worker.pull()
    assert (data / "out.csv").read_text() == "result"


def test_what_a_release_displaces_is_set_aside(project, worker, data):
    (data / "b.csv").write_text("written over")
    (data / "c.csv").write_text("same name")
    (data / "d").write_text("now a folder")
    assert "data/c.csv is now at" in release(project, worker, {"data/c.csv": "new", "data/d/e": "new"}).stderr
    aside = {path.name: path.read_text() for path in worker.folder.glob("displaced/*/data/*")}
    assert aside == {"b.csv": "written over", "c.csv": "same name", "d": "now a folder"}
    assert [(data / name).read_text() for name in ("b.csv", "c.csv", "d/e")] == ["shipped", "new", "new"]


def test_it_outlasts_a_tree_that_has_lost_its_record(worker, data):
    (data / "out.csv").write_text("result")
    (worker.current / ".contents").write_text("?")
    worker.pull("--keep", 0)
    assert (data / "out.csv").read_text() == "result"
    assert not (worker.folder / "displaced").exists()
