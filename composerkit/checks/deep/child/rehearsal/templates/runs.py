"""The runs that a DAG gets, and the context in which its tasks' templates are rendered."""

import importlib
import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cache, cached_property
from typing import Any, Literal

import airflow
from airflow.timetables.base import TimeRestriction

from ...previews import in_utc, next_run
from ...versions import AFTER_A_FAILURE, IS_AIRFLOW_2
from .placeholders import DetachedInstanceError, Instance, Placeholder

# Fixed, so that a result depends on the files alone.
MOMENT = datetime(2027, 1, 15, tzinfo=timezone.utc)  # noqa: UP017 (Airflow may run on Python 3.10)
_ROWS_ARE_DETACHED = airflow.__version__.startswith(("2.10.", "2.11."))  # earlier ones handle their sessions otherwise
_LAZY = {
    "ti": ("note", "dag_model", "trigger", "queued_by_job"),
    "dag_run": ("note", "dag_model", "task_instances", "consumed_dataset_events", "serialized_dag", "creating_job"),
}
_INSTEAD = {"consumed_dataset_events": "triggering_dataset_events", "task_instances": "dag_run.get_task_instances()"}


@dataclass(frozen=True)
class Run:
    kind: Literal["scheduled", "manual", "asset"]
    after: Any
    date: Any = None  # the logical date, which a run need not have on Airflow 3
    interval: tuple[Any, ...] = (None, None)

    @cached_property
    def date_texts(self) -> dict[str, Any]:
        return _from_date(self.date)


def runs_of(scheduled: Any) -> list[Run]:
    """The usual run first. On Airflow 3, a second one may follow that has no date."""
    at, timetable = in_utc(MOMENT), scheduled.timetable
    kinds = {kind.__name__.replace("Dataset", "Asset") for kind in type(timetable).__mro__}
    if "AssetTriggeredTimetable" in kinds and "AssetOrTimeSchedule" not in kinds:
        return [Run("asset", at, at, (at, at)) if IS_AIRFLOW_2 else Run("asset", at)]
    if "ContinuousTimetable" in kinds:
        return [Run("scheduled", at, at, (at, at))]
    if "NullTimetable" in kinds:
        return [Run("manual", at, at, (at, at)), *([] if IS_AIRFLOW_2 else [Run("manual", at)])]
    run = Run("scheduled", at, at, (at, at))
    if info := next_run(timetable, None, TimeRestriction(at, None, catchup=True)):
        interval = tuple(info.data_interval or (None, None))
        run = Run("scheduled", info.run_after, interval[0], interval)
    return [run, Run("asset", at)] if "AssetOrTimeSchedule" in kinds and not IS_AIRFLOW_2 else [run]


def context_for(task: Any, run: Run) -> dict[str, Any]:
    """Has the names that this Airflow gives such a run."""
    real, (instance_class, run_class) = _real_context(dated=run.date is not None), record_classes()
    names = {"dag_id": task.dag_id, "task_id": task.task_id, "task": task}
    dates = {"logical_date": run.date, "data_interval_start": run.interval[0], "data_interval_end": run.interval[1]}
    dates |= {"execution_date": run.date} if IS_AIRFLOW_2 else {"run_after": run.after}
    ti = Instance("ti", instance_class, names | _not_in_the_class("ti"))
    # A run's own dates are the standard library's, and lack pendulum's methods.
    of_run = {name: date and datetime.fromtimestamp(date.timestamp(), MOMENT.tzinfo) for name, date in dates.items()}
    known = {
        **dates,
        **run.date_texts,
        "dag": task.dag,
        "task": task,
        "ti": ti,
        "task_instance": ti,
        "dag_run": Instance("dag_run", run_class, {"dag_id": task.dag_id, **of_run, **_not_in_the_class("dag_run")}),
        "params": _params(task, run),
        "macros": real["macros"],
        "var": {"value": Placeholder("var.value"), "json": Placeholder("var.json")},
        "test_mode": False,
    }
    given = [*real, *(["asset_state_store"] if not IS_AIRFLOW_2 and (task.inlets or task.outlets) else [])]
    return {name: known[name] if name in known else Placeholder(name) for name in given}


def why_not_loaded(name: str, key: str) -> str | None:
    """For an attribute of `ti` or `dag_run` that a worker of Airflow 2 cannot read."""
    if not (_ROWS_ARE_DETACHED and key in _LAZY.get(name, ())):
        return None
    advice = f" Use `{_INSTEAD[key]}`." if key in _INSTEAD else ""
    return f"`{name}.{key}` is read from the database on demand, and a task's `{name}` has no session for that.{advice}"


def _not_in_the_class(name: str) -> dict[str, Any]:
    """What Airflow 2's constructors add, and its rows' relations."""
    added = (*_LAZY[name], *(("test_mode", "raw", "is_trigger_log_context") if name == "ti" else ()))
    return {
        key: DetachedInstanceError(why) if (why := why_not_loaded(name, key)) else Placeholder(f"{name}.{key}")
        for key in added
        if IS_AIRFLOW_2
    }


def _from_date(date: Any) -> dict[str, Any]:
    if date is None:
        return {}
    days = {"ds": date, "yesterday_ds": date - timedelta(1), "tomorrow_ds": date + timedelta(1)}
    return {
        **{name: day.strftime("%Y-%m-%d") for name, day in days.items()},
        **{f"{name}_nodash": day.strftime("%Y%m%d") for name, day in days.items()},
        "ts": date.isoformat(),
        "ts_nodash": date.strftime("%Y%m%dT%H%M%S"),
        "ts_nodash_with_tz": date.isoformat().replace("-", "").replace(":", ""),
    }


def _params(task: Any, run: Run) -> dict[str, Any]:
    """Whoever triggers a run fills in those that have no default, or an empty one."""
    values = {}
    for declared in (task.dag.params, task.params or {}):
        for name in declared:
            param = declared.get_param(name) if hasattr(declared, "get_param") else declared[name]
            value = param.value if type(param).__name__ == "Param" or hasattr(param, "schema") else param
            is_empty = value is None or (isinstance(value, str | list | dict) and not value)
            is_open = type(value).__name__ == "ArgNotSet" or (is_empty and run.kind == "manual")
            values[name] = Placeholder(f"params.{name}") if is_open else value
    return values


@cache
def record_classes() -> tuple[type, type]:
    """Of a template's `ti` and `dag_run`."""
    if IS_AIRFLOW_2:
        from airflow.models import DagRun, TaskInstance

        return TaskInstance, DagRun
    from airflow.sdk.api.datamodels import _generated
    from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance

    return RuntimeTaskInstance, _generated.DagRun


@cache
def _real_context(*, dated: bool) -> dict[str, Any]:
    """Only its names, and the macros with those of the plugins, are of use."""
    if IS_AIRFLOW_2:  # which builds a context only from its database
        from airflow.plugins_manager import integrate_macros_plugins
        from airflow.utils.context import KNOWN_CONTEXT_KEYS

        integrate_macros_plugins()
        names = KNOWN_CONTEXT_KEYS - AFTER_A_FAILURE
        return dict.fromkeys(names) | {"macros": importlib.import_module("airflow.macros")}
    from airflow.sdk import DAG, BaseOperator
    from airflow.sdk.api.datamodels._generated import TIRunContext

    instance_class: Any
    run_class: Any
    instance_class, run_class = record_classes()
    fields: dict[str, Any] = dict.fromkeys(run_class.model_fields) | {"consumed_asset_events": []}
    run = run_class.model_construct(**fields | {"logical_date": MOMENT if dated else None})
    task = BaseOperator(task_id="task", dag=DAG("dag"))
    ti = instance_class.model_construct(id=uuid.uuid4(), task=task, task_id="task", dag_id="dag", run_id="run")
    ti._ti_context_from_server = TIRunContext.model_construct(dag_run=run)
    return dict(ti.get_template_context())
