"""The run that a description renders for."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from airflow.timetables.base import DataInterval, TimeRestriction

from ...previews import next_run
from ...versions import IS_AIRFLOW_2
from ..templates.runs import Run, runs_of


@dataclass(frozen=True)
class _Run(Run):
    old_names: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def date_texts(self) -> dict[str, Any]:
        return Run(self.kind, self.after, self.date).date_texts | self.old_names


def described_run(dag: Any, scheduled: Any) -> Run:
    """It starts at the same time whether or not the timetable has data intervals, so that other dates show."""
    run, timetable = runs_of(scheduled)[0], scheduled.timetable
    if run.kind == "scheduled" and run.date != run.after and _has_intervals(timetable):
        before = tuple(timetable.infer_manual_data_interval(run_after=run.date))
        run = Run("scheduled", before[1], before[0], before)
    return _Run(run.kind, run.after, run.date, run.interval, _old_names(dag.timetable, run) if IS_AIRFLOW_2 else {})


def _has_intervals(timetable: Any) -> bool:
    return any(kind.__name__ == "_DataIntervalTimetable" for kind in type(timetable).__mro__)


def _old_names(timetable: Any, run: Run) -> dict[str, Any]:
    """With their real values, so that whatever replaces one can be compared with it."""
    dates = {"prev": run.date, "next": run.date}
    if run.kind != "manual":
        last = type("Last", (), {"data_interval": DataInterval(*run.interval)})
        following = next_run(timetable, last, TimeRestriction(None, None, catchup=True))
        dates["prev"] = timetable._get_prev(run.date) if _has_intervals(timetable) else None
        dates["next"] = following and following.logical_date
    names = {}
    for side, date in dates.items():
        names[f"{side}_execution_date"] = date
        names[f"{side}_ds"] = date and date.strftime("%Y-%m-%d")
        names[f"{side}_ds_nodash"] = date and date.strftime("%Y%m%d")
    return names
