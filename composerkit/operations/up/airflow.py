"""Keeps the Airflow of `up` in step with the bucket: new files at once, and a restart where nothing less will do."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import psutil
from msgspec.structs import replace

from composerkit.airflow.settings import airflow_environ, log_reader_options, option_of
from composerkit.airflow.venvs.packages import TOOLKIT_PYTHON, Recipe
from composerkit.airflow.venvs.venv import Venv, ensure_venv
from composerkit.checks.deep.settings import dag_environ
from composerkit.core.errors import Failure
from composerkit.definitions import Environment
from composerkit.definitions.model import StandIns
from composerkit.definitions.references import resolve
from composerkit.operations.check.venv import recipe_for, target_for
from composerkit.operations.common.context import Context
from composerkit.operations.sync.operation import worker_config
from composerkit.operations.up.objects import AirflowObjects
from composerkit.platforms.local.cluster import Cluster, link, process_environ, worker_names
from composerkit.platforms.local.config import Wiring, set_aside
from composerkit.platforms.local.database.schema import Database, Schema
from composerkit.platforms.local.home import MAIN, Running
from composerkit.platforms.local.processes.supervisor import Supervisor
from composerkit.platforms.local.rehearsal import in_environment
from composerkit.releases.formats.manifest import Config
from composerkit.worker.airflow_options import airflow_options
from composerkit.worker.nodes.keeper import Keeper, Loaded, Processes
from composerkit.worker.poller import Poller, PollerOptions, Served
from composerkit.worker.settings import merge
from composerkit.worker.trees.contents import Contents
from composerkit.worker.trees.loading import plugins_digest

CLOUD_LOGGING = "google-cloud-logging>=3.11"
RETRY_SECONDS = 60  # for a release that failed, while the bucket stays as it is


class LocalAirflow(Processes):
    def __init__(
        self,
        context: Context,
        defined: Environment,
        wiring: Wiring,
        database: Database,
        workers: int,
        supervisor: Supervisor,
        objects: AirflowObjects,
    ) -> None:
        """`defined` is the environment as written, where the context's may be its rehearsal."""
        self._defined, self._objects = defined, objects
        env, progress, bucket = context.env, context.progress, context.platform.bucket_url()
        self._env, self._bucket, self._wiring, self._database = env, bucket, wiring, database
        self._home, self._progress = wiring.home, progress
        self._celery = workers > 0 or not wiring.on_sqlite  # those extras bring the driver of PostgreSQL too
        self._version = target_for(env).airflow_version
        self._cluster = Cluster(supervisor, wiring, self._version, workers)
        main, *self._workers = [
            Poller(context.bucket.store, self._home.releases(node), PollerOptions(env_file=False), progress)
            for node in (MAIN, *worker_names(workers))
        ]
        self._keeper, self._journal, self._clock = Keeper(main, self, progress), context.bucket.journal, context.clock
        self._log_place = context.platform.log_place
        self._schema: Schema | None = None
        self._recipe: Recipe | None = None
        self._told_of_image = False
        self._variables: dict[str, str] = {}
        self._handed_out: str | None = None
        self._next_try = 0.0
        self._running = Running(
            pid=os.getpid(),
            started=psutil.Process().create_time(),
            url=wiring.url,
            airflow=self._version,
            bucket=bucket,
            switched=datetime.now(UTC),
            settled=datetime.now(UTC),
        )

    def begin(self) -> None:
        self._announce()
        served = self._keeper.poll()
        self._keeper.start(served)
        self._announce_release(served)

    def end(self) -> None:
        self._home.announce(None)
        self._cluster.stop()

    def follow(self) -> None:
        """One poll. A release that cannot be had, installed or started is reported once, and Airflow runs on."""
        running, head = self._running, self._running.journal
        try:
            head = self._journal.head().number
            if head == running.refused and self._clock.steady() < self._next_try:
                return
            served = self._keeper.poll()
            if not self._keeper.restart_for:
                self._hand_out(served)
        except Failure as failure:
            if str(failure) != running.problem:
                self._progress.warn(f"Airflow keeps the release that it has. {failure}")
            self._next_try = self._clock.steady() + RETRY_SECONDS
            self._announce(refused=head, problem=str(failure), ready=True)
            return
        if self._keeper.restart_for:
            served = self._keeper.restart()
            self._progress.note("Airflow is back")
        if (
            running.problem
            or self._running is not running
            or (served.journal, served.version) != (running.journal, running.version)
        ):
            self._announce_release(served)

    def prepare(self, tree: Path, contents: Contents) -> Loaded:
        released = bool(contents.files)  # until then the project says best what the first release will need
        config = self._config_of(contents)
        stood_in = self._objects.env.stand_ins.variables  # these go to the database, like the connections
        variables = {key: value for key, value in config.variables.items() if key not in stood_in}
        own = replace(self._defined, overrides=config.overrides, env=config.env, stand_ins=StandIns())
        own = replace(own, variables=in_environment(self._defined, variables))
        declared = dag_environ(own, runs_tasks=True, with_connections=False)
        named = airflow_environ(self._env.overrides, self._env.env, {}) | declared
        aside = set_aside(named, self._wiring_of(MAIN), rehearsal=self._wiring.rehearsal)
        settings = {name: value for name, value in declared.items() if name not in aside}
        resolve(" ".join([*settings.values(), *variables.values()]))  # names all that are unset at once
        if aside and not self._recipe:
            self._progress.note(f"Not applied on this machine: {', '.join(option_of(name) or name for name in aside)}")

        # A shipped wheel's path is part of the recipe, so every tree is seen under one name.
        link(seen := self._home.airflow / "preparing", tree)
        recipe = recipe_for(
            self._env, celery=self._celery, release=seen if released else None, on_image=self._tell_of_image
        )
        if not recipe.fits_toolkit:
            recipe = replace(recipe, python=TOOLKIT_PYTHON)
        if self._env.logging:
            recipe = replace(recipe, requirements=(*recipe.requirements, CLOUD_LOGGING))
        if self._recipe and set(self._recipe.preinstalled) > set(recipe.preinstalled):
            # Taking an import out is no reason to restart.
            recipe = replace(recipe, preinstalled=self._recipe.preinstalled, extras=self._recipe.extras)
        venv = ensure_venv(recipe, self._progress, pip_conf=self._env.pip_conf, cwd=self._env.root)
        self._recipe = recipe
        # References stay unresolved, since `running.json` holds these.
        return Loaded(
            plugins=plugins_digest(contents.files), packages=venv.path, settings=self._wiring.defaults() | settings
        )

    def start(self, loaded: Loaded, served: Served) -> None:
        assert loaded.packages
        venv, is_first = Venv(loaded.packages), self._schema is None

        def environ_of(node: str) -> dict[str, str]:
            settings = {name: resolve(value) for name, value in loaded.settings.items()}
            return process_environ(self._home, venv, settings | self._wiring_of(node, settings))

        self._schema = Schema(self._database, venv, self._version, environ_of(MAIN))
        if is_first:
            self._schema.prepare(self._progress)
            self._progress.note(f"Starting Airflow {self._version}")
        self._announce(version=served.version, switched=datetime.now(UTC))
        # A plugin may read a Variable as it loads, which the web server did before the Variable was there.
        has_plugins = any(name.startswith("plugins/") for name in served.choice.working.files)
        try:
            self._cluster.start(venv, environ_of, lambda: self._hand_out(served) and has_plugins)
        except Failure:
            self._cluster.stop()
            raise
        wiring = self._wiring_of(MAIN, loaded.settings)
        self._announce(venv=str(venv.path), environ=loaded.settings, wiring=wiring, settled=datetime.now(UTC))

    def stop(self) -> None:
        self._announce(ready=False)
        self._cluster.stop()

    def _tell_of_image(self, why: str) -> None:
        """Comes before the install."""
        if not self._told_of_image:
            self._told_of_image = True
            restart = ", and restarts" if self._recipe else ""
            self._progress.note(f"{why} So Airflow gets all of the image's packages, over a gigabyte{restart}.")

    def _hand_out(self, served: Served) -> bool:
        """The workers get the scheduler's tree, and Airflow its objects. Says whether any of those is new."""
        assert self._schema
        for poller in self._workers:
            poller.put(served)
        if served.version != self._handed_out:
            self._variables, self._handed_out = self._config_of(served.choice.working).variables, served.version
        return self._objects.keep_in(self._schema, self._variables)

    def _config_of(self, contents: Contents) -> Config:
        configs = {owner: part.config for owner, part in contents.parts.items()}
        return merge(configs)[0] if contents.files else worker_config(self._env)

    def _announce_release(self, served: Served) -> None:
        now = datetime.now(UTC)
        times = {"switched": now, "settled": now} if served.version != self._running.version else {}
        self._announce(journal=served.journal, version=served.version, ready=True, refused=None, problem="", **times)

    def _wiring_of(self, node: str, settings: Mapping[str, str] = {}) -> dict[str, str]:
        folders = airflow_options(self._home.releases(node), self._wiring.major, self._bucket)
        logs = log_reader_options(str(self._log_place))
        logs["logging"]["remote_logging"] = "False"
        return airflow_environ(folders | logs, {}, {}) | self._wiring.fixed(node, settings)

    def _announce(self, **changes: object) -> None:
        self._running = replace(self._running, **changes)
        self._home.announce(self._running)
