"""Task logs from Airflow itself, for an environment whose logs nobody ships."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec.structs import replace

from composerkit.airflow.rest.client import AirflowApi
from composerkit.airflow.rest.connection import Missing
from composerkit.airflow.rest.records import REQUESTS_AT_ONCE, Json, TaskInstance
from composerkit.airflow.rest.runs import recent_runs
from composerkit.airflow.tracebacks import take_traceback
from composerkit.core.threads import run_all
from composerkit.core.wording import without_colours
from composerkit.logs.paths import TASK_LOG
from composerkit.logs.query import LogEntry, Query
from composerkit.logs.records import LogRecord
from composerkit.logs.shipping.parse import ParserState, parse
from composerkit.operations.common.context import Context

RUNS_READ = 3  # each try of each task takes a request


def entries_from_airflow(context: Context, dag_id: str, query: Query) -> list[LogEntry]:
    airflow = context.platform.airflow
    which = query.run or f"the last {RUNS_READ} runs"
    context.progress.note(f"No shipped log matches. Asking Airflow for the logs of {which}.")
    try:
        runs = [airflow.run(dag_id, query.run)] if query.run else recent_runs(airflow, dag_id, RUNS_READ)
    except Missing:
        return []
    tries = [
        replace(task, try_number=number)
        for run in runs
        for task in airflow.tasks_of(run)
        if query.task in (None, task.task_id) and query.map_index in (None, task.map_index)
        for number in range(1, task.try_number + 1)
        if query.attempt in (None, number)
    ]
    logs = run_all(lambda task: list(_entries_of(airflow, task)), tries, REQUESTS_AT_ONCE)
    matches = query.matcher()
    found = [entry for log in logs for entry in log if matches(entry.severity, entry.timestamp, entry.text)]
    found.sort(key=lambda entry: entry.timestamp)
    return found[-query.limit :] if query.limit else found


def _entries_of(airflow: AirflowApi, task: TaskInstance) -> Iterator[LogEntry]:
    ids = Query(dag=task.dag_id, task=task.task_id, run=task.run_id, attempt=task.try_number, map_index=task.map_index)
    for number, record in enumerate(records_of(airflow, task)):
        name = f"{task.run_id}/{task.name}/{task.try_number}/{number}"
        yield LogEntry(record.timestamp, record.severity, TASK_LOG, ids.labels, record.text_payload, name)


def records_of(airflow: AirflowApi, task: TaskInstance) -> list[LogRecord]:
    """The entries that a shipper would make of the log, masked and without colours."""
    text = without_colours("\n".join(map(_as_in_the_file, airflow.task_log(task)))).strip()
    lines, began = text.encode(errors="replace").split(b"\n"), task.started or datetime.now(UTC)
    records = parse(lines, "", 0, ParserState(), of_task=True, written=began.timestamp()).records
    for record in records:
        record.text_payload = airflow.mask(without_colours(record.text_payload).rstrip())
    return [record for record in records if record.text_payload]


def _as_in_the_file(entry: Json | str) -> str:
    """Airflow's own notes have no time. They say where the log is from, or why it cannot be had."""
    if isinstance(entry, str):
        return entry
    if entry.get("timestamp"):
        return json.dumps({"level": "info"} | entry)
    return f"{entry.get('event', '')}{take_traceback(entry)}"
