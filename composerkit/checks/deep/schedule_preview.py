"""What a DAG's schedule has in store, with the surprises named."""

from datetime import UTC, datetime, timedelta

from msgspec import Struct

from composerkit.checks.dags.cron import parse_cron
from composerkit.checks.deep.child.clock_changes import ClockChange, clock_changes, zone_named
from composerkit.checks.deep.records import ImportedDag, PreviewedRun, PreviewRequest


class PlannedRun(Struct, frozen=True):
    utc: datetime
    local: datetime  # in the DAG's time zone
    interval_start: datetime | None
    interval_end: datetime | None
    note: str | None = None


class SchedulePreview(Struct, frozen=True, kw_only=True):
    dag_id: str
    file: str
    schedule: str
    timetable: str
    time_zone: str
    catchup: bool
    runs: list[PlannedRun]
    at_once: list[PlannedRun]  # already due, so they start as soon as the DAG is unpaused
    clock_changes: list[PlannedRun]  # in the next twelve months, the runs that one moves


def preview_of(dag: ImportedDag, file: str, request: PreviewRequest) -> SchedulePreview:
    zone = zone_named(dag.zone) or UTC
    changes = clock_changes(dag.zone, request.after.date())
    cron = parse_cron(dag.schedule)

    def clash(run: PreviewedRun) -> str | None:
        near = (change for change in changes if _is_moved_by(change, run))
        return next((cron.clash_with(change) for change in near if cron), None)

    def planned(run: PreviewedRun, note: str | None = None) -> PlannedRun:
        local = run.at.astimezone(zone)
        for change in changes:
            if not note and change.first.date() == local.date():
                note = f"clocks go {'forward' if change.forward else 'back'}" + (f": {c}" if (c := clash(run)) else "")
        start, end = (bound and bound.astimezone(UTC) for bound in (run.interval_start, run.interval_end))
        return PlannedRun(run.at.astimezone(UTC), local, start, end, note)

    due, why = _already_due(dag, request)
    return SchedulePreview(
        dag_id=dag.dag_id,
        file=file,
        schedule=dag.schedule,
        timetable=dag.timetable,
        time_zone=dag.zone,
        catchup=dag.catchup,
        runs=[planned(run) for run in dag.preview.runs],
        at_once=[planned(run, why) for run in due],
        clock_changes=[planned(run) for run in dag.preview.near_clock_changes if clash(run)],
    )


def _is_moved_by(change: ClockChange, run: PreviewedRun) -> bool:
    shift = change.end - change.first
    return change.at - (timedelta() if change.forward else shift) <= run.at < change.at + shift


def _already_due(dag: ImportedDag, request: PreviewRequest) -> tuple[list[PreviewedRun], str]:
    preview = dag.preview
    if request.paused_since and dag.catchup:
        over = "over " if preview.missed_more else ""
        return preview.last_missed, f"starts on unpause: catchup makes up {over}{preview.missed:,} missed"
    if request.paused_since:
        return preview.last_missed[-1:], "starts on unpause, although catchup is off"
    now = datetime.now(UTC)
    is_from_now = abs(now - request.after) < timedelta(hours=1)
    due = [preview.first] if is_from_now and preview.first and preview.first.at <= now else []
    why = "starts at once if it has not run"
    return due, f"{why}, as does each one since" if dag.catchup else why
