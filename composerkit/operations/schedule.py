"""The next runs of each DAG, from Airflow's own timetables."""

from collections.abc import Collection
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import replace

from composerkit.checks.deep.records import PreviewRequest
from composerkit.checks.deep.schedule_hours import PERIOD, RunsByHour, runs_by_hour
from composerkit.checks.deep.schedule_preview import SchedulePreview, preview_of
from composerkit.checks.deep.verdict import nothing_checked
from composerkit.core.errors import WrongUsage, refuse_errors
from composerkit.core.findings import Finding, TaskFinding, did_you_mean
from composerkit.core.progress import SILENT, Progress
from composerkit.definitions import Environment
from composerkit.operations.check.imports import probe
from composerkit.sources.scan import scan


class Schedules(Struct, frozen=True):
    environment: str
    after: datetime
    dags: list[SchedulePreview]
    findings: list[Finding]  # why some DAGs may be missing
    runs_by_hour: RunsByHour


def schedule(
    env: Environment, request: PreviewRequest, dag_ids: Collection[str] = (), progress: Progress = SILENT
) -> Schedules:
    tree = scan(env.root, env.sources)
    refuse_errors(tree.findings)
    found = probe(env, tree.files, progress, preview=replace(request, until=request.after.astimezone(UTC) + PERIOD))
    for dag_id in dag_ids:
        if dag_id not in found.dags:
            refuse_errors(found.findings)
            raise WrongUsage(f"{env.name} has no DAG `{dag_id}`.{did_you_mean(dag_id, found.dags)}")
    dags = [
        preview_of(found.details[dag_id], tree.files[found.dags[dag_id].file].relative, request)
        for dag_id in sorted(set(dag_ids or found.dags))
    ]
    of_loading = [f for f in found.findings if f.rule != "slow-import" and not isinstance(f, TaskFinding)]
    of_loading += nothing_checked(env, found)
    chart = runs_by_hour([found.details[dag.dag_id] for dag in dags], request.after)
    return Schedules(env.name, request.after, dags, of_loading, chart)
