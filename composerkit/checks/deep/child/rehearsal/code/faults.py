"""Reads the code that a task or a callback would run, for what would stop it."""

import ast
import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from types import ModuleType
from typing import Any

from airflow import DAG, settings
from airflow.configuration import conf

from ...reads.unseen import untraced
from ...versions import IS_AIRFLOW_3, REMOVED_KEYS
from ...watching import Frame
from ..references import PULLS_ITS_OWN, note_pull
from ..subject import Fault, Subject
from ..templates.runs import record_classes, why_not_loaded
from .arguments import ISOLATED, argument_faults, call_of, name_of, undated_runs, why_absent
from .branches import Choice, branch_faults, returned_texts
from .calls import Entry, Reached, bases_of, entries, field, opens_a_session, operator_class, reached_from
from .flow import Runs
from .imports import as_import, changes_the_path, import_faults, isolated_faults
from .signatures import keywords_of, refusal, refusal_by_own_code
from .values import Context, Method, Scope, is_context

_BRANCHING = {"BranchMixIn", "BranchPythonOperator"}
_NO_DATABASE = "Use the context, the Task SDK or Airflow's REST API."
# What Airflow 2's database rows offered. Airflow 3 gives a task plain records in their place.
_OF_THE_ROWS = {
    *(
        "execution_date",
        "external_trigger",
        "get_task_instance",
        "get_task_instances",
        "get_dagrun",
        "get_dagruns_between",
    ),
    *("get_last_dagrun", "get_previous_dagrun", "get_previous_ti", "previous_ti", "current_state", "set_state"),
    *("refresh_from_db", "get_active_runs", "get_num_active_runs", "create_dagrun", "clear"),
    *("consumed_dataset_events", "task_instances", "dag_model"),
    *("duration", "operator", "job_id", "pool", "queue", "priority_weight", "prev_attempted_tries", "note"),
    *("schedule_interval", "following_schedule", "previous_schedule"),
}


@dataclass(frozen=True)
class _Reading:
    """What one entry's code does, whichever task it belongs to."""

    faults: list[Fault]
    keys: list[tuple[str, Frame, Runs, bool]]  # read from the context, and whether a missing one raises
    written: set[str | None]  # keys that it may add to the context or test for; None stands for any
    pulls: list[tuple[Frame, object, object]]  # with the ids of the tasks and of the DAG
    returns: list[Choice]  # of the entry itself


_readings: dict[object, tuple[Entry, _Reading]] = {}  # the entry is held so that its id is not used again


def code_faults(subject: Subject) -> Iterator[Fault]:
    task, root = subject.task, subject.watcher.root
    call = None if task is None else call_of(task)
    if call:
        yield from argument_faults(subject, call)
        if call.isolated:
            yield from isolated_faults(task, call.function, root)
    holder = subject.dag if task is None else task
    # An operator with an `execute` of its own may pass its callable anything. Some send it to a container.
    is_called_here = (
        not call.isolated if call else "PythonOperator" in (bases := bases_of(holder)) and ISOLATED not in bases
    )
    named = call.named if call else None if is_called_here else frozenset[str]()
    here = [entry for entry in entries(holder) if entry.role != "python_callable" or is_called_here]
    readings = [(entry, _read(entry, root, named or frozenset())) for entry in here]
    written = {key for _, reading in readings for key in reading.written} | ({None} if named is None else named)
    written |= {key for entry in here if isinstance(entry.called, partial) for key in entry.called.keywords}
    for entry, reading in readings:
        for pull in reading.pulls if task is not None else ():
            note_pull(subject, *pull)
        branches = entry.role == "choose_branch" or (entry.role == "python_callable" and bases_of(holder) & _BRANCHING)
        chosen = branch_faults(subject.dag, reading.returns) if branches else ()
        # Only for a Python operator's own call is all that fills the context known.
        keys = _key_faults(reading, written, undated=undated_runs(subject), complete=entry.role == "python_callable")
        for fault in (*_signature_faults(entry), *reading.faults, *keys, *chosen):
            if entry.is_callback:  # Airflow logs its failure and goes on
                fault = replace(fault, severity="warning", message=f"In `{entry.role}`: {fault.message}")
            elif not _is_sure_to_run(entry, task) or (fault.rule == "task-import" and _may_run_elsewhere(task)):
                fault = replace(fault, severity="warning")
            yield fault


def _is_sure_to_run(entry: Entry, task: Any) -> bool:
    """Airflow's own `execute` is what calls these, so an operator that replaces it may not."""
    if entry.role == "python_callable":
        return call_of(task) is not None
    if entry.role not in ("poke", "choose_branch"):
        return True
    owner = next(base for base in operator_class(task).__mro__ if "execute" in vars(base))
    return owner.__module__.startswith("airflow.")


def _may_run_elsewhere(task: Any) -> bool:
    """In an image of its own, or on workers that have other packages."""
    return bool(field(task, "executor_config")) or task.queue != conf.get("operators", "default_queue")


def _signature_faults(entry: Entry) -> Iterator[Fault]:
    called = entry.called
    if entry.is_callback and inspect.isfunction(getattr(called, "func", called)) and refusal(called, 1, []):
        message = f"Airflow calls `{name_of(called)}` with the context alone, which it cannot take."
        yield Fault("task-arguments", "warning", message, cause=message)
    elif entry.role == "execute" and refusal(method := _without_airflows_wrappers(called.function), 1, ["context"]):
        message = f"Airflow calls `{method.__qualname__}` with `context=`, which it cannot take."
        yield Fault("task-arguments", "error", message, (method.__code__.co_filename, method.__code__.co_firstlineno))


def _without_airflows_wrappers(function: Any) -> Any:
    return inspect.unwrap(function, stop=lambda each: "/site-packages/airflow/" not in each.__code__.co_filename)


def _key_faults(reading: _Reading, written: set[Any], *, undated: Runs | None, complete: bool) -> Iterator[Fault]:
    for key, place, runs, raises in reading.keys:
        reason, absent = why_absent(key, undated)
        if reason is None or key in written or runs >= Runs.CAUGHT:
            continue
        is_sure = raises and max(runs, absent) == Runs.ALWAYS and None not in written
        if reason and (raises or key in REMOVED_KEYS):
            message = reason if raises else f"This always gives its default. {reason}"
            yield Fault("context-key", "error" if is_sure else "warning", message, place)
        elif is_sure and complete:
            yield Fault("context-key", "error", f"Neither the context nor the task's arguments have `{key}`.", place)


@untraced()
def _read(entry: Entry, root: str, named: frozenset[str]) -> _Reading:
    called = entry.called
    key = entry.role, named, (called.function, called.of) if type(called) is Method else id(called)
    if key not in _readings:
        reading, reached = _Reading([], [], set(), [], []), reached_from(entry, root, list(named))
        if reached:
            reading.returns.extend(returned_texts(reached[0].scope, reached[0].steps()))
        if IS_AIRFLOW_3 and reached and opens_a_session(called) and "session" not in named:
            first = reached[0].scope
            reading.faults.append(_database_fault("provide_session", (first.file, first.node.lineno), Runs.ALWAYS))  # type: ignore[union-attr]
        finds_more = any(changes_the_path(each.scope.node) for each in reached)
        for each in reached:
            _read_into(reading, each, with_imports=not finds_more)
        # A function that is reached in two ways counts by the surer.
        sure = {(fault.place, fault.message) for fault in reading.faults if fault.severity == "error"}
        reading.faults[:] = [f for f in reading.faults if f.severity == "error" or (f.place, f.message) not in sure]
        _readings[key] = entry, reading
    return _readings[key][1]


def _read_into(reading: _Reading, reached: Reached, *, with_imports: bool) -> None:
    scope = reached.scope
    for node, runs in reached.steps():
        place = scope.file, getattr(node, "lineno", 0)
        reading.written.update(_written_keys(node, scope))
        if runs == Runs.BY_VERSION:
            continue
        if key := scope.context_key(node):
            reading.keys.append((key, place, runs, isinstance(node, ast.Subscript)))
        reading.keys.extend((key, place, runs, True) for key in _keys_in_a_text(node, scope) if key in REMOVED_KEYS)
        if IS_AIRFLOW_3 and runs < Runs.CAUGHT and _is_gone_from_airflow(node, scope):
            message = f"This Airflow has no `{ast.unparse(node)}`."
            reading.faults.append(Fault("task-import", runs.severity, message, place))
        if isinstance(node, ast.Call) and runs < Runs.CAUGHT and (why := refusal_by_own_code(node, scope)):
            message = f"`{ast.unparse(node.func)}` cannot take this call: {why}."
            reading.faults.append(Fault("task-arguments", runs.severity, message, place))
        if with_imports and (statement := as_import(node, scope)):
            reading.faults.extend(import_faults(statement, scope, runs))
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("xcom_pull", "xcom_push"):
            _read_xcom_call(reading, node, scope, runs)
        elif IS_AIRFLOW_3 and isinstance(node, ast.Call) and _uses_the_database(node, scope):
            reading.faults.append(_database_fault(ast.unparse(node.func), place, runs))
        elif IS_AIRFLOW_3 and isinstance(node, ast.Attribute) and runs < Runs.CAUGHT and (of := _row(node, scope)):
            hint = "Use `logical_date` from the context." if node.attr == "execution_date" else _NO_DATABASE
            hint = "Use `dag.timetable`, or the run's data interval." if "schedule" in node.attr else hint
            message = f"On Airflow 3 a task's `{of}` is no database row, and has no `{node.attr}`. {hint}"
            reading.faults.append(Fault("task-database", runs.severity, message, place))
        elif not IS_AIRFLOW_3 and runs < Runs.CAUGHT and (why := _lazy_relation(node, scope)):
            reading.faults.append(Fault("task-database", runs.severity, why, place))


def _read_xcom_call(reading: _Reading, call: ast.Call, scope: Scope, runs: Runs) -> None:
    method: Any = call.func
    place, keywords = (scope.file, call.lineno), keywords_of(call)
    if keywords is None:
        return
    owner = scope.value(method.value)
    if type(owner) is Context and owner.key in ("ti", "task_instance") and runs < Runs.CAUGHT:
        function = inspect.unwrap(getattr(record_classes()[0], method.attr))
        if why := refusal(function, 1 + len(call.args), keywords):
            message = f"`{method.attr}` cannot take this call: {why}."
            reading.faults.append(Fault("task-arguments", runs.severity, message, place))
            return
    given = dict(zip(("task_ids", "dag_id"), call.args, strict=False)) | {k.arg: k.value for k in call.keywords}
    is_of_any_task = method.attr == "xcom_pull" and "task_ids" not in given and type(owner) is Context
    if IS_AIRFLOW_3 and is_of_any_task and "xcom_push" not in ast.unparse(scope.node):
        reading.faults.append(Fault("task-arguments", "warning", PULLS_ITS_OWN, place))
    if method.attr == "xcom_pull" and "task_ids" in given:
        with suppress(ValueError, TypeError):
            dag_id = ast.literal_eval(given["dag_id"]) if "dag_id" in given else None
            reading.pulls.append((place, ast.literal_eval(given["task_ids"]), dag_id))


def _keys_in_a_text(node: ast.AST, scope: Scope) -> list[str]:
    """Of a text that is filled in from the context."""
    match node:
        case ast.Call(func=ast.Attribute(value=template, attr="format"), keywords=[ast.keyword(arg=None, value=given)]):
            pattern = r"(?<!\{)\{(\w+)"
        case ast.BinOp(left=template, op=ast.Mod(), right=given):
            pattern = r"%\((\w+)"
        case ast.Call(func=ast.Attribute(attr="render_template"), args=[template, given, *_]):
            pattern = r"\{\{-?\s*(\w+)(?!\w|\s*\|\s*d)"
        case _:
            return []
    text = template.value if isinstance(template, ast.Constant) else scope.value(template)
    return re.findall(pattern, text) if type(text) is str and is_context(scope.value(given)) else []


def _is_gone_from_airflow(node: ast.AST, scope: Scope) -> bool:
    if not (isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)):
        return False
    owner = scope.value(node.value)
    is_airflows = type(owner) is ModuleType and owner.__name__.startswith("airflow.")
    return is_airflows and node.attr not in vars(owner) and "__getattr__" not in vars(owner) and not scope.value(node)


def _written_keys(node: ast.AST, scope: Scope) -> list[str | None]:
    match node:
        case ast.Subscript(value=owner, slice=key, ctx=ast.Store()) if type(scope.value(owner)) is Context:
            return [str(key.value) if isinstance(key, ast.Constant) else None]
        case ast.Compare(left=ast.Constant(value=str(key)), ops=[ast.In() | ast.NotIn()]):
            return [key]
        case ast.Call(func=ast.Attribute(value=owner, attr="update" | "setdefault")):
            return [None] if type(scope.value(owner)) is Context else []
        case ast.Call(keywords=keywords) if any(each.arg is None for each in keywords):
            spread = sum(each.arg is None for each in keywords)
            return [each.arg for each in keywords if each.arg or spread > 1]
    return []


def _uses_the_database(call: ast.Call, scope: Scope) -> bool:
    called = scope.value(call.func)
    if called is not None and called is getattr(settings, "Session", None):
        return True
    engine = getattr(settings, "engine", None)
    given = (getattr(call.func, "value", None), *call.args, *(each.value for each in call.keywords))
    named = (each for each in given if each and getattr(each, "attr", getattr(each, "id", "")) == "engine")
    if engine is not None and any(scope.value(each) is engine for each in named):
        return True
    return opens_a_session(called) and not any(each.arg in ("session", None) for each in call.keywords)


def _database_fault(name: str, place: Frame, runs: Runs) -> Fault:
    message = f"`{name}` uses the metadata database, which Airflow 3 forbids in a task or a callback. {_NO_DATABASE}"
    return Fault("task-database", runs.severity, message, place)


def _lazy_relation(node: ast.AST, scope: Scope) -> str | None:
    """Code that handles a session may have given the row one."""
    if not (isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)):
        return None
    if not any(why_not_loaded(name, node.attr) for name in ("ti", "dag_run")):
        return None
    if type(owner := scope.value(node.value)) is not Context or "session" in ast.unparse(scope.node).lower():
        return None
    return why_not_loaded("ti" if owner.key == "task_instance" else str(owner.key), node.attr)


def _row(node: ast.Attribute, scope: Scope) -> str | None:
    """The entry of the context that lacks this attribute."""
    if (
        node.attr in _OF_THE_ROWS
        and isinstance(node.ctx, ast.Load)
        and type(owner := scope.value(node.value)) is Context
    ):
        kind = _records().get(owner.key)
        if kind and not hasattr(kind, node.attr) and node.attr not in getattr(kind, "model_fields", ()):
            return owner.key
    return None


@cache
def _records() -> dict[str | None, type]:
    instance, run = record_classes()
    return {"ti": instance, "task_instance": instance, "dag_run": run, "dag": DAG}
