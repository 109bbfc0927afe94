"""One deploy at a time. The holder keeps the journal moving; a successor takes over once it has stood still."""

import threading
from contextlib import suppress

from msgspec.structs import replace

from composerkit.core.errors import Failure, Refusal
from composerkit.core.progress import Progress
from composerkit.core.waiting import polls
from composerkit.core.wording import utc
from composerkit.releases.formats.state import Actor, EntryKind, Release, State
from composerkit.releases.journal import Head, Journal, Overtaken

RENEW_SECONDS = 5.0
HOLD_SECONDS = 20.0  # shorter than the next, so that a holder's last writes land before a successor lists
TAKEOVER_SECONDS = 24.0


class LeaseLost(Failure):
    def __init__(self) -> None:
        super().__init__(
            f"This deploy could not reach the bucket for {HOLD_SECONDS:.0f} seconds, so it stopped, because another "
            "deploy may have taken over. Run it again; `composerkit status` shows what it left."
        )


class Lease:
    """Held from a `begin` entry until `end`. `check` is the guard of every write in between."""

    def __init__(self, journal: Journal, begun: Head, actor: Actor) -> None:
        self._journal, self._head, self._actor = journal, begun, actor
        self._mutex = threading.Lock()
        self._over = threading.Event()
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def check(self) -> None:
        if self._over.is_set() or self._head.seen.age() > HOLD_SECONDS:
            self._over.set()
            raise LeaseLost

    def end(self, kind: EntryKind, state: State, release: Release | None = None, needs: tuple[str, ...] = ()) -> Head:
        with self._mutex:
            try:
                return self._append(kind, replace(state, deploying=None), release, needs)
            finally:
                self._over.set()

    def give_up(self) -> None:
        """Spare the next deploy the wait. The release stays unfinished, so that its files are still accounted for."""
        with suppress(Failure):
            self.end("abort", self._head.state)

    def _append(
        self, kind: EntryKind, state: State, release: Release | None = None, needs: tuple[str, ...] = ()
    ) -> Head:
        self.check()
        owner = self._head.state.deploying
        try:
            self._head = self._journal.append(
                self._head, kind, state, self._actor, owner=owner, release=release, needs=needs, guard=self.check
            )
        except Overtaken:
            self._over.set()
            raise LeaseLost from None
        return self._head

    def _keep_renewing(self) -> None:
        while not self._journal.clock.wait(self._over, RENEW_SECONDS):
            with self._mutex, suppress(Failure, OSError):  # `check` stops the deploy if this keeps failing
                self._append("renew", self._head.state)


def wait_turn(journal: Journal, head: Head, timeout: float, progress: Progress) -> Head:
    """The head once no deploy is running, or once the running one has died."""
    announced, still_since = None, journal.clock.steady()
    for count, _ in enumerate(
        polls("Waiting", timeout=timeout, clock=journal.clock, first_pause=0.02, longest_pause=1)
    ):
        if count:
            previous, head = head, journal.head()
            if head.number != previous.number:
                still_since = journal.clock.steady()
        if not (running := head.state.running):
            return head
        if head.seen.steady - still_since >= TAKEOVER_SECONDS:
            progress.note(f"Release {running.number} stopped without finishing, so this deploy takes over.")
            return replace(head, state=replace(head.state, deploying=None))
        if running.number != announced and timeout > 0:
            announced = running.number
            progress.note(f"Waiting: {_describe(running)} is running.")
    assert running
    raise Refusal(f"{_describe(running)} is still running. Try again later, or wait longer with --wait SECONDS.")


def _describe(release: Release) -> str:
    return f"a {release.kind} of {release.owner}, started by {release.actor} at {utc(release.time)},"
