"""A versioned DAG bundle for Airflow 3: a run keeps its release, on every worker, to its end."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from airflow.dag_processing.bundles import base
from airflow.exceptions import AirflowException

from composerkit.core.errors import Failure
from composerkit.worker.trees.validate import LARGEST_TREE
from composerkit.worker.trees.versions import Versions

log = logging.getLogger(__name__)


class ReleaseBundle(base.BaseDagBundle):  # type: ignore[misc]
    """With `folder`, the latest version is the one that `composerkit pull` serves there. `max_size` is in MiB."""

    supports_versioning = True

    def __init__(
        self, *, bucket: str, folder: str | None = None, max_size: int = LARGEST_TREE >> 20, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        poller = Path(folder) if folder else None
        self._trees = Versions(bucket, self.base_dir, self.versions_dir, poller, max_size << 20)

    @property
    def path(self) -> Path:
        return self._trees.path_of(self.version) / "dags"

    def initialize(self) -> None:
        if self.version:
            with _as_airflow_error():
                self._trees.fetch(self.version)
                self._trees.sweep(lambda version: base.get_bundle_tracking_file(self.name, version).exists())
        else:
            try:
                self.refresh()
            except AirflowException as problem:
                if not self._trees.latest:
                    raise
                log.warning("Continuing with version %s. %s", self._trees.latest, problem)
        super().initialize()

    def refresh(self) -> None:
        if not self.version:
            with _as_airflow_error():
                self._trees.refresh()

    def get_current_version(self) -> Any:
        version = self.version or self._trees.latest
        return base.BundleVersion(version) if version and hasattr(base, "BundleVersion") else version


@contextmanager
def _as_airflow_error() -> Iterator[None]:
    """Any other exception from `initialize` ends the DAG processor."""
    try:
        yield
    except (Failure, OSError) as problem:
        raise AirflowException(str(problem)) from None
