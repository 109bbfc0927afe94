"""What becomes of each DAG, in one word and its reasons."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from composerkit.checks.deep.verdict import Probe
from composerkit.checks.diff.comparison import Comparison, DagChange
from composerkit.core.findings import Finding, TaskFault, TaskFinding
from composerkit.core.wording import some

Status = Literal["fails", "differs", "not_compared", "as_before"]

# Code that reads as it did does not do what it did if it newly has one of these, be it only in a branch or a callback.
_MAY_FAIL = ("context-key", "task-arguments", "task-database", "task-import", "template-undefined")


class Outcome(Struct, frozen=True):
    dag_id: str | None  # None for a file that gives no DAG on either side
    file: str
    status: Status
    reasons: list[str] = []


def outcomes(found: Comparison, before: Probe, after: Probe) -> list[Outcome]:
    """A DAG is `as_before` only if all of it was compared."""
    faults, changed, same = _new(before, after, "error"), _differences(found), set(found.unchanged)
    for doubted, doubts in _new(before, after, "warning").items():
        changed.setdefault(doubted, []).extend(doubts)

    def judged(dag_id: str | None, files: list[str]) -> tuple[Status, list[str]]:
        gaps = found.gaps.get(dag_id or "", [])
        if stopped := next((after.stopped_by[file] for file in files if file in after.stopped_by), None):
            return "fails" if stopped.severity == "error" else "not_compared", [stopped.message]
        if dag_id not in after.dags and dag_id is not None:
            return "fails", ["Airflow no longer finds it."]
        if dag_id in faults:
            return "fails", faults[dag_id]
        if stopped := next((before.stopped_by[file] for file in files if file in before.stopped_by), None):
            return "not_compared", [f"It did not load before. {stopped.message}"]
        if dag_id in changed:
            return "differs", [*changed[dag_id], *gaps]
        return ("as_before", []) if dag_id in same else ("not_compared", gaps)

    homes: list[tuple[str | None, list[str]]] = [
        (dag_id, [side.dags[dag_id].file for side in (after, before) if dag_id in side.dags])
        for dag_id in sorted({*before.dags, *after.dags})
    ]
    with_dags = {file for _, files in homes for file in files}
    homes += [(None, [file]) for file in sorted({*before.stopped_by, *after.stopped_by} - with_dags)]
    return [Outcome(dag_id, files[0], *judged(dag_id, files)) for dag_id, files in homes]


def new_faults(
    before: Iterable[Finding], after: Iterable[Finding], *, reworded: bool = False
) -> list[tuple[TaskFinding, list[TaskFault]]]:
    """Each finding on tasks, with those for which it is new, wherever lines have moved. A doubt made certain is new.

    Two Airflows word one cause differently. With `reworded`, a fault is old if one has gone from its task and line.
    """
    old, new = ([each for each in side if isinstance(each, TaskFinding)] for side in (before, after))
    known, now = ({(one.rule, one.severity, fault) for one in side for fault in one.affects} for side in (old, new))

    def place(finding: TaskFinding, fault: TaskFault) -> object:
        return finding.rule, finding.severity, finding.location, fault.dag, fault.task

    gone = Counter(
        place(each, fault) for each in old for fault in each.affects if (each.rule, each.severity, fault) not in now
    )

    def is_new(finding: TaskFinding, fault: TaskFault) -> bool:
        if (finding.rule, finding.severity, fault) in known:
            return False
        gone[place(finding, fault)] -= 1
        return not reworded or gone[place(finding, fault)] < 0

    found = ((each, [fault for fault in each.affects if is_new(each, fault)]) for each in new)
    return [(finding, faults) for finding, faults in found if faults]


def _new(before: Probe, after: Probe, severity: str) -> dict[str | None, list[str]]:
    said: dict[str | None, list[str]] = {}
    for finding, faults in new_faults(before.findings, after.findings):
        if finding.severity == severity and (severity == "error" or finding.rule in _MAY_FAIL):
            for dag_id in {fault.dag for fault in faults}:
                said.setdefault(dag_id, []).append(f"{finding.location}: {finding.message}")
    return said


def _differences(found: Comparison) -> dict[str | None, list[str]]:
    tasks: dict[str, dict[str, list[str]]] = {dag.dag_id: {} for dag in found.dags}
    for change in found.changes:
        for each in change.affects:
            tasks[each.dag].setdefault(change.label, []).extend([f"`{each.task}`"] if each.task else [])
    return {
        dag.dag_id: [
            *_reshaped(dag),
            *(f"{what}{f' of {some(of)}' if of else ''} differs." for what, of in tasks[dag.dag_id].items()),
        ]
        for dag in found.dags
    }


def _reshaped(dag: DagChange) -> list[str]:
    if dag.status != "changed":
        return ["It is new."]
    named = {"gains": dag.tasks_added, "loses": dag.tasks_removed}
    said = [f"It {verb} {some([f'`{task}`' for task in tasks])}." for verb, tasks in named.items() if tasks]
    return said or (["Its dependencies differ."] if dag.dependencies_added or dag.dependencies_removed else [])
