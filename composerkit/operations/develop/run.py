"""Run a DAG, or one of its tasks, from the working tree."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from composerkit.airflow.rest.records import ImportFailure, task_name
from composerkit.airflow.settings import variable_variable
from composerkit.airflow.venvs.venv import require_posix
from composerkit.checks.dags.discovery import loaded_files
from composerkit.checks.dags.inventory import static_dags
from composerkit.checks.deep.child.rehearsal.names import did_you_mean as task_meant
from composerkit.checks.deep.launch import lay_out
from composerkit.core.data.files import scratch_folder
from composerkit.core.errors import Failure, refuse_errors
from composerkit.core.findings import did_you_mean
from composerkit.core.wording import some
from composerkit.operations.airflow.causes import Causes
from composerkit.operations.check.venv import target_for, venv_for
from composerkit.operations.common.context import Context
from composerkit.operations.common.operation import Operation, Plan
from composerkit.operations.develop.workspace import (
    call,
    describe_tree,
    new_airflow,
    task_settings,
)
from composerkit.platforms.local.rehearsal import in_environment

_CHILD = Path(__file__).parent / "child" / "run_dag.py"


class RunOptions(Struct, frozen=True, kw_only=True):
    task: str | None = None
    date: datetime | None = None  # with no zone, in the DAG's
    conf: dict[str, Any] | None = None
    pdb: bool = False
    output_to_stderr: bool = False


class TaskResult(Struct, frozen=True):
    task: str
    map_index: int
    state: str
    cause: str | None = None
    place: str | None = None  # the innermost frame in the project
    source: str | None = None

    @property
    def name(self) -> str:
        return task_name(self.task, self.map_index)


class Ran(Struct, frozen=True):
    dag: str
    tasks: list[TaskResult]

    @property
    def failure(self) -> str | None:
        if failed := [task.name for task in self.tasks if task.state == "failed"]:
            return f"{some(failed)} failed in {self.dag}."
        if not self.tasks:
            return f"Nothing ran: {self.dag} has no such task at this date. See its start and end dates, and --date."
        if stuck := [task.name for task in self.tasks if task.state not in ("success", "skipped", "removed")]:
            return f"{some(stuck)} could not run. A task that is mapped over another's result needs the whole DAG."
        if not any(task.state == "success" for task in self.tasks):
            return "Nothing ran: every task was skipped."
        return None


class _Report(Struct, frozen=True):
    tasks: list[TaskResult] = []
    missing: Literal["dag", "task"] | None = None
    known: list[str] = []  # the ids that there are instead
    import_errors: dict[str, str] = {}
    problem: str | None = None
    interrupted: bool = False


class RunDag(Operation[Plan, Ran]):
    """It never opens the environment's bucket."""

    obeys_lock = False
    asks_if_protected = False

    def __init__(self, context: Context, dag: str, options: RunOptions) -> None:
        super().__init__(context)
        self._dag, self._options = dag, options

    def plan(self) -> Plan:
        env = self.context.env
        target_for(env)
        refuse_errors(self.context.tree.findings)
        connections = env.connections
        unset = task_settings(env, connections, placeholders=False).unset
        risk = f"{env.name} is protected, and the tasks can use its connections: {some(sorted(connections))}."
        return Plan(
            pending=True,
            risks=(risk,) if env.protected and connections else (),
            warnings=(f"Settings that need {some(unset)} are left out, because that is not set in this shell.",)
            if unset
            else (),
        )

    def apply(self, plan: Plan) -> Ran:
        context, env, options, files = self.context, self.context.env, self._options, self.context.tree.files
        candidates, is_certain = self._candidates()
        require_posix()
        with scratch_folder() as scratch:
            venv, tree = venv_for(env, context.progress, scanned=files), scratch / "gcs"
            lay_out(files, tree)
            settings = task_settings(env, env.connections, placeholders=False)
            environ = new_airflow(env, venv, settings, scratch, tree, context.progress)
            fixed = {*in_environment(env, env.variables), *env.stand_ins.variables, *settings.stored}
            job = {
                "dag": self._dag,
                **msgspec.to_builtins(options),
                "dags": str(tree / "dags"),
                "candidates": [str(tree / name) for name in candidates],
                "airflow": target_for(env).airflow,
                "is_certain": is_certain,
                "files": {file.path: file.relative for file in files.values()},
                "variables": {key: variable_variable(key) for key in env.variables.keys() - fixed},
                "tree": str(describe_tree(env, files, tree, {})),
                "report": str(answer := scratch / "report.json"),
            }
            (scratch / "job.json").write_text(json.dumps(job), encoding="utf-8")
            command = [venv.python, _CHILD, scratch / "job.json"]
            code = call(command, environ, scratch, to_stderr=options.output_to_stderr)
            if not answer.exists():
                raise Failure(f"Airflow ended with code {code} before the run of {self._dag} did.")
            report = msgspec.convert(json.loads(answer.read_bytes()), _Report)
        if report.interrupted:
            raise KeyboardInterrupt
        redact = context.redactor.redact
        if problem := self._problem(report):
            raise Failure(redact(problem))
        return Ran(self._dag, [replace(task, cause=task.cause and redact(task.cause)) for task in report.tasks])

    def _candidates(self) -> tuple[list[str], bool]:
        """The DAG files, likeliest first, and whether the first is known to declare the DAG."""
        env, files = self.context.env, self.context.tree.files
        names = sorted(name for name in loaded_files(files, env) if name.startswith("dags/"))
        mention = [name for name in names if self._dag.encode() in files[name].read()]
        declared = static_dags(files, mention, env).get(self._dag)
        return list(dict.fromkeys([*([declared.file] if declared else []), *mention, *names])), declared is not None

    def _problem(self, report: _Report) -> str | None:
        if report.missing is None:
            return report.problem and f"Airflow could not run {self._dag}. {report.problem}"
        wanted = self._dag if report.missing == "dag" else self._options.task or ""
        where = "The working tree" if report.missing == "dag" else self._dag
        near = did_you_mean(wanted, report.known) if report.missing == "dag" else task_meant(wanted, report.known)
        causes = Causes(self.context)
        failures = [ImportFailure(file=path, message=text) for path, text in report.import_errors.items()]
        broken = "".join(f"\n{causes.import_text(failure)}" for failure in failures)
        return f"{where} defines no {'DAG' if report.missing == 'dag' else 'task'} {wanted}.{near}{broken}"
