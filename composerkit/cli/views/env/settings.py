"""A plan for an environment's settings, as text or as JSON."""

from composerkit.cli.output import MARKS, say
from composerkit.cli.style import Styled
from composerkit.cli.views.base import View
from composerkit.cli.views.releases.changes import LONGEST_LIST
from composerkit.core.redacting import MASK
from composerkit.core.wording import counted, some
from composerkit.operations.env.settings import SettingsPlan
from composerkit.resources.model import SettingChange, Step

_SAMPLE = 5  # of a list that is folded


class SettingsView(View[SettingsPlan, list[Step]]):
    def show_plan(self, plan: SettingsPlan, *, verbose: bool, err: bool) -> None:
        if plan.steps:
            say(f"Environment {plan.environment} ({plan.resource})", color="bold", err=err)
        for number, step in enumerate(plan.steps, 1):
            warning = " (kills running tasks)" if step.interrupts_tasks else ""
            say(f"  {number}. {step.kind}", Styled(warning, "red"), err=err)
            for action, (mark, color) in MARKS.items():
                lines = [f"{change.name}{_values(change)}" for change in step.changes if change.action == action]
                if not verbose and len(lines) > LONGEST_LIST and step.kind != "create":
                    lines[_SAMPLE:] = [f"and {len(lines) - _SAMPLE:,} more (--verbose lists them)"]
                for line in lines:
                    say(f"       {mark} {line}", color=color, err=err)
        if plan.unowned and plan.managed:
            say("Owned by nobody and left alone; --prune removes them:", err=err)
        elif plan.unowned:
            say("Live, and not in the definition:", err=err)
        for kind, names in plan.unowned.items():
            say(f"  {kind}: {some(names, len(names) if verbose else LONGEST_LIST)}", err=err)
        if plan.steps and plan.managed:
            say(f"Plan: {_totals(plan.steps)}.", err=err)
        elif plan.steps:
            say(f"Another tool manages {plan.environment} (`managed: false`), so these differences stay.", err=err)

    def nothing_to_do(self, plan: SettingsPlan) -> str:
        return "Nothing that can be compared differs." if plan.steps else "No changes."

    def show_result(self, plan: SettingsPlan, result: list[Step]) -> None:
        if result:
            say(f"Applied {_totals(result)} to {plan.environment}.", color="green")
        elif plan.managed or not plan.steps:
            say("No changes.")

    def document(self, plan: SettingsPlan, result: list[Step] | None) -> dict[str, object]:
        return {
            "resource": plan.resource,
            "state": plan.live_state,
            "managed": plan.managed,
            "protected": plan.protected,
            "changed": plan.pending if result is None else bool(result),
            "steps": plan.steps,
            "applied": [step.kind for step in result or ()],
            "unowned": plan.unowned,
        }


def _values(change: SettingChange) -> str:
    if change.action == "rewrite":
        return ": cannot be compared, so it is set again"
    if {change.before, change.after} <= {MASK, None}:
        return ""
    if change.action == "change":
        return f": {change.before} -> {change.after}"
    return f": {change.after or change.before or ''}"


def _totals(steps: list[Step]) -> str:
    return f"{counted(sum(len(step.changes) for step in steps), 'change')} in {counted(len(steps), 'step')}"
