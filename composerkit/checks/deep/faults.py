"""From what the rehearsal of the tasks found to findings."""

from collections.abc import Iterable, Iterator

from composerkit.checks.dags.discovery import Files
from composerkit.checks.deep.records import Fault, LoadedFile, Unchecked
from composerkit.checks.definitions.silence import silenced
from composerkit.core.data.names import outside_zip
from composerkit.core.findings import Location, TaskFault, TaskFinding
from composerkit.core.redacting import Redactor
from composerkit.core.wording import some
from composerkit.definitions.model import Environment

_LONGEST_MESSAGE = 600


def faults_of(loaded: LoadedFile) -> Iterator[Fault]:
    """Of the DAGs that are this file's own. What could not be checked is a warning."""
    own = {dag.dag_id for dag in loaded.dags}
    yield from (fault for fault in loaded.rehearsal.faults if fault.dag in own)
    for gap in _gaps(loaded):
        if gap.dag in own:
            message = f"Not checked: {gap.reason.rstrip('.')}."
            yield Fault("task-not-checked", "warning", message, gap.place, gap.dag, gap.task, cause=message)


def _gaps(loaded: LoadedFile) -> list[Unchecked]:
    """A task that is known to fail has its answer, and its fault is often what stopped another aspect."""
    failing = {(fault.dag, fault.task) for fault in loaded.rehearsal.faults if fault.task and fault.severity == "error"}
    return [gap for gap in loaded.rehearsal.unchecked if (gap.dag, gap.task) not in failing]


def count_tasks(files: Iterable[LoadedFile]) -> tuple[int, int]:
    """How many were checked, and how many could not be. A gap in a DAG itself counts for all its tasks."""
    total = unchecked = 0
    for loaded in files:
        open_in_file = _gaps(loaded)
        for dag in loaded.dags:
            tasks = loaded.rehearsal.tasks.get(dag.dag_id, 0)
            gaps = {gap.task for gap in open_in_file if gap.dag == dag.dag_id}
            total += tasks
            unchecked += tasks if None in gaps else len(gaps)
    return total - unchecked, unchecked


def task_findings(
    faults: Iterable[tuple[str, Fault]], files: Files, env: Environment, redactor: Redactor
) -> Iterator[TaskFinding]:
    """One for each cause. A fault comes with its DAG file, which is named if its place is not among `files`."""
    groups: dict[object, list[tuple[Location, Fault]]] = {}
    for dag_file, fault in faults:
        name, line = fault.place
        if name not in files:
            name, line = outside_zip(name) if outside_zip(name) in files else dag_file, 0
        key = fault.rule, fault.severity, fault.cause or (fault.place, fault.message)
        groups.setdefault(key, []).append((Location(files[name].relative, line), fault))
    for group in groups.values():
        group.sort(key=lambda each: (each[0], each[1].message))
        where, first = group[0]
        if where != group[-1][0]:  # a comment that silences one place must not hide the others
            each_alone = [TaskFinding(first.severity, first.rule, "", place, ()) for place, _ in group]
            heard = {finding.location for finding in silenced(env, each_alone)}
            where, first = next((each for each in group if each[0] in heard), group[0])
        affected = {
            TaskFault(fault.dag, fault.task or "", redactor.redact(fault.cause or fault.message)) for _, fault in group
        }
        message = " ".join(redactor.redact(first.message).split())[:_LONGEST_MESSAGE]
        if first.place[0] not in files and first.place[0].startswith(("dags/", "data/")):
            message += f" See {first.place[0]}, line {first.place[1]}."
        message = f"{_named(affected)}: {message}"
        yield TaskFinding(first.severity, first.rule, message, where, tuple(sorted(affected)))


def _named(affected: set[TaskFault]) -> str:
    dags, tasks = {each.dag for each in affected}, sorted({(each.dag, each.task) for each in affected})
    if len(dags) > 1 or not all(task for _, task in tasks):
        kind = "Task" if any(task for _, task in tasks) else "DAG"
        names = [f"`{dag}.{task}`" if task else f"`{dag}`" for dag, task in tasks]
        return f"{kind}{'s' if len(names) > 1 else ''} {some(names)}"
    return f"DAG `{tasks[0][0]}`, task{'s' if len(tasks) > 1 else ''} {some([f'`{task}`' for _, task in tasks])}"
