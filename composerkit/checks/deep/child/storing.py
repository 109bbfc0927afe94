"""What writing a DAG to Airflow's database asks of it. SQLite ignores a column's length, but PostgreSQL does not."""

import json
from collections.abc import Iterator
from typing import Any

from airflow.models.dag import DagModel, DagOwnerAttributes
from airflow.models.taskinstance import TaskInstance

from .versions import IS_AIRFLOW_2


class NotStorable(Exception):
    pass


def check_storable(dag: Any, serialized: dict[str, Any]) -> None:
    def refusal(reason: str) -> NotStorable:
        return NotStorable(f"Airflow cannot write DAG '{dag.dag_id}' to its database: {reason}")

    try:
        json.dumps(serialized, sort_keys=True)
    except TypeError as problem:
        raise refusal(f"a value in it cannot be serialised as JSON with sorted keys ({problem})") from None
    for task in dag.tasks:
        # Airflow 3 leaves out an owner that is None.
        if not isinstance(task.owner, str) and (task.owner or IS_AIRFLOW_2):
            raise refusal(f"the owner of task `{task.task_id}` is {task.owner!r}. Make it one string")
    for what, value, model, name in _columns(dag):
        column = model.__table__.columns.get(name)
        if isinstance(value, str) and column is not None and len(value) > column.type.length:
            limit = f"{model.__tablename__}.{name} holds {column.type.length}"
            raise refusal(f"{what} has {len(value)} characters, and {limit}. Shorten it")


def _columns(dag: Any) -> Iterator[tuple[str, object, Any, str]]:
    owners = ", ".join({task.owner for task in dag.tasks if task.owner})
    yield "the list of its tasks' owners", owners, DagModel, "owners"
    yield "its display name", getattr(dag, "dag_display_name", None), DagModel, "dag_display_name"
    for owner, link in dag.owner_links.items():
        yield "a name in `owner_links`", owner, DagOwnerAttributes, "owner"
        yield f"the link of `{owner}`", link, DagOwnerAttributes, "link"
    for task in dag.tasks:
        for name in ("task_id", "pool", "queue", "task_display_name"):
            yield f"`{name}` of task `{task.task_id}`", getattr(task, name, None), TaskInstance, name
