"""A DAG's schedule and runs, from Airflow's own timetables."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice, takewhile
from typing import Any

from airflow.timetables.base import TimeRestriction

try:
    from airflow.sdk.timezone import coerce_datetime
except ImportError:
    from airflow.utils.timezone import coerce_datetime

from .clock_changes import clock_changes

_LOOK_BACK = [timedelta(hours=1), *(timedelta(days=days) for days in (1, 3, 15, 63, 190, 740))]
_AROUND_A_CHANGE = timedelta(hours=2)
_MOST_STEPS = 20_000
_MOST_COUNTED = 1000  # each step of a timetable takes about half a millisecond
_REGULAR = ("CronDataIntervalTimetable", "CronTriggerTimetable", "DeltaDataIntervalTimetable", "DeltaTriggerTimetable")
_MOST_REGULAR, _MOST_IRREGULAR = 50, 2_100  # runs listed for a period; a week has 2,016 at five minutes apart


def describe_dag(dag: Any, scheduled: Any, preview: dict[str, Any] | None) -> dict[str, Any]:
    timetable = scheduled.timetable
    delta = getattr(timetable, "_delta", None)
    start = dag.start_date or dag.default_args.get("start_date")
    zone = getattr(timetable, "_timezone", None) or dag.timezone
    described = {
        "dag_id": dag.dag_id,
        "timetable": type(timetable).__name__,
        "summary": str(getattr(timetable, "_expression", None) or timetable.summary),
        "seconds": delta.total_seconds() if isinstance(delta, timedelta) else None,
        "start": coerce_datetime(start).in_timezone(dag.timezone).isoformat() if isinstance(start, datetime) else None,
        "start_zone": _name(dag.timezone),
        "zone": _name(zone),
        "catchup": bool(dag.catchup),
    }
    if preview and described["timetable"] != "ContinuousTimetable":
        described["preview"] = _preview(_Runs(scheduled), described["zone"], preview, catchup=described["catchup"])
    return described


def _name(zone: Any) -> str:
    return str(getattr(zone, "name", None) or zone)


def _preview(runs: "_Runs", zone: str, wanted: dict[str, Any], *, catchup: bool) -> dict[str, Any]:
    after, paused, until = (
        coerce_datetime(datetime.fromisoformat(text.replace("Z", "+00:00")))
        for text in (wanted[key] or wanted["after"] for key in ("after", "paused_since", "until"))
    )
    missed = len(list(islice(runs.between(paused, after), _MOST_COUNTED + 1))) if catchup and paused < after else 0
    changes = [coerce_datetime(change.at) for change in clock_changes(zone, after.date())]
    around = (islice(runs.between(at - _AROUND_A_CHANGE, at + _AROUND_A_CHANGE), 8) for at in changes)
    first = runs.first
    return {
        "runs": [_run(info) for info in islice(runs.after(after), wanted["count"])],
        "first": _run(first) if first else None,
        "missed": min(missed, _MOST_COUNTED),
        "missed_more": missed > _MOST_COUNTED,
        "last_missed": [_run(info) for info in runs.last(wanted["count"], paused, after)] if paused < after else [],
        "near_clock_changes": [_run(info) for infos in around for info in infos],
        "period": runs.period(after, until) if after < until else {},
    }


def _run(info: Any) -> dict[str, str | None]:
    start, end = (bound.isoformat() for bound in info.data_interval) if info.data_interval else (None, None)
    return {"at": info.run_after.isoformat(), "interval_start": start, "interval_end": end}


class _Runs:
    def __init__(self, dag: Any) -> None:
        self._timetable = dag.timetable
        self._limits = dag._time_restriction
        self.first = next_run(self._timetable, None, self._limits)  # what an environment with no history starts with

    def between(self, first: Any, last: Any) -> Iterator[Any]:
        return takewhile(lambda info: info.run_after <= last, self.after(first))

    def last(self, count: int, since: Any, until: Any) -> list[Any]:
        """The last runs of a time that may hold too many to step through."""
        for start in [*(until - span for span in _LOOK_BACK if until - span > since), since]:
            if len(found := list(self.between(start, until))) >= count:
                break
        return found[-count:]

    def period(self, first: Any, last: Any) -> dict[str, Any]:
        ends = self._limits.latest is not None and self._limits.latest <= last
        is_regular = type(self._timetable).__name__ in _REGULAR and not ends
        most = _MOST_REGULAR if is_regular else _MOST_IRREGULAR
        starts = [info.run_after.isoformat() for info in islice(self.between(first, last), most)]
        return {"starts": starts, "is_whole": len(starts) < most, "is_regular": is_regular}

    def after(self, moment: Any) -> Iterator[Any]:
        """A timetable only steps forward, and an interval's run comes at its end, so start far enough back."""
        start = self._limits.earliest
        for span in _LOOK_BACK:
            earliest = self._in_step(moment - span)
            at_the_start = start is not None and start >= earliest
            limits = TimeRestriction(start if at_the_start else earliest, self._limits.latest, catchup=True)
            info = next_run(self._timetable, None, limits)
            if at_the_start or (info and info.run_after <= moment):
                break
        for _ in range(_MOST_STEPS):
            if info is None:
                return
            if info.run_after > moment:
                yield info
            info = next_run(self._timetable, info, limits)

    def _in_step(self, moment: Any) -> Any:
        """Runs at a fixed distance count from the first one."""
        if type(self._timetable).__name__ == "OnceTimetable":
            return self._limits.earliest or moment
        delta = getattr(self._timetable, "_delta", None)
        if not (delta and self.first):
            return moment
        anchor = self.first.data_interval.start
        if not isinstance(delta, timedelta):
            return anchor  # months have no fixed length, and are few enough to step through
        step = delta.total_seconds()
        return anchor + timedelta(seconds=(moment.timestamp() - anchor.timestamp()) // step * step)


def in_utc(moment: datetime) -> Any:
    """As the kind of date that timetables and templates work with."""
    return coerce_datetime(moment).in_timezone("UTC")


def next_run(timetable: Any, last: Any, limits: Any) -> Any:
    if hasattr(timetable, "next_dagrun_info_v2"):
        return timetable.next_dagrun_info_v2(last_dagrun_info=last, restriction=limits)
    interval = last.data_interval if last else None
    return timetable.next_dagrun_info(last_automated_data_interval=interval, restriction=limits)
