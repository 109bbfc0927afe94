"""Freezing deploys by hand, and lifting the freeze."""

from msgspec.structs import replace

from composerkit.core.errors import Refusal
from composerkit.core.wording import utc
from composerkit.operations.common.audit import audit
from composerkit.operations.common.context import Context
from composerkit.operations.common.guards import refusal
from composerkit.operations.common.operation import Operation, Plan
from composerkit.releases.formats.state import Lock, State, now


class LockDeploys(Operation[Plan, Lock]):
    """A running deploy finishes first, so that the freeze never holds half a release."""

    obeys_lock = False
    asks_if_protected = False

    def __init__(self, context: Context, message: str) -> None:
        super().__init__(context)
        self._message = message

    def plan(self) -> Plan:
        name = self.context.env.name
        if self._holds_already(self.context.bucket.journal.head().state):
            return Plan(pending=False, summary=f"{name} is locked already.")
        return Plan(pending=True, summary=f"This blocks all changes to {name}, for every owner.")

    def apply(self, plan: Plan) -> Lock:
        context, wanted = self.context, Lock(self.context.actor, now(), self._message)

        def locked(state: State) -> State:
            return state if self._holds_already(state) else replace(state, lock=wanted)

        held = context.update_state("lock", locked, self._message).state.lock
        if held is wanted:
            audit(context, "lock", {"lock": wanted}, f'"{wanted.message}"')
        return held or wanted

    def _holds_already(self, state: State) -> bool:
        """Refuses to replace any other lock."""
        name, held = self.context.env.name, state.lock
        if held and (held.actor.who, held.message) != (self.context.actor.who, self._message):
            raise refusal(
                "other-lock",
                f'{name} has already been locked by {held.actor} since {utc(held.since)}: "{held.message}". '
                f"Run `composerkit unlock {name}` first to replace that lock.",
            )
        return held is not None


class UnlockPlan(Plan, frozen=True, kw_only=True):
    unprotect: bool


class UnlockDeploys(Operation[UnlockPlan, Lock | None]):
    """Gives the lock that was lifted."""

    obeys_lock = False
    asks_if_protected = False

    def __init__(self, context: Context, *, unprotect: bool = False) -> None:
        super().__init__(context)
        self._unprotect = unprotect

    def plan(self) -> UnlockPlan:
        env = self.context.env
        if self._unprotect and env.protected:
            raise Refusal(
                f"{env.where('protected')} says `protected: true`, so the next deploy would protect it again."
            )
        state, steps = self.context.bucket.journal.head().state, []
        if state.lock:
            steps.append(f"This unlocks {env.name}.")
        if state.protected and self._unprotect:
            steps.append(f"This ends the protection of {env.name}.")
        return UnlockPlan(pending=bool(steps), summary=" ".join(steps), unprotect=self._unprotect)

    def apply(self, plan: UnlockPlan) -> Lock | None:
        context, lifted = self.context, None

        def unlocked(state: State) -> State:
            nonlocal lifted
            lifted = state.lock
            return replace(state, lock=None, protected=state.protected and not plan.unprotect)

        context.update_state("unlock", unlocked)
        if lifted or plan.unprotect:
            audit(
                context,
                "unlock",
                {"lock": lifted, "unprotect": plan.unprotect},
                f'"{lifted.message}"' if lifted else "",
            )
        return lifted
