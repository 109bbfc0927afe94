"""What Airflow's REST API tells, in one shape for Airflow 2 (v1) and Airflow 3 (v2)."""

from datetime import datetime, timedelta
from typing import Any, TypeVar

from msgspec import Struct, convert

from composerkit.airflow.tracebacks import import_cause

Json = dict[str, Any]
Record = TypeVar("Record")
DEFAULT_POOL = "default_pool"
REQUESTS_AT_ONCE = 4  # a small web server has about that many workers

_RENAMED = {
    "dag_run_id": "run_id",
    "start_date": "started",
    "end_date": "ended",
    "filename": "file",
    "stack_trace": "message",
    "timestamp": "time",
}


class DagInfo(Struct, frozen=True, kw_only=True):
    dag_id: str
    paused: bool
    active: bool  # False once its file is gone or no longer defines it
    file: str  # an absolute path on Airflow 2; relative to the bundle on Airflow 3
    last_parsed: datetime | None
    bundle_version: str | None
    schedule: str | None
    has_import_errors: bool
    next_run: datetime | None


class ImportFailure(Struct, frozen=True, kw_only=True):
    file: str  # as in DagInfo
    message: str = ""
    time: datetime | None = None

    @property
    def cause(self) -> str:
        """The line that names the exception; advice and a process id may follow it."""
        return import_cause(self.message).error.partition("\n")[0]


class Run(Struct, frozen=True, kw_only=True):
    dag_id: str
    run_id: str
    state: str
    started: datetime | None = None
    ended: datetime | None = None
    bundle_version: str | None = None

    @property
    def finished(self) -> bool:
        return self.state in ("success", "failed")


class TaskInstance(Struct, frozen=True, kw_only=True):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1
    try_number: int = 0
    state: str | None = None
    hostname: str | None = None
    started: datetime | None = None
    pool: str | None = None
    pool_slots: int = 1

    @property
    def name(self) -> str:
        return task_name(self.task_id, self.map_index)


def task_name(task_id: str, map_index: int) -> str:
    return f"{task_id}[{map_index}]" if map_index >= 0 else task_id


class Pool(Struct, frozen=True, kw_only=True):
    name: str
    slots: int  # -1: no limit
    description: str | None = None
    include_deferred: bool = False


def read(reply: Json, kind: type[Record]) -> Record:
    """What Airflow leaves empty takes the field's default."""
    return convert({_RENAMED.get(key, key): value for key, value in reply.items() if value not in (None, "")}, kind)


def dag_from(reply: Json) -> DagInfo:
    cron = (reply.get("schedule_interval") or {}).get("value")
    return DagInfo(
        dag_id=reply["dag_id"],
        paused=bool(reply.get("is_paused")),
        active=reply.get("is_active") is not False and not reply.get("is_stale"),
        file=reply.get("relative_fileloc") or reply.get("fileloc") or "",
        last_parsed=_time(reply.get("last_parsed_time")),
        bundle_version=reply.get("bundle_version"),
        schedule=reply.get("timetable_summary") or cron or _interval(reply),
        has_import_errors=bool(reply.get("has_import_errors")),
        next_run=_time(reply.get("next_dagrun_run_after") or reply.get("next_dagrun_create_after")),
    )


def _interval(reply: Json) -> str | None:
    interval = reply.get("schedule_interval") or {}
    if interval.get("__type") == "TimeDelta":
        return str(timedelta(days=interval["days"], seconds=interval["seconds"]))
    return (reply.get("timetable_description") or None) if interval else None


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
