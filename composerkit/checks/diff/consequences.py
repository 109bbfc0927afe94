"""What a change sets off beyond itself."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from msgspec import Struct

from composerkit.checks.analysis.parsing import has_quoted
from composerkit.checks.deep.records import Description, ImportedDag, Part
from composerkit.checks.diff.comparison import Comparison, DagChange
from composerkit.core.wording import counted, some

Dags = Mapping[str, Description]


class Consequence(Struct, frozen=True):
    rule: str
    message: str


def consequences(found: Comparison, old: Dags, new: Dags, theirs: Mapping[str, bytes]) -> Iterator[Consequence]:
    """`theirs` holds other owners' files, which are never run."""
    gone, come = ([dag.dag_id for dag in found.dags if dag.status == status] for status in ("removed", "added"))
    for was, now in _renamed({n: _signs_of_dag(old[n]) for n in gone}, {n: _signs_of_dag(new[n]) for n in come}):
        message = (
            f"DAG `{was}` seems to be renamed to `{now}`, which gets neither its run history nor its paused state."
        )
        yield Consequence("renamed-dag", message)
    for dag in found.dags:
        if dag.status == "changed":
            yield from _renamed_tasks(dag, old[dag.dag_id], new[dag.dag_id])
    lost = {dag.dag_id: dag.tasks_removed for dag in found.dags if dag.tasks_removed or dag.status == "removed"}
    yield from _dangling(lost, new)
    if names := [f"`{dag_id}`" for dag_id in sorted(found.lose_slas)]:
        yield Consequence("sla-ignored", f"Airflow 3 has no SLAs, so nobody is told of a late run of {some(names)}.")
    yield from _without_producer(old, new)
    for name, text in theirs.items():
        for dag_id, tasks in lost.items() if b"external_dag_id" in text or b"trigger_dag_id" in text else ():
            named = [task for task in tasks if has_quoted(text, task)]
            if has_quoted(text, dag_id) and (dag_id in gone or named):
                what = f"DAG `{dag_id}`" if dag_id in gone else f"task `{dag_id}.{named[0]}`"
                yield Consequence("dangling-reference", f"Another owner's `{name}` names {what}, which is removed.")


def runs_at_once(dag: ImportedDag, before: Description | None, now: datetime) -> Iterator[Consequence]:
    """For a DAG that is new or has a new schedule. Its preview counts `missed` from its start."""
    if not ((first := dag.preview.first) and first.at <= now):
        return
    name = f"DAG `{dag.dag_id}`"
    if before is None and dag.catchup:
        over = "over " if dag.preview.missed_more else ""
        runs = over + counted(dag.preview.missed, "run") if dag.preview.missed else "every run"
        message = f"{name} catches up as soon as it is unpaused, with {runs} since {first.at:%Y-%m-%d}."
    elif before is None:
        message = f"{name} starts a run as soon as it is unpaused, for {first.at:%Y-%m-%d %H:%M %Z}."
    elif dag.catchup:
        message = (
            f"{name} has `catchup` on, so it immediately starts every run that its new schedule has since its last run."
        )
    else:
        message = f"{name} may start a run at once: its new schedule has one at {first.at:%Y-%m-%d %H:%M %Z}."
    yield Consequence("runs-at-once", message)


def _renamed_tasks(dag: DagChange, old: Description, new: Description) -> Iterator[Consequence]:
    gone, come = (
        {n: _signs_of_task(n, d.tasks[n]) for n in ids} for d, ids in ((old, dag.tasks_removed), (new, dag.tasks_added))
    )
    for was, now in _renamed(gone, come):
        message = (
            f"Task `{dag.dag_id}.{was}` seems to be renamed to `{now}`, so it loses its history, and unfinished runs "
            "treat it as a new task."
        )
        yield Consequence("renamed-task", message)


def _signs_of_dag(dag: Description) -> list[object]:
    return [dag.file, frozenset(dag.tasks) or None]


def _signs_of_task(task_id: str, task: Part) -> list[object]:
    work = task.operator, tuple(task.templates.items()), tuple(task.shape)
    return [work, task_id.rpartition(".")[2], (task.operator, tuple(task.upstream))]


def _renamed(gone: dict[str, list[object]], come: dict[str, list[object]]) -> Iterator[tuple[str, str]]:
    """Pairs those that alone share a sign, the surest sign first."""
    for index in range(len(next(iter(gone.values()), []))):
        sharing: dict[object, tuple[list[str], list[str]]] = {}
        for side, named in enumerate((gone, come)):
            for name, signs in named.items():
                sharing.setdefault(signs[index], ([], []))[side].append(name)
        for sign, (was, now) in sharing.items():
            if sign is not None and len(was) == len(now) == 1:
                del gone[was[0]], come[now[0]]
                yield was[0], now[0]


def _dangling(lost: Mapping[str, list[str]], new: Dags) -> Iterator[Consequence]:
    for ref in (ref for dag in new.values() for ref in dag.references if ref.to_dag in lost):
        if ref.to_dag in new:
            left = new[ref.to_dag].tasks
            names = [f"task `{ref.to_dag}.{task}`" for task in ref.to_tasks if task in lost[ref.to_dag]]
            for group in ref.to_groups:
                had, has = (any(task.startswith(f"{group}.") for task in ids) for ids in (lost[ref.to_dag], left))
                names += [f"task group `{ref.to_dag}.{group}`"] if had and not has else []
        else:
            names = [f"DAG `{ref.to_dag}`"]
        for name in names:
            yield Consequence("dangling-reference", f"Task `{ref.dag}.{ref.task}` {ref.verb} {name}, which is removed.")


def _without_producer(old: Dags, new: Dags) -> Iterator[Consequence]:
    def assets(text: str) -> set[str]:
        return {part.removeprefix("asset ") for part in text.split('"') if part.startswith("asset ")}

    def produced(dags: Dags) -> set[str]:
        return {a for dag in dags.values() for t in dag.tasks.values() for a in assets(t.arguments.get("outlets", ""))}

    lost = produced(old) - produced(new)
    for dag_id, dag in new.items():
        for asset in sorted(lost & assets(dag.own.arguments.get("assets", ""))):
            yield Consequence(
                "dangling-reference", f"DAG `{dag_id}` waits for `{asset}`, which no task here updates now."
            )
