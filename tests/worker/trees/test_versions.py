"""What the DAG bundle does, without Airflow."""

import os
import shutil

import pytest

from composerkit.core.errors import Failure
from composerkit.releases.formats.state import Owner, State
from composerkit.releases.history.entries import read_entries
from composerkit.releases.journal import Journal
from composerkit.storage import open_store
from composerkit.worker.trees.contents import version_of
from composerkit.worker.trees.versions import Versions
from tests.worker.support import deploy, files_in


@pytest.fixture
def node(project, tmp_path):
    def make(name, poller=None):
        return Versions(str(project.bucket), tmp_path / name, tmp_path / name / "versions", poller, 1 << 30)

    return make


def test_a_fresh_worker_gets_any_kept_version_from_commit_entries_alone(project, other, node):
    processor, seen = node("processor"), {}
    for owner, files, flags in [
        (project, {"dags/a.sql": "1", "dags/moved.sql": "ours"}, ()),
        (other, {"dags/b.sql": "1"}, ()),
        (project, {"dags/a.sql": "2"}, ()),
        (other, {"dags/moved.sql": "theirs"}, ("--take-over", "analytics")),
        (other, {"dags/moved.sql": None}, ()),
    ]:
        deploy(owner, files, *flags)
        project.run("lock", "local", "--message", "between")
        project.run("unlock", "local")
        processor.refresh()
        seen[processor.latest] = files_in(processor.path_of(None))
    assert [files.get("dags/moved.sql") for files in seen.values()] == ["ours", "ours", "ours", "theirs", None]

    for stored, entry in read_entries(Journal(open_store(str(project.bucket)))):
        if entry.kind != "commit":
            (project.bucket / stored.name).unlink()
    for version, files in seen.items():
        fresh = node(f"fresh-{version}")
        fresh.fetch(version)
        assert files_in(fresh.path_of(version)) == files


def test_a_version_stays_short_with_many_owners(project):
    deploy(project, {"dags/a.py": ""})
    live = Journal(open_store(str(project.bucket))).head().state.owner("analytics").live
    assert len(version_of(State(owners={f"team-{number}": Owner(live=live) for number in range(500)}))) < 32


@pytest.mark.parametrize(
    ("version", "cause"), [("1-" + "a" * 12, "does not keep"), ("7-" + "a" * 12, "does not keep"), ("../x", "not the")]
)
def test_an_unknown_version_is_never_replaced_by_another(project, node, version, cause):
    deploy(project, {"dags/a.py": ""})
    with pytest.raises(Failure, match=cause):
        node("worker").fetch(version)


def test_beside_a_poller_it_follows_that_and_needs_no_bucket(project, worker, node):
    versions = node("node", worker.folder)
    with pytest.raises(Failure, match="no release yet"):
        versions.refresh()
    deploy(project, {"dags/a.sql": "1"})
    version = worker.facts()["version"]
    deploy(project, {"dags/a.sql": "2"})
    shutil.rmtree(project.bucket)
    versions.refresh()
    assert versions.latest == version
    versions.fetch(version)
    (versions.path_of(version) / "dags/a.sql").write_text("9")
    versions.fetch(version)
    assert files_in(versions.path_of(version)) == {"dags/a.sql": "1"}


def test_a_lost_journal_removes_no_dag(project, node):
    deploy(project, {"dags/a.py": ""})
    (processor := node("processor")).refresh()
    shutil.rmtree(project.bucket / ".composerkit")
    with pytest.raises(Failure, match="stays as it is"):
        processor.refresh()
    assert files_in(processor.path_of(None)) == {"dags/a.py": ""}


def test_only_old_versions_that_airflow_does_not_track_are_swept(node):
    versions = node("node")
    for name in ("tracked", "forgotten", "young"):
        versions.path_of(name).mkdir(parents=True)
        os.utime(versions.path_of(name), None if name == "young" else (0, 0))
    versions.sweep(lambda name: name == "tracked")
    assert sorted(os.listdir(versions.path_of("young").parent)) == ["tracked", "young"]
