import gzip
import json
import os
import shutil
import subprocess
import sys

import pytest

from composerkit.worker.trees import folder
from composerkit.worker.trees.record import live_release
from tests.support.log_files import eventually
from tests.worker.support import deploy, files_in


def test_follows_releases_and_rollbacks(project, worker):
    first = {"dags/a.py": "a = 1\n", "dags/sql/q.sql": "one", "plugins/p.py": "", "plugins/twin.py": ""}
    deploy(project, first)
    assert "Switched to version 1-" in worker.pull().stdout
    assert worker.files == first
    deploy(project, {"dags/a.py": "a = 2\n", "dags/sql/q.sql": None})
    assert worker.facts() | {"version": ""} == {
        "version": "",
        "releases": {"analytics": 2},
        "files": 3,
        "switched": True,
    }
    assert worker.files["dags/a.py"] == "a = 2\n"
    assert not (worker.current / "dags/sql").exists()
    project.run("rollback", "local")
    version = worker.facts()["version"]
    assert worker.files == first
    assert version == live_release(worker.folder)
    assert not worker.current.is_symlink()


def test_holds_every_owners_files_and_no_others(project, other, worker):
    deploy(project, {"dags/a.py": "a = 1\n", "dags/shared.py": "s = 1\n", "dags/run.sh": "true"})
    (project.root / "dags/run.sh").chmod(0o755)
    deploy(project)
    deploy(other, {"dags/b.py": "b = 1\n", "dags/shared.py": "s = 1\n"})
    (project.bucket / "dags/by_hand.py").write_text("")
    (project.bucket / "dags/a.py").write_text("edited")
    worker.pull()
    assert worker.files == {
        "dags/a.py": "a = 1\n",
        "dags/b.py": "b = 1\n",
        "dags/shared.py": "s = 1\n",
        "dags/run.sh": "true",
    }
    assert os.access(worker.current / "dags/run.sh", os.X_OK)
    deploy(project, {"dags/shared.py": None})
    worker.pull()
    assert "dags/shared.py" in worker.files


def test_a_lock_causes_no_switch(project, worker):
    deploy(project, {"dags/a.py": ""})
    worker.pull()
    project.run("lock", "local", "--message", "freeze")
    assert "Already at" in worker.pull().stdout
    assert worker.old_trees == []


def test_a_bucket_without_releases_empties_nothing(project, worker):
    worker.pull(exit_code=1)
    assert not worker.current.exists()
    project.bucket.mkdir()
    assert "no release yet" in worker.pull().stdout
    assert (worker.current / "dags").is_dir()
    deploy(project, {"dags/a.py": ""})
    worker.pull()
    shutil.rmtree(project.bucket / ".composerkit")
    assert "stays as it is" in worker.pull(exit_code=1).stderr
    project.run("lock", "local", "--message", "a journal, but no release")
    worker.pull(exit_code=1)
    assert worker.files == {"dags/a.py": ""}


def test_a_folder_of_somebody_elses_is_left_alone(project, worker):
    deploy(project, {"dags/a.py": ""})
    (worker.current / "work").mkdir(parents=True)
    assert "not made by composerkit" in worker.pull(exit_code=3).stderr
    assert [path.name for path in worker.folder.rglob("*")] == ["current", "work"]


def test_a_task_keeps_the_tree_that_it_stands_in(project, worker, monkeypatch):
    deploy(project, {"dags/q.sql": "0"})
    worker.pull()
    monkeypatch.chdir(worker.current / "dags")
    deploy(project, {"dags/q.sql": "1"})
    worker.pull()
    with open("q.sql") as stream:
        assert stream.read() == "0"


def test_old_trees_are_bounded_by_count_and_age(project, worker):
    for number in range(5):
        deploy(project, {"dags/q.sql": str(number)})
        worker.pull("--keep", 2)
    assert [files_in(tree)["dags/q.sql"] for tree in worker.old_trees] == ["2", "3"]
    assert not list(worker.folder.glob(".pull/**/airflow.env"))
    os.utime(worker.old_trees[0], (0, 0))
    worker.pull()
    assert [files_in(tree)["dags/q.sql"] for tree in worker.old_trees] == ["3"]


def test_a_disk_that_cannot_exchange_gets_a_link(project, worker, monkeypatch):
    monkeypatch.setattr(folder, "can_exchange", lambda _: False)
    for number in range(3):
        deploy(project, {"dags/q.sql": str(number)})
        assert ("is a link" in worker.pull("--keep", 0).stderr) == (number == 0)
        assert worker.files == {"dags/q.sql": str(number)}
    assert worker.old_trees == [worker.current.resolve()]


def test_quick_releases_never_run_old_bytecode(project, worker, tmp_path):
    environ = {"PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode"), "PYTHONPATH": str(worker.current / "dags")}
    for number in range(3):
        deploy(project, {"dags/shared.py": f"print({number})\n"})
        worker.pull()
        assert (
            subprocess.check_output([sys.executable, "-Sc", "import shared"], env=environ, text=True) == f"{number}\n"
        )


def test_every_file_looks_new_and_the_changed_ones_newest(project, worker):
    deploy(project, {"dags/a.sql": "a", "dags/b.sql": "b"})
    worker.pull()
    before = (worker.current / "dags/a.sql").stat().st_mtime
    deploy(project, {"dags/b.sql": "c"})
    worker.pull()
    assert before < (worker.current / "dags/a.sql").stat().st_mtime < (worker.current / "dags/b.sql").stat().st_mtime


def test_requests(project, worker, wan, gcs_bucket):
    def requests_to_pull():
        wan.take()
        worker.pull()
        traffic = wan.take()
        assert not traffic.writes
        return len(traffic.requests)

    deploy(project, {f"dags/{number}.sql": f"select {number}" for number in range(20)})
    assert requests_to_pull() == 6  # three open connections early; then the head, the manifest and the pack
    blob = gcs_bucket.client.bucket(gcs_bucket.name).blob("dags/0.sql")
    blob.content_encoding = "gzip"
    blob.upload_from_string(gzip.compress(b"select 0"))
    assert requests_to_pull() == 1
    deploy(project, {"dags/1.sql": "changed"})
    for pack in gcs_bucket.names(".composerkit/owners/analytics/1-"):
        gcs_bucket.remove(pack)  # an update must not need what the worker has
    assert requests_to_pull() == 3
    assert worker.files["dags/1.sql"] == "changed"


def test_follow_reports_news_and_ends_cleanly(project, worker):
    deploy(project, {"dags/q.sql": "1"})
    away = project.bucket.with_name("away")
    with worker.spawn("--follow", "--interval", 0.02, "--json") as process:
        try:
            assert json.loads(process.stdout.readline())["releases"] == {"analytics": 1}
            project.bucket.rename(away)
            assert process.stdout.readline().startswith("Error:")
            away.rename(project.bucket)
            deploy(project, {"dags/q.sql": "2"})
            eventually(lambda: (worker.current / "dags/q.sql").read_text() == "2")
            (worker.current / "dags/q.sql").write_text("3")
            eventually(lambda: (worker.current / "dags/q.sql").read_text() == "2")
        finally:
            process.terminate()
        assert process.wait(60) == 0


def test_the_probe_tells_how_fresh_the_folder_is(project, worker):
    assert "no release yet" in worker.pull("--probe", 60, exit_code=1).stderr
    deploy(project, {"dags/a.py": ""})
    version = worker.facts()["version"]
    shutil.rmtree(project.bucket)
    worker.pull(exit_code=1)
    assert worker.facts("--probe", 600)["version"] == version
    assert str(project.bucket) in worker.pull("--probe", 1e-6, exit_code=1).stderr


@pytest.mark.parametrize(
    "args", [("--interval", 0), ("--probe", 5, "--follow"), ("--pip-conf", "x"), ("--install", "no/python")]
)
def test_wrong_usage(worker, args):
    worker.pull(*args, exit_code=2)
    assert not worker.folder.exists()


def test_another_store_is_refused_with_no_advice_to_install_its_client(project, tmp_path):
    said = project.run("pull", "s3://acme", tmp_path / "node", exit_code=2).output
    assert ("gs://NAME" in said, "s3fs" in said) == (True, False)
