"""The edits of `--fix`, and for an upgrade what they have achieved."""

from composerkit.cli.output import say, show_folded, show_warnings
from composerkit.cli.views.base import View
from composerkit.cli.views.diff.text import show_changes, show_lines, show_outcomes
from composerkit.core.findings import count_errors
from composerkit.core.wording import counted, some
from composerkit.operations.common.operation import R
from composerkit.operations.fix.for_upgrade import FixedForUpgrade
from composerkit.operations.fix.operation import FixPlan


class FixView(View[FixPlan, R]):
    def show_plan(self, plan: FixPlan, *, verbose: bool, err: bool) -> None:
        for file in plan.shown:
            say(f"~ {file.file}: {some(file.edits, len(file.edits) if verbose else 4)}", color="yellow", err=err)
            show_lines(file.lines, None, err=err)

    def nothing_to_do(self, plan: FixPlan) -> str:
        return "There is nothing to fix automatically."

    def document(self, plan: FixPlan, result: R | None) -> dict[str, object]:
        return {"files": plan.shown} | super().document(plan, result)

    def show_edited(self, plan: FixPlan, originals: str | None) -> None:
        kept = f" The uncommitted originals are saved in {originals}/." if originals else ""
        say(f"Edited {counted(len(plan.files), 'file')}.{kept}" if plan.pending else self.nothing_to_do(plan))


class UpgradeFixView(FixView[FixedForUpgrade]):
    def __init__(self, *, verbose: bool) -> None:
        self._verbose = verbose

    def show_result(self, plan: FixPlan, result: FixedForUpgrade) -> None:
        self.show_edited(plan, result.originals)
        if result.diff:
            say(f"\nThe working tree on {result.to}, against {result.diff.old} on the current Airflow")
            show_changes(result.diff.changes, verbose=self._verbose)
            say()
            for warning in result.diff.warnings:
                if not any(warning.rule == finding.rule for finding in result.left):
                    show_warnings([warning.message], err=False)
            show_outcomes(result.diff.outcomes, verbose=self._verbose)
        else:
            say(f"What the DAGs do was not compared: {result.not_compared}", color="yellow")
        if result.left:
            say("\nLeft to fix by hand:")
            show_folded(result.left, verbose=self._verbose)
        errors = count_errors(result.left)
        left = f"{counted(errors, 'error')} and {counted(len(result.left) - errors, 'warning')}"
        say(f"Left on {result.to}: {left}. No environment was changed.")
