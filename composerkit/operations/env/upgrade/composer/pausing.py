"""Pausing an environment's DAGs for an upgrade, and seeing that they are all back afterwards."""

import re
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, datetime

from composerkit.airflow.rest.client import AirflowApi
from composerkit.airflow.rest.parsing import ParseSnapshot, ParseWatcher, object_name
from composerkit.airflow.rest.records import DagInfo
from composerkit.catalog.images import MONITORING_DAG_ID
from composerkit.core.errors import Failure
from composerkit.core.wording import duration, some
from composerkit.operations.env.upgrade.plan import DueRun
from composerkit.platforms.composer.platform import ComposerPlatform


def dags_in(airflow: AirflowApi) -> list[DagInfo]:
    return [dag for dag in airflow.dags() if dag.dag_id != MONITORING_DAG_ID]


def active_in(airflow: AirflowApi) -> list[str]:
    return [dag.dag_id for dag in dags_in(airflow) if not dag.paused]


def follows_assets(dag: DagInfo) -> bool:
    """Airflow drops an event whose consumer is paused, so these are paused last and unpaused first."""
    return re.search("dataset|asset", dag.schedule or "", re.IGNORECASE) is not None


def due_by(time: datetime, dags: Iterable[DagInfo]) -> list[DueRun]:
    """Airflow starts a run that fell due during a pause as soon as the DAG is unpaused, with or without catchup."""
    return [DueRun(dag.dag_id, dag.next_run.astimezone(UTC)) for dag in dags if dag.next_run and dag.next_run <= time]


def in_dags_folder(path: str) -> str:
    """A file as the record names it."""
    return object_name(path).removeprefix("dags/")


class Verifier:
    """Waits until the new Airflow has parsed every DAG. Times are compared only with the server's own earlier ones."""

    def __init__(
        self, platform: ComposerPlatform, version: str, dags: Mapping[str, str], broken: Collection[str]
    ) -> None:
        """`dags` and `broken` are the record's."""
        self._platform, self._version, self._dags, self._broken = platform, version, dags, broken
        self._first: ParseSnapshot | None = None
        self._causes: dict[str, str] = {}  # of the new import errors, by file

    def wait(self, timeout: float, *, for_dags: bool) -> None:
        platform, name = self._platform, self._platform.env.name

        def pending_in(seen: ParseSnapshot) -> list[str]:
            self._require_new_and_healthy()
            return self._not_parsed_again(seen) if for_dags else []

        watcher = ParseWatcher(lambda: platform.airflow, platform.progress, platform.clock)
        if unparsed := watcher.wait(f"Waiting for Airflow {self._version}", timeout, pending_in):
            doubt = unparsed.problem or f"it has not parsed {some(unparsed.pending)}"
            raise Failure(
                f"{name} is not verified after {duration(timeout)}: {doubt.rstrip('.')}. "
                "Wait longer with --wait-for-airflow SECONDS, or go ahead without the DAGs with --allow-broken-dags."
            )
        if self._causes:
            errors = " ".join(f"{file.removeprefix('dags/')} ({cause})." for file, cause in self._causes.items())
            raise Failure(
                f"Airflow {self._version} in {name} does not import: {platform.redactor.redact(errors)} "
                "Sync a fix, or pass --allow-broken-dags."
            )

    def _require_new_and_healthy(self) -> None:
        airflow = self._platform.airflow
        if (version := airflow.version().partition("+")[0]) != self._version:
            raise Failure(f"it runs Airflow {version}")
        health = airflow.health()
        for part in ("metadatabase", "scheduler"):
            if health.get(part) != "healthy":
                raise Failure(f"its {part} is not healthy")

    def _not_parsed_again(self, seen: ParseSnapshot) -> list[str]:
        first = self._first = self._first or seen
        broken = {object_name(file) for file in self._broken}
        new = {file: failure for file, failure in seen.errors.items() if file not in broken}
        self._causes = {file: failure.cause for file, failure in new.items()}
        # An error from before the first look may be one that a step on the way caused, or that a sync has mended.
        files = [file for file, failure in new.items() if failure.time and failure == first.errors.get(file)]
        return files + [
            dag_id
            for dag_id, file in self._dags.items()
            if object_name(file) not in seen.errors and _parsed(seen, dag_id) in (None, _parsed(first, dag_id))
        ]


def _parsed(seen: ParseSnapshot, dag_id: str) -> datetime | None:
    return seen.dags[dag_id].last_parsed if dag_id in seen.dags else None
