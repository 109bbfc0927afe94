"""An upgrade on Composer: a new one, the rest of one that was cut short, or giving that one up.

Planning does not wait for an operation in flight, which may be an interrupted upgrade's own.
"""

from datetime import timedelta
from functools import cached_property

from msgspec.structs import replace

from composerkit.airflow.rest.records import DagInfo
from composerkit.catalog import Target
from composerkit.core.errors import Failure, Refusal, refuse
from composerkit.core.findings import has_errors, in_order
from composerkit.core.guards import Objection
from composerkit.core.wording import counted, utc
from composerkit.definitions import Environment
from composerkit.definitions.requirements.reader import read_requirements
from composerkit.operations.common.context import Context
from composerkit.operations.common.guards import objection
from composerkit.operations.common.operation import Operation
from composerkit.operations.common.provenance import provenance_of_settings
from composerkit.operations.env.apply import judge_settings
from composerkit.operations.env.upgrade import targets
from composerkit.operations.env.upgrade.composer.in_place import InPlace, plan_in_place
from composerkit.operations.env.upgrade.composer.pausing import dags_in, due_by
from composerkit.operations.env.upgrade.composer.review import LiveReview
from composerkit.operations.env.upgrade.composer.route import ComposerRoute
from composerkit.operations.env.upgrade.composer.side_by_side import SideBySide, plan_side_by_side
from composerkit.operations.env.upgrade.plan import (
    Upgrade,
    UpgradePlan,
    UpgradeReport,
    UpgradeResult,
    already_there,
    by_hand,
    in_two_moves,
    new_report,
    nothing_to_abandon,
    plan_of,
)
from composerkit.operations.env.upgrade.targets import Route, Targets, images_named, target_named
from composerkit.platforms.composer.live import Live
from composerkit.platforms.composer.resources.block import Block
from composerkit.releases.upgrade_record import UpgradeRecord, UpgradeRecords
from composerkit.resources.model import Owners

_USUAL_LENGTH = timedelta(hours=2)


def composer_targets(context: Context) -> Targets:
    platform, live = context.composer, context.composer.existing
    offered = images_named(image["imageVersionId"] for image in platform.api.image_versions())
    found = targets.composer_candidates(target_named(live.image), offered, images_named(live.rollback_images))
    if not platform.composer.managed:
        found = [replace(one, route="manual") for one in found]
    unfinished = UpgradeRecords(platform.store).unfinished()
    return Targets(context.env.name, live.image, found, _reminder(context.env, unfinished) if unfinished else None)


class ComposerUpgrade(Upgrade):
    @cached_property
    def _records(self) -> UpgradeRecords:
        """Remembers which record planning saw, so that applying stops if another command has written since."""
        return UpgradeRecords(self.context.platform.store)

    def plan_route(self) -> UpgradePlan:
        context, env, platform = self.context, self.context.env, self.context.composer
        live, earlier = context.composer.existing, self._records.unfinished()
        if earlier and self.requested.newest_of([target_named(earlier.to)], target_named(earlier.current)):
            return self._plan_the_rest(earlier)
        offered = {image["imageVersionId"]: image for image in platform.api.image_versions(past=True)}
        creatable = {name for name, image in offered.items() if not image.get("creationDisabled")}
        current = target_named(live.image)
        to = self.requested.newest_of([*images_named([*offered, *live.rollback_images]), current], current)
        # A rollback may cut in on an upgrade whose DAGs turned out to be broken, and takes its paused DAGs over.
        if earlier and not (
            to and to.image == earlier.current and to.image in live.rollback_images and earlier.owner == env.owner
        ):
            raise Refusal(_reminder(env, earlier))
        if to is None:
            by = f"in {platform.composer.location}, Composer offers"
            raise self.requested.not_offered(current, by, composer_targets(context).targets)
        if to == current:
            return already_there(env, to)

        report = new_report(env, current, to, _choose_route(live, current, to))
        if report.route == "side_by_side" and to.image not in creatable:
            raise Refusal(f"Composer no longer creates environments on {report.to}. Choose a newer image.")
        platform.refuse_unless_running(live)
        review = LiveReview(context, self.options, current, to, report)
        if detour := targets.composer_detour(current, to):
            review.add_findings_ahead()
            return in_two_moves(env, report, to, detour)
        if not platform.composer.managed:
            _review(review)
            return by_hand(env, report, to)
        objections = self._objections(report, changes_image=report.route != "side_by_side")
        dags = _dags_to_pause(context, earlier, report, objections)
        if not context.dry_run:
            refuse(objections)  # before the minutes that the report takes
        record, more = _review(review)
        if earlier:
            record.paused, record.dags, record.broken = earlier.paused, earlier.dags, earlier.broken
        if not record.successor and current.image not in creatable:
            report.warnings.append(
                f"Composer no longer creates environments on {record.current}, so you could not go back to it with a "
                "new environment."
            )
        paused = [dag for dag in dags or () if "pause" in record.steps or dag.dag_id in record.paused]
        report.due_runs = due_by(context.clock.now() + _USUAL_LENGTH, paused)
        return self._plan(report, to, [*objections, *more], record, dags)

    def take_route(self, plan: UpgradePlan) -> UpgradeResult:
        assert plan.record
        return _route_of(self.context, self._records, plan.record).take(self.options)

    def _plan_the_rest(self, record: UpgradeRecord) -> UpgradePlan:
        context, env = self.context, self.context.env
        if record.owner != env.owner:
            raise Refusal(_reminder(env, record))
        context.composer.refuse_unmanaged()
        current, to = target_named(record.current), target_named(record.to)
        route = "rollback" if targets.goes_back(current, to) else targets.composer_route(current, to)
        report = new_report(env, current, to, route)
        report.resumed = True
        objections = self._objections(report, changes_image=False)
        if "pins" in record.steps and "pins" not in record.done:
            report.findings += read_requirements(targets.running(env, to)).findings
        if record.successor and self.options.cut_over and not record.successor.cut_over:
            message = "this upgrade began as a trial. First finish it without --cut-over, or end it with --abandon."
            objections.append(objection("new-environment", message))
        if objections or has_errors(report.findings):
            report.warnings.append(_reminder(env, record))
        dags = _dags_to_pause(context, record, report, objections)
        if dags and "unpause" not in record.done:
            paused = [dag for dag in dags if "pause" in record.steps or dag.dag_id in record.paused]
            report.due_runs = due_by(context.clock.now(), paused)
        return self._plan(report, to, objections, record, dags)

    def _objections(self, report: UpgradeReport, *, changes_image: bool) -> list[Objection]:
        context, env, state = self.context, self.context.env, self.context.state()
        judgement = judge_settings(context, state, provenance_of_settings(env), "upgrade")
        report.warnings += judgement.warnings
        objections = list(judgement.objections)
        for owner in Owners(state, env.owner, context.waivers).rivals(Block.kind, "image") if changes_image else ():
            message = f"the image of {env.name} belongs to {owner}. Let them upgrade, or pass --take-over {owner}."
            objections.append(objection("upgrade-owner", message))
        return objections

    def _plan(
        self,
        report: UpgradeReport,
        to: Target,
        objections: list[Objection],
        record: UpgradeRecord,
        dags: list[DagInfo] | None,
    ) -> UpgradePlan:
        route = _route_of(self.context, self._records, record)
        report.steps = route.describe(self.options, None if dags is None else len(dags))
        report.way_back = route.way_back()
        effect = "pauses the DAGs" if "pause" in record.steps else "holds back the tasks"
        return plan_of(report, to, objections, risk=f"This {effect} of {report.environment}.", record=record)


class AbandonComposerUpgrade(Operation[UpgradePlan, UpgradeResult]):
    @cached_property
    def _records(self) -> UpgradeRecords:
        return UpgradeRecords(self.context.platform.store)

    def plan(self) -> UpgradePlan:
        context, env = self.context, self.context.env
        current, record = target_named(context.composer.existing.image), self._records.unfinished()
        report, objections = new_report(env, current, current, "none"), []
        if record is None:
            return plan_of(report, current)
        if record.owner not in (env.owner, *context.waivers.take_over):
            message = f"this upgrade is {record.owner}'s. Pass --take-over {record.owner} if they agree."
            objections.append(objection("upgrade-owner", message))
        if record.interim_packages and current.image == record.current:
            report.steps.append("put the old packages back")
        if record.still_paused:
            report.steps.append(f"unpause the {counted(len(record.still_paused), 'DAG')} that it has left paused")
            dags = _dags_to_pause(context, record, report, objections) or ()
            report.due_runs = due_by(context.clock.now(), [dag for dag in dags if dag.dag_id in record.paused])
        report.steps.append("record the upgrade as abandoned")
        risk = f"This abandons the upgrade of {env.name} to {record.to}."
        return plan_of(report, current, objections, risk=risk, record=record)

    def apply(self, plan: UpgradePlan) -> UpgradeResult:
        if plan.record is None:
            return nothing_to_abandon(self.context.env)
        # The packages that go back are those of the owner that began it.
        context = self.context.for_environment(replace(self.context.env, owner=plan.record.owner))
        return _route_of(context, self._records, plan.record).abandon()


def _choose_route(live: Live, current: Target, to: Target) -> Route:
    if (obstacle := targets.composer_obstacle(current, to)) is None:
        return targets.composer_route(current, to)
    if to.image in live.rollback_images:
        return "rollback"
    raise Refusal(obstacle)


def _review(review: LiveReview) -> tuple[UpgradeRecord, list[Objection]]:
    report = review.report
    record, objections = plan_side_by_side(review) if report.route == "side_by_side" else (plan_in_place(review), [])
    report.findings = in_order(report.findings)
    return record, objections


def _route_of(context: Context, records: UpgradeRecords, record: UpgradeRecord) -> ComposerRoute:
    return (SideBySide if record.successor else InPlace)(context, records, record)


def _dags_to_pause(
    context: Context, unfinished: UpgradeRecord | None, report: UpgradeReport, objections: list[Objection]
) -> list[DagInfo] | None:
    """With those that an unfinished upgrade has paused. If Airflow cannot be asked, it warns or objects."""
    paused = unfinished.paused if unfinished else []
    try:
        return [dag for dag in dags_in(context.platform.airflow) if not dag.paused or dag.dag_id in paused]
    except Failure as problem:
        if unfinished:  # in the middle of an upgrade the web server is down
            report.warnings.append(f"The DAGs could not be listed. {problem}")
        else:
            message = f"the DAGs could not be listed, so they cannot be paused. {problem}"
            objections.append(objection("cannot-pause", message))
        return None


def _reminder(env: Environment, record: UpgradeRecord) -> str:
    command = f"composerkit env upgrade {env.name}"
    return (
        f"an upgrade to {record.to}, started by {record.actor} of {record.owner} at {utc(record.started)}, is "
        f"unfinished, with {counted(len(record.still_paused), 'DAG')} paused. "
        f"Continue it with `{command} --to {record.to}`, or abandon it with `{command} --abandon`."
    )
