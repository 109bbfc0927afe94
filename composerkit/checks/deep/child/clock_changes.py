"""The local times that a change of the clocks skips or repeats."""

from datetime import date, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

UTC = timezone.utc  # noqa: UP017 (Airflow may run on Python 3.10)
_STEP = timedelta(minutes=15)


class ClockChange(NamedTuple):
    at: datetime  # in UTC
    first: datetime  # the wall-clock times from `first` up to, but not including, `end`
    end: datetime
    forward: bool  # which skips them; going back repeats them


def zone_named(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


@cache
def clock_changes(zone_name: str, start: date) -> list[ClockChange]:
    if (zone := zone_named(zone_name)) is None:
        return []

    def offset(instant: datetime) -> timedelta:
        return instant.astimezone(zone).utcoffset() or timedelta()

    changes = []
    for number in range(366):
        at = datetime(start.year, start.month, start.day, tzinfo=UTC) + timedelta(days=number)
        before, after = offset(at), offset(at + timedelta(days=1))
        if before != after:
            while offset(at) == before:
                at += _STEP
            first, end = sorted((at + shift).replace(tzinfo=None) for shift in (before, after))
            changes.append(ClockChange(at, first, end, after > before))
    return changes
