"""Who may restart now. The nodes of one role are two halves, and only one half is down at a time."""

import random

from composerkit.core.errors import Failure
from composerkit.worker.nodes.reports import BUSY_HEARTBEAT, SILENT_AFTER, Reporter, read_reports

_SPREAD = 12  # intervals, over which nodes that cannot agree on turns spread their restarts
_LONGEST_PAUSE = 60  # seconds between looks


class Turns:
    def __init__(self, reporter: Reporter, interval: float) -> None:
        self._reporter, self._interval, self._clock = reporter, interval, reporter.clock
        self._since: float | None = None
        self._next_look = self._by_chance = 0.0

    def take(self) -> bool:
        """Ask after each poll. A node claims its turn before it looks, so of two that race, one sees the other."""
        now = self._clock.steady()
        if self._since is None:
            self._since, self._next_look = now, now
            self._by_chance = now + random.uniform(0, _SPREAD * self._interval)
        if now < self._next_look:
            return False
        self._next_look = now + min((now - self._since) / 10, _LONGEST_PAUSE)
        try:
            if self._reporter.report.state != "restarting" and self._look()[1]:
                return False
            self._reporter.update(state="restarting")
            goes_first, others_down = self._look()
        except Failure:
            return False
        if others_down and not goes_first:
            self._reporter.update(state="running")
        return not others_down and (self._reporter.is_heard or now >= self._by_chance)

    def end(self) -> None:
        self._since = None

    def _look(self) -> tuple[bool, bool]:
        """Whether this node is of the first half, and whether a node of the other half is restarting."""
        own, now = self._reporter, self._clock.now()
        down = {own.object: False}
        for heard in read_reports(own.store):
            report, age = heard.report, (now - heard.time).total_seconds()
            if report.role == own.report.role and report.state != "stopped" and age <= SILENT_AFTER:
                down[heard.stored.name] = report.state == "restarting" and age < 3 * BUSY_HEARTBEAT
        names = sorted(down)
        first, second = names[: len(names) // 2], names[len(names) // 2 :]
        goes_first = own.object in first
        return goes_first, any(down[name] for name in (second if goes_first else first))
