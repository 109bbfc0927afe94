"""A DAG's recent runs, and why they failed. Nothing here writes."""

from msgspec import Struct

from composerkit.airflow.rest.records import REQUESTS_AT_ONCE, DagInfo, Run
from composerkit.airflow.rest.runs import recent_runs
from composerkit.airflow.tracebacks import Cause
from composerkit.core.threads import run_all
from composerkit.operations.airflow.causes import Causes
from composerkit.operations.airflow.dags import missing_dag
from composerkit.operations.airflow.follow import CAUSES_PER_TASK, FAILED_TRY, FailedTask
from composerkit.operations.common.context import Context

RUNS_SHOWN = 10


class RunStatus(Struct, frozen=True):
    run: Run
    url: str
    failures: list[FailedTask]  # with those that wait for another try


class DagStatus(Struct, frozen=True):
    environment: str
    dag: DagInfo
    import_error: Cause | None
    runs: list[RunStatus]  # newest first


def dag_status(context: Context, dag_id: str) -> DagStatus:
    airflow, causes = context.platform.airflow, Causes(context)
    dag = airflow.dag(dag_id)
    if dag is None:
        raise missing_dag(context, dag_id)

    def status_of(run: Run) -> RunStatus:
        tasks = sorted(airflow.tasks_of(run), key=lambda task: (task.task_id, task.map_index))
        failures = [
            FailedTask(task.name, task.try_number, causes.of_task(task) if number < CAUSES_PER_TASK else None)
            for number, task in enumerate(task for task in tasks if task.state in FAILED_TRY)
        ]
        return RunStatus(run, airflow.page_of(run), failures)

    broken = [one for one in airflow.import_errors() if one.file == dag.file] if dag.has_import_errors else []
    runs = run_all(status_of, recent_runs(airflow, dag_id, RUNS_SHOWN), REQUESTS_AT_ONCE)
    return DagStatus(context.env.name, dag, causes.of_import(broken[0]) if broken else None, runs)
