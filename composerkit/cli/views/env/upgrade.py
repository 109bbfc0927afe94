"""An upgrade's targets, report and outcome, as text."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import asdict, replace

from composerkit.checks.diff.outcomes import Outcome
from composerkit.cli.output import say, show_folded, show_table, show_warnings
from composerkit.cli.views.base import View
from composerkit.cli.views.diff.text import show_changes, show_outcomes
from composerkit.core.findings import Finding, count_errors
from composerkit.core.wording import counted, utc
from composerkit.operations.env.upgrade.plan import DueRun, UpgradePlan, UpgradeResult
from composerkit.operations.env.upgrade.targets import Targets

_ROUTES = {
    "in_place": "in place",
    "side_by_side": "side by side",
    "local": "on this machine",
    "rollback": "a rollback",
    "manual": "by hand",
}


def show_targets(targets: Targets) -> None:
    runs = f"{targets.environment} runs {targets.current}."
    say(runs if targets.targets else f"{runs} There is nothing newer.")
    if targets.targets:
        show_table(["target", "route"], [(one.to, _ROUTES[one.route]) for one in targets.targets])
        say(f"To see what would break, run `composerkit env upgrade {targets.environment} --to TARGET --dry-run`.")
    if targets.unfinished:
        show_warnings([targets.unfinished])


class UpgradeView(View[UpgradePlan, UpgradeResult]):
    def show_plan(self, plan: UpgradePlan, *, verbose: bool, err: bool) -> None:
        report, line = plan.report, partial(say, err=err)
        if report.route != "none":
            verb = "Continuing the upgrade of" if report.resumed else "Upgrade of"
            line(
                f"{verb} {report.environment} from {report.current} to {report.to}, {_ROUTES[report.route]}",
                color="bold",
            )
        if report.python_after:
            was = (
                "stays" if report.python_before == report.python_after else f"{report.python_before or 'not known'} ->"
            )
            line(f"Python: {was} {report.python_after}")
        shown = show_folded(report.findings, verbose=verbose, err=err)
        show_warnings(report.warnings, err=err)
        if report.outcomes:
            show_changes(report.changes, verbose=verbose, err=err)
            line("")
            show_outcomes(_without_repeats(report.outcomes, shown), verbose=verbose, err=err)
        if report.findings or (report.route != "none" and not report.resumed):
            errors = count_errors(report.findings)
            warnings = len(report.findings) - errors + len(report.warnings)
            skipped = "".join(f" Not checked: {what}." for what in report.skipped)
            line(f"Found {counted(errors, 'error')} and {counted(warnings, 'warning')}.{skipped}")
        if report.steps:
            line("Steps:", color="bold")
        for number, step in enumerate(report.steps, 1):
            line(f"  {number}. {step}")
        _show_runs(
            "These runs become due while the DAGs are paused, and start on unpause even with catchup off:",
            report.due_runs,
            err,
        )
        if report.way_back:
            line(f"To go back: {report.way_back}")
        for advice in report.advice:
            line(advice)

    def show_result(self, plan: UpgradePlan, result: UpgradeResult) -> None:
        say(result.summary, color="green" if result.changed else None)
        if result.unpaused:
            say(f"Unpaused the {counted(len(result.unpaused), 'DAG')} that had been active.")
        _show_runs("These runs became due while the DAGs were paused, and start now:", result.started_runs)
        if result.definition:
            say(f"{result.definition} now names the new version. Commit it.")
        if result.backup:
            say(f"The previous state is saved in {result.backup}")
        if result.way_back:
            say(f"To go back: {result.way_back}")
        for advice in result.advice:
            say(advice)

    def nothing_to_do(self, plan: UpgradePlan) -> str:
        return "Nothing to do."

    def document(self, plan: UpgradePlan, result: UpgradeResult | None) -> dict[str, object]:
        report = asdict(plan.report) | {"refusals": [objection.message for objection in plan.objections]}
        return {"report": report, "outcome": result, "findings": report["findings"], "warnings": report["warnings"]}


def _without_repeats(outcomes: Sequence[Outcome], findings: Sequence[Finding]) -> list[Outcome]:
    """A reason that a finding has given is only pointed to."""
    above = {
        text: f"See {each.location} above."
        for each in findings
        for text in (each.message, f"{each.location}: {each.message}")
    }
    return [replace(each, reasons=[above.get(reason, reason) for reason in each.reasons]) for each in outcomes]


def _show_runs(title: str, runs: Sequence[DueRun], err: bool = False) -> None:
    if runs:
        say(title, err=err)
    for run in runs:
        say(f"  {run.dag_id}, due {utc(run.due)}", err=err)
