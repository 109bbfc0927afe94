"""Task logs from Airflow itself, for an environment whose logs nobody ships."""

from collections.abc import Iterator
from datetime import UTC, datetime

from msgspec.structs import replace

from composerkit.airflow.rest.client import AirflowApi
from composerkit.airflow.rest.connection import Missing
from composerkit.airflow.rest.records import REQUESTS_AT_ONCE, TaskInstance
from composerkit.airflow.rest.runs import recent_runs
from composerkit.airflow.tracebacks import entries_of
from composerkit.core.threads import run_all
from composerkit.logs.paths import TASK_LOG
from composerkit.logs.query import LogEntry, Query
from composerkit.logs.shipping import formats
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
    parsed = [_parsed(text) for text in entries_of(airflow.task_log(task))]
    # Airflow's own notes have no time. They say where the log is from, or why it cannot be had.
    first = next((time for time, _, _ in parsed if time), task.started or datetime.now(UTC))
    for number, (time, severity, text) in enumerate(parsed):
        name = f"{task.run_id}/{task.name}/{task.try_number}/{number}"
        yield LogEntry(time or first, severity, TASK_LOG, ids.labels, text, name)


def _parsed(text: str) -> tuple[datetime | None, str, str]:
    line = text.encode(errors="replace")
    if (heading := formats.other_text(line)) is None:
        return None, "DEFAULT", text
    if found := formats.AIRFLOW_2.match(line):
        return heading[0], formats.airflow_2_source(found[2])[0], found[3].decode()
    return heading[0], heading[1], heading[3].decode()
