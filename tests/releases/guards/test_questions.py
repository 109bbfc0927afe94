"""What is confirmed is what is applied, and who is asked about whose work."""

import os

import pytest

from composerkit.checks.deep.verdict import Probe
from composerkit.operations.deploy import operation
from tests.releases.support import live
from tests.support.project import ProjectFolder
from tests.support.terminal import Terminal

QUESTION = "Apply this plan? [y/N]"
PADDING = bytes(1_200_000)  # such a file is not kept in memory


@pytest.fixture
def branches(protected):
    """`main` is checked out, and `wip` has other bytes in the same files."""
    protected.commit({"dags/big.bin": b"old" + PADDING, "dags/q.sql": "old"})
    protected.run("sync", "local", "--yes")
    for branch in ("wip", "main"):
        protected.git("checkout", "-q", "-B", branch, "main")
        protected.commit({"dags/big.bin": branch.encode() + PADDING, "dags/q.sql": branch})
    return protected


def assert_live(project, branch):
    assert {data.rstrip(b"\0") for data in live(project.bucket).values()} == {branch.encode()}
    origin = project.json("status", "local")["owners"][0]["origin"]
    assert (origin["commit"], origin["dirty"]) == (project.git("rev-parse", branch), False)


@pytest.mark.parametrize(("keys", "exit_code"), [("y\n", 0), ("\n", 3), ("\x04", 130)])
def test_only_a_yes_applies_the_plan(protected, keys, exit_code):
    with Terminal(protected.write({"dags/a.txt": "1"}), "sync", "local") as terminal:
        assert "+ dags/a.txt" in terminal.until(QUESTION).screen
        assert terminal.type(keys).exit_code() == exit_code
    assert protected.bucket.exists() == (exit_code == 0)


def test_a_closed_standard_input_is_a_refusal(protected):
    process = protected.write({"dags/a.txt": "1"}).spawn("sync", "local", preexec_fn=lambda: os.close(0))
    output = process.communicate()[0]
    assert (process.returncode, "pass --yes" in output, "Traceback" in output) == (3, True, False)


def test_a_sync_asks_again_after_a_switch_of_branch(branches):
    with Terminal(branches, "sync", "local") as terminal:
        terminal.until(QUESTION)
        branches.git("checkout", "-q", "wip")
        assert branches.git("rev-parse", "--short=8", "wip") in terminal.type("y\n").until(QUESTION).screen
        assert terminal.type("y\n").exit_code() == 0
    assert_live(branches, "wip")


@pytest.mark.parametrize("more", [{}, {"environments/base.yaml": "owner: analytics\nenv: {A: b}"}])
def test_an_edit_while_the_question_waits_does_not_ship(branches, more):
    before = live(branches.bucket)
    with Terminal(branches, "sync", "local") as terminal:
        terminal.until(QUESTION)
        branches.write({"dags/big.bin": b"edit" + PADDING, **more})
        assert terminal.type("y\n").exit_code() == 3
    assert live(branches.bucket) == before


def test_a_deploy_ships_the_confirmed_bytes_after_a_switch_of_branch(branches):
    with Terminal(branches, "deploy", "local", "--skip-deep-check") as terminal:
        terminal.until(QUESTION)
        branches.git("checkout", "-q", "wip")
        assert terminal.type("y\n").exit_code() == 0
    assert_live(branches, "main")


def test_the_deep_check_reads_the_bytes_that_ship(branches, monkeypatch):
    def check(env, shipped, *_, **__):
        branches.git("checkout", "-q", "wip")
        read.update({name: file.read() for name, file in shipped.files.items()})
        return Probe(findings=[]), [], None

    read = {}
    monkeypatch.setattr(operation, "deep_check", check)
    branches.run("deploy", "local", "--yes")
    assert read == live(branches.bucket)
    assert_live(branches, "main")


class TestASharedEnvironment:
    @pytest.fixture
    def people(self, project):
        """Two clones of one repository, each on a branch of its own."""
        project.commit({"dags/a.txt": "base", "dags/b.txt": "base", "dags/c.txt": "base"})
        clones = []
        for name in ("ann", "bo"):
            project.git("clone", "-q", project.root, folder := project.root.parent / name)
            clones.append(clone := ProjectFolder(folder))
            clone.git("config", "user.email", f"{name}@example.org")
            clone.git("checkout", "-q", "-b", f"{name}-work")
        project.run("sync", "local")
        return clones

    def undone(self, person):
        return {work["who"]: work["files"] for work in person.json("sync", "local", "--dry-run")["undoes"]}

    @pytest.mark.parametrize("command", [["sync"], ["deploy", "--skip-deep-check"]])
    def test_undoing_a_colleagues_work_names_it_and_needs_a_yes(self, people, command):
        ann, bo = people
        ann.commit({"dags/new.txt": "ann", "dags/a.txt": "ann", "dags/c.txt": None})
        ann.run("sync", "local")
        bo.commit({"dags/b.txt": "bo"})
        before = live(bo.bucket)
        said = bo.run(*command, "local", exit_code=3).stderr
        assert "ann@example.org deployed from branch ann-work: dags/a.txt, dags/c.txt, dags/new.txt." in said
        assert live(bo.bucket) == before
        assert "ann@example.org" in bo.run(*command, "local", "--yes").stderr
        bo.write({"dags/b.txt": "more"}).run(*command, "local")
        assert self.undone(ann) == {"bo@example.org": ["dags/b.txt"]}

    def test_a_rollback_of_a_colleagues_deploy_needs_a_yes(self, people):
        ann, bo = people
        ann.commit({"dags/new.txt": "ann"})
        ann.run("sync", "local")
        assert "ann-work: dags/new.txt" in bo.run("rollback", "local", exit_code=3).stderr
        ann.run("rollback", "local")

    def test_a_colleagues_worker_setting_counts_until_it_is_merged(self, people):
        ann, bo = people
        base, text = "environments/base.yaml", "owner: analytics\nenv: {TEAM: ann}\n"
        ann.commit({base: text})
        ann.run("sync", "local")
        ann.commit({"dags/a.txt": "later"})
        ann.run("sync", "local")
        bo.commit({"dags/a.txt": "later"})
        assert "ann-work: the setting env.TEAM." in bo.run("sync", "local", exit_code=3).stderr
        bo.commit({base: text})  # as a squash merge brings it
        bo.commit({base: text.replace("ann", "bo")})
        bo.run("sync", "local")

    def test_work_stays_its_authors_through_later_releases(self, people):
        ann, bo = people
        ann.commit({"dags/new.txt": "ann"})
        ann.run("sync", "local")
        bo.git("pull", "-q", "--ff-only", ann.root, "ann-work")
        for text in "12":
            bo.commit({"dags/b.txt": text})
            bo.run("sync", "local")
        bo.git("checkout", "-q", "-b", "another", "origin/main")
        bo.commit({"dags/c.txt": "bo"})
        assert self.undone(bo) == {"ann@example.org": ["dags/new.txt"]}

    def test_uncommitted_work_counts_until_it_is_merged_even_by_a_squash(self, people):
        ann, bo = people
        ann.write({"dags/a.txt": "ann"}).run("sync", "local")
        assert self.undone(bo) == {"ann@example.org": ["dags/a.txt"]}
        bo.commit({"dags/a.txt": "ann"})
        bo.commit({"dags/a.txt": "built on it"})
        bo.run("sync", "local")

    @pytest.mark.parametrize("first", ["", "-r more.txt\n"])
    def test_a_shipped_package_is_merged_with_its_files(self, people, first):
        ann, bo = people
        setup = {"environments/base.yaml": "owner: analytics\nrequirements: r.txt", "more.txt": "rich"}
        setup["r.txt"] = f"{first}./dags/a.txt"
        ann.commit(setup | {"dags/a.txt": "ann"})
        ann.run("sync", "local")
        bo.commit(setup)
        assert self.undone(bo) == {"ann@example.org": ["dags/a.txt"]}
        bo.commit({"dags/a.txt": "ann"})
        bo.commit({"dags/a.txt": "built on it"})
        bo.run("sync", "local")

    def test_a_requirement_beside_a_shipped_package_counts_until_it_is_merged(self, people):
        ann, bo = people
        setup = {"environments/base.yaml": "owner: analytics\nrequirements: r.txt", "dags/a.txt": "ann"}
        ann.commit(setup | {"r.txt": "./dags/a.txt\nrich"})
        ann.run("sync", "local")
        bo.commit(setup | {"r.txt": "./dags/a.txt"})
        assert self.undone(bo) == {"ann@example.org": ["requirements/analytics.txt"]}
        bo.commit({"r.txt": "./dags/a.txt\nrich"})
        bo.commit({"r.txt": "./dags/a.txt\nrich\nattrs"})
        bo.run("sync", "local")

    def test_what_the_default_branch_has_is_merged(self, project, people):
        project.commit({"dags/new.txt": "main"})
        project.run("sync", "local")
        bo = people[1]
        bo.commit({"dags/b.txt": "bo"})
        bo.git("fetch", "-q")
        bo.run("sync", "local")

    def test_a_watch_refuses_what_it_cannot_ask(self, people):
        ann, bo = people
        ann.write({"dags/new.txt": "ann"}).run("sync", "local")
        with Terminal(bo, "sync", "local", "--watch") as terminal:
            assert "ann@example.org" in terminal.until("Watching for changes").screen
        assert "dags/new.txt" in live(bo.bucket)
        with Terminal(bo, "sync", "local", "--watch", "--yes") as terminal:
            terminal.until("Watching for changes")
        assert "dags/new.txt" not in live(bo.bucket)
