"""`.composerkit/` is deleted, as by an `rsync -d` at the bucket's root, and a new history begins."""

import shutil

import pytest

from composerkit.storage import open_store
from composerkit.worker.poller import Poller
from composerkit.worker.trees.versions import Versions
from tests.worker.support import deploy, files_in

BOTH = {"dags/a.sql": "new", "dags/b.sql": "theirs"}


def wipe(project):
    shutil.rmtree(project.bucket / ".composerkit")


@pytest.fixture
def wiped(project, other, worker):
    deploy(other, {"dags/b.sql": "theirs", "environments/base.yaml": "owner: billing\nenv: {LEDGER: main}\n"})
    deploy(project, {"dags/a.sql": "old"})
    worker.pull()
    wipe(project)


@pytest.mark.parametrize("releases", [1, 2, 5])
def test_an_owner_keeps_its_files_and_settings_until_it_syncs_again(wiped, project, other, worker, releases):
    assert "state is gone" in worker.pull(exit_code=1).stderr
    for number in reversed(range(releases)):
        deploy(project, {"dags/a.sql": "new" + "!" * number})
    assert "new history" in worker.pull().stderr
    assert "--retire billing" in worker.pull().stderr
    assert (worker.files, worker.facts()["kept"]) == (BOTH, ["billing"])
    deploy(project, {"dags/a.sql": "newer"})
    worker.pull()
    assert worker.files == BOTH | {"dags/a.sql": "newer"}
    assert "LEDGER='main'" in (worker.current / "airflow.env").read_text()

    deploy(other, {"dags/b.sql": None, "dags/c.sql": "again"})
    assert worker.pull().stderr == ""
    assert (worker.files, "kept" in worker.facts()) == ({"dags/a.sql": "newer", "dags/c.sql": "again"}, False)


@pytest.mark.parametrize("releases", [1, 3])
def test_a_lone_owners_new_history_is_told_and_skipped_releases_are_not(project, worker, releases):
    for round_, told in enumerate([False, False, True]):
        if told:
            wipe(project)
        for number in range(releases * (1 + 2 * told)):
            deploy(project, {"dags/a.sql": f"{round_} {number}"})
        assert ("new history" in worker.pull().stderr) is told


@pytest.mark.parametrize("emptied", [False, True])
def test_an_owner_that_the_new_journal_does_not_know_can_be_retired(wiped, project, worker, emptied):
    if emptied:
        shutil.rmtree(project.bucket / "dags")
    deploy(project, {"dags/a.sql": "new"})
    worker.pull()
    if emptied:
        assert "--repair" in project.run("sync", "local", "--retire", "billing", exit_code=3).output
    deploy(project, {}, "--retire", "billing", *(["--repair"] if emptied else []))
    deploy(project, {"dags/a.sql": "newer"})
    worker.pull()
    assert worker.files == {"dags/a.sql": "newer"}
    assert "LEDGER" not in (worker.current / "airflow.env").read_text()
    assert not project.json("sync", "local", "--retire", "billing")["changed"]


def test_the_new_historys_files_take_the_place_of_kept_ones(project, other, worker):
    theirs = {"dags/same": "1", "dags/differs": "1", "dags/file": "1", "dags/folder/x": "1", "dags/stays": "1"}
    deploy(other, theirs)
    worker.pull()
    shutil.rmtree(project.bucket)
    ours = {"dags/same": "1", "dags/differs": "2", "dags/file/x": "2", "dags/folder": "2"}
    deploy(project, ours)
    worker.pull()
    assert worker.files == ours | {"dags/stays": "1"}
    deploy(project, {"dags/same": None})
    worker.pull()
    assert worker.files["dags/same"] == "1"


def test_a_kept_file_that_no_tree_has_any_more_holds_nobody_back(wiped, project, worker):
    deploy(project, {"dags/a.sql": "new"})
    worker.pull()
    (worker.current / "dags/b.sql").write_text("edited")
    worker.pull("--keep", 0)
    assert worker.files == BOTH
    (worker.current / "dags/b.sql").unlink()
    assert "dags/b.sql" in worker.pull().stderr
    assert worker.files == {"dags/a.sql": "new"}


def test_a_running_poller_keeps_them_too(project, other, worker):
    deploy(other, {"dags/b.sql": "theirs"})
    poller = Poller(open_store(str(project.bucket)), worker.folder)
    poller.poll()
    wipe(project)
    deploy(project, {"dags/a.sql": "new"})
    assert [poller.poll().switched for _ in range(2)] == [True, False]
    assert worker.files == BOTH


def test_the_dag_bundle_keeps_them_in_the_latest_and_in_pinned_versions(project, other, tmp_path, caplog):
    def node(name):
        return Versions(str(project.bucket), tmp_path / name, tmp_path / name / "versions", None, 1 << 30)

    def fetched(name, version):
        node(name).fetch(version)
        return files_in(node(name).path_of(version))

    def latest():
        node("processor").refresh()
        return node("processor").latest

    deploy(project, {"dags/a.sql": "old"})
    alone = latest()
    deploy(other, {"dags/b.sql": "theirs"})
    fetched("worker", latest())
    assert fetched("worker", alone) == {"dags/a.sql": "old"}
    wipe(project)
    deploy(project, {"dags/a.sql": "new"})
    version = latest()
    assert files_in(node("processor").path_of(None)) == fetched("worker", version) == BOTH
    assert "--retire billing" in caplog.text
    assert fetched("fresh", version) == {"dags/a.sql": "new"}

    deploy(project, {}, "--retire", "billing")
    assert fetched("worker", latest()) == files_in(node("processor").path_of(None)) == {"dags/a.sql": "new"}


def test_status_and_the_next_sync_say_that_the_state_is_gone(wiped, project):
    assert "is gone" in project.run("status", "local", "--exit-code", exit_code=4).output
    assert "is gone" in project.json("status", "local")["lost_state"]
    assert "is gone" in project.run("sync", "local").output
    assert "is gone" not in project.run("status", "local", "--exit-code").output


def test_a_stray_file_does_not_make_a_mistyped_owner_known(project):
    deploy(project, {"dags/a.sql": "1"})
    (project.bucket / "dags/notes.txt").write_text("by hand")
    assert "no owner named nosuch" in project.run("sync", "local", "--retire", "nosuch", exit_code=3).stderr
