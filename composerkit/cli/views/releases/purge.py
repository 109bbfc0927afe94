"""How a purge looks."""

from composerkit.cli.output import say
from composerkit.cli.views.base import View
from composerkit.cli.views.releases.changes import LONGEST_LIST
from composerkit.core.wording import counted, some
from composerkit.operations.purge import PurgePlan, what_may_remain


class PurgeView(View[PurgePlan, None]):
    def show_plan(self, plan: PurgePlan, *, verbose: bool, err: bool) -> None:
        if plan.pending:
            say(f"Purge {plan.environment} ({plan.bucket}): the history of {plan.owner}", err=err)
        shown = plan.objects if verbose else plan.objects[:LONGEST_LIST]
        for purged in shown:
            noun = "release" if len(purged.releases) == 1 else "releases"
            where = f", in {noun} {some(list(map(str, purged.releases)), 8)}" if purged.releases else ""
            say(f"  - {purged.name}  ({counted(purged.versions, 'version')}{where})", color="red", err=err)
        if more := len(plan.objects) - len(shown):
            say(f"  and {more:,} more; --verbose lists them", err=err)
        if plan.resumes:
            say("  * an earlier purge stopped halfway, and this one finishes it", err=err)
        for sentence in what_may_remain(plan):
            say(sentence, err=err)

    def nothing_to_do(self, plan: PurgePlan) -> str:
        return f"No changes: {_gone(plan)}"

    def show_result(self, plan: PurgePlan, result: None) -> None:
        say(f"Purged: {_gone(plan)}" if plan.pending else self.nothing_to_do(plan))

    def document(self, plan: PurgePlan, result: None) -> dict[str, object]:
        return {
            "bucket": plan.bucket,
            "owner": plan.owner,
            "action": "purge",
            "objects": plan.objects,
            "live": plan.live,
            "copies": plan.copies,
            "beyond_reach": what_may_remain(plan),
        }


def _gone(plan: PurgePlan) -> str:
    which = "earlier version" if plan.live else "version"
    return f"the history of {plan.owner} in {plan.environment} holds no {which} of {some(plan.target.paths)}."
