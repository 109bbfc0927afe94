"""One owner's release that a worker cannot take holds back no other owner."""

import json

import pytest

from composerkit.core.errors import Failure
from composerkit.releases.journal import Journal
from composerkit.storage import open_store
from composerkit.worker import packages, poller
from composerkit.worker.trees.versions import Versions
from tests.worker.support import Worker, deploy, files_in

NEEDS_TOKEN = {"environments/base.yaml": 'owner: billing\nenv: {TOKEN: "${env:NOT_ON_WORKERS}"}'}


def unset_reference(other):
    deploy(other, NEEDS_TOKEN | {"dags/b.sql": "b2"})
    return "NOT_ON_WORKERS, which is not set"


def lost_pack(other):
    deploy(other, {"dags/b.sql": "b2"})
    max(other.bucket.glob(".composerkit/owners/billing/*.pack")).unlink()
    return "is missing"


def damaged_manifest(other):
    deploy(other, {"dags/b.sql": "b2"})
    name = Journal(open_store(str(other.bucket))).head().state.owner("billing").live.manifest
    (other.bucket / name).write_bytes(b"?")
    return "is damaged"


def failing_requirements(other):
    deploy(other, {"environments/base.yaml": "owner: billing\nrequirements: r.txt", "r.txt": "x", "dags/b.sql": "b2"})
    return "no such package"


@pytest.fixture
def both(project, other, worker):
    deploy(project, {"dags/a.sql": "a1"})
    deploy(other, {"dags/b.sql": "b1"})
    worker.pull()
    deploy(project, {"dags/a.sql": "a2"})


@pytest.mark.parametrize("fault", [unset_reference, lost_pack, damaged_manifest, failing_requirements])
def test_only_that_owner_waits_on_an_old_worker_and_a_fresh_one(project, other, worker, both, fault, monkeypatch):
    def install(tree, contents, *_, **__):
        if "requirements/billing.txt" in contents.files:
            raise Failure("no such package")

    monkeypatch.setattr(packages, "install", install)
    cause = fault(other)
    for node in (worker, Worker(project, worker.folder.with_name("fresh"))):
        for switched in (True, False):
            result = node.pull("--json", "--install", "sh", exit_code=1)
            facts = json.loads(result.stdout)
            assert (facts["releases"], facts["switched"]) == ({"analytics": 3, "billing": 2}, switched)
            assert cause in facts["held"]["billing"]["reason"]
            assert "Release 4 of billing is held back" in result.stderr
            assert node.files == {"dags/a.sql": "a2", "dags/b.sql": "b1"}


def test_a_rollback_passes_a_new_owner_that_waits_until_its_cause_is_mended(project, other, worker, monkeypatch):
    deploy(project, {"dags/a.sql": "good"})
    deploy(project, {"dags/a.sql": "bad"})
    following = poller.Poller(open_store(str(project.bucket)), worker.folder)
    following.poll()
    unset_reference(other)
    assert following.poll().record.held.keys() == {"billing"}
    project.run("rollback", "local")
    monkeypatch.setattr(poller, "_RETRY_HELD", 0)
    assert following.poll().switched
    assert worker.files == {"dags/a.sql": "good"}
    monkeypatch.setenv("NOT_ON_WORKERS", "set")
    assert following.poll().record.held == {}
    assert worker.files == {"dags/a.sql": "good", "dags/b.sql": "b2"}


def test_an_owner_whose_served_release_stops_working_keeps_its_files_and_values(project, other, worker, both):
    unset_reference(other)
    worker.pull(env={"NOT_ON_WORKERS": "it's\nX='1'"})
    settings = (worker.current / "airflow.env").read_text()
    deploy(project, {"dags/a.sql": "a3"})
    worker.pull(exit_code=1)
    assert worker.files == {"dags/a.sql": "a3", "dags/b.sql": "b2"}
    assert (worker.current / "airflow.env").read_text() == settings


def test_a_bundle_holds_back_one_owner_and_another_node_finds_that_version(project, other, both, tmp_path):
    def bundle(name):
        return Versions(str(project.bucket), tmp_path / name, tmp_path / name / "versions", None, 1 << 20)

    lost_pack(other)
    deploy(project, {"dags/a.sql": "a3"})
    processor, node = bundle("processor"), bundle("node")
    processor.refresh()
    node.fetch(processor.latest)
    assert files_in(node.path_of(processor.latest)) == {"dags/a.sql": "a3", "dags/b.sql": "b1"}


@pytest.mark.parametrize("in_git", [True, False])
def test_a_fresh_worker_takes_no_release_that_a_rollback_went_past(project, other, worker, in_git):
    deploy(project, {"dags/a.sql": "a1"})
    for files in (NEEDS_TOKEN | {"dags/b.sql": "1"}, {"environments/base.yaml": "owner: billing"}, {"dags/b.sql": "3"}):
        (other.commit if in_git else other.write)(files)
        deploy(other)
    other.run("rollback", "local", 2, "--yes")
    worker.pull(exit_code=1)
    assert worker.files == {"dags/a.sql": "a1"}
