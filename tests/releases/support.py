"""What the tests of releases share."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from composerkit.core.guards import Waivers
from composerkit.core.waiting import SYSTEM_CLOCK
from composerkit.definitions import Project
from composerkit.operations.common.context import Context
from composerkit.operations.sync.operation import Sync
from composerkit.releases.view import Bucket
from composerkit.storage import open_store
from composerkit.storage.base import Store

DAG = "from airflow import DAG\n\ndag = DAG({!r}, schedule={!r}, catchup=False)\n"


def dag(dag_id, schedule="@daily"):
    return DAG.format(dag_id, schedule)


def everything(folder: Path):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def live(folder: Path):
    """The objects that Airflow sees."""
    shown = [path for path in sorted(folder.glob("*")) if not path.name.startswith(".")]
    files = (path for top in shown for path in (top, *sorted(top.rglob("*"))) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def by_hand(folder: Path, name, data):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if data is not None:
        path.write_bytes(data)


def actions(result):
    return {change["name"]: change["action"] for change in result["changes"]}


def context_of(project, store=None, env="local", *, clock=None, **waivers):
    """Waivers are named like their flags: `prune=True` is --prune."""
    flags = frozenset(f"--{name.replace('_', '-')}" for name, given in waivers.items() if given)
    clock = clock or project.clock or SYSTEM_CLOCK
    environment = Project.find(project.root).load(env)
    return Context(environment, waivers=Waivers(flags=flags), clock=clock, bucket=store and Bucket(store, clock))


def sync_through(project, store, **options):
    return Sync(context_of(project, store, **options)).perform()[1]


class Crash(BaseException):
    """The process is gone: nothing more that it tries has any effect."""


class Spy(Store):
    """A real folder store that records calls, can die after a number of writes, and can have a clock of its own."""

    def __init__(self, folder, *, dies_after=None, before_write=None, clock=None):
        self.real = open_store(str(folder), create=True)
        self.url, self.workers = self.real.url, 1
        self.dies_after, self.before_write, self.clock = dies_after, before_write, clock
        self.writes, self.reads = [], []

    def list(self, prefix, **options):
        self.reads.append(prefix)
        found = self.real.list(prefix, **options)
        return [replace(stored, created=self.clock.of(stored)) for stored in found] if self.clock else found

    def with_hashes(self, listed):
        return self.real.with_hashes(listed)

    def folders(self, prefix):
        self.reads.append(prefix)
        return self.real.folders(prefix)

    def read(self, name, into, **options):
        self.reads.append(name)
        self.real.read(name, into, **options)

    def write(self, name, data, size, **options):
        self._about_to_write(name)
        stored = self.real.write(name, data, size, **options)
        if self.clock:
            self.clock.of(stored)
        return stored

    def delete(self, name, generation, **options):
        self._about_to_write(name)
        self.real.delete(name, generation, **options)

    def _about_to_write(self, name):
        if self.dies_after is not None and len(self.writes) >= self.dies_after:
            raise Crash
        if self.before_write:
            self.before_write(name)
        self.writes.append(name)


class Clock:
    """The bucket's time, which a test moves."""

    def __init__(self):
        self.now = datetime(2027, 1, 1, tzinfo=UTC)
        self._created = {}

    def advance(self, **by):
        self.now += timedelta(**by)

    def of(self, stored):
        return self._created.setdefault((stored.name, stored.generation), self.now.isoformat())
