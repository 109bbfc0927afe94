"""One Composer environment with its bucket and its Airflow, each reached only when it is needed."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from composerkit.catalog.images import airflow_of, generation_of
from composerkit.core.errors import Failure, Refusal, refusal_of
from composerkit.core.findings import Finding
from composerkit.core.guards import Objection
from composerkit.core.http import credentials
from composerkit.core.progress import SILENT, Progress
from composerkit.core.threads import unlocked_property
from composerkit.core.waiting import SYSTEM_CLOCK, Clock, polls
from composerkit.core.wording import counted, some
from composerkit.definitions import Environment
from composerkit.definitions.secrets import in_clear
from composerkit.platforms.base import AirflowCli, Platform
from composerkit.platforms.composer.api import ApiError, ComposerApi
from composerkit.platforms.composer.live import Json, Live
from composerkit.platforms.composer.operations import finish, run_operation, settled
from composerkit.releases.drain_record import read_drain
from composerkit.releases.formats.state import State
from composerkit.releases.journal import Journal
from composerkit.storage import Store, open_store
from composerkit.storage.base import NoSuchBucket

if TYPE_CHECKING:
    from composerkit.airflow.rest.client import AirflowApi
    from composerkit.airflow.rest.records import Pool
    from composerkit.logs.place import Place
    from composerkit.platforms.health import Health
    from composerkit.resources.base import Resource


def of_live_image(findings: list[Finding]) -> list[Finding]:
    """Less the doubt whether the image exists, which the service has settled by naming it."""
    return [finding for finding in findings if finding.rule != "unknown-version"]


class ComposerPlatform(Platform):
    copy_delay = 60.0  # Google says that components catch up in 20 to 30 seconds
    pulls_releases = False
    has_airflow = True
    has_cloud_logging = True

    def __init__(self, env: Environment, progress: Progress = SILENT, clock: Clock = SYSTEM_CLOCK) -> None:
        assert env.composer
        super().__init__(env, progress, clock)
        self.composer = env.composer
        self.api = ComposerApi(env.composer, clock)
        self.api.redactor = self.redactor
        self.own_drain: str | None = None  # its id, so that an operation inside another leaves it alone

    @unlocked_property
    def live(self) -> Live | None:
        """The environment as it was last seen, or None if it does not exist. `find` and `settled` look again."""
        return self.find()

    @property
    def exists(self) -> bool:
        return self.live is not None

    @property
    def installs_packages(self) -> bool:
        return self.composer.managed

    @property
    def as_composer(self) -> ComposerPlatform:
        return self

    @property
    def existing(self) -> Live:
        return self.live or self._seen(self.api.get())

    def find(self, *, wait: bool = False) -> Live | None:
        """With `wait`, once no operation holds the environment."""
        self.live = live = settled(self.api, self.progress) if wait else self.api.find()
        return live and self._seen(live)

    def settled(self) -> Live:
        """Waits out whatever operation holds the environment."""
        return self.find(wait=True) or self.existing

    def _seen(self, live: Live) -> Live:
        """From here on, the API's messages also hide the live values that look secret."""
        self.live, entries = live, live.entries("overrides") | live.entries("env")
        self.redactor.add(value for name, value in entries.items() if in_clear(name, value))
        return live

    @property
    def log_place(self) -> Place:
        from composerkit.logs.place import CloudPlace, Managed

        managed = Managed(self.composer.project, self.composer.location, self.composer.name)
        return CloudPlace((self.env.logging or self.composer).project, self.env.name, managed)

    def _connect(self, retry_seconds: float) -> AirflowApi:
        from composerkit.airflow.rest.client import AirflowApi, Login

        live, name = self.api.get(), self.composer.name
        if live.state == "HIBERNATED":
            raise Failure(f"{name} is hibernated, so Airflow is not running. Run `composerkit env resume`.")
        if (url := live.airflow_url) is None:
            raise Failure(f"{name} has no Airflow web server yet: it is {live.state}.")
        advice = (
            "The account needs a Composer role and an Airflow role, and this address must be among the allowed ones."
        )
        return AirflowApi(
            url,
            credentials.session(url),
            Login(advice=advice),
            major=airflow_of(live.image)[0],  # a web server that is restarting answers 404 to either API
            retry_seconds=retry_seconds,
            clock=self.clock,
        )

    def pools(self) -> list[Pool]:
        # A drain may begin or end while Airflow is asked, so the record is read on both sides.
        before, pools, after = read_drain(self.store), self.airflow.pools(), read_drain(self.store)
        held = {name: slots for record, _ in (before, after) if record for name, slots in record.slots.items()}
        return [replace(pool, slots=pool.slots or held.get(pool.name, 0)) for pool in pools]

    def airflow_cli(self) -> AirflowCli:
        from composerkit.platforms.composer.commands import run_airflow_command

        return lambda args, cwd, on_line: run_airflow_command(self.api, args, on_line)

    def _add_own_health(self, health: Health) -> None:
        live = self.api.get()
        health.state, health.image = live.state, live.image
        if generation_of(live.image) >= 3 and live.state == "RUNNING":
            with suppress(ApiError):  # Airflow tells much the same
                for workload in self.api.workloads():
                    states = health.workloads.setdefault(workload.get("type", "other").lower(), {})
                    state = workload.get("status", {}).get("state", "unknown").lower()
                    states[state] = states.get(state, 0) + 1

    @property
    def has_bucket(self) -> bool:
        if self.env.bucket or not self.composer.managed:
            return True
        return self.live is not None and self.live.bucket is not None and self.live.state != "CREATING"

    def bucket_url(self) -> str:
        if url := self.env.bucket or self.existing.bucket:
            return url
        name, state = self.composer.name, self.existing.state
        raise Failure(f"{name} has no bucket yet: it is {state}. `composerkit env apply` waits for it.")

    @property
    def own_store(self) -> Store:
        """The bucket that Composer itself reads, also where `bucket` sends releases elsewhere."""
        own = self.existing.bucket
        return open_store(own) if own and self.env.bucket and own != self.env.bucket.rstrip("/") else self.store

    def refuse_claims_elsewhere(self) -> None:
        """Settings are claimed in `bucket`, so claims in Composer's own would be overlooked."""
        if not (self.env.bucket and self.live) or (own := self.own_store) is self.store:
            return
        with suppress(NoSuchBucket):
            if owners := sorted(name for name, one in Journal(own).head().state.owners.items() if one.settings):
                raise Refusal(
                    f"{self.env.where('bucket')} names another bucket than {own.url}, which is Composer's own and "
                    f"records the settings of {some(owners)}. Remove `bucket`, or move it to a definition of its own."
                )

    def state(self) -> State:
        """Empty without a bucket. That of an environment which is being made or has failed may be only a name."""
        if not (self.env.bucket or (self.live and self.live.bucket)):
            return State()
        try:
            return super().state()
        except NoSuchBucket:
            if self.live is None or self.live.state in ("CREATING", "ERROR"):
                return State()
            raise

    def resources(self) -> list[Resource[Any]]:
        from composerkit.platforms.composer import resources
        from composerkit.resources.base import resources_in

        return [*resources_in(resources, self), *super().resources()]

    def run(self, kind: str, start: Callable[[], Json], label: str) -> Json:
        """Runs an operation of a type such as CREATE, after any other that holds the environment."""
        return run_operation(self.api, kind, start, label, self.progress)

    def act(self, verb: str, label: str, body: Json | None = None) -> Json:
        """Runs the operation of a custom method, such as `saveSnapshot`."""
        return self.run(verb.upper(), lambda: self.api.act(verb, body), label)

    def patch(self, patch: tuple[str, Json], label: str) -> None:
        """It is not sent again while the environment is busy, since it was made from what was live."""
        finish(self.api, self.api.patch(*patch), label, self.progress)

    def patch_when_free(self, make: Callable[[], tuple[str, Json]], label: str) -> None:
        """The patch is made anew for each try, from what is live by then."""
        try:
            self.run("UPDATE", lambda: self.api.patch(*make()), label)
        except ApiError as problem:
            if not problem.changes_nothing:  # after a lost reply, the operation that was waited for was our own
                raise
        self.settled()

    def why_closed(self, live: Live) -> str | None:
        """Why the environment takes no changes, however long one waits."""
        name = self.env.name
        return {
            "HIBERNATED": f"{name} is hibernated, and takes no changes. Run `composerkit env resume {name}` first.",
            "ERROR": f"{name} is in state ERROR, and takes no changes; the Cloud console says why. "
            f"If its creation failed, run `composerkit env destroy {name}` and apply again.",
        }.get(live.state)

    def refuse_unless_running(self, live: Live) -> None:
        if reason := self.why_closed(live):
            raise refusal_of(Objection("not-running", reason))

    def refuse_unmanaged(self) -> None:
        if not self.composer.managed:
            raise Refusal(f"{self.env.where('composer', 'managed')} says that another tool manages {self.env.name}.")

    def wait_for_tasks(self, timeout: float) -> None:
        """Returns once no task is running or about to. Unless a drain holds them back, another may start at once."""
        running: list[str] = []
        for _ in polls("Waiting for running tasks", self.progress, timeout, clock=self.clock):
            try:
                tasks = self.airflow.tasks_under_way()
            except Failure as problem:
                raise tasks_refusal(
                    f"it is not known whether tasks are running in {self.env.name}. "
                    f"{problem} Pass --interrupt-tasks to go ahead anyway."
                ) from None
            if not tasks:
                return
            if not running:
                self.progress.note(f"Waiting for {counted(len(tasks), 'running task')}: {some(tasks)}")
            running = tasks
        raise tasks_refusal(
            f"the next step would kill {counted(len(running), 'running task')}: {some(running)}. "
            "Try later, wait longer with --wait-for-tasks SECONDS, or pass --interrupt-tasks."
        )


def tasks_refusal(message: str) -> Refusal:
    return refusal_of(Objection("running-tasks", message, "--interrupt-tasks"))
