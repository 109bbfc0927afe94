"""What Airflow's own records say about a release. Nothing here reads or writes."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct

from composerkit.airflow.rest.parsing import ParseSnapshot, is_after
from composerkit.airflow.rest.records import DagInfo, ImportFailure
from composerkit.airflow.tracebacks import import_cause
from composerkit.core.guards import Waivers
from composerkit.releases.formats.manifest import Dag

ANY_FILE = "its files"  # what is said to be pending when no one file can be named


class Expectation(Struct, frozen=True, kw_only=True):
    release: int
    files: frozenset[str]  # the owner's
    changed: frozenset[str]  # by this release
    affects_all: bool  # something changed that any DAG file may depend on
    dags: dict[str, Dag]  # that the release records
    dropped: frozenset[str]  # the DAG ids that it removes on purpose
    before: ParseSnapshot | None  # None when nobody looked, so that no error can be called new
    caught_up: bool  # by then, Airflow had long taken in what was live
    accepted: frozenset[str]  # the owner's files whose errors an earlier deploy has accepted
    imported: bool  # `dags` comes from importing these very files
    waivers: Waivers

    @property
    def dags_before(self) -> dict[str, DagInfo]:
        return self.before.dags if self.before else {}

    def ids_by_file(self) -> dict[str, set[str]]:
        """The files that must be parsed again, each with the DAGs that it should then have."""
        ids: defaultdict[str, set[str]] = defaultdict(set)
        for dag_id, dag in self.dags.items():
            ids[dag.file].add(dag_id)
        for dag_id, live in self.dags_before.items():
            if live.file in self.files and dag_id not in self.dropped and dag_id not in self.dags:
                ids[live.file].add(dag_id)
        # A changed file with no known DAG leaves no trace of being parsed, so the others must show it.
        if self.affects_all or not self.changed <= ids.keys():
            return dict(ids)
        return {file: ids[file] for file in self.changed}


class Evidence(Struct, frozen=True, kw_only=True):
    seen: ParseSnapshot
    arrival: datetime  # by Airflow's clock, when every component has had time to copy the files
    new_code: frozenset[str] = frozenset()  # files that Airflow is known to hold in their new form
    old_code: frozenset[str] = frozenset()  # and known not to
    excused: frozenset[str] = frozenset()  # other owners' files that may have changed since the first look
    bundled: dict[str, int | None] = {}  # by version of the DAG bundle, the owner's release in it, if that is known

    @property
    def has_arrived(self) -> bool:
        return self.seen.time > self.arrival


class DeployVerdict(Struct, kw_only=True):
    broken: list[str] = []  # by this release
    doubtful: list[str] = []  # broken, but perhaps not by this release
    pending: list[str] = []  # files
    warnings: list[str] = []
    failing: list[str] = []  # the owner's files that have an import error, for whatever reason
    replaced_by: int | None = None  # a later release of the same owner, which ended the wait
    parsed: int = 0  # DAGs
    proof: str | None = None  # what shows that the release has arrived
    unproven: list[str] = []  # without a proof, the files and settings that nothing shows
    serving: int | None = None  # after a time-out, the owner's release that Airflow shows

    @property
    def faults(self) -> list[str]:
        return [*self.broken, *self.doubtful]

    @property
    def is_clean(self) -> bool:
        return not (self.faults or self.pending) and self.replaced_by is None


def judge(expected: Expectation, evidence: Evidence) -> DeployVerdict:
    seen, ids = evidence.seen, expected.ids_by_file()
    verdict = DeployVerdict(failing=sorted(seen.errors.keys() & expected.files))
    for file in sorted(seen.errors.keys() - evidence.excused):
        if file in expected.files:
            _judge_own_error(expected, evidence, file, verdict)
        else:
            _judge_others_error(expected, evidence, file, verdict)
    for file in sorted(ids.keys() - seen.errors.keys()):
        _judge_file(expected, evidence, file, ids[file], verdict)
    if expected.affects_all and not ids:
        _judge_by_others_dags(expected.release, evidence, verdict)
    return verdict


def _import_text(expected: Expectation, file: str, error: ImportFailure) -> str:
    text = f"{file} does not import: {error.cause}"
    if frame := import_cause(error.message, {file, *expected.files}).frame:
        text += f", at {frame.with_source}"
    return text


def _judge_own_error(expected: Expectation, evidence: Evidence, file: str, verdict: DeployVerdict) -> None:
    error = evidence.seen.errors[file]
    text = _import_text(expected, file, error)
    earlier = expected.before.errors.get(file) if expected.before else None
    is_old = earlier is not None and (file not in expected.changed or earlier.cause == error.cause)
    if is_old and (expected.waivers.waives("--allow-old-errors") or file in expected.accepted - expected.changed):
        verdict.warnings.append(f"{text} (it failed before this deploy too)")
    elif not is_after(error.time, evidence.arrival):
        # A DAG file can arrive before the module that it imports, so an early error proves nothing.
        verdict.pending.append(file)
    elif is_old or expected.before is None:
        verdict.doubtful.append(text)
    else:
        verdict.broken.append(text)


def _judge_others_error(expected: Expectation, evidence: Evidence, file: str, verdict: DeployVerdict) -> None:
    """It counts only if it is known to be new, and the release holds something that the file may depend on."""
    if expected.before is None or file in expected.before.errors:
        return
    error = evidence.seen.errors[file]
    text = _import_text(expected, file, error)
    is_late = is_after(error.time, evidence.arrival)
    if expected.affects_all and is_late:
        verdict.broken.append(text)
    elif expected.affects_all:
        verdict.pending.append(file)
    elif is_late:
        verdict.warnings.append(f"{text} (it is not yours, and depends on nothing that changed)")


def _judge_file(expected: Expectation, evidence: Evidence, file: str, ids: set[str], verdict: DeployVerdict) -> None:
    active = {dag_id: dag for dag_id, dag in evidence.seen.dags.items() if dag.file == file}
    if file in evidence.new_code and active.keys() >= ids and not expected.affects_all:
        verdict.parsed += len(active)
        return
    # Airflow keeps a DAG active for a while after its file has stopped defining it.
    parsed = {
        dag_id
        for dag_id, dag in active.items()
        if file not in evidence.old_code and is_from_release(dag, expected.release, evidence.arrival, evidence.bundled)
    }
    before = expected.dags_before
    were_live = {dag_id for dag_id in ids if dag_id in before and before[dag_id].file == file}
    all_vanished = were_live and not active and evidence.has_arrived
    if not (parsed or all_vanished):
        verdict.pending.append(file)
        return
    verdict.parsed += len(parsed)
    for dag_id in sorted(ids - parsed):
        has_moved = dag_id in evidence.seen.dags and dag_id not in active
        if not has_moved:
            _judge_missing_dag(expected, file, dag_id, verdict, was_live=dag_id in were_live)


def is_from_release(dag: DagInfo, release: int, arrival: datetime, bundled: Mapping[str, int | None]) -> bool:
    # Workers on `pull` tell Airflow 3 which release they hold, and may be stuck on an older one.
    version = dag.bundle_version or ""
    return not (version in bundled and (bundled[version] or 0) < release) and is_after(dag.last_parsed, arrival)


def _judge_missing_dag(
    expected: Expectation, file: str, dag_id: str, verdict: DeployVerdict, *, was_live: bool
) -> None:
    text = f"the DAG {dag_id} ({file}) {'has vanished' if was_live else 'did not appear'}"
    recorded, untouched = expected.dags.get(dag_id), file not in expected.changed
    if recorded is None:
        # Unless Airflow had caught up, an earlier release that nobody confirmed may have removed it.
        must_exist = was_live and untouched and expected.caught_up
    elif recorded.generated:
        must_exist = was_live and (untouched or expected.imported)
    else:
        must_exist = True
    if not must_exist or expected.waivers.waives("--allow-vanished"):
        verdict.warnings.append(text)
    elif expected.before is None:
        verdict.doubtful.append(text)
    else:
        verdict.broken.append(text)


def _judge_by_others_dags(release: int, evidence: Evidence, verdict: DeployVerdict) -> None:
    """For an owner with no DAG of its own, such as a shared library."""
    dags = evidence.seen.dags.values()
    verdict.parsed = len(dags)
    if stale := {dag.file for dag in dags if not is_from_release(dag, release, evidence.arrival, evidence.bundled)}:
        verdict.pending += sorted(stale)
    elif not evidence.has_arrived:
        verdict.pending.append(ANY_FILE)
