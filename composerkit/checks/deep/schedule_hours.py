"""How many runs start in each hour of the day, over all DAGs."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import cache

from msgspec import Struct

from composerkit.checks.dags.cron import Cron, parse_cron
from composerkit.checks.deep.child.clock_changes import zone_named
from composerkit.checks.deep.records import ImportedDag

PERIOD = timedelta(days=7)  # so that a weekly run counts once
_HOUR = timedelta(hours=1)


class Hour(Struct, frozen=True):
    hour: int  # of the day, in UTC
    runs: int  # in the whole period
    most_in_a_day: int
    dags: list[str]


class RunsByHour(Struct, frozen=True):
    """Of the runs after `start`, up to and including `end`, with every DAG unpaused."""

    start: datetime
    end: datetime
    hours: list[Hour]
    without_runs: list[str]  # such as those that only a person or an asset starts
    not_counted: list[str]  # continuous ones, and those with too many runs to list and no rule to count them by


def runs_by_hour(dags: Sequence[ImportedDag], start: datetime) -> RunsByHour:
    start = start.astimezone(UTC)
    counts = {dag.dag_id: _starts(dag, start + PERIOD) for dag in dags}
    total: Counter[datetime] = Counter()
    names: list[list[str]] = [[] for _ in range(24)]
    for dag_id, starts in counts.items():
        total.update(starts)
        for hour in {at.hour for at in starts or ()}:
            names[hour].append(dag_id)
    days = [[runs for at, runs in total.items() if at.hour == hour] for hour in range(24)]
    return RunsByHour(
        start,
        start + PERIOD,
        [Hour(hour, sum(runs), max(runs, default=0), names[hour]) for hour, runs in enumerate(days)],
        without_runs=[dag_id for dag_id, starts in counts.items() if starts == Counter()],
        not_counted=[dag_id for dag_id, starts in counts.items() if starts is None],
    )


def _starts(dag: ImportedDag, end: datetime) -> Counter[datetime] | None:
    """By the hour in which they start. Airflow lists the first runs, and those of a frequent schedule are counted."""
    if dag.timetable == "ContinuousTimetable":
        return None
    period = dag.preview.period
    listed = [at.astimezone(UTC) for at in period.starts]
    if period.is_whole:
        return Counter(map(_hour_of, listed))
    rule = timedelta(seconds=dag.seconds) if dag.seconds else parse_cron(dag.schedule)
    return _counted(rule, dag.zone, listed[0], end) if rule and period.is_regular else None


@cache
def _counted(rule: Cron | timedelta, zone: str, first: datetime, end: datetime) -> Counter[datetime]:
    starts: Counter[datetime] = Counter()
    hour = _hour_of(first)
    while hour <= end:
        low, high = max(hour, first), min(hour + _HOUR - timedelta.resolution, end)
        if isinstance(rule, timedelta):
            starts[hour] = (high - first) // rule - (low - timedelta.resolution - first) // rule
        else:
            wall_clock = low.astimezone(zone_named(zone) or UTC).replace(tzinfo=None)
            starts[hour] = rule.count(wall_clock, wall_clock + (high - low))
        hour += _HOUR
    return +starts


def _hour_of(at: datetime) -> datetime:
    return at.replace(minute=0, second=0, microsecond=0)
