"""How a sync, a promotion and a rollback look."""

from typing import get_args

from composerkit.cli.output import say
from composerkit.cli.style import Styled
from composerkit.cli.views.base import View, plan_document
from composerkit.cli.views.releases.changes import show_changes, show_dag_changes, show_unowned, totals_line
from composerkit.core.wording import some
from composerkit.operations.common.publish import Published, ReleasePlan
from composerkit.releases.planning.plan import Action
from composerkit.sources.model import LeftOut, LeftOutReason

_LEFT_OUT_REASONS: dict[LeftOutReason, str] = {
    "ignored": "ignored by git",
    "secret": "named like a file of secrets",
    "credentials": "named like credentials",
    "link": "a link to a file that is left out",
    "packages": "installed packages",
}


class ReleaseView(View[ReleasePlan, Published]):
    def __init__(self, *, packages: bool | None = None) -> None:
        self._packages = packages  # after `rollback --packages`, whether they differed

    def show_plan(self, plan: ReleasePlan, *, verbose: bool, err: bool) -> None:
        files, wanted = plan.files, plan.wanted
        if files.is_release:
            what = f"{plan.owner} at {wanted.origin}" if wanted.origin else plan.owner
            source = f", from {wanted.source}" if wanted.source else ""
            title = Styled(f"{wanted.kind.capitalize()} {plan.environment}", "bold")
            say(title, f" ({plan.bucket}): {what}{source}", err=err)
        show_changes(files.changes, verbose=verbose, err=err)
        show_dag_changes(files.dags, verbose=verbose, err=err)
        show_unowned(files.unowned, verbose=verbose, err=err)
        _show_left_out(wanted.left_out, verbose=verbose, err=err)
        for reason in files.also:
            say(f"  * {reason}", err=err)
        if files.is_release:
            say(f"Plan: {totals_line(files)}.", err=err)

    def nothing_to_do(self, plan: ReleasePlan) -> str:
        return result_line(plan, Published(None, plan.live))

    def show_result(self, plan: ReleasePlan, result: Published) -> None:
        say(result_line(plan, result))

    def document(self, plan: ReleasePlan, result: Published | None) -> dict[str, object]:
        document = release_document(plan, result)
        return document if self._packages is None else document | {"packages": self._packages}


def _show_left_out(left_out: tuple[LeftOut, ...], *, verbose: bool, err: bool) -> None:
    groups = [
        f"{some(paths, len(paths) if verbose else 5)} ({words})"
        for reason, words in _LEFT_OUT_REASONS.items()
        if (paths := list(dict.fromkeys(each.path for each in left_out if each.reason == reason)))
    ]
    if groups:
        say(f"Left out: {'; '.join(groups)}.", err=err)


def result_line(plan: ReleasePlan, result: Published) -> str:
    if result.release:
        return f"Release {result.release.number} is in the bucket of {plan.environment}."
    return f"No changes: {plan.environment} is at release {result.live.number}." if result.live else "No changes."


def release_document(plan: ReleasePlan, result: Published | None) -> dict[str, object]:
    """With the runner's keys too, since a watch and a deploy print it on its own."""
    files, wanted, totals = plan.files, plan.wanted, plan.files.totals()
    release, live = (result.release, result.live) if result else (None, plan.live)
    return plan_document(plan, dry_run=result is None) | {
        "bucket": plan.bucket,
        "owner": plan.owner,
        "action": wanted.kind,
        "commit": wanted.origin and wanted.origin.commit,
        "source": wanted.source,
        "changed": files.is_release,
        "release": release and release.number,
        "live_release": live and live.number,
        "changes": files.changes,
        "totals": {action: totals[action] for action in get_args(Action)} | {"unchanged": files.unchanged},
        "dags": files.dags,
        "unowned": files.unowned,
        "left_out": [{"path": each.path, "reason": each.reason} for each in wanted.left_out],
        "also": files.also,
        "undoes": plan.undoes,
    }
