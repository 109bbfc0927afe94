"""Reads the archive in order of time, holding only the objects that overlap."""

import gzip
import zlib
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby
from math import ceil

import msgspec
from msgspec import Struct

from composerkit.core.data.versioned import require_known
from composerkit.core.errors import Failure, Refusal
from composerkit.core.threads import background, run_all
from composerkit.core.waiting import Clock
from composerkit.logs.archive.store import ANY_RUN, FORMAT, SEGMENT, Archive, folder_of, run_tag
from composerkit.logs.query import ORDER, LogEntry, Query, has_labels
from composerkit.logs.records import SEVERITIES, LogRecord

READ_AHEAD = 16
POLL_SECONDS = 1.0
# On Cloud Storage each page of a listing is paid for, so a follower slows down while nothing comes.
FIRST_PAUSE, LONGEST_PAUSE = 2.0, 15.0
PAGE, PAGES_A_PAUSE = 1000, 2.5  # a poll of more pages makes the pause longer in proportion
SWEEP_SECONDS = 900.0  # between looks at yesterday, where a shipper's batch lands after an outage
SKEW = timedelta(minutes=5)  # between this clock and a shipper's
MARGIN = timedelta(days=1)  # between an entry's time and the day in its object's name


class Segment(Struct, order=True):
    first: int
    last: int
    name: str


class StoredPiece(Struct):
    format: int
    log: str = ""
    labels: dict[str, str] = {}
    entries: msgspec.Raw = msgspec.Raw(b"[]")


class ArchiveReader:
    def __init__(self, archive: Archive, query: Query, clock: Clock) -> None:
        self._archive, self._query, self._clock = archive, query, clock
        self._listed: dict[str, set[str]] = {}  # by day
        self._matches = 0

    def read(self) -> Iterator[LogEntry]:
        days, since = self._archive.days(), self._query.since
        days = [day for day in days if not since or day >= self._first_day(since.timestamp())]
        return iter(self._newest(days, self._query.limit)) if self._query.limit else self._merged(self._new_in(days))

    def follow(self) -> Iterator[Iterator[LogEntry]]:
        """After `read`: what has arrived since, poll by poll."""
        swept, pause = self._clock.steady(), FIRST_PAUSE
        while True:
            began, now, matches = self._clock.steady(), self._clock.now(), self._matches
            days = {str((now + shift).date()) for shift in (-SKEW, SKEW)}
            if began - swept >= SWEEP_SECONDS:
                swept = began
                days.add(str((now - MARGIN).date()))
            segments = self._new_in(sorted(days))
            cost = self._clock.steady() - began
            yield self._merged(segments)
            if self._archive.on_gcs:
                pause = min(1.5 * pause, LONGEST_PAUSE) if self._matches == matches else FIRST_PAUSE
                pages = sum(ceil(len(self._listed[day]) / PAGE) or 2 for day in days)  # gcsfs asks twice for nothing
                self._clock.sleep(pause * max(1, pages / PAGES_A_PAUSE))
            else:
                self._clock.sleep(max(POLL_SECONDS, 5 * cost))

    def _first_day(self, time: float) -> str:
        """Of those that may hold entries from this time on. A follower needs to know what yesterday holds."""
        return str((datetime.fromtimestamp(min(max(time, 0), self._clock.now().timestamp()), UTC) - MARGIN).date())

    def _new_in(self, days: Sequence[str]) -> list[Segment]:
        query, new = self._query, set[str]()
        find = partial(self._archive.find, folder=folder_of(query.dag) if query.dag else None)
        for day, names in zip(days, map(set, run_all(find, days, READ_AHEAD)), strict=True):
            new |= names - self._listed.get(day, set())
            self._listed[day] = names
        stale = self._first_day(float("inf"))
        self._listed = {day: names for day, names in self._listed.items() if day >= stale}
        return [
            Segment(int(found[1]), int(found[2]), name)
            for name in new
            if (found := SEGMENT.fullmatch(name))
            and (not query.since or int(found[2]) >= query.since.timestamp())
            and (not query.until or int(found[1]) <= query.until.timestamp())
            and (not query.run or found[3] == ANY_RUN or run_tag(query.run) in found[3])
            and (not found[4] or int(found[4]) >= SEVERITIES.index(query.severity))
        ]

    def _merged(self, segments: list[Segment]) -> Iterator[LogEntry]:
        held: list[LogEntry] = []
        sort_at = 0
        for segment, entries in self._opened(sorted(segments)):
            if len(held) > sort_at:
                held = _in_order(held)
                ready = bisect_left(held, float(segment.first), key=lambda entry: entry.timestamp.timestamp())
                yield from held[:ready]
                del held[:ready]
                sort_at = 2 * len(held)  # or objects that all overlap would be sorted over and over
            held += entries
        yield from _in_order(held)

    def _newest(self, days: list[str], limit: int) -> list[LogEntry]:
        """Lists a few days at a time, from the last, until no earlier one can hold anything newer."""
        kept: list[LogEntry] = []
        horizon, step = float("-inf"), 2

        def trim() -> None:
            nonlocal kept, horizon
            if len(kept := _in_order(kept)[-limit:]) == limit:
                horizon = kept[0].timestamp.timestamp()

        while days:
            segments = [segment for segment in self._new_in(days[-step:]) if segment.last >= horizon]
            for segment, entries in self._opened(sorted(segments, key=lambda segment: -segment.last)):
                if segment.last < horizon:
                    break
                kept += entries
                if len(kept) >= 2 * limit:
                    trim()
            trim()
            days, step = [day for day in days[:-step] if day >= self._first_day(horizon)], 2 * step
        return kept

    def _opened(self, segments: list[Segment]) -> Iterator[tuple[Segment, list[LogEntry]]]:
        ahead: deque[Future[bytes | None]] = deque()
        at_once = READ_AHEAD if self._archive.on_gcs else 2
        for index, segment in enumerate(segments):
            for coming in segments[index + len(ahead) : index + at_once]:
                ahead.append(background(self._archive.read, coming.name))
            try:
                entries = list(self._matching(gzip.decompress(ahead.popleft().result() or b"").splitlines()))
            except (OSError, EOFError, zlib.error, msgspec.DecodeError) as problem:
                where = f"{self._archive.url}/{segment.name}"
                raise Failure(f"{where} is damaged ({problem}). Remove it to read the rest.") from problem
            self._matches += len(entries)
            yield segment, entries

    def _matching(self, lines: Iterable[bytes]) -> Iterator[LogEntry]:
        labels, logs, matches = self._query.labels, self._query.logs, self._query.matcher()
        for raw in lines:
            line = msgspec.json.decode(raw, type=StoredPiece)
            require_known(self._archive.url, line.format, FORMAT, Refusal)
            if has_labels(line.labels, labels) and (not logs or line.log in logs):
                for it in msgspec.json.decode(line.entries, type=list[LogRecord]):
                    if matches(it.severity, it.timestamp, it.text_payload):
                        yield LogEntry(
                            _in_utc(it.timestamp),
                            it.severity,
                            line.log,
                            line.labels | it.labels,
                            it.text_payload,
                            it.insert_id,
                            split=it.split,
                        )


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC)
    except OverflowError:  # within hours of the calendar's first or last day
        return moment.replace(tzinfo=UTC)


def _in_order(entries: list[LogEntry]) -> list[LogEntry]:
    """Each once: a folder that was shipped again from the start is in the archive twice."""
    return [next(same) for _, same in groupby(sorted(entries, key=ORDER), ORDER)]
