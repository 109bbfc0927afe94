"""Each DAG's next runs, and a chart of the hours in which runs start."""

import sys
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby

from composerkit.checks.deep.schedule_hours import PERIOD, RunsByHour
from composerkit.checks.deep.schedule_preview import PlannedRun, SchedulePreview
from composerkit.cli.output import say, show_table
from composerkit.cli.style import Styled, width_of
from composerkit.core.wording import some

_LONGEST_BAR = 40
_NO_RUN = "no run is planned"


def show_runs(dags: list[SchedulePreview]) -> None:
    """A terminal is too narrow for the table, in which each row names its DAG for grep."""
    if not width_of(sys.stdout):
        header = "DAG", "Schedule", "UTC", "Local", "Covers (UTC)", "Note"
        show_table(header, [row for dag in dags for row in _rows(dag)])
        return
    say(f"  {'UTC':<18}{'LOCAL':<17}COVERS (UTC)", color="bold")
    for dag in dags:
        runs = _runs(dag)
        say(Styled(dag.dag_id, "bold"), f"  {dag.schedule}", Styled("" if runs else f"  ({_NO_RUN})", "dim"))
        for run in runs:
            local = f"{_local(dag, run):%a %H:%M %Z}"
            say(f"  {run.utc:%Y-%m-%d %H:%M}  {local:<15}  ", Styled(_covers(run), "dim"), wrap=False)
            if run.note:
                say(f"    {run.note}", color="yellow")


def show_chart(chart: RunsByHour) -> None:
    """The bars show each hour's busiest day, since runs on different days do not pile up."""
    period = f"the {PERIOD.days} days after {chart.start:%Y-%m-%d %H:%M} UTC"
    say()
    if peak := max(hour.most_in_a_day for hour in chart.hours):
        say(f"Runs that start in each hour, in {period}", color="bold")
        show_table(("hour (UTC)", "DAGs", "runs", "on the busiest day"), _bars(chart, peak))
        say("This counts paused DAGs too, and leaves out runs that are already due.")
    elif not chart.not_counted:
        say(f"No run is scheduled in {period}.")
    if peak and chart.without_runs:
        say(f"No scheduled run in these days: {some(chart.without_runs, 5)}.")
    if names := chart.not_counted:
        say(f"Not in the chart: {some(names)}, whose runs could not be counted.", color="yellow")


def _bars(chart: RunsByHour, peak: int) -> list[Sequence[object]]:
    block = "█" if (sys.stdout.encoding or "").lower() == "utf-8" else "#"
    rows: list[Sequence[object]] = []
    for has_runs, group in groupby(chart.hours, lambda hour: hour.runs > 0):
        hours = list(group)
        if not has_runs:
            span = f"{hours[0].hour:02}:00-{hours[-1].hour:02}:59"
            rows.append([Styled(text, "dim") for text in (span, "0", "0", "0")])
            continue
        for hour in hours:
            length = max(1, round(hour.most_in_a_day * min(3, _LONGEST_BAR / peak)))
            bar = Styled(f"{block * length} {hour.most_in_a_day:,}", "cyan")
            rows.append((f"{hour.hour:02}:00-{hour.hour:02}:59", f"{len(hour.dags):,}", f"{hour.runs:,}", bar))
    return rows


def _runs(dag: SchedulePreview) -> list[PlannedRun]:
    runs = {run.utc: run for run in (*dag.clock_changes, *dag.runs, *dag.at_once)}
    return [runs[at] for at in sorted(runs)]


def _rows(dag: SchedulePreview) -> list[tuple[str, ...]]:
    cells = [
        (f"{run.utc:%Y-%m-%d %H:%M}", f"{_local(dag, run):%a %Y-%m-%d %H:%M %Z}", _covers(run), run.note or "")
        for run in _runs(dag)
    ]
    return [(dag.dag_id, dag.schedule, *each) for each in cells or [("-", "-", "-", _NO_RUN)]]


def _local(dag: SchedulePreview, run: PlannedRun) -> datetime:
    return run.utc.astimezone() if dag.time_zone == "UTC" else run.local


def _covers(run: PlannedRun) -> str:
    if run.interval_start is None or run.interval_start == run.interval_end:
        return "no interval"
    return f"{run.interval_start:%Y-%m-%d %H:%M} to {run.interval_end:%Y-%m-%d %H:%M}"
