"""A Composer-like environment on this machine: real Airflow, the pollers, the log shipper and a sync on every save."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from threading import Event

from filelock import FileLock, Timeout
from msgspec import Struct
from msgspec.structs import replace

from composerkit.airflow.settings import option_value
from composerkit.airflow.venvs.venv import require_posix
from composerkit.core.errors import Failure, Refusal, WrongUsage
from composerkit.core.guards import Waivers
from composerkit.core.ports import free_port
from composerkit.core.progress import Progress
from composerkit.core.threads import background
from composerkit.definitions import Environment
from composerkit.logs.templates import TEMPLATE_OPTION
from composerkit.operations.check.venv import target_for
from composerkit.operations.common.context import Context
from composerkit.operations.ship_logs import ship_logs
from composerkit.operations.sync.operation import Sync
from composerkit.operations.sync.watch import Synced, watch
from composerkit.operations.up.airflow import LocalAirflow
from composerkit.operations.up.import_errors import ImportErrors
from composerkit.operations.up.objects import AirflowObjects
from composerkit.platforms.local.cluster import prepare_home
from composerkit.platforms.local.config import Wiring
from composerkit.platforms.local.database.schema import Database
from composerkit.platforms.local.home import MAIN, USER, Home
from composerkit.platforms.local.log_limits import keep_sweeping
from composerkit.platforms.local.processes import servers
from composerkit.platforms.local.processes.supervisor import Supervisor
from composerkit.platforms.local.rehearsal import as_applied, rehearsal_of

POLL_SECONDS = 0.15
FLUSH_SECONDS = 30.0

# The bucket is this checkout's alone, so it follows every branch and every deletion.
WAIVERS = Waivers(
    flags=frozenset(
        {
            "--allow-older",
            "--allow-diverged",
            "--allow-dirty",
            "--allow-incomplete",
            "--redeploy",
            "--allow-mass-delete",
            "--allow-vanished",
        }
    )
)

OnSync = Callable[[Synced | Failure], None]


class UpOptions(Struct, frozen=True, kw_only=True):
    port: int = 8080
    workers: int = 0
    watch: bool = True
    database_url: str | None = None
    broker_url: str | None = None
    real_connections: bool = False  # in a rehearsal


class Ready(Struct, frozen=True, kw_only=True):
    environment: str
    airflow: str
    url: str
    user: str
    password: str
    workers: int
    bucket: str
    rehearsal: bool
    logs: Path


def up(
    load: Callable[[], Environment],
    choices: UpOptions,
    progress: Progress,
    on_ready: Callable[[Ready], None],
    on_sync: OnSync,
) -> None:
    """Runs until it is interrupted or a part of it dies; either way it stops all that it started."""
    require_posix()
    defined = load()
    env, home = rehearsal_of(defined, watch=choices.watch), Home(defined.root, defined.name)
    context = Context(env, progress)
    target, rehearsal = target_for(env), env is not defined
    database = Database.choose(home, server=choices.workers > 0, url=choices.database_url)
    if choices.broker_url and not choices.workers:
        raise WrongUsage("--broker-url is for Celery workers: add --workers N.")

    objects = AirflowObjects(defined, progress, with_connections=choices.real_connections or not rehearsal)

    def load_again() -> Context:
        now = rehearsal_of(load(), watch=choices.watch)
        if (now.bucket, now.target) != (env.bucket, target):
            raise Refusal(f"the bucket or the Airflow of {env.name} has changed. Stop `up` and start it again.")
        objects.env = now
        # A worker that joins a rehearsal must not learn the way to the real systems from its releases either.
        return Context(as_applied(now, rehearsal=True) if rehearsal else now, progress, waivers=WAIVERS)

    synced = Event()

    def after_sync(result: Synced | Failure) -> None:
        synced.set()
        on_sync(result)

    with ExitStack() as stack:
        stack.enter_context(only_one(home))
        port = free_port(choices.port)
        database.require_version(target.airflow_version, rehearsal=rehearsal)
        prepare_home(home)
        if choices.watch:
            stack.enter_context(_syncing(load_again, progress, after_sync))
        elif rehearsal:  # no other command writes to its bucket
            on_sync(Synced(*Sync(load_again()).perform()))

        archive = Path(str(env.bucket), "logs")  # in a bucket elsewhere, it is not ours to thin out
        folders = [folder for folder in (home.logs, archive) if folder.is_relative_to(home.path)]
        sweeping = partial(keep_sweeping, folders, option_value(env, *TEMPLATE_OPTION))
        stack.enter_context(_beside("removing old logs", sweeping, progress))
        # Entered before the supervisor so that it ends after it, and gets the last lines.
        stack.enter_context(
            _beside(
                "the log shipper",
                lambda stop: ship_logs(context, home.logs, follow=True, stop=stop, releases=home.releases(MAIN)),
                progress,
            )
        )
        supervisor = stack.enter_context(Supervisor())
        broker_url = choices.broker_url or (servers.start_redis(home, supervisor) if choices.workers else None)
        if database.kind == "postgres":
            database = replace(database, url=servers.start_postgres(home, supervisor))
        wiring = Wiring(
            home=home,
            major=target.airflow[0],
            port=port,
            database_url=database.url,
            broker_url=broker_url,
            rehearsal=rehearsal,
            composer_image=env.follows_composer,
        )
        if choices.database_url and choices.broker_url:
            home.write("worker.env", wiring.for_other_machines())
        airflow = LocalAirflow(context, defined, wiring, database, choices.workers, supervisor, objects)
        stack.callback(airflow.end)  # while Redis and PostgreSQL still answer
        airflow.begin()
        on_ready(
            Ready(
                environment=env.name,
                airflow=target.airflow_version,
                url=wiring.url,
                user=USER,
                password=home.secrets().password,
                workers=choices.workers,
                bucket=str(env.bucket),
                rehearsal=rehearsal,
                logs=home.logs,
            )
        )
        errors = ImportErrors(Context(env, progress))
        stack.enter_context(_beside("watching for import errors", lambda stop: errors.watch(home, stop), progress))
        while True:
            synced.clear()
            supervisor.check()
            airflow.follow()
            context.clock.wait(synced, POLL_SECONDS)


@contextmanager
def only_one(home: Home) -> Iterator[None]:
    """Held by whatever runs the environment's Airflow or changes its database."""
    home.make()
    lock = FileLock(home.airflow / "up.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        where = f", at {running.url} (process {running.pid})" if (running := home.running()) else ""
        raise Refusal(f"{home.name} is already running on this machine{where}.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _syncing(load: Callable[[], Context], progress: Progress, on_sync: OnSync) -> Iterator[None]:
    """The first sync has to succeed. Later ones report their problems and wait for the next save."""
    first: Future[Synced] = Future()

    def keep_syncing(stop: Event) -> None:
        try:
            for result in watch(load, stop):
                if first.done():
                    on_sync(result)
                elif isinstance(result, Failure):
                    raise result
                else:
                    first.set_result(result)
        except Exception as problem:
            if first.done():
                raise
            first.set_exception(problem)

    with _beside("watching for saves", keep_syncing, progress):
        on_sync(first.result())
        yield


@contextmanager
def _beside(name: str, work: Callable[[Event], object], progress: Progress) -> Iterator[None]:
    """Runs `work` in a thread, and sets its event on the way out."""

    def report(ended: Future[object]) -> None:
        if problem := ended.exception():
            progress.warn(f"{name} has stopped, until `up` is started again: {problem}")

    stop = Event()
    running = background(work, stop)
    running.add_done_callback(report)
    try:
        yield
    finally:
        stop.set()
        wait([running], FLUSH_SECONDS)
