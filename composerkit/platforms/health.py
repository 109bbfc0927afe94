"""How an environment's Airflow is doing."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from msgspec import Struct

from composerkit.airflow.tracebacks import Frame
from composerkit.core.threads import background

if TYPE_CHECKING:
    from composerkit.airflow.rest.client import AirflowApi
    from composerkit.airflow.rest.records import ImportFailure

RECENT_HOURS = 24
RUN_STATES = ("success", "failed", "running")


class BrokenFile(Struct, frozen=True):
    file: str
    error: str
    frame: Frame | None = None  # the innermost one in the user's files


Explain = Callable[["ImportFailure"], BrokenFile]


class Health(Struct, kw_only=True):
    state: str | None = None  # Composer's
    image: str | None = None
    workloads: dict[str, dict[str, int]] = {}  # Composer 3's own view: by type, how many are in each state
    url: str | None = None
    airflow: str | None = None  # its version
    components: dict[str, str] = {}
    import_errors: list[BrokenFile] = []
    recent_runs: dict[str, int] = {}  # by state, of those started in the last RECENT_HOURS
    failed_dags: dict[str, int] = {}  # how many of those runs failed, by DAG
    unreachable: str | None = None  # why some or all of the above is missing


def add_airflow_health(health: Health, api: "AirflowApi", now: datetime, explain: Explain) -> None:
    from composerkit.airflow.rest.runs import failed_dags

    health.url = api.url
    health.airflow = api.version()
    since = now - timedelta(hours=RECENT_HOURS)
    components, errors = background(api.health), background(api.import_errors)
    counts = {state: background(api.count_runs, state, since) for state in RUN_STATES}
    health.components = components.result()
    health.import_errors = list(map(explain, errors.result()))
    health.recent_runs = {state: counted.result() for state, counted in counts.items()}
    if health.recent_runs["failed"]:
        health.failed_dags = failed_dags(api, since)
