"""The shape of everything that changes something: a plan that is a value, and a step that applies it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Generic, Self, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.errors import Refusal, refuse, refuse_errors
from composerkit.core.findings import Finding, has_errors
from composerkit.core.guards import Objection
from composerkit.operations.common.context import Context
from composerkit.releases.formats.state import State


class Plan(Struct, frozen=True, kw_only=True):
    """What the runner needs of every plan. An operation adds its own fields in a subclass."""

    pending: bool  # there is something to do
    summary: str = ""  # what would happen, for an operation that has no view of its own
    risks: tuple[str, ...] = ()  # sentences that make the runner ask, even where nothing is protected
    objections: tuple[Objection, ...] = ()
    findings: tuple[Finding, ...] = ()
    warnings: tuple[str, ...] = ()
    state: State | None = None  # the journal's, if planning has read it anyway
    # `Operation.guarded_plan` fills these in:
    environment: str = ""
    protected: bool = False

    @property
    def refused(self) -> bool:
        return bool(self.objections) or has_errors(self.findings)

    def followed_by(self, other: "Plan") -> Self:
        """As a command ends that ran a second operation: pending or refused if either is."""
        return replace(
            self,
            pending=self.pending or other.pending,
            objections=(*self.objections, *other.objections),
            findings=(*self.findings, *other.findings),
            warnings=(*self.warnings, *other.warnings),
        )

    def refuse(self) -> None:
        refuse_errors(self.findings)
        refuse(self.objections)


P = TypeVar("P", bound=Plan)
R = TypeVar("R")


class RefusedPlan(Refusal):
    """For a plan that is worth reading all the same, so that the runner shows it."""

    def __init__(self, message: str, plan: Plan) -> None:
        super().__init__(message, objections=plan.objections)
        self.plan = plan


class Outdated(Exception):
    """What `apply` found is not what was planned, and it has changed nothing that a new plan would miss."""


class Operation(ABC, Generic[P, R]):
    """A constructor only stores its arguments."""

    obeys_lock: ClassVar[bool] = True
    asks_if_protected: ClassVar[bool] = True

    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def plan(self) -> P:
        """Observes, and changes nothing."""

    @abstractmethod
    def apply(self, plan: P) -> R:
        """Also runs for a plan with nothing to do. Raises Outdated to be planned, and confirmed, again."""

    def covers(self, confirmed: P, plan: P) -> bool:
        """Whether a yes to the first plan holds for the second."""
        return replace(confirmed, state=None) == replace(plan, state=None)

    def is_guarded(self, plan: P) -> bool:
        """Whether a lock stops this plan."""
        return self.obeys_lock and plan.pending

    def guarded_plan(self) -> P:
        """The plan, with what holds for every operation: the lock, and protection."""
        plan, context = replace(self.plan(), environment=self.context.env.name), self.context
        guarded = self.is_guarded(plan)
        if plan.state is None and not (guarded or (plan.pending and self.asks_if_protected)):
            return plan
        state = context.state() if plan.state is None else plan.state
        locked = context.lock_objections(state) if guarded else ()
        objections = tuple(dict.fromkeys((*locked, *plan.objections)))
        return replace(plan, state=state, protected=context.is_protected(state), objections=objections)

    def question(self, plan: P) -> str | None:
        """What a person must agree to first, if anything."""
        reasons = list(plan.risks)
        if plan.protected and self.asks_if_protected:
            reasons.insert(0, f"{self.context.env.name} is protected.")
        return " ".join([*reasons, "Apply this plan?"]) if reasons and plan.pending else None

    def perform(self, review: Callable[[P], bool] | None = None) -> tuple[P, R]:
        """Plan and apply. `review` sees each new plan, raises to stop it, and says whether it waited for a person."""
        confirmed: P | None = None
        while True:
            plan = self.guarded_plan()
            plan.refuse()
            if review and not (confirmed and self.covers(confirmed, plan)):
                confirmed = plan
                if review(plan) and self.is_guarded(plan):
                    self.context.require_unlocked()
            try:
                return plan, self.apply(plan)
            except Outdated:
                continue
