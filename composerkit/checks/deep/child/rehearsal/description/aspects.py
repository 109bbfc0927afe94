"""Notes a description of each DAG and task. `checks/diff/` compares two sets of them."""

import hashlib
import re
import sys
from collections.abc import Iterable
from functools import cache, lru_cache, partial
from itertools import chain, count
from types import FunctionType, MethodType
from typing import Any

from ...previews import describe_dag, in_utc
from ..code.calls import Entry, entries, field, operator_class
from ..code.values import Instance, Method
from ..names import FAILS, OPEN, SLA
from ..subject import Fault, Subject, is_mapped
from ..templates.rendering import render
from ..templates.runs import Run
from ..templates.written import varying_parts
from .code import code_of
from .dates import described_run
from .steady import clock, steady
from .values import as_text, is_outside_venv, plain, with_texts_apart

_OF_A_DAG = """end_date max_active_runs max_active_tasks max_consecutive_failed_dag_runs dagrun_timeout params
is_paused_upon_creation render_template_as_native_obj access_control fail_fast deadline"""
_OF_A_TASK = """owner email email_on_retry email_on_failure retries retry_delay retry_exponential_backoff
max_retry_delay depends_on_past ignore_first_depends_on_past wait_for_downstream priority_weight queue pool
pool_slots sla execution_timeout trigger_rule resources run_as_user max_active_tis_per_dag
max_active_tis_per_dagrun executor
executor_config do_xcom_push multiple_outputs inlets outlets is_setup is_teardown on_failure_fail_dagrun"""
_CALLBACK = re.compile(r"(has_)?on_(execute|success|failure|retry|skipped)_callback")
_NOT_ARGUMENTS = {"python_callable", "task_group", "dag", "task_id", "default_args", "map_index_template"}


def describe(subject: Subject) -> Iterable[Fault]:
    """A task that this fails on stays in the description with `described` unset, so that it is not taken as equal."""
    dag, task = subject.dag, subject.task
    whole = subject.notes.setdefault("descriptions", {}).setdefault(dag.dag_id, {"tasks": {}, "sources": {}})
    part: dict[str, Any] = {} if task is None else {"upstream": sorted(task.upstream_task_ids)}
    if task is None:
        whole["own"] = part
    else:
        whole["tasks"][task.task_id] = part
    try:
        _fill_in(part, whole, subject)
    except Exception as problem:  # which says nothing of whether the task starts
        why = steady(f"{type(problem).__name__}: {problem}", subject.watcher.root)
        part["gaps"] = [f"it could not be described ({why})"]
    return ()


def _fill_in(part: dict[str, Any], whole: dict[str, Any], subject: Subject) -> None:
    dag, task, root = subject.dag, subject.task, subject.watcher.root
    functions: list[Any] = []

    def texts(values: dict[str, Any]) -> dict[str, str]:
        given = (each for name, value in values.items() for each in with_texts_apart(name, plain(value, functions)))
        return {name: steady(as_text(value), root) for name, value in given if value not in (None, [], {})}

    run = described_run(dag, subject.scheduled)
    if task is None:
        if run.kind == "scheduled":
            times = (at and in_utc(at).isoformat() for at in (run.after, *run.interval))
            whole["run"] = dict(zip(("at", "interval_start", "interval_end"), times, strict=True))
        part["arguments"] = texts(_of_the_dag(dag, subject.scheduled, run))
    else:
        part |= {"operator": operator_class(task).__name__, "arguments": texts(_arguments(task))}
        part["given"] = _given(task)
        rendering = render(task, run, partial(plain, functions=functions))
        fields: dict[str, Any] = {}
        for name in task.template_fields:
            values = [each.get(name) for each in rendering.fields]
            fields[name] = values[0] if values and all(value == values[0] for value in values) else values
        fields |= {f"{name} (under other conditions)": others for name, others in rendering.alternatives.items()}
        fields |= {f"{each.field}{FAILS}": type(each.problem).__name__ for each in rendering.failures}
        part |= {"templates": texts(fields), "gaps": [steady(gap, root) for gap in rendering.gaps]}
        written = ((name, varying_parts(each)) for name, each in rendering.written.items())
        part["written"] = {name: steady(text, root) for name, text in written if text}
        functions += _macros_in("".join(part["templates"].values()), dag)

    part["code"], shapes = {}, []
    called = [each for each in entries(dag if task is None else task) if type(each.called) is not Method]
    if task is not None:
        called.append(Entry("operator", Instance(operator_class(task))))
    elif on_a_miss := getattr(dag, "sla_miss_callback", None):
        called += [Entry(SLA, each) for each in (on_a_miss if isinstance(on_a_miss, list) else [on_a_miss])]
    for entry in (*called, *(Entry("argument", each) for each in functions)):
        found, shape = code_of(entry, root)
        shapes += [f"{entry.role} {shape}"] if shape else []
        for name, text in found.items():
            key = hashlib.sha256(ascii(text := steady(text, root)).encode()).hexdigest()[:16]
            first = f"{SLA} {name}" if entry.role == SLA else name
            names = (f"{first} ({number})" if number > 1 else first for number in count(1))
            part["code"][next(each for each in names if part["code"].get(each, key) == key)] = key
            whole["sources"][key] = text
    part |= {"shape": shapes, "described": True}
    whole["today"] = clock.day_told


def _macros_in(texts: str, dag: Any) -> list[Any]:
    """A macro that is given what only a run knows is not called, so its code is compared."""
    if OPEN not in texts:
        return []
    of_plugins = (vars(each).values() for each in _modules_of_macros(len(sys.modules)))
    macros = chain((dag.user_defined_macros or {}).values(), (dag.user_defined_filters or {}).values(), *of_plugins)
    return [each for each in macros if type(each) is FunctionType and f"{each.__name__}(" in texts]


@lru_cache(maxsize=1)
def _modules_of_macros(_modules_loaded: int) -> list[Any]:
    return [each for name, each in list(sys.modules.items()) if ".macros." in name]


def _of_the_dag(dag: Any, scheduled: Any, run: Run) -> dict[str, Any]:
    schedule = describe_dag(dag, scheduled, None)
    condition = getattr(dag.timetable, "asset_condition", None) or getattr(dag.timetable, "dataset_condition", None)
    is_timed = run.kind == "scheduled" and run.interval[0]
    return {
        **{name: getattr(dag, name, None) or None for name in _OF_A_DAG.split()},
        **_callbacks(dag),
        "is_paused_upon_creation": dag.is_paused_upon_creation,
        "fail_fast": getattr(dag, "fail_fast", None) or getattr(dag, "fail_stop", None) or None,
        "tags": set(dag.tags or ()),
        "start_date": schedule["start"],
        "catchup": schedule["catchup"] if run.kind == "scheduled" else None,
        "time zone": schedule["zone"],
        "data interval": f"{run.interval[0].isoformat()} to {run.interval[1].isoformat()}" if is_timed else None,
        "timetable": _timetable(scheduled.timetable),
        "assets": _condition(condition) if "Asset" in schedule["timetable"].replace("Dataset", "Asset") else None,
    }


def _timetable(timetable: Any) -> Any:
    """Where its summary and one run do not say it all."""
    timetable = getattr(timetable, "timetable", timetable)  # inside one that follows assets too
    return timetable if is_outside_venv(type(timetable)) else getattr(timetable, "event_dates", None)


def _condition(condition: Any) -> Any:
    if not hasattr(condition, "objects"):
        return condition
    parts = [_condition(each) for each in condition.objects]
    return parts[0] if len(parts) == 1 else {"any" if type(condition).__name__.endswith("Any") else "all": parts}


def _callbacks(holder: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for entry in entries(holder):
        if entry.is_callback:
            found.setdefault(entry.role, []).append(entry.called)
    return found


def _given(task: Any) -> list[str]:
    return sorted(name for name in getattr(task, "_BaseOperator__init_kwargs", ()) if name not in _NOT_ARGUMENTS)


def _arguments(task: Any) -> dict[str, Any]:
    held = task.partial_kwargs if is_mapped(task) else vars(task)
    left_out = {*_of_every_operator(), *_NOT_ARGUMENTS, *task.template_fields}
    left_out |= {f"_unrendered_{name}" for name in task.template_fields}
    own = _of_its_class(operator_class(task)) | held
    own = {name: value for name, value in own.items() if name not in left_out and not _CALLBACK.fullmatch(name)}
    own |= {name: field(task, name) for name in _OF_A_TASK.split()} | _callbacks(task)
    for name in ("start_date", "end_date"):  # a task gets its DAG's, unless it has its own
        at, inherited = field(task, name), getattr(task.dag, name) or task.dag.default_args.get(name)
        own[name] = at if at and (not inherited or in_utc(at) != in_utc(inherited)) else None
    own["retry_exponential_backoff"] = own["retry_exponential_backoff"] or None  # False on Airflow 2, and 0 on 3
    if not own["depends_on_past"]:  # without which this does nothing
        del own["ignore_first_depends_on_past"]
    own["params"] = {name: task.params.get_param(name) for name in task.params}
    own["params"] = {
        name: param
        for name, param in own["params"].items()
        if name not in task.dag.params or plain(param, []) != plain(task.dag.params.get_param(name), [])
    }
    rule = field(task, "weight_rule")
    own["weight_rule"] = (str(getattr(rule, "value", rule)) if isinstance(rule, str) else type(rule).__name__).lower()
    own["weight_rule"] = own["weight_rule"].strip("_").removesuffix("priorityweightstrategy")
    if is_mapped(task):
        own["expand"] = task._get_specified_expand_input().value
    if (group := task.get_closest_mapped_task_group()) is not None:
        own["expand of its group"] = group._expand_input.value
    function = field(task, "python_callable")
    if type(function) is MethodType:
        own["python_callable"] = function.__self__
    elif type(function) is not FunctionType or "-packages/" in function.__code__.co_filename:
        own["python_callable"] = function  # a partial, an object or a library's function
    return own


def _of_its_class(kind: type) -> dict[str, Any]:
    """A library's method may read what the project's subclass sets."""
    members = (item for base in reversed(kind.__mro__) if is_outside_venv(base) for item in vars(base).items())
    return {
        name: value
        for name, value in members
        if not (name.startswith(("_", "ui_", "template_", "custom_operator_name")) or hasattr(value, "__get__"))
    }


@cache
def _of_every_operator() -> set[str]:
    try:
        from airflow.sdk import BaseOperator
    except ImportError:
        from airflow.models import BaseOperator
    caches = {"_log", "_dag", "_is_setup", "_is_teardown", "_needs_expansion", "_on_failure_fail_dagrun"}
    return {*vars(BaseOperator(task_id="task")), *caches}
