"""What a reader asks for, and what it gets."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.errors import WrongUsage
from composerkit.logs.paths import COMPONENTS
from composerkit.logs.records import SEVERITIES, Split

ORDER = attrgetter("timestamp", "id")  # of entries; also what makes two of them the same one
_AGE = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw])")
_DATED_RUN = re.compile(r"[a-z_]+__(\d{4}-\d\d-\d\dT[\d:.]+[+-]\d\d:\d\d)")
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class LogEntry(Struct, gc=False, omit_defaults=True):
    timestamp: datetime
    severity: str
    log: str
    labels: dict[str, str]
    text: str
    id: str
    payload: dict[str, Any] | None = None  # of a structured entry, such as an audit entry
    split: Split | None = None


class Query(Struct, frozen=True, kw_only=True):
    dag: str | None = None
    task: str | None = None
    run: str | None = None
    attempt: int | None = None
    map_index: int | None = None
    component: str | None = None
    severity: str = "DEFAULT"  # this one or worse
    since: datetime | None = None
    until: datetime | None = None
    text: str | None = None  # in any letter case
    limit: int | None = None  # the newest so many

    @property
    def labels(self) -> dict[str, str]:
        wanted = {
            "workflow": self.dag,
            "task-id": self.task,
            "run-id": self.run,
            "try-number": self.attempt,
            "map-index": self.map_index,
        }
        return {name: str(value) for name, value in wanted.items() if value is not None}

    @property
    def span(self) -> timedelta:
        """How far back Cloud Logging is searched without `since`."""
        return timedelta(days=30 if self.labels else 1)

    @property
    def logs(self) -> tuple[str, ...]:
        return COMPONENTS[self.component] if self.component else ()

    @property
    def severities(self) -> tuple[str, ...]:
        return SEVERITIES[SEVERITIES.index(self.severity) :]

    def matcher(self) -> Callable[[str, datetime, str], bool]:
        """Tests an entry's severity, time and text, where no service does."""
        severities, since, until, wanted = self.severities, self.since, self.until, (self.text or "").casefold()
        return lambda severity, time, text: (
            severity in severities
            and (not since or time >= since)
            and (not until or time <= until)
            and (not wanted or wanted in text.casefold())
        )


def execution_date(run: str) -> str | None:
    """Part of each run id that Airflow makes up itself. Composer's Airflow 2 and old log paths give only this."""
    found = _DATED_RUN.fullmatch(run)
    return found[1] if found else None


def has_labels(labels: dict[str, str], wanted: dict[str, str]) -> bool:
    """Letter case counts, since Airflow's ids differ by it."""
    return all(
        labels[name] == value
        if name in labels
        else name == "run-id" and labels.get("execution-date", "") == execution_date(value)
        for name, value in wanted.items()
    )


def query_from(ids: Query, *, since: str | None, until: str | None, severity: str | None, text: str | None) -> Query:
    """Completes a query with what a user typed."""
    if not all(value.isprintable() for value in (ids.dag, ids.task, ids.run) if value):
        raise WrongUsage("An id holds a character that cannot be printed.")
    if text:
        text = text.encode(errors="surrogateescape").decode(errors="backslashreplace")  # as shipped
    query = replace(ids, since=_time(since), until=_time(until), severity=(severity or "default").upper(), text=text)
    if query.since and query.until and query.since > query.until:
        raise WrongUsage(f"--since {since} is later than --until {until}.")
    return query


def _time(text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        if age := _AGE.fullmatch(text):
            time = datetime.now(UTC) - timedelta(seconds=float(age[1]) * _SECONDS[age[2]])
        else:
            time = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise WrongUsage(f"`{text}` is not a time. Give an age such as 15m, 2h or 7d, or 2027-01-02T09:30.") from None
    return min(max(time if time.tzinfo else time.replace(tzinfo=UTC), _EARLIEST), _LATEST)


def rejoined(entries: Iterable[LogEntry]) -> Iterator[LogEntry]:
    """Puts the parts of a split entry together again."""
    held: LogEntry | None = None
    texts: list[str] = []
    following = ("", 0)
    for entry in entries:
        split, entry.split = entry.split, None
        if held and split and (split.uid, split.index) == following:
            texts.append(entry.text)
        else:
            if held:
                held.text = "".join(texts)
                yield held
            held, texts = entry, [entry.text]
        following = (split.uid, split.index + 1) if split else (entry.id, 1)
    if held:
        held.text = "".join(texts)
        yield held
