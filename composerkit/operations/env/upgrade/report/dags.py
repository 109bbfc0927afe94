"""What happens to the DAGs: the rehearsal under the target, and the diff between the two Airflows."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from composerkit.checks.dags.discovery import Files
from composerkit.checks.dags.inventory import declared_at
from composerkit.checks.dags.rules.ignore_lines import ignore_flips
from composerkit.checks.dags.rules.review import Reviewer
from composerkit.checks.deep.child.rehearsal.names import FAILS
from composerkit.checks.deep.records import PreviewedRun
from composerkit.checks.deep.verdict import NO_START, Probe
from composerkit.checks.diff.comparison import Change
from composerkit.checks.diff.outcomes import Outcome, new_faults
from composerkit.core.errors import Failure
from composerkit.core.findings import Finding, Location, TaskFinding, error, warning
from composerkit.definitions import Environment
from composerkit.operations.check.imports import Prober
from composerkit.operations.check.other_owners import Neighbours, read_neighbours
from composerkit.operations.diff.loads import Load
from composerkit.operations.diff.operation import Diff, diff_loads
from composerkit.operations.diff.sides import Side
from composerkit.operations.env.upgrade.plan import IgnoreFlip, ScheduleChange, Timing, UpgradeReport
from composerkit.releases.formats.layout import requirements_name
from composerkit.releases.formats.manifest import Config
from composerkit.releases.packs.unpacking import read_files
from composerkit.releases.view import Bucket
from composerkit.sources.model import SourceFile
from composerkit.sources.scan import scan

_SCHEDULE_RULES = {
    "schedule": "schedule-changes",
    "catchup": "catchup-changes",
    "data interval": "data-interval-changes",
}

_WITH_INTERVALS = ("CronDataIntervalTimetable", "DeltaDataIntervalTimetable")  # Airflow asks one option for both


class Deployed(Struct, frozen=True, kw_only=True):
    project: dict[str, SourceFile]  # the bucket as this project's next sync would leave it
    own: dict[str, SourceFile]  # the project's files on this machine
    source_errors: list[Finding]  # which may have kept some of them out
    live: dict[str, SourceFile]  # the bucket as it is
    foreign: dict[str, str | None]  # the owner of each of the others' files, by where findings place it
    configs: dict[str, Config]  # of the other owners
    requirements: dict[str, bytes]  # of every owner's live release


def read_deployed(env: Environment, bucket: Bucket, scratch: Path) -> Deployed:
    """The bucket's Python files are also written to `scratch`, since Ruff reads from disk."""
    everything = read_neighbours(bucket, beside=None)
    manifests = bucket.live_manifests(bucket.journal.head().state)
    theirs = {name for owner, manifest in manifests.items() if owner != env.owner for name in manifest.files}
    live = {}
    for number, (name, file) in enumerate(everything.files.items()):
        path = scratch / f"{number}.py"
        if name.endswith(".py"):
            path.write_bytes(file.read())
        live[name] = replace(file, path=str(path), relative=f"{bucket.store.url}/{name}")
    tree = scan(env.root, env.sources)
    own = tree.files
    has_sources = ("sources",) in env.origins or (env.root / "dags").exists()  # a project may hold only definitions
    others = {name: file for name, file in live.items() if name in theirs or name not in everything.owners}
    lists = {
        requirements_name(owner): manifest.files[requirements_name(owner)]
        for owner, manifest in manifests.items()
        if requirements_name(owner) in manifest.files
    }
    texts = read_files(bucket.store, lists)
    return Deployed(
        project=others | own,
        own=dict(own),
        source_errors=[found for found in tree.findings if found.severity == "error" and has_sources],
        live={
            name: own[name] if name in own and own[name].content == file.content else file
            for name, file in live.items()
        },
        foreign={file.relative: everything.owners.get(name) for name, file in others.items()},
        configs={owner: manifest.config for owner, manifest in manifests.items() if owner != env.owner},
        requirements={owner: texts[name] for owner in manifests if (name := requirements_name(owner)) in texts},
    )


def new_since(before: Collection[Finding], after: Collection[Finding]) -> list[Finding]:
    """For the same files under two Airflows, where the place of a file's fault holds and the wording may not."""
    of_tasks = {finding for finding, _ in new_faults(before, after, reworded=True)}
    known = {(finding.rule, finding.location) for finding in before}
    return [
        finding
        for finding in after
        if (finding in of_tasks if isinstance(finding, TaskFinding) else (finding.rule, finding.location) not in known)
    ]


class DagReview(Struct, frozen=True):
    """Each method gives findings, and adds to the report's lists."""

    before: Environment
    after: Environment
    deployed: Deployed
    report: UpgradeReport
    prober: Prober
    trusted: bool  # if not, nothing from the bucket runs but what the project imports

    def static_findings(self) -> list[Finding]:
        files, reviewer = self.deployed.project, Reviewer([self.after])
        new = new_since(reviewer.findings(files, self.before), reviewer.findings(files, self.after))
        return [self._with_owner(finding) for finding in (*self.deployed.source_errors, *new, *self._flips(files))]

    def import_findings(self, *, of_live_files: bool) -> list[Finding]:
        """`of_live_files` also tries the live release, where the project has moved on from it."""
        if not self.trusted:
            return list(self._compared(self.deployed.own, is_the_project=True))
        project, live = self.deployed.project, self.deployed.live
        findings = list(self._compared(project, is_the_project=True))
        if of_live_files and any(project.get(name) != file for name, file in live.items()):
            for finding in new_since(findings, [*self._compared(live, is_the_project=False)]):
                if finding.severity == "error":
                    message = f"{finding.message} The project differs from this live release: sync it first."
                    findings.append(replace(finding, message=message))
        return list(map(self._with_owner, findings))

    def _flips(self, files: Files) -> Iterator[Finding]:
        for flip in ignore_flips(files, self.before, self.after):
            file, line = files[flip.name].relative, flip.line_after if flip.ignored_after else flip.line_before
            self.report.ignore_flips.append(IgnoreFlip(file, flip.ignored_after))
            fate = "is loaded now and would be ignored" if flip.ignored_after else "is ignored now and would be loaded"
            message = f"{file} {fate}. Rewrite the line for the new Airflow, or set core.dag_ignore_file_syntax."
            yield warning(
                "ignore-flips", message, Location(files[line.file].relative, line.number) if line else Location(file)
            )

    def _compared(self, files: Files, *, is_the_project: bool) -> Iterator[Finding]:
        if not files:
            return
        after = self._probe(self.after, files)
        if after.failure_to_start:
            yield from after.findings
            return
        before = self._probe(self.before, files)
        if failure := before.failure_to_start:
            message = f"The DAGs were not compared with the current ones. {failure.message}"
            yield warning("not-compared", message, self.before.where())
        new = new_since(before.findings, after.findings)
        for finding in after.findings:
            if isinstance(finding, TaskFinding) and finding not in new:
                if is_the_project and finding.location.file not in self.deployed.foreign:
                    message = f"{finding.message} The current Airflow has the same problem."
                    yield replace(finding, severity="warning", message=message)
            elif finding in new or (is_the_project and finding.location.file not in self.deployed.foreign):
                yield finding
            elif finding.severity == "error":
                message = f"This does not load here under the current Airflow either: {finding.message}"
                yield warning("import-not-checked", message, finding.location)
        old, new_side = (Side(str(env.target), env, dict(files)) for env in (self.before, self.after))
        found = diff_loads(Load(old, before), Load(new_side, after), Neighbours(), previews=False)
        for dag in (dag for dag in found.dags if dag.status == "removed"):
            message = f"{self.after.target} no longer finds the DAG `{dag.dag_id}` in this file, and shows no error."
            yield error("dag-vanishes", message, declared_at(files, dag.file, dag.dag_id))
        if is_the_project:
            self.report.outcomes = list(map(_not_compared, found.outcomes)) if failure else found.outcomes
            self.report.changes = [
                change for change in found.changes if not (_is_of_a_schedule(change) or change.name.endswith(FAILS))
            ]
            slas = (each for each in found.warnings if each.rule == "sla-ignored")
            yield from (warning(each.rule, each.message, self.before.where()) for each in slas)
            yield from self._schedule_findings(found, before, after, files)

    def _schedule_findings(self, found: Diff, before: Probe, after: Probe, files: Files) -> Iterator[Finding]:
        """The diff's changes of schedules, each with what keeps things as they are."""
        changed: dict[str, list[str]] = {}
        for change in filter(_is_of_a_schedule, found.changes):
            for each in change.affects:
                changed.setdefault(each.dag, []).append(change.name)
        for dag_id, names in sorted(changed.items()):
            timing = ScheduleChange(dag_id, _timing(before, dag_id), _timing(after, dag_id))
            self.report.schedule_changes.append(timing)
            where = declared_at(files, after.dags[dag_id].file, dag_id)
            for name in ["schedule"] if "schedule" in names else names:
                yield warning(_SCHEDULE_RULES[name], _told(name, timing, before.details[dag_id].timetable), where)

    def _probe(self, env: Environment, files: Files) -> Probe:
        deployed = self.deployed
        theirs = {} if self.trusted else {name: file for name, file in deployed.project.items() if name not in files}
        beside = Neighbours(files=theirs, configs=list(deployed.configs.values()), trusted=self.trusted)
        try:
            return self.prober.probe(env, files, beside)
        except Failure as problem:
            cause = " ".join(" ".join([str(problem), *map(str, problem.findings)]).split())
            message = (
                f"The DAGs could not be imported under {env.target}: "
                f"{cause} Pass --skip-deep-check to go ahead without importing them."
            )
            return Probe(findings=[error(NO_START, message, env.where())])

    def _with_owner(self, finding: Finding) -> Finding:
        if finding.location.file not in self.deployed.foreign:
            return finding
        owner = self.deployed.foreign[finding.location.file]
        return replace(
            finding, message=f"{finding.message} ({f'Deployed by {owner}' if owner else 'Owned by nobody'}.)"
        )


def _not_compared(outcome: Outcome) -> Outcome:
    reason = "The current Airflow does not start here."
    return outcome if outcome.status == "fails" else replace(outcome, status="not_compared", reasons=[reason])


def _is_of_a_schedule(change: Change) -> bool:
    return change.name in _SCHEDULE_RULES and change.affects[0].task is None


def _timing(found: Probe, dag_id: str) -> Timing:
    dag = found.details[dag_id]
    return Timing(dag.schedule, dag.catchup, found.descriptions[dag_id].run)


def _told(what: str, change: ScheduleChange, timetable: str) -> str:
    """`timetable` is the one of before."""
    name, was, now = f"`{change.dag_id}`", change.before, change.after
    if what == "schedule":
        return f"The schedule of {name} changes from `{was.schedule}` to `{now.schedule}`. Set `schedule=` explicitly."
    if what == "catchup":
        effect = "made up" if now.catchup else "no longer made up"
        return (
            f"catchup turns {'on' if now.catchup else 'off'} for {name}, so missed runs are {effect}. "
            f"Set catchup= explicitly, or add the override `scheduler-catchup_by_default: {str(was.catchup).lower()}`."
        )
    advice = "Name the timetable in the DAG."
    if timetable in _WITH_INTERVALS:
        advice = "To keep it, add the override `scheduler-create_cron_data_intervals: true` before upgrading."
    return f"The data interval of {name} changes. Now {_dates(was.next_run)}; after, {_dates(now.next_run)}. {advice}"


def _dates(run: PreviewedRun | None) -> str:
    if run is None:
        return "it has none"

    def text(time: datetime | None) -> str:
        return f"{(time or run.at).astimezone(UTC):%Y-%m-%d %H:%M}"

    return f"the run at {text(run.at)} UTC covers {text(run.interval_start)} to {text(run.interval_end)}"
