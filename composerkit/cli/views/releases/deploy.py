"""A deploy's one plan, and how it ended."""

from composerkit.cli.output import say
from composerkit.cli.views.base import View, plan_document
from composerkit.cli.views.diff.text import show_summary
from composerkit.cli.views.env.settings import SettingsView
from composerkit.cli.views.releases.release import ReleaseView
from composerkit.core.wording import counted, some
from composerkit.operations.deploy.operation import DeployPlan, DeployResult
from composerkit.operations.deploy.verdict import DeployVerdict
from composerkit.releases.formats.state import NOT_PROVEN

_SUCCESSES = ("live", "unverified")
_PROOFS = {
    "source": "Airflow shows its code",
    "bundle": "the DAG bundle names it",
    "nodes": "every node that reports runs it",
}


class DeployView(View[DeployPlan, DeployResult]):
    def show_plan(self, plan: DeployPlan, *, verbose: bool, err: bool) -> None:
        if plan.settings and not plan.settings_done:
            SettingsView().show_plan(plan.settings, verbose=verbose, err=err)
        ReleaseView().show_plan(plan.files, verbose=verbose, err=err)
        if plan.diff:
            show_summary(plan.diff, err=err)

    def show_result(self, plan: DeployPlan, result: DeployResult) -> None:
        if plan.settings and result.applied:
            SettingsView().show_result(plan.settings, result.applied)
        ReleaseView().show_result(plan.files, result.files)
        if result.status in _SUCCESSES:
            say(_conclusion(plan, result), color="green" if result.status == "live" else "yellow")

    def failure(self, plan: DeployPlan, result: DeployResult) -> str | None:
        if result.status in _SUCCESSES:
            return None
        return "\n  ! ".join([_conclusion(plan, result), *result.verdict.faults, *result.nodes.problems])

    def document(self, plan: DeployPlan, result: DeployResult | None) -> dict[str, object]:
        settings = None
        if plan.settings:
            settings = plan_document(plan.settings, dry_run=result is None)
            settings |= SettingsView().document(plan.settings, result.applied if result else None)
        return {
            "result": result and result.status,
            "conclusion": result and _conclusion(plan, result),
            "settings": settings,
            "files": ReleaseView().document(plan.files, result.files if result else None),
            "diff": plan.diff,
            "airflow": result and result.verdict,
            "nodes": result and {"ready": result.nodes.ready, "problems": result.nodes.problems},
            "rollback_release": result and result.rollback and result.rollback.number,
            "recovered": result.recovery.is_clean if result and result.recovery else None,
        }


def _conclusion(plan: DeployPlan, result: DeployResult) -> str:
    name, live, verdict = plan.files.environment, result.files.live, result.verdict
    release = f"release {live.number}" if live else "the release"
    match result.status:
        case "live" if verdict.parsed:
            proof = f" It has arrived: {_PROOFS[verdict.proof]}." if verdict.proof in _PROOFS else ""
            return f"Airflow has parsed {counted(verdict.parsed, 'DAG')} of {release}, with no new error.{proof}"
        case "live":
            return f"Airflow has nothing left to parse of {release}."
        case "unverified" if result.parsed:
            lacking = f" Nothing shows that Airflow runs with the new {some(verdict.unproven)}."
            advice = " Nodes that run as `composerkit pull BUCKET DIR --follow -- COMMAND` can report it."
            details = [
                lacking if verdict.unproven else "",
                "" if plan.settings and plan.settings.is_composer else advice,
            ]
            return f"{release.capitalize()}: {NOT_PROVEN}.{''.join(details)}"
        case "unverified" if result.has_airflow:
            return f"Not verified: Airflow shows no DAG from which to tell that it has {release}."
        case "unverified" if result.nodes.proven:
            ready = counted(len(result.nodes.ready), "node")
            return f"{release.capitalize()} runs on {ready}. Not verified in Airflow: {name} has no `airflow_url`."
        case "unverified":
            return f"Not verified in Airflow: {name} has no `airflow_url`, and `up` is not running it."
        case "unknown" if verdict.replaced_by is not None:
            return f"{release} was replaced by release {verdict.replaced_by} before Airflow had parsed it."
        case "unknown" if result.nodes.problems:
            return (
                f"{release} is not live on every node. Nothing was rolled back. "
                "Fix the nodes, and run the deploy again."
            )
        case "unknown":
            return (
                f"Airflow has not been seen to parse {some(verdict.pending)} in time. {_serving(verdict)} Nothing was "
                "rolled back. Run the deploy again to keep waiting, or allow more with --timeout."
            )
        case "rolled-back":
            settings = " The settings that were applied stay." if result.applied else ""
            return f"{release} broke in Airflow, and its files were rolled back.{settings}{_recovery(result.recovery)}"
        case "broken":
            return f"{release} is broken in Airflow, and was not rolled back: {result.not_rolled_back}"


def _serving(verdict: DeployVerdict) -> str:
    if verdict.serving is None:
        return "It does not show which release it serves."
    return f"It serves release {verdict.serving}."


def _recovery(verdict: DeployVerdict | None) -> str:
    if verdict is None or verdict.replaced_by is not None:
        return ""
    if verdict.is_clean:
        return " Airflow has recovered."
    return f" Airflow has not been seen to recover: {some([*verdict.faults, *verdict.pending])}. {_serving(verdict)}"
