"""How a run from the working tree ends."""

from composerkit.cli.output import say
from composerkit.cli.style import state
from composerkit.cli.views.base import View
from composerkit.core.wording import some
from composerkit.operations.common.operation import Plan
from composerkit.operations.develop.run import Ran, TaskResult


class LocalRunView(View[Plan, Ran]):
    def show_result(self, plan: Plan, result: Ran) -> None:
        for task in result.tasks:
            say(f"{_name(task)}: ", state(task.state))
            if task.cause:
                say(f"  {task.cause}")
            if task.place:
                say(f"  {task.place}: {task.source}", wrap=False)

    def failure(self, plan: Plan, result: Ran) -> str | None:
        if failed := [_name(task) for task in result.tasks if task.state == "failed"]:
            return f"{some(failed)} failed in {result.dag}."
        if not result.tasks:
            return f"Nothing ran: {result.dag} has no such task at this date. See its start and end dates, and --date."
        if stuck := [_name(task) for task in result.tasks if task.state not in ("success", "skipped", "removed")]:
            return f"{some(stuck)} could not run. A task that is mapped over another's result needs the whole DAG."
        if not any(task.state == "success" for task in result.tasks):
            return "Nothing ran: every task was skipped."
        return None


def _name(task: TaskResult) -> str:
    return task.task if task.map_index < 0 else f"{task.task}[{task.map_index}]"
