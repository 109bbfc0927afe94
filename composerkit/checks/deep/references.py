"""What tasks name in other DAGs, judged once every file is loaded. Each is a warning: DAGs also come from elsewhere."""

import re
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache

from msgspec import Struct

from composerkit.catalog.images import MONITORING_DAG_ID
from composerkit.checks.dags.cron import Cron, parse_cron
from composerkit.checks.dags.discovery import Files
from composerkit.checks.dags.inventory import schedule_text
from composerkit.checks.dags.program import Program
from composerkit.checks.deep.child.clock_changes import zone_named
from composerkit.checks.deep.child.rehearsal.names import did_you_mean
from composerkit.checks.deep.records import Fault, ImportedDag, LoadedFile, Reference

_CRON_TIMETABLES = ("CronDataIntervalTimetable", "CronTriggerTimetable")
_COMPUTES_IDS = re.compile(
    r"""(task|group)_id\s*=(?!\s*["'][\w.-]+["']\s*[,)])|TaskGroup\((?!\s*(group_id|["'][\w.-]+["']\s*[,)]))"""
    r"""|["']task_id["']|__name__\s*=[^=]|\b(cosmos|dagfactory|gusty)\b"""
)


class ReferencedDag(Struct, frozen=True):
    """A DAG as far as references need it. None stands for what is not known."""

    tasks: Collection[str] | None = None
    groups: Collection[str] | None = None
    words: Collection[str] | None = None  # in place of those two: each part of each id is one of these
    schedule: str | None = None
    zone: str | None = None  # given only if each scheduled run's logical date is a time of the cron expression


def reference_faults(
    own: list[LoadedFile], files: Files, their_dags: Mapping[str, str], theirs: Files, default_zone: str
) -> Iterator[tuple[str, Fault]]:
    """`their_dags` gives the file of each DAG that others have in the bucket."""
    targets = {dag.dag_id: _loaded_target(dag, loaded) for loaded in own for dag in loaded.dags}
    known = {MONITORING_DAG_ID, *their_dags, *targets}
    unloaded = [files[loaded.path].read() for loaded in own if loaded.problems]
    for loaded in own:
        ids = {dag.dag_id for dag in loaded.dags}
        for ref in (ref for ref in loaded.rehearsal.notes.references if ref.dag in ids):
            if ref.to_dag in known:
                if ref.to_dag not in targets:
                    targets[ref.to_dag] = _written_target(
                        ref.to_dag, their_dags.get(ref.to_dag, ""), theirs, default_zone
                    )
                for rule, message in _objections(ref, targets[ref.dag], targets[ref.to_dag]):
                    yield loaded.path, Fault(rule, "warning", message, ref.place, ref.dag, ref.task)
            elif not any(ref.to_dag.encode() in text for text in unloaded):
                message = f"It {ref.verb} DAG `{ref.to_dag}`, which this check found in no file that it could read."
                message += did_you_mean(ref.to_dag, known, cutoff=0.7)
                yield loaded.path, Fault("missing-dag", "warning", message, ref.place, ref.dag, ref.task)


def is_supplied_by_a_trigger(fault: Fault, own: list[LoadedFile]) -> bool:
    """A run's conf becomes its params, so the DAG that triggers this one may hand over the one that it lacks."""
    refs = (ref for loaded in own for ref in loaded.rehearsal.notes.references if ref.to_dag == fault.dag)
    return bool(fault.missing_param) and any(ref.conf is None or fault.missing_param in ref.conf for ref in refs)


def _loaded_target(dag: ImportedDag, loaded: LoadedFile) -> ReferencedDag:
    if not (outline := loaded.rehearsal.notes.outlines.get(dag.dag_id)):
        return ReferencedDag()
    on_cron = dag.timetable in _CRON_TIMETABLES and not outline.dates_shifted
    return ReferencedDag(outline.tasks, outline.groups, schedule=dag.schedule, zone=dag.zone if on_cron else None)


def _written_target(dag_id: str, name: str, theirs: Files, default_zone: str) -> ReferencedDag:
    """Other owners' DAG files are never run, so only their text tells, with that of the modules that they import."""
    if name not in theirs or not name.endswith(".py"):
        return ReferencedDag()
    modules = Program(theirs, {name}, {}).modules
    if not (dag := next((dag for dag in modules[name].dags if dag.dag_id == dag_id), None)):
        return ReferencedDag()
    text = "\n".join(theirs[module].read().decode(errors="replace") for module in modules)
    on_cron = isinstance(dag.schedule, str) and "interval=" not in text.replace("_interval=", "")
    return ReferencedDag(
        words=None if _COMPUTES_IDS.search(text) else set(re.findall(r"[\w-]+", text)),
        schedule=schedule_text(dag.schedule) if dag.schedule else None,
        zone=(dag.schedule_zone or default_zone) if on_cron and dag.schedule_zone is not False else None,
    )


def _objections(ref: Reference, ours: ReferencedDag, target: ReferencedDag) -> Iterator[tuple[str, str]]:
    for kind, names, known in (("task", ref.to_tasks, target.tasks), ("task group", ref.to_groups, target.groups)):
        for name in names:
            last = re.sub(r"^.*\.|__\d+$", "", name)  # Airflow adds the group's id, and numbers a repeated task
            if (known is not None and name not in known) or (target.words is not None and last not in target.words):
                hint = did_you_mean(name, known or (), cutoff=0.7)
                yield "missing-task", f"It {ref.verb} {kind} `{name}`, which DAG `{ref.to_dag}` does not have.{hint}"
    if ref.delta is None or not (mine := _clock(ours)) or not (other := _clock(target)):
        return
    if not _meet(mine, other, timedelta(seconds=ref.delta), datetime.now(UTC).date()):
        shift = " less `execution_delta`" if ref.delta else ""
        message = (
            f"It waits for the run of `{ref.to_dag}` at its own logical date{shift}, but in the next year "
            f"`{ours.schedule}` ({ours.zone}) gives no date that `{target.schedule}` ({target.zone}) has. "
            "Set `execution_delta` to the time between the two logical dates."
        )
        yield "sensor-never-meets", message


def _clock(target: ReferencedDag) -> tuple[Cron, tzinfo] | None:
    cron, zone = parse_cron(target.schedule or ""), target.zone and zone_named(target.zone)
    return (cron, zone) if cron and zone else None


@cache
def _meet(ours: tuple[Cron, tzinfo], theirs: tuple[Cron, tzinfo], delta: timedelta, today: date) -> bool:
    (cron, zone), (other, other_zone) = ours, theirs
    times, other_times = cron.times(), set(other.times())
    days = filter(cron.runs_on, (today + timedelta(days=number) for number in range(366)))
    runs = (datetime.combine(day, time, zone).astimezone(UTC) for day in days for time in times)
    wanted = ((run - delta).astimezone(other_zone) for run in runs)
    return any(at.time() in other_times and other.runs_on(at.date()) for at in wanted)
