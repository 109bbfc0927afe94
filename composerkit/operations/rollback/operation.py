"""Bring back an earlier state of this owner's files, from the bucket alone."""

from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.errors import Refusal
from composerkit.core.wording import some
from composerkit.operations.common.context import Context
from composerkit.operations.common.publish import Publish, Published, ReleasePlan
from composerkit.operations.common.requirements import installed_from
from composerkit.operations.rollback.restorable import restorable
from composerkit.releases.drift import drift_of
from composerkit.releases.formats import layout
from composerkit.releases.formats.manifest import File, Manifest
from composerkit.releases.formats.state import Entry, Origin, Owner, UndoStep, clean_commits
from composerkit.releases.history.entries import history, kept_release, manifest_of
from composerkit.releases.packs.unpacking import read_files, unpack_into
from composerkit.releases.planning.plan import WantedFiles
from composerkit.releases.planning.undo import files_before, same_content, was_edited
from composerkit.releases.view import Bucket, BucketView

if TYPE_CHECKING:
    from composerkit.operations.rollback.packages import RestorePackages


class Destination(Struct, frozen=True, kw_only=True):
    """By default, what this owner's last deploy found."""

    release: int | None = None
    before: bool = False  # what that release found, rather than what it left
    packages: bool = False  # the caller restores the installed packages too
    only_commit: str | None = None  # refuse unless this is the commit that would be undone
    only_from: int | None = None  # refuse unless this is still the live release


class _Target(Struct, frozen=True):
    """The state to go back to, before other owners are considered."""

    source: str
    manifest: Manifest
    origin: Origin | None
    ran: tuple[str, ...]  # the commits that these files were deployed from; they are never barred
    undoable: UndoStep | None
    undone: tuple[str, ...] = ()  # the commits that ran since
    unowned: dict[str, File] = {}
    writes_nothing: bool = False


class Rollback(Publish):
    def __init__(self, context: Context, destination: Destination) -> None:
        super().__init__(context)
        self._env, self._destination = context.env, destination
        self._names: set[str] = set()

    @cached_property
    def bucket(self) -> Bucket:
        return self.context.bucket.for_rollback(self._env.owner)

    def names(self) -> Iterable[str]:
        return self._names

    def wanted(self, view: BucketView) -> WantedFiles:
        owner, destination = view.state.owner(self._env.owner), self._destination
        if destination.only_commit is not None:
            _require_commit(destination.only_commit, owner)
        if destination.only_from is not None:
            past = self._before_live(view, owner, destination.only_from)
        elif destination.release is None:
            past = self._before_last_deploy(view, owner)
        else:
            past = self._release(destination.release, owner)
        wanted = self._wanted(view, past)
        self._names |= {*wanted.files, *wanted.unowned}
        return wanted

    def packages_after(self, plan: ReleasePlan, result: Published | None) -> "RestorePackages | None":
        """The operation that brings back the packages of the files that this plan restores."""
        from composerkit.operations.rollback.packages import RestorePackages

        progress = self.context.progress
        if plan.refused:
            return None
        requirements = plan.wanted.files.get(layout.requirements_name(plan.owner))
        if requirements is None:
            progress.warn("No requirements were recorded with those files, so the installed packages stay as they are.")
            return None
        if result and result.release:
            again = f"composerkit rollback {plan.environment} {result.release.number} --packages"
            progress.note(f"The files are back. Should the packages fail, `{again}` tries them again.")
        return RestorePackages(self.context, read_files(self.bucket.store, {"": requirements})[""])

    def _since(self, first: Entry) -> list[Owner]:
        """This owner's state at that entry and after each later event, oldest first."""
        entries = reversed(history(self.bucket.journal, since=first.number))
        return [entry.state.owner(self._env.owner) for entry in entries if entry.owner == self._env.owner]

    def _require_kept(self, number: int, owner: Owner) -> None:
        if number < owner.oldest_kept:
            raise Refusal(f"release {number} is no longer kept; the oldest is {owner.oldest_kept}. See `retention`.")

    def _before_last_deploy(self, view: BucketView, owner: Owner) -> _Target:
        """An interrupted rollback is finished rather than undone."""
        if not (broken := owner.unfinished_deploys):
            return self._before_undoable(owner)
        # Each attempt inherits what the one before it found. One that stored no manifest wrote no object.
        number, stored = broken[-1].number, [r for r in owner.unfinished if r.manifest in view.manifests]
        if stored:
            attempt = next((r for r in reversed(stored) if r.number <= number), stored[0])
            return self._before(UndoStep(number, attempt.manifest), ())
        live = view.live(self._env.owner)
        source = f"the state before release {number}"
        return _Target(source, live, owner.origin, owner.ran, owner.undoable, writes_nothing=True)

    def _before_live(self, view: BucketView, owner: Owner, number: int) -> _Target:
        overwritten = any(release.manifest in view.manifests for release in owner.unfinished_deploys)
        if overwritten or not owner.live or owner.live.number != number:
            raise Refusal(f"release {number} is no longer the live one, so it was not rolled back.")
        return self._before_undoable(owner)

    def _before_undoable(self, owner: Owner) -> _Target:
        if (step := owner.undoable) is None:
            raise Refusal(f"{self._env.owner} has no deploy left to undo in {self._env.name}.")
        self._require_kept(step.number, owner)
        undone = _commits(owner)
        if step.commit is None and owner.origin:
            # Version 0.1.0 kept the commits that changed no file only as notes in the journal.
            first = kept_release(self.bucket.journal, step.number)
            undone += tuple(commit for later in self._since(first) for commit in _commits(later))
        return self._before(step, undone)

    def _release(self, number: int, owner: Owner) -> _Target:
        entry = kept_release(self.bucket.journal, number, of=self._env.owner)
        release = entry.release
        assert release
        self._require_kept(number, owner)
        manifest, states = manifest_of(self.bucket, entry), [*self._since(entry), owner]
        undone = tuple(commit for state in states for commit in (*state.ran_before, *_commits(state)))
        # What ran before this release is not undone, although the states of its time still list it.
        earlier = set(states[0].ran_before) - {commit for state in states for commit in _commits(state)}
        undone = tuple(commit for commit in undone if commit not in earlier)
        if self._destination.before:
            target = self._before(UndoStep(number, release.manifest), undone + clean_commits(release.origin))
        elif entry.kind != "commit":
            raise Refusal(
                f"release {number} never finished. Pass --before to restore the files as they were before it."
            )
        else:
            ran = _commits_of(states)
            target = _Target(f"release {number}", manifest, release.origin, ran, states[0].undoable, undone)
        if target.origin and owner.undoable and number > owner.undoable.number:  # going forward again undoes nothing
            return replace(target, undone=tuple(c for c in target.undone if not target.origin.descends_from(c)))
        return target

    def _before(self, step: UndoStep, undone: tuple[str, ...]) -> _Target:
        manifest = self.bucket.manifest(step.manifest)
        undo, previous = manifest.undo, self.bucket.manifest_before(manifest)
        found = replace(previous, files=files_before(undo, previous))
        # With hand edits among them, the files are not what that commit holds.
        origin = replace(undo.origin, dirty=True) if undo.origin and was_edited(undo, previous) else undo.origin
        ran = tuple(dict.fromkeys((*undo.ran, *clean_commits(undo.origin))))
        return _Target(f"the state before release {step.number}", found, origin, ran, undo.then, undone, undo.unowned)

    def _wanted(self, view: BucketView, target: _Target) -> WantedFiles:
        name, store, take_over = self._env.owner, self.bucket.store, self.context.waivers.take_over
        manifest, unowned, warnings = target.manifest, target.unowned, list[str]()
        if not target.writes_nothing:
            manifest, unowned, warnings = restorable(store, view, name, manifest, unowned, take_over)
        elif drifted := [drift.name for drift in drift_of(view, name)]:
            warnings.append(
                f"{some(drifted)} differs from the live release and is not restored, because that deploy made no "
                "backup of it."
            )
        if purged := target.manifest.purged:
            warnings.append(f"{some(purged)} was purged from the history, so it does not come back as it was.")
        origin = target.origin
        if origin and (purged or manifest != target.manifest):  # with a part missing, it is not what that commit holds
            origin = replace(origin, dirty=True)
        broken = (release.origin for release in view.state.owner(name).unfinished_deploys)
        return WantedFiles(
            kind="rollback",
            source=target.source,
            files=manifest.files,
            unowned=unowned,
            supply=lambda needed, spool: unpack_into(store, needed.values(), spool),
            dags=manifest.dags,
            config=manifest.config,
            lineage=manifest.lineage,
            partial=target.manifest.partial,
            origin=origin,
            ran=target.ran,
            undoable=target.undoable,
            rolled_back=(*target.undone, *clean_commits(*broken)),
            writes_nothing=target.writes_nothing,
            warnings=(*warnings, *self._requirement_warnings(view, manifest.files)),
        )

    def _requirement_warnings(self, view: BucketView, files: dict[str, File]) -> tuple[str, ...]:
        if self._destination.packages or not files:
            return ()
        owner, live = self._env.owner, view.live(self._env.owner).files
        changed = {name for name in files.keys() | live.keys() if not same_content(files.get(name), live.get(name))}
        name = layout.requirements_name(owner)
        if not (other := [name] if name in changed else installed_from(self.bucket.store, owner, files, changed)):
            return ()
        warning = f"The restored release had other requirements ({some(other)})."
        if not self.context.platform.pulls_releases:
            return (f"{warning} Installed packages stay; a rollback to this release with --packages restores them.",)
        return (f"{warning} Workers need to install them.",)


def _require_commit(commit: str, owner: Owner) -> None:
    """So that a job which is retried, or belongs to an old pipeline, does not go further back."""
    undone = owner.commit_to_undo
    if not (undone and undone.startswith(commit.lower())):
        runs = f"commit {undone[:8]}" if undone else "files with no commit"
        raise Refusal(f"the last release was of {runs}, not {commit[:8]}. To go to a release, name it instead.")
    if owner.undid == undone and not owner.unfinished_deploys:  # deployed twice
        raise Refusal(f"the last deploy of {commit[:8]} was rolled back already. To go further back, name a release.")


def _commits(owner: Owner) -> tuple[str, ...]:
    """Those that the files live in this state were deployed from."""
    return (*owner.ran, *clean_commits(owner.live.origin if owner.live else None, owner.origin))


def _commits_of(states: list[Owner]) -> tuple[str, ...]:
    """Those that a release's files were deployed from, given its owner's states from that release on."""
    step, commits = states[0].undoable, list(_commits(states[0]))
    for before, state in pairwise(states):
        if before.undoable == step and before.undoable != state.undoable:
            commits += state.ran_before
        if state.undoable == step:  # also after a rollback to the same files
            commits += _commits(state)
    return tuple(dict.fromkeys(commits))
