"""What `env destroy`, `env snapshot` and `env restore` show."""

from composerkit.cli.output import say
from composerkit.cli.views.base import View
from composerkit.core.wording import counted
from composerkit.operations.common.operation import Plan
from composerkit.operations.env.lifecycle import DestroyPlan
from composerkit.operations.env.snapshots import Restored, RestorePlan


class DestroyView(View[DestroyPlan, None]):
    def show_result(self, plan: DestroyPlan, result: None) -> None:
        say(f"Deleted {plan.resource}. These remain:" if plan.pending else plan.summary)
        for thing in plan.remains:
            say(f"  {thing}")

    def document(self, plan: DestroyPlan, result: None) -> dict[str, object]:
        return {"resource": plan.resource, "existed": plan.pending, "remains": plan.remains}


class SnapshotView(View[Plan, str]):
    def show_plan(self, plan: Plan, *, verbose: bool, err: bool) -> None:
        say(plan.summary, err=True)  # scripts read the path from standard output

    def document(self, plan: Plan, result: str | None) -> dict[str, object]:
        return {"snapshot": result}


class RestoreView(View[RestorePlan, Restored]):
    def show_result(self, plan: RestorePlan, result: Restored) -> None:
        say(f"Loaded {plan.snapshot} into {plan.environment}.")
        for found in result.owners:
            if found.drift:
                files = counted(found.drift, "file")
                say(f"  {found.owner}: its live release differs in {files}; its next sync fixes that")
            elif found.release:
                say(f"  {found.owner}: the files are those of release {found.release}")
        if result.backup:
            say(f"To go back, run `composerkit env restore {plan.environment} {result.backup}`.")
        say(f"`composerkit env plan {plan.environment}` shows how the settings now differ from the definition.")

    def document(self, plan: RestorePlan, result: Restored | None) -> dict[str, object]:
        return {"snapshot": plan.snapshot, "skipped": plan.skipped} | super().document(plan, result)
