"""Waiting until Airflow has parsed a release, or has shown that it cannot."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import PurePosixPath

from msgspec.structs import replace

from composerkit.airflow.rest.parsing import ParseSnapshot, ParseWatcher
from composerkit.airflow.rest.records import REQUESTS_AT_ONCE
from composerkit.checks.analysis.batch import read_each
from composerkit.checks.analysis.facts import read_facts
from composerkit.checks.analysis.parsing import parse
from composerkit.core.errors import Failure
from composerkit.core.threads import run_all
from composerkit.core.wording import some
from composerkit.operations.common.context import Context
from composerkit.operations.deploy.arrival import Arrival, same_code
from composerkit.operations.deploy.verdict import ANY_FILE, DeployVerdict, Evidence, Expectation, judge
from composerkit.operations.sync.operation import DAG_FILES
from composerkit.releases.formats.manifest import Manifest
from composerkit.releases.formats.state import Owner, Release, State
from composerkit.releases.history.entries import changes_in
from composerkit.releases.packs.unpacking import read_files
from composerkit.releases.view import Bucket

_TIME_TO_SETTLE = timedelta(minutes=10)


class Baseline:
    """What Airflow showed before a deploy changed anything, which tells old errors from new ones."""

    def __init__(self, context: Context, state: State, seen: ParseSnapshot | None) -> None:
        self._context, self._state, self._seen = context, state, seen

    def owner(self, name: str) -> Owner:
        return self._state.owner(name)

    def had_taken_in(self, manifest: str) -> bool:
        """Whether this was a live release that Airflow had parsed by then."""
        return self._seen is not None and any(
            owner.is_confirmed or self._seen.time - owner.live.time > _TIME_TO_SETTLE
            for owner in self._state.owners.values()
            if owner.live and owner.live.manifest == manifest
        )

    def expectation(self, release: Release, *, settings_changed: bool, imported: bool) -> Expectation:
        bucket, was = self._context.bucket, self._state.owner(release.owner)
        manifest = bucket.manifest(release.manifest)
        previous = bucket.manifest_before(manifest)
        touched = {change.name for change in changes_in(manifest, previous) if change.action != "adopt"}
        changed = {name for name in touched if name in manifest.files and manifest.files[name].wave == DAG_FILES}
        was_sound = not was.unfinished and (was.live is None or was.is_confirmed)
        only_files = was_sound and not settings_changed and manifest.config == previous.config
        return Expectation(
            release=release.number,
            files=frozenset(manifest.files),
            changed=frozenset(changed),
            affects_all=not (only_files and _stand_alone(bucket, manifest, touched)),
            dags=manifest.dags,
            dropped=frozenset(previous.dags.keys() - manifest.dags.keys()),
            before=self._seen,
            caught_up=was_sound
            or bool(was.live and (was.live.kind == "rollback" or self.had_taken_in(was.live.manifest))),
            accepted=frozenset(manifest.files if was_sound else was.accepted_errors),
            imported=imported,
            waivers=self._context.waivers,
        )


def take_baseline(context: Context, shipped: Iterable[str]) -> Baseline:
    """The deploy goes on if Airflow does not answer: it may be the very thing that brings it back."""
    state = context.state()
    names = {*shipped, *_manifests_by_file(context.bucket, state)}
    watcher = ParseWatcher(lambda: context.platform.airflow, context.progress, context.clock, lambda: names)
    try:
        return Baseline(context, state, watcher.look())
    except Failure as problem:
        context.progress.warn(
            f"Airflow could not be reached before the deploy, so a broken release will not be rolled back. {problem}"
        )
        return Baseline(context, state, None)


class Verification:
    def __init__(
        self, context: Context, baseline: Baseline, release: Release, expected: Expectation, copy_delay: float | None
    ) -> None:
        self._context, self._baseline, self._expected, self._copy_delay = context, baseline, expected, copy_delay
        self._release = release
        self._watcher = ParseWatcher(lambda: context.platform.airflow, context.progress, context.clock, self._names)
        self._proofs = Arrival(context, release, baseline.owner(release.owner))
        self._arrival: datetime | None = None
        self._seen: ParseSnapshot | None = None
        self._code: dict[str, str] = {}  # of the changed files, as Airflow last showed it
        self._new_code: set[str] = set()
        self._recovering = False
        self._removed: frozenset[str] = frozenset()
        self._verdict = DeployVerdict()

    def wait(self, timeout: float) -> DeployVerdict:
        """A verdict that has `pending` files ran out of time."""
        self._context.progress.note(f"Waiting for Airflow to parse release {self._release.number}")
        return self._wait(timeout)

    def wait_for_recovery(self, removed: Iterable[str], timeout: float) -> DeployVerdict:
        """For a rollback. What broke is waited out, but for the errors of `removed` files, which Airflow keeps long."""
        self._recovering, self._removed = True, frozenset(removed)
        self._context.progress.note(f"Rolled back. Waiting for Airflow to recover on release {self._release.number}")
        return self._wait(timeout)

    def _wait(self, timeout: float) -> DeployVerdict:
        unparsed = self._watcher.wait("Waiting for Airflow", timeout, self._pending)
        if unparsed is None:
            verdict = replace(self._verdict, pending=[])
            if self._seen and verdict.replaced_by is None:
                verdict.proof, verdict.unproven = self._proofs.evidence(self._seen, self._new_code)
                # With no import beforehand, a file that holds no DAG looks like one that Airflow has yet to reach.
                if not self._expected.imported and (
                    unseen := self._doubt_silent_files(self._seen, verdict, may_be_unparsed=not self._recovering)
                ):
                    verdict.proof, verdict.unproven = None, sorted({*verdict.unproven, *unseen})
            return verdict
        verdict = DeployVerdict(
            pending=list(unparsed.pending) or sorted(self._expected.ids_by_file()) or [ANY_FILE],
            warnings=[unparsed.problem] if unparsed.problem else self._verdict.warnings,
        )
        with suppress(Failure):  # the time-out is the news
            verdict.serving = self._proofs.serving(self._seen, self._code) if self._seen else None
            if self._seen:
                self._doubt_silent_files(self._seen, verdict, may_be_unparsed=False)
        return verdict

    def _doubt_silent_files(self, seen: ParseSnapshot, verdict: DeployVerdict, *, may_be_unparsed: bool) -> list[str]:
        """The changed files for which Airflow shows nothing, if they may be broken all the same. They get a warning."""
        platform = self._context.platform
        silent = sorted(self._expected.changed - seen.errors.keys() - {dag.file for dag in seen.dags.values()})
        if silent and not platform.is_local and platform.airflow.series() >= (3, 4):
            why = (
                ". From Airflow 3.4, the import error of a file with no DAG yet takes the permission "
                "IMPORT_ERRORS_ALL, which only the role Admin has by default."
            )
        elif silent and may_be_unparsed:
            why = ", and may not have got there yet. The deep check would have told this deploy which DAGs to wait for."
        else:
            return []
        verdict.warnings = [*verdict.warnings, f"Airflow shows neither a DAG nor an error for {some(silent)}{why}"]
        return silent

    def _pending(self, seen: ParseSnapshot) -> list[str]:
        bucket, expected, release = self._context.bucket, self._expected, self._release
        self._arrival = self._arrival or self._context.platform.files_arrive(seen.time, self._copy_delay)
        had_only_old_code = bool(self._code) and not self._new_code
        if self._find_new_code(release, seen):
            seen = self._watcher.look()  # so that it is no older than the code just seen
            if had_only_old_code:  # the copy may be later than its delay, and what was parsed till now was then old
                self._arrival = max(self._arrival, seen.time)
        self._seen = seen
        state = self._context.state()
        if (newest := _newest(state.owner(release.owner))) != release.number:
            self._verdict = DeployVerdict(replaced_by=newest)
            return []
        theirs = {name: held for name, held in _manifests_by_file(bucket, state).items() if name not in expected.files}
        unsettled = {manifest for manifest in set(theirs.values()) if not self._baseline.had_taken_in(manifest)}
        evidence = Evidence(
            seen=seen,
            arrival=self._arrival,
            new_code=frozenset(self._new_code),
            old_code=frozenset(self._code.keys() - self._new_code),
            excused=self._removed | {name for name, manifest in theirs.items() if manifest in unsettled},
            bundled=self._proofs.bundled(seen),
        )
        earlier, verdict = self._verdict, judge(expected, evidence)
        self._verdict = verdict
        # Pages are read one after another, so bad news counts once it has been seen twice.
        is_final = (verdict.broken, verdict.doubtful) == (earlier.broken, earlier.doubtful)
        if verdict.faults and is_final and not self._recovering:
            return []
        if evidence.has_arrived:
            self._watcher.hurry(seen, {*verdict.pending, *(verdict.failing if self._recovering else ())})
        if self._recovering:
            return [*verdict.pending, *verdict.broken]
        if verdict.faults and not verdict.pending:
            return [some(verdict.faults)]
        return verdict.pending

    def _find_new_code(self, release: Release, seen: ParseSnapshot) -> bool:
        """Compares the code that Airflow shows for the changed files with the release's. True if more now matches."""
        bucket, unproven = self._context.bucket, self._expected.changed - self._new_code
        dag_of = {dag.file: dag.dag_id for dag in seen.dags.values() if dag.file in unproven}
        files = bucket.manifest(release.manifest).files
        ours = read_files(bucket.store, {name: files[name] for name in dag_of if name.endswith(".py")})
        texts = run_all(self._context.platform.airflow.source_of, [dag_of[name] for name in ours], REQUESTS_AT_ONCE)
        shown = {name: text for name, text in zip(ours, texts, strict=True) if text is not None}
        same = {name for name in shown if same_code(shown[name], ours[name].decode(errors="replace"))}
        self._new_code |= same
        self._code |= shown
        return bool(same)

    def _names(self) -> set[str]:
        return {*self._expected.files, *_manifests_by_file(self._context.bucket, self._context.state())}


def _manifests_by_file(bucket: Bucket, state: State) -> dict[str, str]:
    """Every owner's live files, each with the name of the manifest that holds it."""
    releases = (owner.live for owner in state.owners.values())
    return {name: live.manifest for live in releases if live for name in bucket.manifest(live.manifest).files}


def _stand_alone(bucket: Bucket, manifest: Manifest, names: set[str]) -> bool:
    """Whether these are all DAG files that no other file imports."""
    if not names or not names <= {dag.file for dag in manifest.dags.values()}:
        return False
    stems = {PurePosixPath(name).stem for name in names}
    mention = re.compile("|".join(map(re.escape, stems)).encode())
    python = read_files(bucket.store, {name: file for name, file in manifest.files.items() if name.endswith(".py")})
    found = read_each(read_facts, {name: source for name, source in python.items() if mention.search(source)})
    if any(not facts.has_code and parse(python[name]) is None for name, facts in found.items()):
        return False  # it may be written for a later Python, and import anything
    # By name alone, since a file may put any folder on the path.
    return all(stems.isdisjoint(path.split(".")) for facts in found.values() for _, path in facts.imports)


def _newest(owner: Owner) -> int:
    return max((release.number for release in (owner.live, *owner.unfinished) if release), default=0)
