"""The lock, protection, and the order of commits."""

import pytest

from composerkit.releases.formats.state import Origin
from tests.releases.support import Spy, everything, live, sync_through
from tests.support.project import ProjectFolder


def shallow_clone(project, commit, name="clone"):
    """As a GitLab runner makes it: one commit, detached."""
    clone = ProjectFolder(project.root.parent / name)
    clone.git("init", "-q")
    project.git("config", "uploadpack.allowAnySHA1InWant", "true")
    clone.git("fetch", "-q", "--depth=1", project.root.as_uri(), commit)
    clone.git("checkout", "-q", "-f", commit)
    return clone


def test_a_lock_says_who_since_when_why_and_the_way_out(project, neighbour, monkeypatch):
    monkeypatch.setenv("GITLAB_USER_LOGIN", "release-manager")
    project.write({"dags/a.txt": "1"}).run("sync", "local")
    project.run("lock", "local", "--message", "Month-end close")
    project.run("lock", "local", "--message", "Month-end close")
    project.run("lock", "local", "--message", "Something else", exit_code=3)

    refusal = neighbour.write({"dags/b.txt": ""}).run("sync", "local", exit_code=3).stderr
    for part in ("release-manager", " UTC", "Month-end close", "composerkit unlock local", "--ignore-lock"):
        assert part in refusal
    project.run("rollback", "local", exit_code=3)
    project.write({"dags/a.txt": "2"}).run("sync", "local", "--ignore-lock")
    assert project.json("status", "local")["lock"]["message"] == "Month-end close"

    assert "Month-end close" in neighbour.run("unlock", "local").stdout
    assert "was not locked" in neighbour.run("unlock", "local").stdout
    neighbour.run("sync", "local")
    assert [event["action"] for event in project.json("history", "local")["events"]] == [
        "sync",
        "unlock",
        "sync",
        "lock",
        "sync",
    ]


def test_a_protected_environment_shows_its_plan_and_needs_a_yes(protected):
    result = protected.write({"dags/a.txt": "1"}).run("sync", "local", exit_code=3)
    assert "+ dags/a.txt" in result.stdout
    assert "--yes" in result.stderr
    assert not protected.bucket.exists()
    protected.run("sync", "local", "--yes")
    protected.run("sync", "local")
    protected.run("rollback", "local", exit_code=3)


def test_the_bucket_remembers_that_it_is_protected(protected, neighbour):
    protected.write({"dags/a.txt": "1"}).run("sync", "local", "--yes")
    neighbour.write({"dags/b.txt": ""}).run("sync", "local", exit_code=3)
    assert "protected" in neighbour.run("sync", "local", "--watch", exit_code=3).stderr
    protected.run("unlock", "local", "--unprotect", exit_code=3)
    neighbour.run("unlock", "local", "--unprotect")
    neighbour.run("sync", "local")


def test_a_protected_environment_refuses_uncommitted_sources(protected):
    protected.commit({"dags/a.txt": "1", "dags/b.txt": "2"})
    protected.write({"notes.md": "", "dags/__pycache__/a.cpython-311.pyc": ""}).run("sync", "local", "--yes")
    for change in ({"dags/a.txt": "edited"}, {"dags/new.txt": ""}, {"dags/b.txt": None}):
        assert f"in {next(iter(change))}." in protected.write(change).run("sync", "local", "--yes", exit_code=3).stderr
        protected.commit()
    protected.write({"dags/a.txt": "again"}).run("sync", "local", "--yes", "--allow-dirty")
    assert "+changes" in protected.run("history", "local").stdout


def test_uncommitted_changes_behind_a_link_count_too(protected):
    protected.write({"dags/a.txt": "", "shared/a.txt": "", "shared/b.txt": "", "docs/old.md": ""})
    (protected.root / "dags/common").symlink_to("../shared")
    protected.commit()
    protected.write({"shared/a.txt": "edited", "shared/b.txt": None, "docs/old.md": None})
    assert "in shared/a.txt, shared/b.txt." in protected.run("sync", "local", "--yes", exit_code=3).stderr


def test_an_uncommitted_definition_counts_where_it_decides_the_release(protected):
    protected.commit({"dags/a.txt": "", "dags/b.txt": ""})
    protected.write({"environments/base.yaml": "owner: analytics\nsources: [{from: dags, to: dags, exclude: b.txt}]"})
    assert "in environments/base.yaml." in protected.run("sync", "local", "--yes", exit_code=3).stderr


def test_without_git_a_clone_cannot_sync_but_can_be_rolled_back(project, monkeypatch):
    project.commit({"dags/a.txt": "1"})
    project.run("sync", "local")
    monkeypatch.setenv("PATH", "")
    assert "`git` program" in project.run("sync", "local", exit_code=1).stderr
    project.run("rollback", "local")


def test_a_newer_commit_with_the_same_files_is_one_journal_entry(project):
    first = project.commit({"dags/a.txt": "1"})
    project.run("sync", "local")
    second = project.commit({"README.md": "words"})
    sync_through(project, spy := Spy(project.bucket))
    assert [name.rpartition("/")[0] for name in spy.writes] == [".composerkit/journal"]
    assert project.json("status", "local")["owners"][0]["origin"]["commit"] == second
    project.git("checkout", "-q", first)
    project.run("sync", "local", exit_code=3)


@pytest.mark.parametrize("shallow", [False, True])
def test_an_older_pipeline_cannot_undo_a_newer_deploy(project, shallow):
    older = project.commit({"dags/a.txt": "1"})
    project.commit({"dags/a.txt": "2"})
    project.commit({"dags/a.txt": "3"})
    project.run("sync", "local")
    before = everything(project.bucket)
    project.git("checkout", "-q", older)
    late = shallow_clone(project, older) if shallow else project
    assert "is older than the live" in late.run("sync", "local", exit_code=3).stderr
    assert everything(project.bucket) == before
    late.run("sync", "local", "--allow-older")
    assert live(project.bucket) == {"dags/a.txt": b"1"}


def test_git_orders_commits_that_lie_further_apart_than_the_bucket_remembers(project, monkeypatch):
    monkeypatch.setattr(Origin, "descends_from", lambda self, commit: False)
    older = project.commit({"dags/a.txt": "1"})
    project.commit({"dags/a.txt": "2"})
    project.run("sync", "local")
    project.git("checkout", "-q", older)
    assert "is older than the live" in project.run("sync", "local", exit_code=3).stderr


@pytest.mark.parametrize("shallow_deployer", [False, True])
def test_a_pipeline_far_behind_is_refused_and_a_branch_as_old_is_not(project, monkeypatch, shallow_deployer):
    monkeypatch.setattr("composerkit.sources.git.checkout.ANCESTORS", 3)
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2026-01-01T00:00:00Z")  # so that dates settle nothing
    old = project.commit({"dags/a.txt": "old"})
    project.git("branch", "old")
    project.run("sync", "local")
    newest = [project.commit({"dags/a.txt": str(number)}) for number in range(8)][-1]
    (shallow_clone(project, newest, "job") if shallow_deployer else project).run("sync", "local")
    project.git("clone", "-q", "--single-branch", "-b", "old", project.root.as_uri(), project.root.parent / "single")
    single = ProjectFolder(project.root.parent / "single")
    for late in (single, shallow_clone(project, old)):
        assert "--allow-older" in late.run("sync", "local", "--yes", exit_code=3).stderr
    assert live(project.bucket) == {"dags/a.txt": b"7"}
    if shallow_deployer:
        monkeypatch.setenv("GIT_COMMITTER_DATE", "2026-01-02T00:00:00Z")
    single.commit({"dags/a.txt": "a branch"})
    single.run("sync", "local")


def test_a_diverged_commit_is_refused_only_where_protected(protected):
    protected.write({"environments/dev.yaml": f"bucket: {protected.bucket}-dev"})
    base = protected.commit({"dags/a.txt": "1"})
    protected.commit({"dags/a.txt": "main"})
    for env in ("local", "dev"):
        protected.run("sync", env, "--yes")
    protected.git("checkout", "-q", "-b", "feature", base)
    protected.commit({"dags/a.txt": "feature"})
    assert protected.run("sync", "dev").stderr == ""
    assert "does not descend" in protected.run("sync", "local", "--yes", exit_code=3).stderr
    protected.run("sync", "local", "--yes", "--allow-diverged")


def test_an_order_that_cannot_be_established_is_said_and_refused_where_protected(protected):
    protected.write({"environments/dev.yaml": f"bucket: {protected.bucket}-dev"})
    protected.commit({"dags/a.txt": "1"})
    for env in ("local", "dev"):
        protected.run("sync", env, "--yes")
    child, _, far = (protected.commit({"dags/a.txt": text}) for text in "234")
    clone = shallow_clone(protected, far)
    assert "cannot be established" in clone.run("sync", "dev").stderr
    assert "cannot be established" in clone.run("sync", "local", "--yes", exit_code=3).stderr
    shallow_clone(protected, child, "next").run("sync", "local", "--yes")


def test_a_commit_that_was_rolled_back_needs_redeploy(project):
    good, *bad = (
        (project.commit({"dags/a.txt": text}), project.run("sync", "local"))[0] for text in ("good", "bad", "worse")
    )
    project.run("rollback", "local", 1)
    assert project.json("status", "local")["owners"][0]["origin"]["commit"] == good
    for commit in bad:
        project.git("checkout", "-q", commit)
        assert "was rolled back" in project.run("sync", "local", exit_code=3).stderr
    project.run("sync", "local", "--redeploy")
    project.run("sync", "local")
    project.run("rollback", "local")
    project.commit({"dags/a.txt": "fixed"})
    project.run("sync", "local")
