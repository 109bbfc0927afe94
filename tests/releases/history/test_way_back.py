"""A rollback after deaths, among other owners, and when stored state is lost."""

import json
import os
from contextlib import nullcontext

import pytest

from composerkit.core.errors import Refusal
from composerkit.operations.rollback.operation import Destination, Rollback
from composerkit.operations.sync.operation import Sync
from composerkit.releases.formats.layout import JOURNAL
from composerkit.releases.packs.unpacking import read_files
from composerkit.releases.view import Bucket
from composerkit.worker.settings import environ_of
from tests.releases.support import Crash, Spy, by_hand, context_of, dag, everything, live, sync_through

pytestmark = pytest.mark.usefixtures("no_wait_for_the_dead")


def deploy(project, files):
    commit = project.commit(files)
    project.run("sync", "local")
    return commit


def die(project, files, at):
    """Sync a new commit, and die on reaching the first object whose name ends so."""

    def stop(name):
        if name.endswith(at):
            raise Crash

    commit = project.commit(files)
    with pytest.raises(Crash):
        sync_through(project, Spy(project.bucket, before_write=stop))
    return commit


def barred(project, *commits):
    """For each commit, whether its pipeline would be refused for having been rolled back."""
    found = []
    for commit in commits:
        project.git("checkout", "-q", commit)
        found.append(any(each.guard == "rolled-back" for each in Sync(context_of(project)).plan().objections))
    return found


def stored(project, owner="analytics"):
    """The live manifest, and its files as a worker would get them."""
    bucket = Bucket(Spy(project.bucket))
    manifest = bucket.manifest(bucket.journal.head().state.owner(owner).live.manifest)
    return manifest, read_files(bucket.store, manifest.files)


def damage_manifest(project, owner):
    name = Bucket(Spy(project.bucket)).journal.head().state.owner(owner).live.manifest
    by_hand(project.bucket, name, b"damaged")


class TestWhichDeploy:
    @pytest.mark.parametrize("named", [False, True])
    def test_one_that_died_before_its_manifest_is_undone_and_no_other(self, project, named):
        deploy(project, {"dags/a.txt": "ancient", "dags/b.txt": ""})
        good = deploy(project, {"dags/a.txt": "good"})
        dead = die(project, {"dags/a.txt": "bad"}, ".manifest")
        by_hand(project.bucket, "dags/b.txt", b"hotfix")
        result = project.json("rollback", "local", *(["--commit", dead] if named else []))
        assert (result["source"], result["commit"], result["changes"]) == ("the state before release 3", good, [])
        assert "dags/b.txt differs" in result["warnings"][0]
        project.run("rollback", "local", "--commit", dead, exit_code=3)
        assert live(project.bucket) == {"dags/a.txt": b"good", "dags/b.txt": b"hotfix"}
        assert project.json("status", "local")["owners"][0]["unfinished"] is None
        assert barred(project, good, dead) == [False, True]
        project.run("rollback", "local", "--commit", good)
        assert live(project.bucket)["dags/a.txt"] == b"ancient"

    def test_the_first_deploy_can_die_so_too(self, project):
        by_hand(project.bucket, "dags/a.txt", b"same")
        project.write({"dags/b.txt": ""})
        die(project, {}, ".manifest")
        project.run("rollback", "local")
        assert live(project.bucket) == {"dags/a.txt": b"same"}
        project.run("status", "local", "--exit-code")

    def test_what_an_earlier_death_left_is_mended_too(self, project):
        deploy(project, {"dags/a.txt": "ancient"})
        deploy(project, {"dags/a.txt": "good"})
        die(project, {"dags/a.txt": "half", "dags/b.txt": ""}, "dags/b.txt")
        project.run("rollback", "local", "--commit", die(project, {"dags/c.txt": ""}, ".manifest"))
        assert live(project.bucket) == {"dags/a.txt": b"good"}

    @pytest.mark.parametrize(("at", "left"), [(".manifest", b"good"), ("dags/b.txt", b"next")])
    def test_an_automatic_rollback_undoes_its_own_release_or_nothing(self, project, at, left):
        deploy(project, {"dags/a.txt": "good"})
        deploy(project, {"dags/a.txt": "bad"})
        die(project, {"dags/a.txt": "next", "dags/b.txt": ""}, at)
        with pytest.raises(Refusal) if left == b"next" else nullcontext():
            Rollback(context_of(project), Destination(only_from=2)).perform()
        assert live(project.bucket) == {"dags/a.txt": left}

    def test_a_retried_job_goes_no_further_when_its_commit_was_deployed_twice(self, project):
        deploy(project, {"dags/a.txt": "1"})
        commit = deploy(project, {"dags/a.txt": "2"})
        project.run("sync", "local", "--repair")
        project.run("rollback", "local", "--commit", commit)
        assert "rolled back already" in project.run("rollback", "local", "--commit", commit, exit_code=3).stderr
        assert live(project.bucket) == {"dags/a.txt": b"2"}

    def test_a_deploy_that_lands_during_the_question_is_not_undone_unasked(self, project):
        deploy(project, {"dags/a.txt": "1"})
        deploy(project, {"dags/a.txt": "2"})
        asked = []

        def review(plan):
            asked.append(plan.wanted.source)
            if len(asked) == 1:
                deploy(project, {"dags/a.txt": "3"})

        Rollback(context_of(project), Destination()).perform(review)
        assert asked == ["the state before release 2", "the state before release 3"]


class TestBarredCommits:
    @pytest.fixture
    def runs(self, project):
        """Three releases, each also run by two later commits that changed no file."""
        steps = [{"dags/a.txt": text} if step == 0 else {} for text in "123" for step in range(3)]
        return [deploy(project, files) for files in steps]

    def test_each_rollback_bars_every_commit_that_ran_its_files(self, project, runs):
        project.run("rollback", "local")
        project.run("rollback", "local", "--commit", runs[5], exit_code=3)  # it deployed nothing
        project.run("rollback", "local", "--commit", runs[3])
        assert barred(project, *runs) == [False] * 3 + [True] * 6

    @pytest.mark.parametrize("where", [[1], [2, "--before"]])
    def test_a_named_release_needs_no_notes_and_going_forward_clears_them(self, project, runs, where):
        for path in sorted((project.bucket / ".composerkit/journal").iterdir())[1:]:
            if json.loads(path.read_bytes())["kind"] == "note":
                path.unlink()
        project.run("rollback", "local", *where)
        assert barred(project, *runs) == [False] * 3 + [True] * 6
        project.run("rollback", "local", 2)
        assert barred(project, *runs) == [False] * 6 + [True] * 3

    def test_however_many(self, project):
        deploy(project, {"dags/a.txt": "good"})
        bad = [deploy(project, {"dags/a.txt": "bad"}) for _ in range(33)]
        project.run("rollback", "local")
        assert barred(project, *bad[:2], bad[-1]) == [True] * 3


class TestOtherOwners:
    @pytest.mark.parametrize("setting", ["variables: {{db: {}}}", "env: {{DB: {}}}", "overrides: {{smtp: {{db: {}}}}}"])
    def test_their_worker_setting_stays(self, project, neighbour, setting):
        def define(who, owner, *lines):
            who.write({"environments/base.yaml": "\n".join([f"owner: {owner}", *lines])}).run("sync", "local")

        define(project.write({"dags/a.txt": "1"}), "analytics", setting.format("sandbox, own: back"))
        define(project.write({"dags/a.txt": "2"}), "analytics")
        define(neighbour.write({"dags/b.txt": ""}), "sales", setting.format("production"))
        assert "sales now sets it to another value" in project.run("rollback", "local").stderr
        manifest, files = stored(project)
        assert (files, list(environ_of(manifest.config).values())) == ({"dags/a.txt": b"1"}, ["back"])

    @pytest.mark.parametrize("damaged", [False, True])
    @pytest.mark.parametrize(
        ("ours", "theirs"),
        [("old.py", "new.py"), ("x.txt", "x.txt"), ("x.txt", "x.txt/y.txt"), ("x.txt/y.txt", "x.txt")],
    )
    def test_their_dag_id_file_or_folder_holds_back_only_that_file(self, project, neighbour, ours, theirs, damaged):
        deploy(project, {"dags/a.txt": "1", f"dags/{ours}": dag("load")})
        deploy(project, {"dags/a.txt": "2", f"dags/{ours}": None})
        neighbour.write({f"dags/{theirs}": dag("load", "@hourly")}).run("sync", "local")
        if damaged:
            damage_manifest(project, "sales")
        assert f"dags/{ours} stays as it is" in project.run("rollback", "local").stderr
        assert live(project.bucket) == {"dags/a.txt": b"1", f"dags/{theirs}": dag("load", "@hourly").encode()}
        assert stored(project)[0].dags == {}
        assert Bucket(Spy(project.bucket)).journal.head().state.owner("analytics").origin.dirty

    @pytest.mark.parametrize("they_came_first", [False, True])
    def test_a_file_shared_with_one_whose_manifest_is_damaged_stays(self, project, neighbour, they_came_first):
        deploy(project, {"dags/a.txt": "1"})
        project.write({"dags/a.txt": "2", "dags/common.txt": "same", "dags/new.txt": "same"})
        neighbour.write({"dags/common.txt": "same"})
        for each in (neighbour, project) if they_came_first else (project, neighbour):
            each.run("sync", "local")
        damage_manifest(project, "sales")
        assert "manifest of sales is damaged" in project.run("rollback", "local").stderr
        assert live(project.bucket) == {"dags/a.txt": b"1", "dags/common.txt": b"same"}

    def test_it_stays_too_when_our_deploy_of_it_never_finished(self, project, neighbour):
        deploy(project, {"dags/a.txt": "1"})
        neighbour.write({"dags/common.txt": "same"}).run("sync", "local")
        die(project, {"dags/a.txt": "2", "dags/common.txt": "same", "dags/new.txt": "", "dags/z.txt": ""}, "dags/z.txt")
        damage_manifest(project, "sales")
        project.run("rollback", "local")
        assert live(project.bucket) == {"dags/a.txt": b"1", "dags/common.txt": b"same"}

    def test_it_stays_too_when_the_journal_has_no_record_of_what_is_shared(self, project, neighbour):
        """Version 0.1.0 keeps none, and drops the record whenever it writes an entry."""
        deploy(project, {"dags/a.txt": "1"})
        deploy(project, {"dags/common.txt": "same"})
        neighbour.write({"dags/common.txt": "same"}).run("sync", "local")
        newest = min((project.bucket / JOURNAL).iterdir())
        entry = json.loads(newest.read_bytes())
        for owner in entry["state"]["owners"].values():
            del owner["shared"]
        by_hand(newest.parent, newest.name, json.dumps(entry).encode())
        damage_manifest(project, "sales")
        assert "dags/common.txt stays as it is" in project.run("rollback", "local").stderr
        assert live(project.bucket) == {"dags/a.txt": b"1", "dags/common.txt": b"same"}


@pytest.mark.parametrize("where", [[], [1]])
def test_going_back_to_files_with_no_commit_keeps_the_commit_guards(project, where):
    project.write({"dags/a.txt": "1"}).run("sync", "local")
    older = project.commit({"dags/a.txt": "2"})
    deploy(project, {"dags/a.txt": "3"})
    project.run("rollback", "local", *where)
    assert live(project.bucket) == {"dags/a.txt": b"1"}
    fixed = project.commit({"dags/a.txt": "4"})
    project.git("checkout", "-q", older)
    assert [each["guard"] for each in project.json("sync", "local", exit_code=3)["refused_by"]] == ["older"]
    project.git("checkout", "-q", fixed)
    project.run("sync", "local")


@pytest.mark.parametrize("damage", [lambda data: None, lambda data: data[:100]])
class TestLostPack:
    @pytest.fixture
    def files(self, project, damage):
        files = {f"dags/{number}.txt": os.urandom(300) for number in range(6)}
        self.commit = deploy(project, files)
        self.pack = next(project.bucket.rglob("*.pack"))
        self.lose = lambda: by_hand(self.pack.parent, self.pack.name, damage(self.pack.read_bytes()))
        return files

    def test_status_tells_and_a_sync_of_the_same_files_mends_it(self, project, neighbour, files):
        self.lose()
        assert self.pack.name in neighbour.run("status", "local", "--exit-code", exit_code=4).stdout
        assert self.pack.name in project.run("sync", "local").stdout
        project.run("status", "local", "--exit-code")
        assert stored(project)[1] == files
        assert not project.json("sync", "local")["changed"]

    @pytest.mark.parametrize("where", [[], [1]])
    def test_a_sync_saves_the_only_copy_before_it_overwrites_it(self, project, files, where):
        self.lose()
        deploy(project, {"dags/1.txt": "new", "dags/2.txt": None})
        assert stored(project)[1] == live(project.bucket)
        project.run("rollback", "local", *where)
        assert stored(project)[1] == live(project.bucket) == files
        origin = project.json("status", "local", "--exit-code")["owners"][0]["origin"]
        assert (origin["commit"], origin["dirty"]) == (self.commit, False)

    def test_a_rollback_does_not_rest_on_it(self, project, files):
        deploy(project, {"dags/new.txt": ""})
        self.lose()
        project.run("rollback", "local")
        assert stored(project)[1] == files

    def test_bytes_that_are_nowhere_stop_a_rollback_before_any_write(self, project, files):
        deploy(project, {"dags/1.txt": "new"})
        self.lose()
        before = everything(project.bucket)
        assert self.pack.name in project.run("rollback", "local", exit_code=1).stderr
        assert everything(project.bucket) == before


def test_a_mistyped_retire_is_refused_and_a_repeated_one_is_told_so(project, neighbour):
    deploy(project, {"dags/a.txt": "1"})
    neighbour.write({"dags/a.txt": "1"})
    assert "Did you mean `analytics`?" in neighbour.run("sync", "local", "--retire", "analytcs", exit_code=3).stderr
    neighbour.run("sync", "local", "--retire", "analytics")
    assert "retired already" in neighbour.run("sync", "local", "--retire", "analytics").stderr
