"""How `lock` and `unlock` end."""

from composerkit.cli.output import say
from composerkit.cli.views.base import View
from composerkit.operations.common.operation import Plan
from composerkit.operations.lock import UnlockPlan
from composerkit.releases.formats.state import Lock


class LockView(View[Plan, Lock]):
    def show_result(self, plan: Plan, result: Lock) -> None:
        say(f"{plan.environment} is locked. `composerkit unlock {plan.environment}` lifts it.")

    def document(self, plan: Plan, result: Lock | None) -> dict[str, object]:
        return {"lock": result}


class UnlockView(View[UnlockPlan, Lock | None]):
    def show_result(self, plan: UnlockPlan, result: Lock | None) -> None:
        name = plan.environment
        say(f'Lifted the lock of {result.actor}: "{result.message}".' if result else f"{name} was not locked.")
        if plan.unprotect:
            say(f"{name} is not protected.")

    def document(self, plan: UnlockPlan, result: Lock | None) -> dict[str, object]:
        return {"lifted": result}
