"""What the commands that act on Airflow show."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from composerkit.cli.output import say, show_table
from composerkit.cli.style import Styled, state, width_of
from composerkit.cli.views.base import View
from composerkit.core.wording import counted, duration, utc
from composerkit.operations.airflow.causes import indented
from composerkit.operations.common.operation import P

if TYPE_CHECKING:
    from composerkit.operations.airflow.command import CommandPlan
    from composerkit.operations.airflow.dag_status import DagStatus
    from composerkit.operations.airflow.follow import RunOutcome
    from composerkit.operations.airflow.pausing import PausePlan
    from composerkit.operations.airflow.retry import RetryPlan


class RunView(View[P, "RunOutcome"]):
    def show_result(self, plan: P, result: RunOutcome) -> None:
        run = result.run
        if result.tasks:
            rows = [(task.name, state(task.state or "none"), task.try_number) for task in result.tasks]
            show_table(("task", "state", "tries"), rows)
        say(f"{run.dag_id} {run.run_id}: ", state(run.state))
        say(result.url)

    def failure(self, plan: P, result: RunOutcome) -> str | None:
        return f"the run of {result.run.dag_id} failed." if result.run.state == "failed" else None


class RetryView(RunView["RetryPlan"]):
    def document(self, plan: RetryPlan, result: RunOutcome | None) -> dict[str, object]:
        return {"run": plan.run, "retried": plan.failed, "followers": plan.followers} | super().document(plan, result)


class PauseView(View["PausePlan", str]):
    def document(self, plan: PausePlan, result: str | None) -> dict[str, object]:
        return {"dags": plan.dags, "unchanged": plan.unchanged}


class CommandView(View["CommandPlan", int]):
    def show_result(self, plan: CommandPlan, result: int) -> None:
        """Airflow has said all that there is to say."""
        raise click.exceptions.Exit(result)


def show_dag_status(status: DagStatus) -> None:
    dag = status.dag
    title = Styled(f"{dag.dag_id} in {status.environment}", "bold")
    if dag.paused:
        say(title, ", ", state("paused"))
    else:
        say(title, f", next run at {utc(dag.next_run)}" if dag.active and dag.next_run else "")
    if status.import_error:
        say(f"Its file does not import:\n{indented(status.import_error)}", color="red", wrap=False)
    elif not dag.active:
        say("No file defines it any more.", color="yellow")
    if not status.runs:
        say("It has no runs.")
    for one in status.runs:
        run = one.run
        started = f"  started {utc(run.started)}" if run.started else ""
        took = f", took {duration((run.ended - run.started).total_seconds())}" if run.started and run.ended else ""
        row = f"{run.state:<8} {run.run_id}{started}{took}"
        gap = "\n       " if started and len(row) > (width_of(sys.stdout) or len(row)) else ""
        say(state(run.state, f"{run.state:<8}"), f" {run.run_id}{gap}{started}{took}", wrap=False)
        for failed in one.failures:
            if failed.cause:
                say(f"  {failed.task}: try {failed.try_number} failed\n{indented(failed.cause, '    ')}", wrap=False)
        if more := sum(failed.cause is None for failed in one.failures):
            say(f"  and {counted(more, 'more failed task')}, which --json lists")
        if run.state == "failed" and not one.failures:
            say("  No task failed. The run may have passed its `dagrun_timeout`, or been marked as failed.")
