"""How an operation's plan and result look. This one serves an operation that has a sentence to say of each."""

from typing import Generic

import msgspec

from composerkit.cli.output import say
from composerkit.operations.common.operation import P, Plan, R


class View(Generic[P, R]):
    def show_plan(self, plan: P, *, verbose: bool, err: bool) -> None:
        """The runner shows findings, warnings and refusals."""
        if plan.pending and plan.summary:
            say(plan.summary, err=err)

    def nothing_to_do(self, plan: P) -> str:
        """How a dry run ends that finds no change."""
        return plan.summary or "No changes."

    def show_result(self, plan: P, result: R) -> None:
        say(str(result))

    def document(self, plan: P, result: R | None) -> dict[str, object]:
        """The keys that --json has beside the runner's own. A dry run has no result."""
        return msgspec.structs.asdict(result) if isinstance(result, msgspec.Struct) else {}

    def failure(self, plan: P, result: R) -> str | None:
        """Why the command must exit with 1 although it has a result to show."""
        return None


def plan_document(plan: Plan, *, dry_run: bool) -> dict[str, object]:
    """The keys that --json has for every operation."""
    return {
        "environment": plan.environment,
        "dry_run": dry_run,
        "changed": plan.pending,
        "findings": plan.findings,
        "warnings": plan.warnings,
        "refusals": [objection.message for objection in plan.objections],
        "refused_by": plan.objections,
    }
