"""Rolling back, promoting, and reading what happened."""

import shutil

import pytest

from tests.releases.support import actions, by_hand, everything, live


def deploy(project, *texts):
    for text in texts:
        project.write({"dags/a.txt": text}).run("sync", "local")


def test_rollback_needs_no_sources_and_again_goes_further_back(project):
    deploy(project, "1", "2", "3")
    shutil.rmtree(project.root / "dags")
    for expected in ({"dags/a.txt": b"2"}, {"dags/a.txt": b"1"}, {}):
        project.run("rollback", "local")
        assert live(project.bucket) == expected
    assert "no deploy left to undo" in project.run("rollback", "local", exit_code=3).stderr
    project.run("rollback", "local", 3)
    assert live(project.bucket) == {"dags/a.txt": b"3"}
    assert not project.json("rollback", "local", 3)["changed"]
    project.run("rollback", "local")
    assert live(project.bucket) == {"dags/a.txt": b"2"}


def test_a_retried_rollback_that_names_its_commit_goes_no_further(project):
    for text in "123":
        commit = project.commit({"dags/a.txt": text})
        project.run("sync", "local")
    project.run("rollback", "local", "--commit", commit)
    assert f"not {commit[:8]}" in project.run("rollback", "local", "--commit", commit, exit_code=3).stderr
    project.run("rollback", "local", "--commit", "", exit_code=2)
    assert live(project.bucket) == {"dags/a.txt": b"2"}


def test_a_hotfix_that_a_sync_overwrote_comes_back_also_later(project):
    deploy(project, "1")
    by_hand(project.bucket, "dags/a.txt", b"hotfix")
    deploy(project, "2", "3", "4")
    project.run("rollback", "local", 2, "--before")
    assert live(project.bucket) == {"dags/a.txt": b"hotfix"}
    project.run("status", "local", "--exit-code")


def test_what_was_there_before_the_first_sync_comes_back_unowned(project):
    before = {"dags/a.txt": b"old", "dags/same.txt": b"same", "dags/pruned.txt": b"theirs"}
    for name, data in before.items():
        by_hand(project.bucket, name, data)
    project.write({"dags/a.txt": "new", "dags/same.txt": "same", "dags/b.txt": ""}).run("sync", "local", "--prune")
    project.run("rollback", "local")
    assert live(project.bucket) == before
    assert project.json("status", "local")["unowned"] == sorted(before)
    project.run("sync", "local")
    assert live(project.bucket)["dags/pruned.txt"] == b"theirs"


def test_rollback_touches_only_this_owners_files(project, neighbour):
    deploy(project, "1", "2")
    neighbour.write({"dags/b.txt": "theirs"}).run("sync", "local")
    assert actions(project.json("rollback", "local")) == {"dags/a.txt": "change"}
    assert "belongs to sales" in project.run("rollback", "local", 3, exit_code=2).stderr
    assert "does not exist" in project.run("rollback", "local", 99, exit_code=2).stderr


def test_rollback_works_on_a_definition_with_errors_and_tells_of_other_requirements(project):
    base = "owner: analytics\nimage: composer-3-airflow-2.11.1-build.21\nrequirements: r.txt\n"
    deploy(project.write({"environments/base.yaml": base, "r.txt": "humanize==4.9.0"}), "1")
    deploy(project.write({"r.txt": "humanize==4.10.0"}), "2")
    project.write({"environments/base.yaml": base + "overrides: {core: {dags_folder: /tmp}}"})
    assert "blocked-option" in project.run("sync", "local", exit_code=3).stderr
    assert "other requirements" in project.run("rollback", "local").stderr
    assert live(project.bucket)["requirements/analytics.txt"] == b"humanize==4.9.0"


def test_status_shows_drift_and_what_nobody_owns(project):
    project.write({"dags/a.txt": "1", "dags/b.txt": "2"}).run("sync", "local")
    by_hand(project.bucket, "dags/stray.txt", b"")
    drift, health = project.run("status", "local", "--exit-code").stdout.splitlines()[-2:]
    assert (drift, health.partition(". ")[0]) == ("No drift.", "Airflow's health was not checked")
    by_hand(project.bucket, "dags/a.txt", b"9")
    by_hand(project.bucket, "dags/b.txt", None)
    assert project.run("status", "local", "--exit-code", exit_code=4).stdout.splitlines()[2:5] == [
        "  ! dags/a.txt  (edited by hand)",
        "  ! dags/b.txt  (deleted by hand)",
        "  ? dags/stray.txt  (nobody owns it; left alone)",
    ]


def test_history_says_who_changed_what_from_which_commit(project, monkeypatch):
    monkeypatch.setenv("GITLAB_USER_LOGIN", "deployer")
    monkeypatch.setenv("CI_PIPELINE_URL", "https://git.example.org/data/dags/-/pipelines/7")
    project.commit({"dags/a.txt": "1", "dags/b.txt": "1"})
    project.run("sync", "local")
    commit = project.commit({"dags/a.txt": "2", "dags/b.txt": None, "dags/c.txt": ""}, "Mend the \x1b[2J rates")
    project.run("sync", "local")
    row = project.run("history", "local").stdout.splitlines()[1]
    for part in ("2*", "analytics", "deployer", commit[:8], "+1 ~1 -1", "Mend the \\x1b[2J rates", "pipelines/7"):
        assert part in row
    assert actions(project.json("history", "local", 2)) == {
        "dags/a.txt": "change",
        "dags/b.txt": "remove",
        "dags/c.txt": "add",
    }


class TestPromote:
    @pytest.fixture
    def prod(self, project):
        folder = project.root.parent / "prod"
        project.write({"environments/prod.yaml": f"bucket: {folder}\nprotected: true"})
        return folder

    def test_the_bytes_that_ran_travel_with_their_commit(self, project, prod):
        commit = project.commit({"dags/a.txt": "tested"})
        project.run("sync", "local")
        project.commit({"dags/a.txt": "untested"})
        project.run("promote", "local", "prod", exit_code=3)
        assert project.json("promote", "local", "prod", "--yes", "--commit", commit[:8])["commit"] == commit
        assert not project.json("promote", "local", "prod")["changed"]
        shutil.rmtree(project.bucket)
        project.run("sync", "prod", "--yes")
        project.run("rollback", "prod", "--yes")
        assert live(prod) == {"dags/a.txt": b"tested"}

    def test_drift_another_commit_and_uncommitted_changes_are_refused(self, project, prod):
        assert "nothing live" in project.run("promote", "local", "prod", "--yes", exit_code=3).stderr
        project.commit({"dags/a.txt": "1"})
        deploy(project, "1")
        assert (
            "not 0000000" in project.run("promote", "local", "prod", "--yes", "--commit", "0" * 7, exit_code=3).stderr
        )
        by_hand(project.bucket, "dags/a.txt", b"hotfix")
        assert "dags/a.txt (edited)" in project.run("promote", "local", "prod", "--yes", exit_code=3).stderr
        deploy(project, "uncommitted")
        assert "uncommitted changes" in project.run("promote", "local", "prod", "--yes", exit_code=3).stderr
        project.run("promote", "local", "local", exit_code=2)
        assert not prod.exists()

    def test_a_hand_edit_that_a_rollback_restored_does_not_pass_for_the_commit(self, project, prod):
        commit = project.commit({"dags/a.txt": "1"})
        deploy(project, "1")
        by_hand(project.bucket, "dags/a.txt", b"hotfix")
        project.commit({"dags/a.txt": "2"})
        deploy(project, "2")
        project.run("rollback", "local")
        assert "+changes" in project.run("promote", "local", "prod", "--yes", "--commit", commit, exit_code=3).stderr

    def test_files_that_are_meant_for_one_environment_do_not_travel(self, project, prod):
        sources = "sources: [{from: dags, to: dags}, {from: prod.yaml, to: dags/config.yaml}]"
        deploy(project.write({"prod.yaml": "", "environments/prod.yaml": f"bucket: {prod}\n{sources}"}), "1")
        project.run("promote", "local", "prod", exit_code=3)
        project.run("promote", "local", "prod", "--allow-other-sources")

    def test_the_guards_of_the_target_hold(self, project, prod):
        project.commit({"dags/a.txt": "1"})
        project.run("sync", "local")
        project.commit({"dags/a.txt": "2"})
        project.run("sync", "prod", "--yes")
        before = everything(prod)
        assert "older than the live" in project.run("promote", "local", "prod", "--yes", exit_code=3).stderr
        assert everything(prod) == before
