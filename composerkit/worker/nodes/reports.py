"""What nodes say of themselves: one small object each, under a prefix that holds no release."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from threading import Event, RLock
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.data import versioned
from composerkit.core.errors import Failure
from composerkit.core.threads import background, run_all
from composerkit.core.waiting import SYSTEM_CLOCK, Clock
from composerkit.storage.base import ABSENT, METADATA_ROOM, STATE, Changed, NotFound, Store, Stored

FORMAT = 1
NODES = f"{STATE}nodes/"  # sorts after the journal, whose newest entry must come first in a listing
# Seconds:
HEARTBEAT = 600
SILENT_AFTER = 2.5 * HEARTBEAT
BUSY_HEARTBEAT = 60  # while it restarts, since others wait for it
_FIRST_RETRY, _LONGEST_RETRY = 5, 30
_LONGEST_REASON = 1000


class NodeReport(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    role: str | None = None  # the component that it runs; None for a poller alone
    state: Literal["starting", "running", "restarting", "stopped"] = "starting"
    serves: dict[str, int] = {}  # by owner, the release in its folder
    manifests: dict[str, str] = {}  # of those releases, since a new history gives out the same numbers again
    runs: dict[str, int] = {}  # by owner, the newest release whose plugins, packages and settings its processes have
    restart_for: list[str] = []  # which of those three its processes lack
    waiting: dict[str, str] = {}  # by owner, why the node holds that owner's newest release back
    error: str | None = None  # it stands until a poll, or a start, succeeds
    time: datetime | None = None  # by the node's clock


class Heard(Struct, frozen=True):
    report: NodeReport
    stored: Stored

    @property
    def time(self) -> datetime:
        """By the bucket's clock."""
        return datetime.fromisoformat(self.stored.created)


def read_reports(store: Store) -> list[Heard]:
    """One listing, where the store keeps metadata. A damaged report is left out: its node writes another."""

    def read(stored: Stored) -> Heard | None:
        try:
            data = (stored.metadata or {}).get("report", "").encode() or store.read_bytes(stored.name)
            return Heard(versioned.decode(data, NodeReport, f"{store.url}/{stored.name}", FORMAT), stored)
        except (NotFound, ValueError):
            return None

    return [heard for heard in run_all(read, store.list(NODES, hashes=False), min(store.workers, 8)) if heard]


class Reporter:
    """Writes when something has changed, and now and then to show that it lives. It never fails."""

    def __init__(self, store: Store, report: NodeReport, identity: str = "", clock: Clock = SYSTEM_CLOCK) -> None:
        self.store, self.report, self.clock = store, report, clock
        self.object = f"{NODES}{hashlib.sha256(f'{report.name} {identity}'.encode()).hexdigest()[:16]}.json"
        self._generation = ABSENT
        self._written: NodeReport | None = None
        self._due = self._pause = 0.0  # the pause is that after a failure
        self._lock = RLock()

    @property
    def is_heard(self) -> bool:
        return self._written == self.report

    def update(self, **changes: object) -> None:
        with self._lock:
            self.report = replace(self.report, **changes)
            if self.clock.steady() < self._due and (self.is_heard or self._pause):
                return
            try:
                self._write()
            except (Failure, OSError):  # it may only read, or the bucket is out of reach
                longest = HEARTBEAT if self._generation == ABSENT else _LONGEST_RETRY
                self._written, self._pause = None, min(2 * self._pause or _FIRST_RETRY, longest)
            else:
                self._written, self._pause = self.report, 0
            beat = BUSY_HEARTBEAT if self.report.state == "restarting" else HEARTBEAT
            self._due = self.clock.steady() + (self._pause or beat)

    def withdraw(self) -> None:
        with self._lock, suppress(Failure, OSError):
            if self._generation != ABSENT:
                self.store.delete(self.object, self._generation)

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Also through an install, or a wait for tasks."""
        over = Event()

        def beat() -> None:
            while not over.wait(_FIRST_RETRY):
                with self._lock:
                    if not over.is_set():
                        self.update()

        background(beat)
        try:
            yield
        finally:
            over.set()

    def _write(self) -> None:
        report = self.report
        report = replace(
            report,
            error=report.error and report.error[:_LONGEST_REASON],
            waiting={owner: reason[:_LONGEST_REASON] for owner, reason in report.waiting.items()},
            time=self.clock.now(),
        )
        data = msgspec.json.encode(report)
        metadata = {"report": data.decode()} if len(data) <= METADATA_ROOM else None

        def write(generation: str) -> str:
            return self.store.write_bytes(self.object, data, replaces=generation, metadata=metadata).generation

        try:
            self._generation = write(self._generation)
        except Changed:  # left by this node's last life, or deleted meanwhile
            found = self.store.find(self.object)
            self._generation = write(found.generation if found else ABSENT)
