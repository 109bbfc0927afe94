"""How a run from the working tree ends."""

from composerkit.cli.output import say
from composerkit.cli.style import state
from composerkit.cli.views.base import View
from composerkit.operations.common.operation import Plan
from composerkit.operations.develop.run import Ran


class LocalRunView(View[Plan, Ran]):
    def show_result(self, plan: Plan, result: Ran) -> None:
        if result.tasks:
            say()  # below what the tasks logged
        for task in result.tasks:
            say(f"{task.name}: ", state(task.state))
            if task.cause:
                say(f"  {task.cause}")
            if task.place:
                say(f"  {task.place}: {task.source}", wrap=False)

    def failure(self, plan: Plan, result: Ran) -> str | None:
        return result.failure
