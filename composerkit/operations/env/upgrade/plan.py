"""What every route shares: the options, the report, the plan and the result."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from composerkit.catalog import Target
from composerkit.checks.deep.records import PreviewedRun
from composerkit.checks.diff.comparison import Change
from composerkit.checks.diff.outcomes import Outcome
from composerkit.core.errors import WrongUsage
from composerkit.core.findings import Finding, has_errors
from composerkit.core.guards import Objection
from composerkit.definitions import Environment
from composerkit.operations.common.context import Context
from composerkit.operations.common.guards import objection
from composerkit.operations.common.operation import Operation, Plan, RefusedPlan
from composerkit.operations.env.upgrade.targets import Detour, Requested, Route, asks_for, name_of, write_target
from composerkit.platforms import kind_of
from composerkit.releases.upgrade_record import UpgradeRecord


class UpgradeOptions(Struct, frozen=True, kw_only=True):
    deep: bool  # resolve packages and import the DAGs
    trusts: Callable[[str], bool]  # asked in the middle of the report, before code from the bucket runs here
    new_name: str | None
    cut_over: bool
    airflow_timeout: float


class IgnoreFlip(Struct, frozen=True):
    file: str
    ignored_after: bool


class Timing(Struct, frozen=True):
    schedule: str
    catchup: bool
    next_run: PreviewedRun | None  # from the day that a diff renders for


class ScheduleChange(Struct, frozen=True):
    dag_id: str
    before: Timing
    after: Timing


class DueRun(Struct, frozen=True):
    dag_id: str
    due: datetime


class UpgradeReport(Struct, kw_only=True):
    """Planning fills it in. All of it is safe to print."""

    environment: str
    current: str
    to: str
    route: Route
    python_before: str | None = None  # None: not known
    python_after: str | None = None
    findings: list[Finding] = []
    skipped: list[str] = []  # what was not checked, and why
    ignore_flips: list[IgnoreFlip] = []
    schedule_changes: list[ScheduleChange] = []
    outcomes: list[Outcome] = []  # what becomes of each DAG
    changes: list[Change] = []  # in arguments, rendered templates and code
    due_runs: list[DueRun] = []  # held back while their DAGs are paused, and started on unpause
    steps: list[str] = []
    resumed: bool = False
    way_back: str | None = None
    advice: list[str] = []
    warnings: list[str] = []


class UpgradePlan(Plan, frozen=True, kw_only=True):
    """The findings and warnings are the report's, which shows them in its own order."""

    report: UpgradeReport
    target: Target
    record: UpgradeRecord | None = None  # on Composer: the steps, and how far an earlier run got
    backup: Path | None = None  # on this machine: the one that a rollback puts back
    why_by_hand: str | None = None

    @property
    def refused(self) -> bool:
        return bool(self.objections) or has_errors(self.report.findings)

    def refuse(self) -> None:
        if self.refused:
            reasons = " ".join(one.message for one in self.objections)
            raise RefusedPlan(reasons or "there are errors to fix; nothing was changed.", self)
        if self.why_by_hand:  # only now, since a dry run has done all that it is for
            advice = "Follow the steps of the report, which --dry-run gives too."
            raise RefusedPlan(f"{self.why_by_hand}, so nothing was upgraded. {advice}", self)


class UpgradeResult(Struct, frozen=True, kw_only=True):
    summary: str
    changed: bool = True
    backup: str | None = None  # a snapshot, or a folder on this machine
    unpaused: list[str] = []
    started_runs: list[DueRun] = []
    definition: str | None = None  # the file that was written
    way_back: str | None = None
    advice: list[str] = []


class Upgrade(Operation[UpgradePlan, UpgradeResult]):
    """Settles the two cases in which composerkit takes no route: the target runs already, or others must act."""

    def __init__(self, context: Context, requested: Requested, options: UpgradeOptions) -> None:
        super().__init__(context)
        self.requested, self.options = requested, options

    @abstractmethod
    def plan_route(self) -> UpgradePlan:
        """A path that is not allowed is refused; all else that stands in the way is in the plan."""

    @abstractmethod
    def take_route(self, plan: UpgradePlan) -> UpgradeResult: ...

    def plan(self) -> UpgradePlan:
        plan = self.plan_route()
        if (self.options.new_name or self.options.cut_over) and plan.report.route != "side_by_side":
            raise WrongUsage("--as and --cut-over are for the side-by-side route, which this upgrade does not take.")
        return plan

    def apply(self, plan: UpgradePlan) -> UpgradeResult:
        env, report = self.context.env, plan.report
        if report.route == "none":
            file = write_target(env, plan.target) if plan.pending else None
            return UpgradeResult(summary=f"{env.name} already runs {report.to}.", changed=plan.pending, definition=file)
        return self.take_route(plan)

    def is_guarded(self, plan: UpgradePlan) -> bool:
        return plan.report.route not in ("manual", "none")

    def question(self, plan: UpgradePlan) -> str | None:
        return super().question(plan) if self.is_guarded(plan) else None


def new_report(env: Environment, current: Target, to: Target, route: Route) -> UpgradeReport:
    return UpgradeReport(environment=env.name, current=name_of(current), to=name_of(to), route=route)


def plan_of(
    report: UpgradeReport,
    target: Target,
    objections: Sequence[Objection] = (),
    *,
    risk: str | None = None,
    record: UpgradeRecord | None = None,
    backup: Path | None = None,
) -> UpgradePlan:
    return UpgradePlan(
        pending=bool(report.steps),
        risks=(risk,) if risk else (),
        objections=tuple(objections),
        report=report,
        target=target,
        record=record,
        backup=backup,
    )


def already_there(env: Environment, target: Target) -> UpgradePlan:
    """The definition may still be behind, as it is in every checkout but the one that ran the upgrade."""
    report = new_report(env, target, target, "none")
    if not asks_for(env, target):
        report.steps = [f"write {report.to} into {env.where().file}"]
    return plan_of(report, target)


def nothing_to_abandon(env: Environment) -> UpgradeResult:
    return UpgradeResult(summary=f"{env.name} has no unfinished upgrade.", changed=False)


def in_two_moves(env: Environment, report: UpgradeReport, target: Target, detour: Detour) -> UpgradePlan:
    """Each move is a run of its own."""
    command = f"`composerkit env upgrade {env.name} --to"
    last = [f"{command} {report.to}`"]
    if report.route == "side_by_side":
        last = [f"{last[0]}, which sets up a paused copy as a trial", f"{command} {report.to} --cut-over`"]
    report.steps = [
        f"{command} {detour.by_way_of}`",
        "fix what this report lists, and deploy it",
        *last,
    ]
    return plan_of(report, target, [objection("too-old", detour.why)])


def by_hand(env: Environment, report: UpgradeReport, target: Target) -> UpgradePlan:
    name, to = env.name, report.to
    if not kind_of(env).pulls_releases:
        why = f"another tool manages {name} (`managed: false`)"
        change = f"as this cannot be done in place, create an environment on {to} with that tool, and load the snapshot"
        steps = [
            "pause the active DAGs, and let running tasks finish",
            f"run `composerkit env snapshot {name}`",
            change if report.route == "side_by_side" else f"change the image to {to} with that tool",
        ]
    else:
        why = f"{name} runs on machines of your own, which composerkit cannot reach"
        steps = [
            "pause the active DAGs, let running tasks finish, and stop every Airflow component",
            "back up Airflow's database, which is the only way back",
            f"install {to} with the requirements and composerkit on every machine",
            "run `airflow db migrate` once, and start the components",
        ]
    report.route = "manual"
    report.steps = [*steps, f"write {to} into the definition, see `composerkit status {name}`, and unpause the DAGs"]
    report.advice.insert(0, f"You have to take these steps yourself: {why}.")
    return UpgradePlan(pending=True, report=report, target=target, why_by_hand=why)
