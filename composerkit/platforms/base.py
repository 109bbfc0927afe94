"""What every kind of environment gives: its bucket, its Airflow and its logs.

Every sync passes through here, so a platform imports a client only when it is asked for one.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from composerkit.core.errors import Failure, Refusal, WrongUsage
from composerkit.core.progress import SILENT, Progress
from composerkit.core.threads import unlocked_property
from composerkit.core.waiting import SYSTEM_CLOCK, Clock
from composerkit.definitions import Environment
from composerkit.storage import Store, open_store

if TYPE_CHECKING:
    from composerkit.airflow.rest.client import AirflowApi
    from composerkit.airflow.rest.records import Pool
    from composerkit.core.redacting import Redactor
    from composerkit.logs.place import Place
    from composerkit.platforms.composer.platform import ComposerPlatform
    from composerkit.platforms.health import Explain, Health
    from composerkit.platforms.local.home import Running
    from composerkit.releases.formats.state import State
    from composerkit.releases.view import Bucket
    from composerkit.resources.base import Resource

# Takes Airflow's arguments, a working folder and a function for each line of output. Gives Airflow's exit code.
AirflowCli = Callable[[Sequence[str], Path, Callable[[str], None]], int]

HEALTH_RETRY_SECONDS = 1.0  # that Airflow is down is an answer too


class Platform(ABC):
    """Nothing is contacted until it is asked for."""

    copy_delay: ClassVar[float]  # seconds from a write to the bucket until every component has the file
    is_local: ClassVar[bool] = False  # its Airflow is the one that `up` runs
    pulls_releases: ClassVar[bool] = True  # its workers switch whole releases, which bring settings and requirements

    def __init__(self, env: Environment, progress: Progress = SILENT, clock: Clock = SYSTEM_CLOCK) -> None:
        self.env, self.progress, self.clock = env, progress, clock

    @unlocked_property
    def store(self) -> Store:
        """A local folder is made on the first write, and reads as empty until then."""
        if (folder := self.env.bucket_folder) and not (folder.is_relative_to(self.env.root) or folder.exists()):
            self.progress.warn(f"{folder} does not exist, so it is taken for a new bucket. If it is a share, mount it.")
        return open_store(self.bucket_url(), create=True)

    @unlocked_property
    def bucket(self) -> Bucket:
        from composerkit.releases.view import Bucket

        return Bucket(self.store, self.clock)

    @property
    def has_bucket(self) -> bool:
        """False while applying the settings has yet to make it."""
        return True

    def bucket_url(self) -> str:
        if self.env.bucket is None:
            raise Refusal(f"{self.env.where()} names no place to deploy to. Add `bucket:` or a `composer:` block.")
        return self.env.bucket

    @property
    def exists(self) -> bool:
        """False for an environment that `env apply` has yet to create."""
        return True

    @property
    def installs_packages(self) -> bool:
        """Whether applying the settings installs the requirements."""
        return False

    @property
    def as_composer(self) -> ComposerPlatform | None:
        """For what only Composer has: operations, drains and snapshots."""
        return None

    def resources(self) -> list[Resource[Any]]:
        """The kinds of setting that can be kept in line with the definition here."""
        from composerkit.resources import airflow
        from composerkit.resources.base import resources_in

        return resources_in(airflow, self) if self.has_airflow and not self.is_rehearsal else []

    def state(self) -> State:
        """What the bucket's journal says now."""
        return self.bucket.journal.head().state

    @cached_property
    def redactor(self) -> Redactor:
        from composerkit.definitions.secrets import redactor_for

        return redactor_for(self.env)

    @property
    def has_cloud_logging(self) -> bool:
        return self.env.logging is not None

    @property
    def log_place(self) -> Place:
        from composerkit.logs.place import ArchivePlace, CloudPlace

        if self.env.logging:
            return CloudPlace(self.env.logging.project, self.env.name)
        return ArchivePlace(self.bucket_url())

    @property
    @abstractmethod
    def has_airflow(self) -> bool:
        """Whether there is an Airflow to ask. It may still be down."""

    @property
    def is_rehearsal(self) -> bool:
        """Whether that Airflow is a copy on this machine, cut off from the real environment."""
        return False

    @cached_property
    def airflow(self) -> AirflowApi:
        from composerkit.core.retrying import RETRY_SECONDS

        return self.open_airflow(RETRY_SECONDS)

    def open_airflow(self, retry_seconds: float) -> AirflowApi:
        """A client of its own, with secrets masked in what it reads. It has sent no request yet."""
        api = self._connect(retry_seconds)
        api.mask = self.redactor.redact
        return api

    @abstractmethod
    def _connect(self, retry_seconds: float) -> AirflowApi: ...

    def pools(self) -> list[Pool]:
        """Airflow's pools, with the slots that they have when no drain holds them."""
        return self.airflow.pools()

    def airflow_cli(self) -> AirflowCli:
        raise WrongUsage(
            f"{self.env.name} is self-hosted, and Airflow's REST API cannot run commands. Run `airflow` on one of its "
            f"machines, or pass --local to reach a local copy started with `composerkit up {self.env.name}`."
        )

    def wait_for_release(self) -> Running | None:
        """Only `up` says when Airflow has the bucket's last release. Elsewhere this is None."""
        return None

    def files_arrive(self, now: datetime, copy_delay: float | None = None) -> datetime:
        """When files that were written at `now`, by Airflow's clock, will have reached every component."""
        if running := self.wait_for_release():
            arrival = running.switched
        else:
            arrival = now + timedelta(seconds=self.copy_delay if copy_delay is None else copy_delay)
        return arrival + timedelta(seconds=1)  # Airflow tells its time without fractions of a second

    def health(self, explain: Explain) -> Health | None:
        """None when there is no Airflow to ask. One that does not answer is reported in the result."""
        if not self.has_airflow:
            return None
        from composerkit.platforms.health import Health, add_airflow_health

        health = Health()
        try:
            self._add_own_health(health)
            add_airflow_health(health, self.open_airflow(HEALTH_RETRY_SECONDS), self.clock.now(), explain)
        except Failure as problem:
            health.unreachable = str(problem)
        return health

    def _add_own_health(self, health: Health) -> None:  # noqa: B027
        """What the platform knows beside Airflow."""
