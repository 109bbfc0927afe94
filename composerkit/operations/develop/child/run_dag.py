"""Loads one DAG and runs it in this process with Airflow's `DAG.test`. The argument is the job's file."""

import gc
import importlib
import json
import logging
import os
import pdb
import runpy
import sys
import traceback
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from types import TracebackType
from typing import Any

# These log Airflow's bookkeeping, and call the run a success when its one task has failed.
_BOOKKEEPING = (
    "airflow.api_fastapi",
    "airflow.dag_processing",
    "airflow.models.dag",
    "airflow.models.dagbag",
    "airflow.models.dagrun",
    "airflow.sdk.definitions.dag",
    "airflow.serialization",
)
# How the lines begin that tell nothing about a task, from loggers that also have something to tell.
_CHATTER = (
    "::endgroup::",
    "::group::Post ",
    "Executing callback at index ",
    "Exporting env vars: ",
    "Marking run %s ",
    "%sMarking task as ",
    "Pushing xcom",
    "Using `httpx` with `starlette.testclient`",
)
_FAILURES = ("Task failed with exception", "Exception rendering Jinja template")


def find(module: str, name: str, *older: str) -> Any:
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        if not older:
            raise
        return find(older[0], name, *older[1:])


def start_airflow_quietly() -> None:
    """Airflow 3.1 and later take their loggers' levels from an option, which the project may have set itself."""
    option = "AIRFLOW__LOGGING__NAMESPACE_LEVELS"
    is_theirs = option in os.environ
    os.environ.setdefault(option, " ".join(f"{name}=WARNING" for name in _BOOKKEEPING))
    importlib.import_module("airflow")
    if not is_theirs:
        del os.environ[option]
        for name in _BOOKKEEPING:
            logging.getLogger(name).setLevel(logging.WARNING)


def steps_of(problem: BaseException) -> list[TracebackType]:
    """The outermost comes first."""
    steps, step = [], problem.__traceback__
    while step:
        steps.append(step)
        step = step.tb_next
    return steps


def own_frame(problem: BaseException, files: dict[str, str]) -> TracebackType | None:
    """The innermost one in the project."""
    return next((step for step in reversed(steps_of(problem)) if step.tb_frame.f_code.co_filename in files), None)


class TaskLog:
    """Keeps Airflow's own lines and frames out of what the tasks log."""

    def __init__(self, files: dict[str, str]) -> None:
        self.files = files
        self.shown: BaseException | None = None

    def install(self) -> None:
        for handler in (*logging.root.handlers, *logging.getLogger("airflow.task").handlers):
            handler.addFilter(self)
        if structlog := sys.modules.get("structlog"):  # Airflow 3 logs with it
            structlog.get_config()["processors"].insert(0, self.process)

    def filter(self, record: logging.LogRecord) -> bool:
        message, problem = str(record.msg), record.exc_info and record.exc_info[1]
        if problem and message.startswith(_FAILURES):
            self.shown, record.exc_info = problem, self.shortened(problem)
        is_repeat = problem is self.shown and message.startswith("Task failed; ")
        return not (is_repeat or message.startswith(_CHATTER))

    def process(self, logger: object, method: str, entry: dict[str, Any]) -> dict[str, Any]:
        message, problem = str(entry.get("event")), sys.exc_info()[1]
        if message.startswith(_CHATTER):
            raise sys.modules["structlog"].DropEvent
        if problem and message.startswith(_FAILURES):
            entry["exc_info"] = self.shortened(problem)
        return entry

    def shortened(self, problem: BaseException) -> tuple[type[BaseException], BaseException, TracebackType | None]:
        """Its traceback starts in the project, or else in the operator, or else where it was raised."""
        steps = steps_of(problem)
        own = [step for step in steps if step.tb_frame.f_code.co_filename in self.files]
        operators = [step for step in steps if step.tb_frame.f_code.co_name == "execute"]
        return type(problem), problem, (*own, *operators, *steps[-1:], None)[0]


class Run:
    def __init__(self, job: dict[str, Any]) -> None:
        self.job = job
        self.causes: dict[tuple[str, int], dict[str, str]] = {}
        self.interrupted = False

    def report(self) -> dict[str, Any]:
        job = self.job
        start_airflow_quietly()
        bag_class = find("airflow.dag_processing.dagbag", "DagBag", "airflow.models.dagbag")
        from airflow import plugins_manager, settings

        settings.MASK_SECRETS_IN_LOGS = True
        with suppress(ImportError, AttributeError):
            find("airflow.sdk._shared.secrets_masker", "SecretsMasker").enable_log_masking()
        (getattr(plugins_manager, "_get_plugins", None) or plugins_manager.ensure_plugins_loaded)()
        if job["dags"] not in sys.path:
            sys.path.append(job["dags"])
        known: list[str] = []
        errors: dict[str, str] = {}
        for path in job["candidates"]:
            bag = bag_class(path)
            if dag := bag.dags.get(job["dag"]):
                break
            known += bag.dags
            for text in bag.import_errors.values():
                errors[path] = str(text)
            if errors and job["is_certain"]:
                return {"missing": "dag", "import_errors": errors}
        else:
            return {"missing": "dag", "known": known, "import_errors": errors}
        if job["task"] and job["task"] not in dag.task_dict:
            return {"missing": "task", "known": list(dag.task_dict)}

        # Airflow 3 would now parse the whole folder, to store this DAG.
        if job["airflow"] >= [3]:
            for each in bag.dags.values():
                each.relative_fileloc = os.path.relpath(path, job["dags"])
            bag_class.collect_dags = lambda other, *_, **__: other.dags.update(bag.dags)
        else:
            # Airflow 2 adds a handler of this class unless there is one, and then prints each line of a task twice.
            (silent := logging.StreamHandler()).setLevel(logging.CRITICAL + 1)
            logging.getLogger("airflow.task").addHandler(silent)
        TaskLog(job["files"]).install()
        self.watch_tasks("airflow.sdk.definitions.dag" if job["airflow"] >= [3] else "airflow.models.dag")
        if job["airflow"][:2] == [3, 3]:  # it rests on internals, and the tests cover only this version
            serve_one_api_version()
        try:
            return {"tasks": self.run(dag)}
        except Exception as problem:
            traceback.print_exc()
            return {"problem": f"{type(problem).__name__}: {problem}"}

    def run(self, dag: Any) -> list[dict[str, Any]]:
        from airflow.models import Variable

        job = self.job
        for key, name in job["variables"].items():  # in the database, a task can change them
            if name in os.environ:
                Variable.set(key, os.environ.pop(name))
        for task in dag.tasks:
            task.retries = 0
            theirs = task.on_failure_callback or []
            task.on_failure_callback = [self.on_failure, *(theirs if isinstance(theirs, list | tuple) else [theirs])]
        if job["task"]:
            leave_only(dag, job["task"])
        options = {"run_conf": job["conf"]}
        if job["date"]:
            day = find("pendulum", "instance")(datetime.fromisoformat(job["date"]), tz=dag.timezone)
            options["logical_date" if job["airflow"] >= [3] else "execution_date"] = day
        dag.test(**options)

        with find("airflow.utils.session", "create_session")() as session:
            model = find("airflow.models", "TaskInstance")
            return [
                {"task": each.task_id, "map_index": each.map_index, "state": each.state or "none"}
                | self.causes.get((each.task_id, each.map_index), {})
                for each in session.query(model).filter_by(dag_id=dag.dag_id).order_by(model.end_date)
                if job["task"] in (None, each.task_id)
            ]

    def watch_tasks(self, module: str) -> None:
        """Each task's log gets a heading. A callback would come too late for one whose template fails."""

        def run_task(ti: Any, **options: Any) -> Any:
            index = "" if ti.map_index in (None, -1) else f"[{ti.map_index}]"
            sys.stdout.write(f"--- {ti.task_id}{index} ---\n")
            result = usual(ti=ti, **options)
            if self.interrupted:  # Airflow 3 takes Ctrl-C for one task's failure, and would start the next
                raise KeyboardInterrupt
            return result

        with suppress(AttributeError):
            usual = find(module, "_run_task")
            vars(sys.modules[module])["_run_task"] = run_task

    def on_failure(self, context: Any) -> None:
        problem, task = context.get("exception"), context["ti"]
        if not isinstance(problem, BaseException):
            return
        self.interrupted = isinstance(problem, KeyboardInterrupt)
        cause = {"cause": f"{type(problem).__name__}: {problem}"}
        if frame := own_frame(problem, self.job["files"]):
            [line] = traceback.extract_tb(frame, 1)
            cause |= {"place": f"{self.job['files'][line.filename]}:{line.lineno}", "source": line.line or ""}
        self.causes[task.task_id, -1 if task.map_index is None else task.map_index] = cause
        if self.job["pdb"]:
            if frame:
                frame.tb_next = None  # so that the debugger starts there
            debugger = pdb.Pdb(stdout=sys.__stdout__)
            debugger.reset()
            debugger.interaction(None, problem.__traceback__)


def serve_one_api_version() -> None:
    """Airflow 3 builds its task API once for each past version, which takes most of a short run."""
    with suppress(ImportError, AttributeError):
        bundle = find("airflow.api_fastapi.execution_api.versions", "bundle")
        newest = bundle.versions[0]
        if str(newest.value) == find("airflow.sdk.api.datamodels._generated", "API_VERSION"):
            only = type(bundle)(bundle.head_version, type(newest)(newest.value))
            routes = find("airflow.api_fastapi.execution_api.routes", "execution_api_router").routes
            retired = find("cadwyn.route_generation", "_DELETED_ROUTE_TAG")
            routes[:] = [route for route in routes if retired not in route.tags]
            sys.modules["airflow.api_fastapi.execution_api.versions"].__dict__["bundle"] = only


def leave_only(dag: Any, task_id: str) -> None:
    """The DAG stays whole, since a task may look at its neighbours. The others count as done."""
    model = find("airflow.models", "DagRun")
    usual = model.update_state
    dag.on_success_callback = dag.on_failure_callback = None
    task = dag.get_task(task_id)
    is_mapped = hasattr(task, "partial_kwargs") or task.get_closest_mapped_task_group()

    def first_update(run: Any, session: Any) -> Any:
        model.update_state = usual
        own = []
        for each in run.get_task_instances(session=session):
            if each.task_id == task_id:
                own.append(each)
            else:
                each.state = "success"
        session.commit()
        return usual(run, session=session) if is_mapped else (own, None)  # whatever its trigger rule says

    model.update_state = first_update


if __name__ == "__main__":
    del sys.path[0]
    gc.set_threshold(100_000)  # importing Airflow makes many objects, and frees few
    given = json.loads(Path(sys.argv[1]).read_bytes())
    runpy.run_path(str(Path(__file__).with_name("own_files.py")))["adopt"](given["tree"])
    try:
        report = Run(given).report()
    except KeyboardInterrupt:
        report = {"interrupted": True}
    Path(given["report"]).write_text(json.dumps(report), encoding="utf-8")
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # Airflow and tasks leave threads behind
