"""The call that a Python operator makes: which arguments it supplies, and whether the function can take them."""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ...versions import AFTER_A_FAILURE, IS_AIRFLOW_3, REMOVED_KEYS
from ..places import call_naming
from ..subject import Fault, Subject
from .calls import bases_of, field, operator_class
from .flow import Runs

try:
    from airflow.sdk.definitions.context import KNOWN_CONTEXT_KEYS
except ImportError:
    from airflow.utils.context import KNOWN_CONTEXT_KEYS

ISOLATED = "_BasePythonVirtualenvOperator"  # the base of the operators that run their callable in another interpreter
_ONLY_LISTED = AFTER_A_FAILURE | ({"test_mode"} if IS_AIRFLOW_3 else set())
_MAY_BE_THERE = {*KNOWN_CONTEXT_KEYS, "templates_dict"} - _ONLY_LISTED
_DATED = {
    "logical_date",
    "ds",
    "ds_nodash",
    "ts",
    "ts_nodash",
    "ts_nodash_with_tz",
    "data_interval_start",
    "data_interval_end",
}
_UNDATED = {
    "AssetTriggeredTimetable": Runs.ALWAYS,
    "AssetOrTimeSchedule": Runs.SOMETIMES,
    "NullTimetable": Runs.SOMETIMES,
}
_IN_EVERY_CONTEXT = {"dag", "dag_run", "task", "ti", "task_instance", "params", "run_id", "var", "conn", "macros"}
_AIRFLOWS_OWN = (
    "airflow.operators.",
    "airflow.sensors.",
    "airflow.decorators.",
    "airflow.providers.standard.",
    "airflow.sdk.bases.",
    "airflow.models.",
)
_MAKE_THE_CALL = {"execute", "execute_callable", "poke", "determine_kwargs", "pre_execute", "render_template_fields"}


@dataclass(frozen=True)
class Call:
    function: Any
    count: int | None  # of positional arguments; None if only a run knows
    named: frozenset[str] | None  # the task's own keyword arguments
    isolated: bool  # its text runs alone, in another interpreter


def call_of(task: Any) -> Call | None:
    """None unless Airflow's own code makes the call, since any other operator may make it otherwise, or elsewhere."""
    kind, function = operator_class(task), field(task, "python_callable")
    bases = bases_of(task)
    added = {name for base in kind.__mro__ if not base.__module__.startswith(_AIRFLOWS_OWN) for name in vars(base)}
    if not (function and bases & {"PythonOperator", "PythonSensor", "DecoratedOperator"}) or added & _MAKE_THE_CALL:
        return None
    args, named = field(task, "op_args") or (), _keys(field(task, "op_kwargs") or {})
    is_known = isinstance(args, list | tuple) or (isinstance(args, str) and "{" not in args)
    count = len(args) if is_known else None
    if hasattr(task, "op_kwargs_expand_input"):
        mapped = _keys(task.op_kwargs_expand_input.value)
        groups = (group.default_args for group in (task.dag, task.task_group) if group)
        defaults = {key for each in groups for key in each} & inspect.signature(function).parameters.keys()
        named = None if named is None or mapped is None else named | mapped | defaults
    elif hasattr(task, "expand_input"):
        given = task.expand_input.value
        mapped = _keys(given)
        if mapped is None or "python_callable" in mapped or not kind.__module__.startswith(_AIRFLOWS_OWN):
            count = named = None
        else:
            named = _keys(given["op_kwargs"] if isinstance(given, dict) else None) if "op_kwargs" in mapped else named
            count = _length(given["op_args"] if isinstance(given, dict) else None) if "op_args" in mapped else count
    return Call(function, count, named, ISOLATED in bases)


def _keys(given: Any) -> frozenset[str] | None:
    """Of a dictionary, or of a list of them that all have the same."""
    if isinstance(given, dict):
        return frozenset(given)
    each = {_keys(item) for item in given} if isinstance(given, list) else set()
    return each.pop() if len(each) == 1 else None


def _length(given: Any) -> int | None:
    each = (
        {len(item) if isinstance(item, list | tuple) else None for item in given} if isinstance(given, list) else set()
    )
    return each.pop() if len(each) == 1 else None


def undated_runs(subject: Subject) -> Runs | None:
    """How often a run of this DAG has no logical date; None for never."""
    return _UNDATED.get(type(subject.scheduled.timetable).__name__) if IS_AIRFLOW_3 else None


def why_absent(key: str, undated: Runs | None) -> tuple[str | None, Runs]:
    """The reason, and how often it holds. It is None if the context may hold this key, and empty if none has it."""
    if undated is not None and key in _DATED:
        starts = "an asset starts" if undated == Runs.ALWAYS else "is triggered without a logical date"
        return f"On Airflow 3 a run that {starts} has no `{key}`. Use `dag_run.run_after`.", undated
    if IS_AIRFLOW_3 and key in REMOVED_KEYS:
        return f"Airflow 3 removed `{key}` from the context. Use {REMOVED_KEYS[key][0]}.", Runs.ALWAYS
    return None if key in _MAY_BE_THERE else "", Runs.ALWAYS


def name_of(function: Any) -> str:
    inner = getattr(function, "func", function)  # of a partial
    return getattr(inner, "__name__", type(inner).__name__)


def argument_faults(subject: Subject, call: Call) -> Iterator[Fault]:
    for fault in _argument_faults(subject, call):
        yield replace(fault, place=call_naming(subject, [name_of(call.function)]))


def _argument_faults(subject: Subject, call: Call) -> Iterator[Fault]:
    try:
        parameters = list(inspect.signature(call.function).parameters.values())
    except (TypeError, ValueError):
        return  # some of Python's built-in functions do not tell
    # A decorator may add or take arguments, and a hook may add to the context.
    if call.count is None or call.named is None or hasattr(call.function, "__wrapped__"):
        return
    hooked = field(subject.task, "_pre_execute_hook") or field(subject.task, "on_execute_callback")
    name = f"`{name_of(call.function)}`"
    kinds = {each.kind for each in parameters}
    positional = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    filled = {each.name for each in positional[: call.count]}
    if call.count > len(positional) and inspect.Parameter.VAR_POSITIONAL not in kinds:
        message = f"The length of `op_args` is {call.count}, and {name} takes {len(positional)} by position."
        yield Fault("task-arguments", "error", message)
    for twice in sorted(filled & (call.named | _reserved(subject, call))):
        source = "`op_kwargs`" if twice in call.named else "Airflow's context"
        message = f"{name} gets `{twice}` by position and from {source} too, which Airflow refuses. Rename it."
        yield Fault("task-arguments", "error", message)
    for each in parameters:
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) or each.name in filled | call.named:
            continue
        reason, absent = why_absent(each.name, undated_runs(subject))
        if reason is None and call.isolated and each.name in ("ti", "task_instance", "var", "conn"):
            reason = "Airflow cannot send that part of the context to another interpreter."
        is_required = each.default is each.empty
        if reason is not None and is_required:
            hint = reason or "Pass it in `op_kwargs`, or give it a default."
            message = f"{name} needs `{each.name}`, and the call does not supply it. {hint}"
            yield Fault("task-arguments", "warning" if hooked and not reason else absent.severity, message)
        elif reason and absent == Runs.ALWAYS and each.name != "conf" and not call.isolated:
            yield Fault("context-key", "warning", f"`{each.name}` of {name} always keeps its default. {reason}")
    unused = sorted(map(str, call.named - {each.name for each in parameters}))
    if unused and inspect.Parameter.VAR_KEYWORD not in kinds:
        message = f"{name} has no parameter `{unused[0]}`"
        if "DecoratedOperator" in bases_of(subject.task):
            yield Fault("task-arguments", "error", f"{message}, and the call passes it.")
        else:
            yield Fault("task-arguments", "warning", f"{message}, so Airflow silently drops that argument.")


def _reserved(subject: Subject, call: Call) -> set[str]:
    """The keys that the context is sure to hold."""
    if call.isolated:
        return {"run_id"} if IS_AIRFLOW_3 else {"run_id", "ds", "ts"}
    if not IS_AIRFLOW_3:
        return _IN_EVERY_CONTEXT | _DATED | set(REMOVED_KEYS)
    is_on_a_clock = type(subject.scheduled.timetable).__name__.startswith(("Cron", "Delta", "Once"))
    return _IN_EVERY_CONTEXT | _DATED if is_on_a_clock else _IN_EVERY_CONTEXT
