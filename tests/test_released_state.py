"""What version 0.1.0 stored carries on under today's code, and its workers read what today's code stores."""

import json
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from composerkit.releases.packs.packing import HUGE
from tests.checks.rehearsal.test_findings import showing
from tests.support.airflow import IMAGES
from tests.support.log_files import append, task_path, text_line
from tests.support.manual import REPOSITORY
from tests.support.project import ProjectFolder
from tests.test_install import run
from tests.worker.support import Worker, files_in

pytestmark = pytest.mark.slow

RELEASED = "8754bae"
THEIRS = {"dags/ledger.sql": "theirs"}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """Runs a command of that version in a project, and gives its JSON."""
    if subprocess.run(["git", "cat-file", "-e", RELEASED], cwd=REPOSITORY, capture_output=True).returncode:
        pytest.skip(f"this clone's history lacks commit {RELEASED}")
    folder = tmp_path_factory.mktemp("released")
    source, venv = folder / "source.tar.gz", folder / "venv"
    run("git", "archive", "--prefix", "composerkit/", "--output", source, RELEASED, cwd=REPOSITORY)
    run(find_uv_bin(), "venv", "--python", sys.executable, venv)
    run(find_uv_bin(), "pip", "install", "--python", venv, source)
    return lambda project, *args: json.loads(run(venv / "bin/composerkit", *args, "--json", cwd=project.root))


@pytest.fixture
def other(project, tmp_path):
    return ProjectFolder(tmp_path / "other", owner="billing", bucket=project.bucket)


@pytest.fixture
def worker(released, project, other, tmp_path):
    """Release 1 is billing's, and 2 to 4 are the project's. All of it, and the worker's folder, is 0.1.0's work."""
    other.write(THEIRS | {"environments/base.yaml": "owner: billing\nenv: {LEDGER: main}\n"})
    released(other, "sync", "local")
    for number in (2, 3, 4):
        project.commit({"dags/report.sql": f"select {number}", ".gitignore": ".composerkit/\n"})
        released(project, "sync", "local")
    released(project, "pull", project.bucket, tmp_path / "worker")
    return Worker(project, tmp_path / "worker")


def test_a_bucket_and_a_worker_folder_carry_on(released, project, other, worker, tmp_path):
    def both_workers_have(files):
        version = worker.facts()["version"]
        assert released(project, "pull", project.bucket, tmp_path / "old")["version"] == version
        assert worker.files == files_in(tmp_path / "old/current") == files

    assert not worker.facts()["switched"]
    assert not project.json("sync", "local")["changed"]
    project.run("status", "local", "--exit-code")

    project.commit({"dags/report.sql": "select 5"})
    project.run("sync", "local")
    both_workers_have(THEIRS | {"dags/report.sql": "select 5"})
    releases = [event["release"] for event in project.json("history", "local")["events"] if event["release"]]
    assert [release["number"] for release in releases] == [5, 4, 3, 2, 1]

    project.run("rollback", "local", "2", "--yes")
    assert (project.bucket / "dags/report.sql").read_text() == "select 2"
    both_workers_have(THEIRS | {"dags/report.sql": "select 2"})
    assert "LEDGER='main'" in (tmp_path / "old/current/airflow.env").read_text()

    project.commit({"dags/report.sql": "select 7"})
    project.run("sync", "local", "--retire", "billing")
    both_workers_have({"dags/report.sql": "select 7"})


def test_an_owner_that_0_1_0_retires_leaves_todays_workers(released, project, worker):
    worker.pull()
    released(project, "sync", "local", "--retire", "billing")
    project.commit({"dags/report.sql": "select 6"})
    released(project, "sync", "local")
    assert worker.pull().stderr == ""
    assert worker.files == {"dags/report.sql": "select 6"}


def test_a_new_history_is_noticed_where_0_1_0_wrote_both(released, project, worker):
    shutil.rmtree(project.bucket / ".composerkit")
    for number in range(5):
        project.commit({"dags/report.sql": f"again {number}"})
        released(project, "sync", "local")
    assert "new history" in worker.pull().stderr
    assert worker.files == THEIRS | {"dags/report.sql": "again 4"}
    assert "LEDGER='main'" in (worker.current / "airflow.env").read_text()


@pytest.mark.parametrize("in_git", [True, False])
def test_a_fault_that_a_release_of_0_1_0_has_does_not_refuse_a_deploy(released, project, in_git):
    save = project.commit if in_git else project.write
    definition = f"owner: analytics\nimage: {IMAGES['2.11']}\nvariables: {{tier: gold}}\n"
    save(
        {"environments/base.yaml": definition, ".gitignore": ".composerkit/\n", "dags/d.py": showing(old="{{ typo }}")}
    )
    released(project, "sync", "local")

    save({"dags/d.py": showing(old="{{ typo }}", new="{{ another }}")})
    assert "`another`" in project.run("deploy", "local", exit_code=3).stderr
    save({"dags/d.py": showing(old="{{ typo }}", new="{{ ds }}")})
    assert "The live release has the same problem" in project.run("deploy", "local").output


def test_the_log_shipper_goes_on_where_it_was(released, project, tmp_path):
    log = append(tmp_path / "logs" / task_path(), text_line("one", 1), text_line("two", 2))
    assert released(project, "logs", "ship", "local", tmp_path / "logs")["entries"] == 2
    append(log, text_line("three", 3))
    assert project.json("logs", "ship", "local", tmp_path / "logs")["entries"] == 1
    assert [entry["text"] for entry in project.json("logs", "read", "local")] == ["one", "two", "three"]


def test_0_1_0_refuses_only_a_release_with_a_plain_pack(released, project, gcs_bucket, tmp_path):
    project.write({"environments/local.yaml": f"bucket: {gcs_bucket.url}\n", "dags/a.sql": "small"})
    project.write({"dags/model.bin": bytes(HUGE)}).run("sync", "local")
    with pytest.raises(AssertionError, match="in format 2, and this composerkit reads up to 1"):
        released(project, "pull", gcs_bucket.url, tmp_path / "old")
    project.write({"dags/model.bin": None}).run("sync", "local")
    released(project, "pull", gcs_bucket.url, tmp_path / "old")
    assert files_in(tmp_path / "old/current") == {"dags/a.sql": "small"}
