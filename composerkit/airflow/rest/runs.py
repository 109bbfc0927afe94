"""The calls that tell why runs failed or wait, and that run their tasks again."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from graphlib import TopologicalSorter

from composerkit.airflow.rest.client import AirflowApi, path_of
from composerkit.airflow.rest.connection import PAGE, Rejected
from composerkit.airflow.rest.records import Json, Run, read


def recent_runs(api: AirflowApi, dag_id: str, limit: int, state: str | None = None) -> list[Run]:
    """The last ones to be made, newest first."""
    query: Json = {"order_by": "-id", "limit": limit, "state": state}
    return [read(reply, Run) for reply in api.request("GET", path_of("dags", dag_id, "dagRuns"), query)["dag_runs"]]


def failed_dags(api: AirflowApi, since: datetime) -> dict[str, int]:
    """How many runs of each DAG failed, the worst first. An outage may fail thousands, so only ten pages count."""
    query = {"start_date_gte": since.isoformat(), "state": "failed", "order_by": "-id"}
    listed = api.listing(path_of("dags", "~", "dagRuns"), "dag_runs", query)
    return dict(Counter(reply["dag_id"] for _, reply in zip(range(10 * PAGE), listed, strict=False)).most_common())


def task_order(api: AirflowApi, dag_id: str) -> list[str]:
    """Each task comes after those that it depends on."""
    graph: TopologicalSorter[str] = TopologicalSorter()
    for task in sorted(api.request("GET", path_of("dags", dag_id, "tasks"))["tasks"], key=lambda one: one["task_id"]):
        graph.add(task["task_id"])
        for follower in sorted(task.get("downstream_task_ids") or ()):
            graph.add(follower, task["task_id"])
    return list(graph.static_order())


def pool_room(api: AirflowApi, name: str) -> tuple[float, float] | None:
    """All its slots and the open ones, or None if there is no such pool."""
    try:
        pool = api.request("GET", path_of("pools", name))
    except Rejected as problem:
        if problem.status == 404:
            return None
        if problem.status != 500 or api.major >= 3:
            raise
        pool = {"slots": -1}  # Airflow 2 fails to write its infinite open slots as a number
    return (float("inf"), float("inf")) if pool["slots"] < 0 else (pool["slots"], pool["open_slots"])


def can_choose_version(api: AirflowApi) -> bool:
    """Airflow 2 has no versions of a DAG, and 3.0 refuses the field that asks for the latest."""
    return api.major >= 3 and api.series() >= (3, 1)


def followers_of(api: AirflowApi, run: Run, task_ids: Collection[str]) -> list[str]:
    """What Airflow would clear with these tasks: all that is downstream, and their setups and teardowns."""
    body = {"dry_run": True, "task_ids": sorted(task_ids), "only_failed": False, "include_downstream": True}
    return sorted({task["task_id"] for task in _clear(api, run, body)} - set(task_ids))


def clear_failed(api: AirflowApi, run: Run, followers: Collection[str]) -> None:
    """Queues a finished run again, on the latest code. Of a mapped task, only the instances that failed run again."""
    body: Json = {"dry_run": False} | ({"run_on_latest_version": True} if can_choose_version(api) else {})
    if followers:
        # The run stays finished meanwhile, so nothing starts early, and only a finished run gets a new version.
        _clear(api, run, body | {"task_ids": sorted(followers), "only_failed": False, "reset_dag_runs": False})
    _clear(api, run, body | {"only_failed": True, "reset_dag_runs": True})


def _clear(api: AirflowApi, run: Run, body: Json) -> list[Json]:
    path = path_of("dags", run.dag_id, "clearTaskInstances")
    return list(api.request("POST", path, body=body | {"dag_run_id": run.run_id})["task_instances"])
