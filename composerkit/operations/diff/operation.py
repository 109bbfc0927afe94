"""Loads two sides under Airflow, and reports what differs in their DAGs."""

import re
from datetime import UTC, datetime
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from composerkit.checks.dags.discovery import loaded_files
from composerkit.checks.deep.records import Description, PreviewRequest
from composerkit.checks.deep.verdict import Probe
from composerkit.checks.diff.comparison import Change, Comparison, DagChange, compare
from composerkit.checks.diff.consequences import Consequence, consequences, runs_at_once
from composerkit.checks.diff.outcomes import Outcome, new_faults, outcomes
from composerkit.core.data.files import scratch_folder
from composerkit.core.findings import Finding, TaskFinding
from composerkit.core.wording import counted, some
from composerkit.operations.check.imports import probe
from composerkit.operations.check.other_owners import Neighbours, read_neighbours
from composerkit.operations.check.venv import unusable_airflow
from composerkit.operations.common.context import Context
from composerkit.operations.diff.contents import (
    FileDiff,
    changed_files,
    changed_settings,
    masker_for,
    with_lines,
)
from composerkit.operations.diff.loads import Load, described, learn_secrets, load_both, not_loaded, unexplained
from composerkit.operations.diff.sides import (
    Side,
    commit_side,
    noting_hand_edits,
    release_side,
    with_hand_edits,
    working_tree,
)
from composerkit.sources.git.export import merge_base

_OF_THE_SCHEDULE = {"schedule", "catchup", "start_date", "time zone", "data interval"}


class Diff(Struct, frozen=True, kw_only=True):
    environment: str
    old: str
    new: str
    summary: str
    changed: bool  # also where files differ and their effect could not be compared
    failed: bool = False  # the new side has files that newly fail to load, or nothing could be compared
    files: list[FileDiff]
    settings: list[str] = []
    dags: list[DagChange] = []
    changes: list[Change] = []
    warnings: list[Consequence] = []
    not_compared: list[str] = []
    notes: list[str] = []
    outcomes: list[Outcome] = []  # one for each DAG of either side


def diff(context: Context, *, base: str | None = None, release: int | None = None, files_only: bool = False) -> Diff:
    new, beside = working_tree(context.env, tree=context.tree), Neighbours()
    has_bucket = base is None and context.platform.has_bucket
    commit = None if base is None else merge_base(new.env.root, base)
    with scratch_folder() as folder:

        @cache
        def old() -> Side:
            if commit:
                return commit_side(new, commit, folder)
            side = release_side(context, release, folder, new.files)
            if has_bucket and release is None:
                return (with_hand_edits if files_only else noting_hand_edits)(context, side, new)
            return side

        if files_only:
            return _of_files(old(), new)
        if unusable_airflow(new.env):
            old()  # which may have more to say
        if has_bucket:
            beside = read_neighbours(context.bucket, context.env.owner, new.files)
        return diff_loads(*load_both(old, new, beside, context), beside)


def _of_files(old: Side, new: Side) -> Diff:
    files = changed_files(old, new)
    mask = masker_for(old, new, files)
    return Diff(
        environment=new.env.name,
        old=old.name,
        new=new.name,
        summary=f"Files: {_by_status([file.status for file in files])}." if files else "No file differs.",
        changed=bool(files),
        files=[with_lines(file, old, new, mask) for file in files],
        notes=old.notes,
    )


def diff_loads(before: Load, after: Load, beside: Neighbours, *, previews: bool = True) -> Diff:
    """`previews` gives the next runs of new schedules, for which their files are loaded again."""
    old, new = before.side, after.side
    files, settings = changed_files(old, new), changed_settings(old.env, new.env)
    mask, edited = masker_for(old, new, files), {file.name for file in files}
    unloaded = {*before.found.stopped_by, *after.found.stopped_by}
    unknown = {key for each in (before, after) for key, dag in each.found.dags.items() if dag.file in unloaded}
    # A DAG that moves into a file that does not load is on one side only, and that file is named below.
    (was, named), (now, named_now) = described(before, new, edited, unknown), described(after, old, edited, unknown)
    learn_secrets(mask, before, [dag for key, dag in was.items() if dag != now.get(key)])
    learn_secrets(mask, after, [dag for key, dag in now.items() if dag != was.get(key)])
    versions = {side.env.target.airflow for side in (old, new) if side.env.target}
    across_majors = len({version[0] for version in versions}) > 1
    found = compare(was, now, mask, edited, across_airflows=len(versions) > 1, across_majors=across_majors)
    gaps = [*not_loaded(before), *not_loaded(after), *(gap for each in found.gaps.values() for gap in each)]
    gaps += unexplained(before, after, edited - named - named_now) if old.files else ()
    if old.by_hand:
        gaps.append(
            f"what the bucket holds for {some(old.by_hand)}, which differs from the release. `--files` shows it."
        )
    theirs = {name: file.read() for name, file in beside.files.items() if name.endswith(".py")}
    warnings = [*consequences(found, was, now, theirs), *_newly_broken(before.found, after.found)]
    warnings += _preview(found, was, now, new, beside) if previews else []
    return Diff(
        environment=new.env.name,
        old=old.name,
        new=new.name,
        summary=_summary(found, len(files), settings, is_complete=not gaps),
        changed=bool(found.dags or settings or old.by_hand or (files and gaps)),
        failed=bool({*after.found.failed} - {*before.found.failed}) or not (was or now),
        files=files,
        settings=settings,
        dags=found.dags,
        changes=found.changes,
        warnings=[replace(each, message=mask(each.message)) for each in warnings],
        not_compared=list(map(mask, gaps)),
        notes=[*old.notes, *old.assumed],
        outcomes=[
            replace(each, reasons=list(map(mask, each.reasons))) for each in outcomes(found, before.found, after.found)
        ],
    )


def _newly_broken(before: Probe, after: Probe) -> list[Consequence]:
    """Tasks that would now fail or wait for a date that never comes, and plugins or ids that now clash or break."""
    new: list[Finding] = [
        each
        for each, _ in new_faults(before.findings, after.findings)
        if each.severity == "error" or each.rule == "sensor-never-meets"
    ]

    def wherever(finding: Finding) -> tuple[str, str]:
        return finding.rule, re.sub(r"(?<=\.py)(:\d+)+", "", finding.message)

    old, said = set(map(wherever, before.findings)), after.stopped_by.values()
    for each in after.findings:
        is_new = each.severity == "error" and wherever(each) not in old
        if is_new and not isinstance(each, TaskFinding) and not any(one.location == each.location for one in said):
            new.append(each)
    return [Consequence(each.rule, each.message) for each in new]


def _preview(
    found: Comparison, was: dict[str, Description], now: dict[str, Description], new: Side, beside: Neighbours
) -> list[Consequence]:
    """Fills in the next runs. That takes the real clock, so the files with a new schedule are loaded once more."""
    of_dags = (change for change in found.changes if change.name in _OF_THE_SCHEDULE)
    ids = {each.dag for change in of_dags for each in change.affects if each.task is None}
    ids |= {dag.dag_id for dag in found.dags if dag.status == "added"}
    timed = {key: now[key].own.arguments for key in ids if "data interval" in now[key].own.arguments}
    if not timed:
        return []
    rest = loaded_files(new.files, new.env) - {now[key].file for key in timed}
    rest = {name for name in rest if name.startswith("dags/")}
    starts = [
        each["start_date"]
        for key, each in timed.items()
        if key not in was and each.get("catchup") == "true" and "start_date" in each
    ]
    moment = datetime.now(UTC)
    since = min(map(datetime.fromisoformat, starts)) - datetime.resolution if starts else None
    own = {name: file for name, file in new.files.items() if name not in rest}
    others = replace(beside, files=beside.files | {name: new.files[name] for name in rest})
    details = probe(new.env, own, beside=others, preview=PreviewRequest(moment, paused_since=since)).details
    warnings: list[Consequence] = []
    for dag in found.dags:
        if dag.dag_id in timed and (loaded := details.get(dag.dag_id)):
            dag.next_runs = [run.at.astimezone(UTC) for run in loaded.preview.runs]
            old = was.get(dag.dag_id)
            if not old or any(
                old.own.arguments.get(key) != timed[dag.dag_id].get(key) for key in ("schedule", "catchup", "time zone")
            ):
                warnings += runs_at_once(loaded, old, moment)
    return warnings


def _summary(found: Comparison, files: int, settings: list[str], *, is_complete: bool) -> str:
    same, but = counted(len(found.unchanged), "DAG"), "" if is_complete else " Not everything could be compared."
    if found.dags:
        indirect = sum(dag.indirect for dag in found.dags)
        through = f" For {indirect} of them, the cause is outside the DAG's own file." if indirect else ""
        return (
            f"DAGs: {_by_status([dag.status for dag in found.dags])}, {len(found.unchanged)} as before.{through}{but}"
        )
    if not found.unchanged:
        return "No DAG could be compared completely." if found.gaps else "No DAG could be compared."
    if not is_complete:
        return f"Not everything could be compared. What could be, in {same}, is as before."
    if settings:
        return f"The settings change, but the tasks and rendered templates of {same} are as before."
    if files:
        return f"No change in behaviour: the edits to {counted(files, 'file')} leave {same} as before."
    return f"No change: the files and {same} are the same on both sides."


def _by_status(statuses: list[str]) -> str:
    return ", ".join(f"{statuses.count(each)} {each}" for each in ("added", "changed", "removed") if each in statuses)
