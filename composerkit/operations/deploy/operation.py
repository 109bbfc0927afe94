"""One plan for the settings and the files, and carrying it out."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from composerkit.core.errors import Failure, Refusal
from composerkit.core.findings import Finding, in_order
from composerkit.core.guards import Waivers
from composerkit.definitions import Environment
from composerkit.operations.common.context import Context
from composerkit.operations.common.operation import Operation, Outdated, Plan
from composerkit.operations.common.publish import Published, ReleasePlan
from composerkit.operations.deploy.checks import deep_check, require_same_requirements, static_check, with_imported_dags
from composerkit.operations.deploy.nodes import Nodes, forget_nodes, look_at_nodes, wait_for_nodes
from composerkit.operations.deploy.verdict import DeployVerdict
from composerkit.operations.deploy.verification import Baseline, Verification, take_baseline
from composerkit.operations.diff.operation import Diff
from composerkit.operations.env.apply import ApplySettings, no_airflow
from composerkit.operations.env.settings import SettingsPlan
from composerkit.operations.promote import Promote
from composerkit.operations.rollback.operation import Destination, Rollback
from composerkit.operations.sync.operation import Sync
from composerkit.releases.formats.state import NONE_CONFIRMED, NOT_PROVEN, Release, State
from composerkit.resources import airflow
from composerkit.resources.airflow.variables import Variables
from composerkit.resources.base import resources_in
from composerkit.resources.model import Step

_TIME_TO_PARSE = 120  # seconds, however long the nodes took


class DeployOptions(Struct, frozen=True, kw_only=True):
    source: Environment | None  # whose live release ships in place of the sources
    commit: str | None  # that this release must be
    deep_check: bool
    timeout: float  # for Airflow to parse the release
    copy_delay: float | None
    forgotten_nodes: tuple[str, ...] = ()


class DeployPlan(Plan, frozen=True, kw_only=True):
    files: ReleasePlan
    settings: SettingsPlan | None  # None if there are none to keep in line
    settings_done: bool  # only the files are left
    diff: Diff | None  # against the live release, where the deep check ran

    @property
    def changes_settings(self) -> bool:
        return self.settings is not None and self.settings.changes_something


class DeployResult(Struct, frozen=True, kw_only=True):
    applied: list[Step]
    files: Published
    status: Literal["live", "unverified", "broken", "rolled-back", "unknown"] = "unverified"
    verdict: DeployVerdict = field(default_factory=DeployVerdict)
    nodes: Nodes = field(default_factory=Nodes)
    has_airflow: bool
    rollback: Release | None = None
    recovery: DeployVerdict | None = None  # of the rollback
    parsed: bool = False  # with no new error, now or by an earlier deploy
    not_rolled_back: str | None = None  # why


class Deploy(Operation[DeployPlan, DeployResult]):
    """Settings go first, for the packages. As that may take long, the files are planned again afterwards."""

    def __init__(self, context: Context, options: DeployOptions) -> None:
        super().__init__(context)
        self._options = options
        self._files = (
            Promote(context, options.source, options.commit, applies=True) if options.source else Sync(context)
        )
        self._files.by_deploy = True
        # The deep check has the package check in it.
        self._settings = ApplySettings(context, check_packages=False, ships=True)
        self._findings: list[Finding] = []
        self._diff: Diff | None = None
        self._baseline: Baseline | None = None
        self._begun: DeployPlan | None = None
        self._applied: list[Step] = []

    def plan(self) -> DeployPlan:
        if self._begun:
            return self._combined(self._plan_files(), self._begun.settings)
        files = self._check_and_plan_files()
        settings = self._settings.guarded_plan() if self._has_settings(files.state) else None
        self._files.settings.require_unchanged()  # each step above has read the requirements for itself
        return self._combined(files, settings)

    def _has_settings(self, state: State | None) -> bool:
        context, env = self.context, self.context.env
        if not context.platform.pulls_releases:
            return True
        declared = [resource.kind for resource in resources_in(airflow, context.platform) if resource.names()]
        if not (declared or (state and state.owner(env.owner).settings)):
            return False
        if context.platform.resources():
            return True
        if left := [kind for kind in declared if kind != Variables.kind]:  # those arrive with the release
            context.progress.warn(f"The {' and '.join(left)} are not applied: {no_airflow(env)}")
        return False

    def is_guarded(self, plan: DeployPlan) -> bool:
        return self._files.is_guarded(plan.files)

    def question(self, plan: DeployPlan) -> str | None:
        if plan.settings_done or plan.settings is None:
            return self._files.question(plan.files)
        return super().question(replace(plan, pending=plan.files.pending or plan.settings.sends_something))

    def covers(self, confirmed: DeployPlan, plan: DeployPlan) -> bool:
        """The bytes are held, so the same changes stand for the same content."""
        shown, now = confirmed.files, plan.files
        is_same = (shown.files.changes, shown.undoes) == (now.files.changes, now.undoes)
        return is_same and (confirmed.protected or not plan.protected)

    def perform(self, review: Callable[[DeployPlan], bool] | None = None) -> tuple[DeployPlan, DeployResult]:
        try:
            return super().perform(review)
        except Refusal as refusal:
            if not self._applied:
                raise
            raise refusal.leaving("The settings were applied, but the files were refused.") from None
        except KeyboardInterrupt:
            if self._begun:
                self.context.progress.warn(
                    "The changes made so far stay in place, and have not been verified. Run the deploy again to finish."
                )
            raise

    def apply(self, plan: DeployPlan) -> DeployResult:
        if self._baseline is None and self._needs_baseline(plan):
            self._baseline = take_baseline(self.context, self._files.names())
        if not plan.settings_done:
            self._apply_settings(plan)
            raise Outdated
        files = self._files.apply(plan.files)
        result = DeployResult(applied=self._applied, files=files, has_airflow=self._has_airflow)
        if files.live is None:
            return result
        forget_nodes(self.context, self._options.forgotten_nodes)
        nodes, timeout = self._wait_for_nodes(files.live)
        result = replace(result, nodes=nodes, status="unknown" if nodes.problems else "unverified")
        # While some nodes run the release, Airflow may still show that it is broken.
        if not self._has_airflow or (nodes.problems and not (nodes.ready and self._baseline)):
            return result
        if self._baseline is None:  # an earlier deploy has seen all that there is to see
            proof = plan.files.view.state.owner(plan.files.owner).proof
            return _as_parsed(replace(result, verdict=DeployVerdict(proof=proof)))
        verification = self._verification(plan, self._baseline, files.live, imported=self._options.deep_check)
        verdict = _with_nodes(verification.wait(timeout), nodes)
        for warning in verdict.warnings:
            self.context.progress.warn(warning)
        return self._conclude(plan, replace(result, verdict=verdict), files.live)

    def _wait_for_nodes(self, release: Release) -> tuple[Nodes, float]:
        """With the time that is left for the parse. A node takes new DAGs only with the restart that they need."""
        clock, timeout = self.context.clock, self._options.timeout
        start = clock.steady()
        nodes = wait_for_nodes(self.context, release, timeout) if self._may_have_nodes else Nodes()
        for warning in nodes.warnings:
            self.context.progress.warn(warning)
        return nodes, max(timeout - (clock.steady() - start), min(timeout, _TIME_TO_PARSE))

    def _verification(self, plan: DeployPlan, baseline: Baseline, release: Release, *, imported: bool) -> Verification:
        expected = baseline.expectation(release, settings_changed=plan.changes_settings, imported=imported)
        return Verification(self.context, baseline, release, expected, self._options.copy_delay)

    @property
    def _may_have_nodes(self) -> bool:
        return self.context.platform.pulls_releases and not (self.context.platform.is_local and self._has_airflow)

    @cached_property
    def _has_airflow(self) -> bool:
        return self.context.platform.has_airflow

    def _check_and_plan_files(self) -> ReleasePlan:
        context, files = self.context, self._files
        _ = files.settings  # now, while the disk still holds the definition that was read
        if isinstance(files, Sync):
            self._findings = static_check(context)
            if not context.dry_run:
                files.hold()
        elif self._options.deep_check or not context.platform.pulls_releases:
            require_same_requirements(context.env, files)
        plan = self._plan_files()
        if not context.dry_run:
            plan.refuse()  # before the minutes that the rest may take
        if not self._options.deep_check:
            return plan
        compares = plan.live is not None and plan.pending
        found, warnings, self._diff = deep_check(context, files, compares=compares)
        self._findings += warnings
        files.add_imported_dags = partial(with_imported_dags, found)
        return self._plan_files()

    def _plan_files(self) -> ReleasePlan:
        return self._files.guarded_plan() if self.context.platform.has_bucket else self._files.plan_for_new_bucket()

    def _combined(self, files: ReleasePlan, settings: SettingsPlan | None) -> DeployPlan:
        parts: list[Plan] = [files, settings] if settings else [files]
        return DeployPlan(
            pending=files.pending or bool(settings and settings.changes_something),
            risks=tuple(risk for part in parts for risk in part.risks),
            objections=tuple(dict.fromkeys(objection for part in parts for objection in part.objections)),
            findings=tuple(in_order([*self._findings, *(finding for part in parts for finding in part.findings)])),
            warnings=tuple(dict.fromkeys(warning for part in parts for warning in part.warnings)),
            state=settings.state if settings and not self._begun else files.state,  # the one read last
            files=files,
            settings=settings,
            settings_done=self._begun is not None,
            diff=None if self._begun else self._diff,
        )

    def _needs_baseline(self, plan: DeployPlan) -> bool:
        """A rerun with nothing left to do asks Airflow nothing."""
        owner = plan.files.view.state.owner(plan.files.owner)
        is_settled = not plan.pending and owner.is_confirmed
        if is_settled and owner.live and not owner.is_proven and self._may_have_nodes:
            is_settled = not look_at_nodes(self.context, owner.live).known  # they may prove it by now
        return not is_settled and self._has_airflow and self.context.platform.has_bucket

    def _apply_settings(self, plan: DeployPlan) -> None:
        self._begun, owner = plan, plan.files.owner
        if self._baseline and (plan.changes_settings or plan.files.view.state.owner(owner).confirmed is None):
            # So that nobody takes what follows as proven.
            self.context.update_state("settings", lambda state: state.with_owner(owner, confirmed=NONE_CONFIRMED))
        if plan.settings:
            self._applied = self._settings.apply(plan.settings)

    def _conclude(self, plan: DeployPlan, result: DeployResult, live: Release) -> DeployResult:
        verdict = result.verdict
        if verdict.pending or verdict.replaced_by is not None or (result.nodes.problems and not verdict.faults):
            return replace(result, status="unknown")
        if not verdict.faults:
            if not verdict.parsed and not verdict.failing:
                return result
            self._confirm(live, verdict)
            return _as_parsed(result)
        if result.files.release and verdict.broken:
            return self._roll_back(plan, result, live)
        if result.files.release is None and plan.changes_settings:
            return replace(result, status="broken", not_rolled_back="this deploy changed only settings. Revert them.")
        advice = f"Fix it, run `composerkit rollback {self.context.env.name}`, or pass --allow-old-errors."
        return replace(result, status="broken", not_rolled_back=f"the error may be older than this deploy. {advice}")

    def _confirm(self, live: Release, verdict: DeployVerdict) -> None:
        """Records what Airflow is known to run, so that a rerun knows what is left to do."""

        def confirmed(state: State) -> State:
            proven = live.manifest if verdict.proof else state.owner(live.owner).proven
            failing = tuple(verdict.failing)
            return state.with_owner(
                live.owner, confirmed=live.number, accepted_errors=failing, proof=verdict.proof, proven=proven
            )

        if confirmed(state := self.context.state()) != state:
            self._note(confirmed, f"Release {live.number} {'is live in Airflow' if verdict.proof else NOT_PROVEN}")

    def _mark_broken(self, live: Release) -> None:
        def marked(state: State) -> State:
            owner = state.owner(live.owner)
            kept = (number for number in owner.broke if number >= owner.oldest_kept)
            return state.with_owner(live.owner, broke=(*kept, live.number))

        self._note(marked, f"Release {live.number} broke in Airflow")

    def _note(self, change: Callable[[State], State], message: str) -> None:
        try:
            self.context.update_state("note", change, message)
        except Failure as problem:
            self.context.progress.warn(f"{message}, but that could not be recorded. {problem}")

    def _roll_back(self, plan: DeployPlan, result: DeployResult, live: Release) -> DeployResult:
        context = self.context.with_waivers(Waivers(flags=self.context.waivers.flags & {"--ignore-lock"}))
        rollback = Rollback(context, Destination(only_from=live.number))
        rollback.by_deploy = True
        try:
            undoing, undone = rollback.perform()
        except Failure as problem:
            self._mark_broken(live)
            return replace(result, status="broken", not_rolled_back=str(problem))
        for warning in undoing.warnings:
            context.progress.warn(warning)
        self._mark_broken(live)
        result = replace(result, status="rolled-back", rollback=undone.release)
        if not (self._baseline and undone.release):
            return result
        verification = self._verification(plan, self._baseline, undone.release, imported=False)
        nodes, timeout = self._wait_for_nodes(undone.release)
        recovery = _with_nodes(verification.wait_for_recovery(undoing.files.named("remove"), timeout), nodes)
        recovery.pending += nodes.problems
        if recovery.is_clean:
            self._confirm(undone.release, recovery)
        return replace(result, recovery=recovery)


def _with_nodes(verdict: DeployVerdict, nodes: Nodes) -> DeployVerdict:
    """Where nodes report, they have the last word on arrival."""
    if nodes.problems:
        return replace(verdict, proof=None)
    return replace(verdict, proof="nodes", unproven=[]) if nodes.proven else verdict


def _as_parsed(result: DeployResult) -> DeployResult:
    return replace(result, status="live" if result.verdict.proof else "unverified", parsed=True)
