"""Sends parcels side by side, and keeps trying. While the sink is down, reading stands still."""

from concurrent.futures import FIRST_COMPLETED, Future, wait
from math import inf
from threading import Event

from msgspec import Struct

from composerkit.core.errors import Failure
from composerkit.core.progress import Progress
from composerkit.core.retrying import RETRY_SECONDS, is_transient, retry
from composerkit.core.threads import background
from composerkit.core.waiting import Clock
from composerkit.logs.records import Parcel, Sink
from composerkit.logs.shipping.state import ShipperState

STOP_SECONDS = 10.0  # seconds without progress, once told to stop
LONGEST_PAUSE = 5.0
QUIET_SECONDS = 2.0  # of failures, before the first warning
SECONDS_BETWEEN_WARNINGS = 60.0
NOTHING_LOST = "Nothing is lost: the next run continues from here."


class ShippingTotals(Struct):
    destination: str
    entries: int = 0
    refused: int = 0
    unreadable: list[str] = []


class Delivery:
    def __init__(
        self,
        sink: Sink,
        state: ShipperState,
        report: ShippingTotals,
        progress: Progress,
        follow: bool,
        stop: Event,
        clock: Clock,
    ) -> None:
        self._sink, self._state, self._report, self._progress = sink, state, report, progress
        self._follow, self._stop, self._clock = follow, stop, clock
        self._flying: dict[Future[list[str]], tuple[int, int]] = {}
        self._problem: Failure | None = None
        self._closed = Event()
        self._next_warning = 0.0

    def send(self, parcels: list[tuple[int, Parcel]]) -> None:
        for number, parcel in parcels:
            self.settle(self._sink.senders - 1)
            self._flying[background(self._deliver, parcel)] = number, parcel.entries

    def settle(self, leaving: int = 0) -> None:
        """Record what has been accepted, and wait until no more than `leaving` parcels are under way."""
        stalled = stopping = self._clock.steady()
        while True:
            for future in [future for future in self._flying if future.done()]:
                self._record(*self._flying.pop(future), refusals=future.result())
                stalled = stopping = self._clock.steady()
            if len(self._flying) <= leaving:
                return
            now = self._clock.steady()
            if not self._stop.is_set():
                stopping = now
            if now - stopping > STOP_SECONDS or (self._problem and not self._follow and now - stalled > RETRY_SECONDS):
                raise Failure(f"{self._problem or f'{self._report.destination} does not answer.'} {NOTHING_LOST}")
            wait(self._flying, timeout=0.25, return_when=FIRST_COMPLETED)

    def close(self) -> None:
        self._closed.set()

    def _record(self, number: int, entries: int, refusals: list[str]) -> None:
        self._state.accepted(number)
        self._report.entries += entries - len(refusals)
        self._report.refused += len(refusals)
        if refusals:
            self._progress.warn(f"{len(refusals)} of {entries} entries were refused: {refusals[0]}")

    def _deliver(self, parcel: Parcel) -> list[str]:
        """Has no time limit of its own: `settle` decides when to give up."""
        began = self._clock.steady()

        def again(problem: Exception) -> bool:
            if self._closed.is_set() or not isinstance(problem, Failure):
                return False
            # A follower that once worked outlasts even a withdrawn permission. One that never did is set up wrong.
            transient = is_transient(problem) or is_transient(problem.__cause__ or problem)
            if not (transient or (self._follow and self._report.entries)):
                return False
            self._problem = problem
            if (now := self._clock.steady()) > max(began + QUIET_SECONDS, self._next_warning):
                self._next_warning = now + SECONDS_BETWEEN_WARNINGS
                self._progress.warn(f"{problem} Trying again.")
            return True

        def attempt() -> list[str]:
            if self._closed.is_set():
                raise Failure("Shipping has ended.")
            return self._sink.send(parcel)

        try:
            refusals = retry(attempt, timeout=inf, clock=self._clock, again=again, longest_pause=LONGEST_PAUSE)
        except Failure as problem:
            raise Failure(f"{problem} {NOTHING_LOST}") from problem
        self._problem = None
        return refusals
