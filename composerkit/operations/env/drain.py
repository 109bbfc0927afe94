"""Holds new tasks back while a step would kill them, by leaving every pool with no slots.

DAGs are not paused for it: Airflow would drop their dataset events, and skip their intervals, without a trace.
"""

import threading
from contextlib import suppress
from types import TracebackType
from typing import Self
from uuid import uuid4

from msgspec.structs import replace

from composerkit.airflow.rest.records import REQUESTS_AT_ONCE
from composerkit.core.errors import Failure, Refusal
from composerkit.core.threads import background, run_all
from composerkit.core.waiting import polls
from composerkit.core.wording import counted, duration
from composerkit.operations.common.context import Context
from composerkit.platforms.composer.operations import OUTAGE_LIMIT
from composerkit.platforms.composer.platform import ComposerPlatform, tasks_refusal
from composerkit.releases.drain_record import DRAIN, DrainRecord, read_drain
from composerkit.releases.formats.records import write_record
from composerkit.releases.upgrade_record import UpgradeRecords
from composerkit.storage.base import Changed

RENEW_SECONDS = 10.0
TAKEOVER_SECONDS = 45.0  # for which a record must stand still, so that no two machines' clocks are compared


class Drain:
    """Leaving it gives the slots back, however the block ends."""

    def __init__(self, context: Context) -> None:
        self._context, self._id = context, uuid4().hex
        self._mutex = threading.Lock()  # around each write of the record
        self._over: threading.Event | None = None  # None while nothing is held
        self.database_replaced = False  # and with it the pools

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, problem: BaseException | None, __: TracebackType | None) -> None:
        try:
            # A cancelled job has only seconds left.
            self.release(0 if isinstance(problem, KeyboardInterrupt) else OUTAGE_LIMIT)
        except Failure as second:
            if problem is None:
                raise
            if isinstance(problem, Failure):
                raise problem.leaving(str(second)) from None
            self._context.progress.warn(str(second))

    @property
    def _platform(self) -> ComposerPlatform:
        return self._context.composer

    @property
    def is_holding(self) -> bool:
        return self._over is not None

    def empty(self) -> None:
        """Returns once no task runs and none can start. It comes before each step that would kill one."""
        context = self._context
        if context.waivers.waives("--interrupt-tasks"):
            return
        self.hold()
        context.wait_for_tasks()
        while self.hold():  # somebody has opened or added a pool meanwhile
            context.wait_for_tasks()

    def release(self, timeout: float = OUTAGE_LIMIT) -> None:
        if self._over is None:
            return
        self._over.set()
        self._over = None
        with self._mutex:
            record, generation = read_drain(self._platform.store)
            if record and record.id == self._id:
                self._give_back(record, generation, timeout)

    def recover(self, timeout: float = OUTAGE_LIMIT) -> DrainRecord | None:
        """Ends the drain of a command that has died. Gives the record of one that is alive."""
        context, platform = self._context, self._platform
        if platform.live is None or platform.live.state not in ("RUNNING", "UPDATING"):
            return None
        record, generation = read_drain(platform.store)
        if record is None or record.id == platform.own_drain:
            return record
        context.progress.note(
            f"{record}. Waiting up to {duration(TAKEOVER_SECONDS)} to see whether that command is still running."
        )
        for _ in polls("Waiting", timeout=TAKEOVER_SECONDS, clock=context.clock, first_pause=1, longest_pause=3):
            if (now := read_drain(platform.store))[1] != generation:
                return now[0]
        self._give_back(record, generation, timeout)
        return None

    def recover_in_passing(self, record: DrainRecord) -> None:
        """For a command that only changes files. It may have no rights beyond the bucket, so it only warns."""
        context, platform = self._context, self._platform
        # The clocks decide only whether it is worth watching the record.
        is_quiet = (context.clock.now() - record.renewed).total_seconds() > TAKEOVER_SECONDS
        try:
            # A running operation would kill the tasks, and an unfinished upgrade has not verified its image.
            is_safe = is_quiet and platform.existing.state == "RUNNING"
            if is_safe and not UpgradeRecords(platform.store).unfinished() and self.recover(timeout=0) is None:
                return
        except Failure as problem:
            context.progress.warn(str(problem))
        context.progress.warn(
            f"{record}, so no task starts. If that command has died, run `composerkit env apply {context.env.name}`."
        )

    def hold(self) -> bool:
        """Lets no new task start. Says whether a pool was open."""
        context, platform = self._context, self._platform
        self.take_turn()
        try:
            opened = [pool for pool in platform.airflow.pools() if pool.slots]
            if opened:
                self._record({pool.name: pool.slots for pool in opened})
                context.progress.note(f"Stopping new tasks from starting in {counted(len(opened), 'pool')}")
                run_all(lambda pool: platform.airflow.set_slots(pool, 0), opened, REQUESTS_AT_ONCE)
        except Failure as problem:
            raise tasks_refusal(
                f"new tasks cannot be stopped from starting in {context.env.name}. "
                f"{problem} Pass --interrupt-tasks to go ahead anyway."
            ) from None
        return bool(opened)

    def take_turn(self) -> None:
        """Waits until no other command holds the pools."""
        context = self._context
        for _ in polls("Waiting for another drain", context.progress, context.task_timeout, clock=context.clock):
            record, _ = read_drain(self._platform.store)
            if record is None or record.id == self._id or (record := self.recover()) is None:
                return
        raise Refusal(f"{record}, for a change that has not ended. Try again later.")

    def _record(self, slots: dict[str, int]) -> None:
        context, store = self._context, self._platform.store
        if self._over is None:
            self._over = threading.Event()  # first, since a write that is interrupted may still land
            self._platform.own_drain = self._id
            background(self._keep_renewing, self._over)
        with self._mutex:
            now, (record, generation) = context.clock.now(), read_drain(store)
            record = record or DrainRecord(
                id=self._id, owner=context.env.owner, actor=context.actor, started=now, renewed=now, slots={}
            )
            if record.id != self._id:
                raise Changed.at(store.url, DRAIN)
            write_record(store, DRAIN, replace(record, renewed=now, slots=record.slots | slots), generation)

    def _keep_renewing(self, over: threading.Event) -> None:
        clock, store = self._context.clock, self._platform.store
        while not clock.wait(over, RENEW_SECONDS):
            with self._mutex, suppress(Failure, OSError):  # if another takes over, the next step holds anew
                record, generation = read_drain(store)
                if record and record.id == self._id and not over.is_set():
                    write_record(store, DRAIN, replace(record, renewed=clock.now()), generation)

    def _give_back(self, record: DrainRecord, generation: str, timeout: float) -> None:
        context, cause = self._context, ""
        for _ in polls("Waiting for Airflow's web server", context.progress, timeout, clock=context.clock):
            try:
                self._refill(record.slots)
            except Failure as problem:
                cause = str(problem)
                continue
            self._platform.store.delete(DRAIN, generation)
            context.progress.note("New tasks can start again")
            return
        name, slots = context.env.name, ", ".join(f"{pool} {count}" for pool, count in record.slots.items())
        raise Failure(
            f"NO TASK CAN START in {name}: its pools did not get their slots back. {cause} "
            f"Run `composerkit env apply {name}`, or set them in Airflow: {slots}."
        )

    def _refill(self, slots: dict[str, int]) -> None:
        """A pool that is no longer empty has been changed by somebody, and stays as it is."""
        airflow = self._platform.airflow
        held = [pool for pool in airflow.pools() if pool.name in slots]
        if self.database_replaced and any(pool.slots for pool in held):
            return
        self.database_replaced = False  # a second try must not take its own work for the snapshot's
        empty = [pool for pool in held if not pool.slots]
        run_all(lambda pool: airflow.set_slots(pool, slots[pool.name]), empty, REQUESTS_AT_ONCE)
