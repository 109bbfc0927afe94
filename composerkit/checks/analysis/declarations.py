"""The DAGs that a module declares, read from its text."""

import ast
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, Literal

from msgspec import Struct

from composerkit.checks.analysis.names import Names, argument, has_hidden_arguments, is_airflow, keyword, statements

_DATETIMES = ("datetime.datetime", "pendulum.datetime", "pendulum.DateTime")
_DURATIONS = ("datetime.timedelta", "pendulum.duration")
_UTC = ("datetime.timezone.utc", "datetime.UTC", "pendulum.UTC", "pytz.utc", "pytz.UTC")
_ZONES = ("pendulum.timezone", "pendulum.tz.timezone", "zoneinfo.ZoneInfo")
_SCHEDULE_KEYWORDS = ("schedule", "schedule_interval", "timetable")
_CRON_TIMETABLES = (".CronTriggerTimetable", ".CronDataIntervalTimetable")

Unknown = Literal[False]


class Start(Struct, frozen=True):
    wall_clock: datetime
    zone: str | None  # None is Airflow's default time zone


class Declaration(Struct, frozen=True, kw_only=True):
    line: int
    schedule_line: int
    dag_id: str | None
    certain: bool  # whether Airflow finds this DAG whenever the file loads
    schedule: str | timedelta | Unknown | None  # None is manual
    schedule_omitted: bool
    schedule_zone: str | Unknown | None  # None is Airflow's default time zone
    start: Start | None
    has_end: bool
    catchup: bool | Literal["default"] | None

    @property
    def is_scheduled(self) -> bool:
        """On Airflow 2, where a DAG that names no schedule runs daily."""
        return self.schedule is not None or self.schedule_omitted


def may_hide_a_schedule(call: ast.Call) -> bool:
    """As `DAG(**kwargs)` does, and one that is given by position."""
    return has_hidden_arguments(call) or len(call.args) > 2


def omits_the_schedule(call: ast.Call) -> bool:
    return keyword(call, *_SCHEDULE_KEYWORDS) is None and not may_hide_a_schedule(call)


def dag_calls(tree: ast.Module, names: Names) -> Iterator[tuple[ast.Call, ast.AST]]:
    """Each `DAG(...)` and `@dag(...)`, with its statement."""
    for node in statements(tree.body):
        if isinstance(node, ast.FunctionDef):
            for decorator in node.decorator_list:
                call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
                if is_airflow(names.dotted(call.func), ".dag"):
                    yield ast.copy_location(call, decorator), node
        elif isinstance(node, ast.With | ast.Assign | ast.AnnAssign | ast.Return):
            for value in [item.context_expr for item in node.items] if isinstance(node, ast.With) else [node.value]:
                if isinstance(value, ast.Call) and is_airflow(names.dotted(value.func), ".DAG"):
                    yield value, node


def declarations(tree: ast.Module, names: Names) -> list[Declaration]:
    called = {
        names.dotted(node.value.func)
        for node in tree.body
        if isinstance(node, ast.Expr | ast.Assign) and isinstance(node.value, ast.Call)
    }
    unconditional = set(tree.body)

    def is_certain(call: ast.Call, node: ast.AST) -> bool:
        if node not in unconditional or keyword(call, "auto_register") or "dag_id" in names.assigned_attributes:
            return False
        match node:
            case ast.FunctionDef(name=name, decorator_list=[_]):
                return f".{name}" in called
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                return names.value(target) is call
        return isinstance(node, ast.With)

    return [_declaration(call, node, names, is_certain(call, node)) for call, node in dag_calls(tree, names)]


def _declaration(call: ast.Call, node: ast.AST, names: Names, certain: bool) -> Declaration:
    given_id, hidden = argument(call, 0, "dag_id"), has_hidden_arguments(call)
    defaults = names.entries(keyword(call, "default_args")) or {}
    start = _start(keyword(call, "start_date") or (None if hidden else defaults.get("start_date")), names)
    given_schedule = keyword(call, *_SCHEDULE_KEYWORDS)
    schedule = _schedule(given_schedule, names)
    zone: str | Unknown | None = start.zone if start else False
    timetable = names.value(given_schedule)
    if isinstance(timetable, ast.Call) and is_airflow(names.dotted(timetable.func), *_CRON_TIMETABLES):
        given_zone = argument(timetable, 1, "timezone")
        schedule = _schedule(argument(timetable, 0, "cron"), names)
        zone = (given_zone and _zone(given_zone, names)) or False
    return Declaration(
        line=call.lineno,
        dag_id=node.name if isinstance(node, ast.FunctionDef) and not (given_id or hidden) else names.text(given_id),
        certain=certain,
        schedule=schedule,
        schedule_line=(given_schedule or call).lineno,
        schedule_omitted=omits_the_schedule(call),
        schedule_zone=zone,
        start=start,
        has_end=keyword(call, "end_date") is not None or "end_date" in defaults,
        catchup=_catchup(call, names),
    )


def _catchup(call: ast.Call, names: Names) -> bool | Literal["default"] | None:
    if "catchup" in names.assigned_attributes:
        return None
    match names.value(keyword(call, "catchup")):
        case ast.Constant(value=bool(value)):
            return value
        case None if not has_hidden_arguments(call):
            return "default"
    return None


def _schedule(node: ast.expr | None, names: Names) -> str | timedelta | Unknown | None:
    match names.value(node):
        case ast.Constant(value=None):
            return None
        case ast.Call() as call if names.dotted(call.func) in _DURATIONS:
            duration: timedelta | None = _construct(timedelta, call.args, call.keywords, names)
            return duration or False
    return names.text(node) or False


def _start(node: ast.expr | None, names: Names) -> Start | None:
    call = names.value(node)
    if not isinstance(call, ast.Call) or (kind := names.dotted(call.func)) not in _DATETIMES:
        return None
    fields = [given for given in call.keywords if given.arg not in ("tz", "tzinfo")]
    wall_clock = _construct(datetime, call.args, fields, names)
    if wall_clock is None:
        return None
    if (given_zone := keyword(call, "tz", "tzinfo")) is None:
        return Start(wall_clock, "UTC" if kind == "pendulum.datetime" else None)
    zone = _zone(given_zone, names)
    return Start(wall_clock, zone) if zone else None


def _zone(node: ast.expr, names: Names) -> str | None:
    value = names.value(node) or node
    if isinstance(value, ast.Call) and names.dotted(value.func) in _ZONES:
        zone = names.text(argument(value, 0))
    else:
        zone = "UTC" if names.dotted(value) in _UTC else names.text(value)
    return zone and ("UTC" if zone.lower() == "utc" else zone)


def _construct(kind: Any, args: list[ast.expr], keywords: list[ast.keyword], names: Names) -> Any:
    def number(node: ast.expr) -> object:
        value = names.value(node)
        return value.value if isinstance(value, ast.Constant) else None

    try:
        return kind(*map(number, args), **{str(given.arg): number(given.value) for given in keywords})
    except (TypeError, ValueError, OverflowError):
        return None
