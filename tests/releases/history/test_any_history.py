"""Random commits, deploys and rollbacks by several owners, with hand edits, lost state and a crash at any write."""

import functools
import shutil
import tempfile
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from composerkit.core.data.names import is_under
from composerkit.core.errors import Refusal, WrongUsage
from composerkit.definitions import Project
from composerkit.operations.common.context import Context
from composerkit.operations.promote import Promote
from composerkit.operations.purge import Purge
from composerkit.operations.rollback.operation import Destination, Rollback
from composerkit.operations.status import status
from composerkit.operations.sync.operation import Sync
from composerkit.releases.formats.codec import Damaged
from composerkit.releases.formats.manifest import MissingManifest
from composerkit.releases.formats.state import clean_commits
from composerkit.releases.history.entries import history
from composerkit.releases.packs.unpacking import read_files
from composerkit.releases.planning.undo import files_before
from composerkit.releases.view import Bucket
from composerkit.worker.settings import merge
from tests.releases.support import Clock, Crash, Spy, by_hand, context_of, dag, live
from tests.support.clock import FastClock
from tests.support.project import ProjectFolder

OWNERS, STAGES = ("ann", "bob"), ("staging", "prod")
owners, stages = st.sampled_from(OWNERS), st.sampled_from(["staging", *STAGES])
crashes = st.none() | st.sampled_from([None, "before the manifest"]) | st.integers(0, 9)  # or after so many writes
choices = st.sampled_from([None, "one", "two"])  # of a worker setting, or of a DAG id
# `~` stands for the owner: some names and contents are its own, and some anybody may bring.
NAMES = ["dags/~/a.txt", "dags/~/b.txt", "dags/~/b.txt/c.txt", "dags/~/d.txt", "dags/common.txt", "dags/x", "dags/x/~"]
trees = st.dictionaries(st.sampled_from(NAMES), st.sampled_from(["~ 1", "~ 2", "same"]), min_size=1).map(
    lambda tree: {name: text for name, text in tree.items() if name.rpartition("/")[0] not in tree}
)
BASE = "owner: {}\nretention: {{releases: 2, days: 1}}\n"


class InTurn:
    """Stands in for the thread that stores packs beside the begin entry, so that a crash there can be replayed."""

    first = False

    def __init__(self, function, *args):
        self.result = functools.cache(lambda: function(*args))
        if self.first:
            self.result()


class Account:
    """What the test expects of one owner in one bucket."""

    def __init__(self):
        self.deployed = {}  # the live release's files
        self.attempted = set()  # the names that any deploy set out to write
        self.releases = {}  # the files of each finished release
        self.position = 0  # the sync or promotion whose files are live
        self.found = {}  # the position before each release
        self.left = {}  # and after it
        self.ran = defaultdict(set)  # commits, by position
        self.barred = set()
        self.lost_until = 0  # releases up to this one may rest on an object that is lost
        self.disowned = set()  # names that a lost manifest held


def other_than(owner):
    return OWNERS[owner == OWNERS[0]]


def stop_at_the_manifest(name):
    if name.endswith(".manifest"):
        raise Crash


class Deploys(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.clock = Clock()
        InTurn.first = False
        self.projects = {owner: ProjectFolder(self.folder / owner, owner) for owner in OWNERS}
        self.commits = {owner: [] for owner in OWNERS}
        self.accounts = defaultdict(Account)
        self.steps_since_loss = 0
        for project in self.projects.values():
            project.write({f"environments/{stage}.yaml": f"bucket: {self.folder / stage}" for stage in STAGES})

    def teardown(self):
        shutil.rmtree(self.folder)

    def env(self, owner, stage):
        return Project.find(self.projects[owner].root).load(stage)

    def store(self, stage, crash=None):
        how = {"before_write": stop_at_the_manifest} if isinstance(crash, str) else {"dies_after": crash}
        return Spy(self.folder / stage, clock=self.clock, **how)

    def bucket(self, stage):
        return Bucket(self.store(stage))

    def context(self, owner, stage, crash, **waivers):
        return context_of(self.projects[owner], self.store(stage, crash), stage, clock=FastClock(), **waivers)

    def state(self, owner, stage):
        return self.bucket(stage).journal.head().state.owner(owner)

    def commit(self, owner, files=None):
        self.commits[owner].append(self.projects[owner].commit(files, f"Change {len(self.commits[owner])}"))

    def commit_tree(self, owner, files, setting=None):
        shutil.rmtree(self.projects[owner].root / "dags", ignore_errors=True)
        base = BASE.format(owner) + (f"env: {{MODE: {setting}}}" if setting else "")
        self.commit(owner, files | {"environments/base.yaml": base})

    def deploy(self, owner, stage, crash, action, **allow):
        """Run a deploy, see that it touched nothing foreign, and give its plan if it ran to its end."""
        account, theirs = self.accounts[stage, owner], self.accounts[stage, other_than(owner)].deployed
        before, applied, plans = live(self.folder / stage), None, []

        def review(plan):
            account.attempted.update(plan.files.named("add", "change", "adopt"))
            plans.append(plan)
            if plan.wanted.kind != "rollback" and plan.wanted.origin and not allow.get("redeploy"):
                assert plan.wanted.origin.commit not in account.barred

        context = self.context(
            owner, stage, crash, allow_mass_delete=True, allow_older=True, allow_diverged=True, **allow
        )
        try:
            applied = action(context, review)[0]
        except (Refusal, WrongUsage):
            assert live(self.folder / stage) == before
        except Damaged:
            assert account.lost_until or self.accounts["staging", owner].lost_until
            assert not plans or plans[-1].wanted.kind != "sync", "a sync mends what is lost"
            assert live(self.folder / stage) == before
        except Crash:
            pass

        after = live(self.folder / stage)
        touched = {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}
        for name in touched & theirs.keys():
            assert after.get(name) == theirs[name], "only mending a shared file is allowed"
        assert allow.get("prune") or touched <= account.attempted
        self.record(owner, stage, applied)
        if applied and not any("is not restored" in warning for warning in applied.warnings):
            assert account.deployed.items() <= after.items()
            ours = {name for name, data in after.items() if data.startswith(owner.encode())}
            assert ours <= account.deployed.keys() | account.disowned, "an orphan"
        return applied

    def record(self, owner, stage, applied):
        """A deploy can crash after its release is live, so the bucket says whether there is a new one."""
        account, state, bucket = self.accounts[stage, owner], self.state(owner, stage), self.bucket(stage)
        for release in state.unfinished:
            account.found.setdefault(release.number, account.position)
        if (release := state.live) and release.number not in account.releases:
            files = read_files(bucket.store, bucket.manifest(release.manifest).files)
            account.deployed = account.releases[release.number] = files
            was, account.position = account.position, state.undoable.number if state.undoable else 0
            account.found[release.number], account.left[release.number] = was, account.position
            if release.kind != "rollback":
                account.ran[release.number].update(clean_commits(release.origin))
            elif account.position < was:
                account.barred |= account.ran[was]
            account.barred -= account.ran[account.position]
        if applied and applied.wanted.kind != "rollback" and applied.wanted.origin:
            account.ran[account.position].update(clean_commits(applied.wanted.origin))
            account.barred.discard(applied.wanted.origin.commit)

    def sync_head(self, owner, stage, crash, **allow):
        return self.deploy(owner, stage, crash, lambda context, review: Sync(context).perform(review), **allow)

    @initialize()
    def both_begin(self):
        for owner in OWNERS:
            self.commit_tree(owner, {"dags/common.txt": "same"})
            self.sync_head(owner, "staging", None)

    @rule(
        owner=owners,
        stage=stages,
        tree=trees,
        setting=choices,
        dag_id=choices,
        crash=crashes,
        prune=st.booleans(),
        undo=st.sampled_from([None, None, "the last", "by commit"]),
    )
    def sync(self, owner, stage, tree, setting, dag_id, crash, prune, undo):
        files = {name.replace("~", owner): text.replace("~", owner).encode() for name, text in tree.items()}
        files |= {f"dags/{owner}.py": dag(dag_id).encode()} if dag_id else {}
        self.commit_tree(owner, files, setting)
        account, before, start = self.accounts[stage, owner], live(self.folder / stage), self.state(owner, stage)
        position = account.position
        if start.live and start.live.number == account.lost_until and not account.deployed.items() <= before.items():
            undo = None  # a file whose pack is lost was edited by hand as well, so its bytes are nowhere
        applied = self.sync_head(owner, stage, crash, prune=prune)
        if applied:
            assert account.deployed == files
        end = self.state(owner, stage)
        if undo and not start.unfinished and (end.unfinished or end.live != start.live):
            commit = self.commits[owner][-1] if undo == "by commit" else None
            assert self.roll_back(owner, stage, None, Destination(only_commit=commit))
            after, shared = live(self.folder / stage), self.accounts[stage, other_than(owner)].deployed.keys()
            assert {name for name in {*before, *after} if before.get(name) != after.get(name)} <= shared
            assert account.position == position
            assert not (commit and self.roll_back(owner, stage, None, Destination(only_commit=commit)))

    @rule(owner=owners, stage=stages)
    def sync_a_commit_that_changes_no_file(self, owner, stage):
        self.commit(owner)
        self.sync_head(owner, stage, None)

    @rule(owner=owners, stage=stages, back=st.integers(1, 5), crash=crashes, redeploy=st.booleans())
    def retry_a_pipeline(self, owner, stage, back, crash, redeploy):
        """The next commit is made on top of this one, so the history branches."""
        self.projects[owner].git("checkout", "-q", self.commits[owner][-back:][0])
        self.sync_head(owner, stage, crash, redeploy=redeploy)

    @rule(owner=owners, stage=stages, crash=crashes, back=st.none() | st.integers(1, 4), before=st.booleans())
    def rollback(self, owner, stage, crash, back, before):
        known = sorted(self.accounts[stage, owner].found)
        release = known[-back:][0] if back and known else None
        self.roll_back(owner, stage, crash, Destination(release=release, before=before))

    @rule(owner=owners, stage=stages)
    def rollback_beside_a_damaged_manifest(self, owner, stage):
        theirs = self.accounts[stage, other_than(owner)].deployed
        # Without a manifest nothing tells of a file that was deleted by hand as well.
        if (release := self.state(other_than(owner), stage).live) and theirs.keys() <= live(self.folder / stage).keys():
            self.roll_back(owner, stage, None, Destination(), damaged=release.manifest)

    @contextmanager
    def damaged(self, stage, name):
        if name:
            data = (self.folder / stage / name).read_bytes()
            by_hand(self.folder / stage, name, data[:-3])
        try:
            yield
        finally:
            if name:
                by_hand(self.folder / stage, name, data)

    def roll_back(self, owner, stage, crash, destination, damaged=None):
        account, number = self.accounts[stage, owner], destination.release
        broken = any(release.kind != "rollback" for release in self.state(owner, stage).unfinished)
        if number:
            expected = (account.found if destination.before else account.left).get(number)
        else:
            expected = account.position if broken else account.found.get(account.position)

        def run(context, review):
            with self.damaged(stage, damaged):
                try:
                    return Rollback(context, destination).perform(review)
                except Damaged as problem:
                    if damaged and damaged in str(problem):
                        pytest.fail("another owner's manifest blocks the rollback")
                    raise

        if applied := self.deploy(owner, stage, crash, run):
            assert account.position == expected
            if number and not destination.before and not applied.warnings:
                assert account.deployed == account.releases[number]
        return applied

    @rule(owner=owners, crash=crashes)
    def promote(self, owner, crash):
        def run(context, review):
            return Promote(context, self.env(owner, "staging")).perform(review)

        if self.deploy(owner, "prod", crash, run):
            assert self.accounts["prod", owner].deployed == self.accounts["staging", owner].deployed

    @rule(
        stage=stages,
        name=st.sampled_from(["dags/ann/a.txt", "dags/bob/d.txt", "dags/common.txt", "dags/stray.txt"]),
        data=st.sampled_from([None, b"hotfix", b"same"]),
    )
    def edit_by_hand(self, stage, name, data):
        by_hand(self.folder / stage, name, data)

    @rule(owner=owners, stage=stages, left=st.sampled_from([None, b"("]))
    def lose_a_pack(self, owner, stage, left):
        state, account = self.state(owner, stage), self.accounts[stage, owner]
        if account.deployed and not state.unfinished:  # what an unfinished deploy overwrote would be gone for good
            pack = min(file.place.pack for file in self.bucket(stage).manifest(state.live.manifest).files.values())
            by_hand(self.folder / stage, pack, left)
            account.lost_until = state.live.number
            found = status(Context(self.env(owner, stage)))
            assert found.drifted
            assert any(pack in each.lost_packs for each in found.owners)

    @rule(owner=owners, stage=stages)
    def lose_a_manifest_and_repair_it(self, owner, stage):
        state, account = self.state(owner, stage), self.accounts[stage, owner]
        if account.deployed and not state.unfinished:
            self.commit_tree(owner, account.deployed)
            path = self.folder / stage / state.live.manifest
            data = path.read_bytes()
            path.unlink()
            if self.sync_head(owner, stage, None, repair=True):
                account.lost_until = state.live.number
                account.disowned |= account.deployed.keys()
            else:
                path.write_bytes(data)

    @rule(stage=stages, owner=owners)
    def lose_the_history_and_sync(self, stage, owner):
        """The other owner's files are then nobody's, and stay unless this owner deploys the same names."""
        if not (before := live(self.folder / stage)) or self.steps_since_loss < 10:  # so that histories get long too
            return
        state = self.folder / stage / ".composerkit"
        if any(not path.name.startswith("1-") for path in state.glob("owners/*/*.manifest")):
            shutil.rmtree(state / "journal")  # alone, that is damage
            with pytest.raises(Damaged):
                Sync(self.context(owner, stage, None)).perform()
        shutil.rmtree(state, ignore_errors=True)
        self.steps_since_loss = 0
        for each in OWNERS:
            self.accounts[stage, each] = Account()
            self.accounts[stage, each].disowned = set(before)
        assert not self.roll_back(owner, stage, None, Destination())
        if self.sync_head(owner, stage, None):
            assert before.keys() <= live(self.folder / stage).keys()
            assert self.roll_back(owner, stage, None, Destination())
            assert live(self.folder / stage) == before

    @rule(
        owner=owners, path=st.sampled_from(["dags", "dags/common.txt", "dags/~"]), crash=st.none() | st.integers(0, 6)
    )
    def purge(self, owner, path, crash):
        account, before = self.accounts["staging", owner], live(self.folder / "staging")
        try:
            with suppress(Crash):
                Purge(self.context(owner, "staging", crash, keep_live=True), [path.replace("~", owner)]).perform()
        except Refusal:
            return
        assert live(self.folder / "staging") == before
        bucket = self.bucket("staging")
        for entry in history(bucket.journal):
            if entry.kind == "commit" and entry.owner == owner and entry.release.number > account.lost_until:
                files = read_files(bucket.store, bucket.manifest(entry.release.manifest).files)
                was = account.releases[entry.release.number]
                kept = {
                    name: account.deployed.get(name) if is_under(name, path.replace("~", owner)) else was[name]
                    for name in was
                }
                assert files == {name: data for name, data in kept.items() if data} or (
                    crash is not None and files == was
                )
                account.releases[entry.release.number] = files

    @rule()
    def the_other_write_lands_first(self):
        InTurn.first = not InTurn.first

    @rule(hours=st.sampled_from([2, 30]))
    def time_passes(self, hours):
        self.clock.advance(hours=hours)

    @invariant()
    def count_steps(self):
        self.steps_since_loss += 1

    @invariant()
    def owners_never_clash_and_rolled_back_commits_stay_barred(self):
        for stage in STAGES:
            bucket = self.bucket(stage)
            state = bucket.journal.head().state
            manifests = bucket.live_manifests(state)
            assert merge({owner: manifest.config for owner, manifest in manifests.items()})[1] == []
            ids = [dag_id for manifest in manifests.values() for dag_id in manifest.dags]
            assert len(ids) == len(set(ids))
            names = {name for manifest in manifests.values() for name in manifest.files}
            assert not names & {name.rpartition("/")[0] for name in names}
            for name, owner in state.owners.items():
                assert self.accounts[stage, name].barred <= set(owner.rolled_back)
                assert not owner.origin or owner.origin.commit not in owner.rolled_back

    @invariant()
    def every_kept_release_can_be_restored_and_undone(self):
        for stage in STAGES:
            bucket = self.bucket(stage)
            entries = [entry for entry in history(bucket.journal) if entry.release]
            for owner in bucket.journal.head().state.owners.values():
                assert not owner.live or owner.live.number in {entry.release.number for entry in entries}
            for entry in entries:
                account = self.accounts[stage, entry.owner]
                if entry.release.number <= account.lost_until:
                    continue
                try:
                    manifest = bucket.manifest(entry.release.manifest)
                except MissingManifest:
                    assert entry.kind == "begin"
                    continue
                previous = bucket.manifest_before(manifest)
                read_files(bucket.store, manifest.undo.unowned | files_before(manifest.undo, previous))
                if entry.kind == "commit":
                    assert read_files(bucket.store, manifest.files) == account.releases[entry.release.number]


@pytest.mark.parametrize(
    ("examples", "steps", "plain_packs"),
    [
        (8, 20, False),
        pytest.param(100, 40, False, marks=pytest.mark.slow),
        pytest.param(30, 40, True, marks=pytest.mark.slow),
    ],
)
def test_any_history_keeps_the_promises(monkeypatch, examples, steps, plain_packs):
    if plain_packs:  # for all contents but the shortest
        monkeypatch.setattr(Spy, "copies_in_place", True)
        for size in ("LARGE", "HUGE"):
            monkeypatch.setattr(f"composerkit.releases.packs.packing.{size}", 5)
    monkeypatch.setattr("composerkit.releases.apply.background", InTurn)
    for variable in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
        monkeypatch.setenv(variable, "2027-01-01T00:00:00Z")
    # Shrinking a failure would take minutes of git calls.
    limits = settings(max_examples=examples, stateful_step_count=steps, phases=[Phase.generate])
    run_state_machine_as_test(Deploys, settings=limits)
