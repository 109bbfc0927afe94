"""The DAGs of a release, as far as the text of its files makes them certain.

An import of the files words its schedules and start dates here too, so that the two agree.
"""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta

from composerkit.airflow.settings import option_value
from composerkit.checks.analysis.batch import read_each
from composerkit.checks.analysis.declarations import Declaration, declarations
from composerkit.checks.analysis.names import Names
from composerkit.checks.analysis.parsing import parse
from composerkit.checks.dags.discovery import Files
from composerkit.core.findings import Location
from composerkit.definitions.model import Environment
from composerkit.releases.formats.manifest import Dag

# A call, a decorator, or an import under another name.
_MAY_DECLARE = re.compile(rb"DAG(?:\s*\(|\s+as\s)|@[\w.]*dag\b|dag\s+as\s")
MANUAL = "manual"
_EVERY = "every "
_PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
}
_UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


def default_zone(env: Environment | None) -> str:
    """A reference stays as it is: releases store the zone, and other machines may lack the value."""
    zone = (env and option_value(env, "core", "default_timezone")) or "UTC"
    return "UTC" if zone.lower() == "utc" else zone


def static_dags(files: Files, names: Iterable[str], env: Environment | None = None) -> dict[str, Dag]:
    """By DAG id, for the named files, which should be ones that Airflow loads."""
    sources = {name: files[name].read() for name in sorted(names) if name.startswith("dags/") and name.endswith(".py")}
    declared = read_each(read_declarations, {name: text for name, text in sources.items() if _MAY_DECLARE.search(text)})
    zone = default_zone(env)
    return {
        dag.dag_id: Dag(
            name,
            None if dag.schedule is False else schedule_text(dag.schedule),
            start_text(dag.start.wall_clock, dag.start.zone or zone) if dag.start else None,
            None if dag.catchup == "default" else dag.catchup,
        )
        for name, dags in declared.items()
        for dag in dags
        if dag.certain and dag.dag_id
    }


def read_declarations(name: str, source: bytes) -> list[Declaration]:
    tree = parse(source)
    return declarations(tree, Names(tree, name)) if tree else []


def declared_at(files: Files, name: str, dag_id: str) -> Location:
    """With the line, if the text tells. A file's only DAG counts whatever its id."""
    dags = read_declarations(name, files[name].read())
    line = next((dag.line for dag in dags if dag.dag_id == dag_id or len(dags) == 1), 0)
    return Location(files[name].relative, line)


def schedule_text(schedule: str | timedelta | None) -> str:
    if schedule is None:
        return MANUAL
    if isinstance(schedule, str):
        return " ".join(_PRESETS.get(schedule, schedule).split())
    seconds = round(schedule.total_seconds())
    unit = next(unit for unit, length in _UNITS.items() if seconds % length == 0)
    count = seconds // _UNITS[unit]
    return f"{_EVERY}{unit}" if count == 1 else f"{_EVERY}{count} {unit}s"


def start_text(wall_clock: datetime, zone: str) -> str:
    return f"{wall_clock.replace(tzinfo=None).isoformat(' ', 'seconds').removesuffix(':00')} {zone}"
