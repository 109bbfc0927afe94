"""Notes what each DAG has, and what its tasks name. `deep/references.py` compares the two across files."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

from ..watching import Frame
from .code.calls import bases_of, operator_class
from .places import call_naming
from .subject import Fault, Subject, is_mapped
from .templates.placeholders import is_unknown
from .templates.rendering import mapped_fields


def note_outline(subject: Subject) -> Iterable[Fault]:
    dag = subject.dag
    subject.notes.setdefault("outlines", {})[dag.dag_id] = {
        "tasks": {task.task_id: _pool_of(task) for task in dag.tasks},
        "groups": sorted(filter(None, dag.task_group.get_task_group_dict())),
        "dates_shifted": bool(getattr(subject.scheduled.timetable, "_interval", None)),
    }
    return ()


def _pool_of(task: Any) -> dict[str, Any]:
    """A mapped task may leave either to the run."""
    pool, slots = task.pool, task.pool_slots
    return {"pool": pool if isinstance(pool, str) else None, "pool_slots": slots if isinstance(slots, int) else None}


def note_references(subject: Subject) -> Iterable[Fault]:
    task = subject.task
    kinds = bases_of(task)
    if kinds & {"TriggerDagRunOperator", "ExternalTaskMarker", "ExternalTaskSensor"}:
        for fields in mapped_fields(task) if is_mapped(task) else [vars(task)]:
            _note_targets(subject, kinds, fields)
    return ()


def _note_targets(subject: Subject, kinds: set[str], fields: dict[str, Any]) -> None:
    if "TriggerDagRunOperator" in kinds:
        conf = fields.get("conf")
        keys = [] if conf is None else list(map(str, conf)) if isinstance(conf, dict) else None
        _note(subject, None, "triggers", fields.get("trigger_dag_id"), conf=keys)
    elif "ExternalTaskMarker" in kinds:
        _note(subject, None, "clears", fields.get("external_dag_id"), [fields.get("external_task_id")])
    else:
        task, ids = subject.task, fields.get("external_task_ids")
        tasks = ids if isinstance(ids, list | tuple | set) else [fields.get("external_task_id")]
        delta = fields.get("execution_delta") or timedelta()
        # A subclass or a function may choose any date, and so may the run that a mapped task is left to.
        is_plain = operator_class(task).__module__.startswith("airflow.") and not fields.get("execution_date_fn")
        is_plain = is_plain and not is_mapped(task)
        seconds = delta.total_seconds() if is_plain and isinstance(delta, timedelta) else None
        groups = [fields.get("external_task_group_id")]
        _note(subject, None, "waits for", fields.get("external_dag_id"), tasks, groups, seconds)


PULLS_ITS_OWN = "Without `task_ids`, `xcom_pull` looks only at the task's own XComs on Airflow 3. Name the task."


def note_pull(subject: Subject, place: Frame, task_ids: object, dag_id: object) -> None:
    if task_ids:
        ids = task_ids if isinstance(task_ids, list | tuple) else [task_ids]
        _note(subject, place, "pulls an XCom from", dag_id or subject.dag.dag_id, ids)


def _note(
    subject: Subject,
    place: Frame | None,
    verb: str,
    dag_id: object,
    tasks: Iterable[object] = (),
    groups: Iterable[object] = (),
    delta: float | None = None,
    conf: Sequence[str] | None = (),
) -> None:
    if _is_an_id(dag_id):
        wanted = {"to_tasks": list(filter(_is_an_id, tasks)), "to_groups": list(filter(_is_an_id, groups))}
        place = place or call_naming(subject, [*wanted["to_tasks"], *wanted["to_groups"]] or [dag_id])
        names = {"dag": subject.dag.dag_id, "task": subject.task.task_id, "place": place, "verb": verb}
        reference = {**names, "to_dag": dag_id, **wanted, "delta": delta, "conf": conf}
        subject.notes.setdefault("references", []).append(reference)


def _is_an_id(value: object) -> bool:
    """And neither a template nor something that only a run knows."""
    return isinstance(value, str) and bool(value) and "{" not in value and not is_unknown(value)
