"""Brings an environment's settings in line. Each step is planned anew just before it is sent."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from composerkit.checks.definitions import silenced
from composerkit.core.errors import Failure, Refusal, refuse, refuse_errors
from composerkit.core.findings import in_order
from composerkit.core.guards import Waivers
from composerkit.core.waiting import polls
from composerkit.operations.common.audit import audit
from composerkit.operations.common.guards import Judgement, objection
from composerkit.operations.common.operation import Operation, Plan
from composerkit.operations.env.drain import Drain
from composerkit.platforms.composer.api import ApiError
from composerkit.platforms.composer.live import BUSY_STATES
from composerkit.platforms.composer.operations import TIME_LIMIT, holder, still_busy
from composerkit.releases.drain_record import read_drain
from composerkit.releases.formats.state import State
from composerkit.resources.airflow.pools import Pools
from composerkit.resources.base import Resource
from composerkit.resources.model import Owners, SettingsDifference, Step, combined

Resources = Sequence[Resource[Any]]


class SettingsPlan(Plan, frozen=True, kw_only=True):
    resource: str
    live_state: str | None  # Composer's; None if it does not exist
    is_composer: bool
    managed: bool
    steps: list[Step]
    kinds: dict[str, str]  # for each kind of step, that of the resource which carries it out
    unowned: dict[str, tuple[str, ...]]
    may_record: bool  # a guard does not fail an apply with nothing to do, but keeps it out of the journal

    @property
    def changes_something(self) -> bool:
        return self.managed and self.pending

    @property
    def sends_something(self) -> bool:
        """Also where it only sets again what cannot be compared."""
        return self.managed and bool(self.steps)

    @property
    def interrupts_tasks(self) -> bool:
        return any(step.interrupts_tasks for step in self.steps)


class ChangeSettings(Operation[SettingsPlan, list[Step]]):
    """Gives the steps as they were carried out. A subclass says which settings are wanted, and what guards them."""

    _resources: Resources = ()  # of the last plan
    _optional: Collection[str] = ()  # kinds that arrive another way too, so that Airflow need not take them

    def _judge(self, state: State) -> Judgement:
        return Judgement(self.context.lock_objections(state))

    def _with_origin(self, state: State) -> State:
        return state

    def _plan_for(self, resources: Resources) -> SettingsPlan:
        """Against the environment as the platform saw it last."""
        context, platform = self.context, self.context.platform.as_composer
        live, managed = (platform.live, platform.composer.managed) if platform else (None, True)
        self._resources, state = resources, context.state()
        if platform and managed:
            platform.refuse_claims_elsewhere()
        owners, applying = Owners(state, context.env.owner, context.waivers), managed and not context.dry_run
        differences = {resource.kind: resource.difference(owners, applying=applying) for resource in resources}
        unread = [one.unread[0] for kind, one in differences.items() if one.unread and kind not in self._optional]
        if unread and not platform:  # no other step could bring Airflow back
            raise Failure(unread[0])
        if not platform or (live and live.state == "HIBERNATED"):  # what could not be read there is not guessed at
            differences |= {
                kind: SettingsDifference(unread=one.unread) for kind, one in differences.items() if one.unread
            }
        found = combined(differences.values())
        steps, findings, warnings = found.ordered_steps, found.findings, found.unread
        judgement = self._judge(state) if managed else Judgement()
        objections = judgement.objections
        if not managed:
            findings = [replace(finding, severity="warning") for finding in findings]
        elif platform and live and (reason := platform.why_closed(live)):
            objections += (objection("not-running", reason),)
        if steps:
            warnings += judgement.warnings
        if live and live.state in BUSY_STATES:
            warnings.append(f"{context.env.name} is {live.state}, so this may differ once that is over.")
        if platform and live and live.state == "RUNNING" and (drain := read_drain(platform.store)[0]):
            warnings.append(f"{drain}. If that command has died, an apply gives the pools their slots back.")
        return SettingsPlan(
            pending=any(change.action != "rewrite" for change in found.changes),
            risks=("This kills running tasks.",) if managed and any(step.interrupts_tasks for step in steps) else (),
            objections=objections if steps or (live and live.state == "ERROR") else (),
            findings=tuple(in_order(silenced(context.env, findings))),
            warnings=tuple(warnings),
            state=state,
            protected=context.is_protected(state),
            environment=context.env.name,
            resource=platform.api.name if platform else context.platform.airflow.url,
            live_state=live.state if live else None,
            is_composer=platform is not None,
            managed=managed,
            steps=steps,
            kinds={step.kind: kind for kind, one in differences.items() for step in one.ordered_steps},
            unowned=found.unowned,
            may_record=managed and not objections,
        )

    def is_guarded(self, plan: SettingsPlan) -> bool:
        return plan.sends_something

    def question(self, plan: SettingsPlan) -> str | None:
        return super().question(replace(plan, pending=plan.sends_something))

    def apply(self, plan: SettingsPlan) -> list[Step]:
        """With no step to take, it only records which settings are this owner's."""
        plan.refuse()
        done: list[Step] = []
        try:
            with Drain(self.context) as drain:
                if self.context.platform.as_composer:
                    drain.recover()
                if plan.may_record:
                    self._take_steps(plan, drain, done)
        except Refusal as refusal:
            if not done:
                raise
            raise refusal.leaving(f"Stopped after {_kinds(done)}.") from None
        finally:
            if done:
                changed = {step.kind: [change.name for change in step.changes] for step in done}
                audit(self.context, "apply", {"changed": changed}, ", ".join(changed))
        return done

    def _take_steps(self, plan: SettingsPlan, drain: Drain, done: list[Step]) -> None:
        context, platform = self.context, self.context.platform.as_composer
        if plan.interrupts_tasks and plan.protected:
            drain.empty()  # so that running out of time leaves everything as it was
        for number, step in enumerate(plan.steps, 1):
            label = f"Step {number} of {len(plan.steps)}, {step.kind}"
            resource = next(one for one in self._resources if one.kind == plan.kinds[step.kind])
            # Other addresses may shut this machine out of Airflow, with the pools still empty.
            if step.kind == "allowed_ips" or not any(one.interrupts_tasks for one in plan.steps[number - 1 :]):
                drain.release()
            if not platform:
                done += self._send(resource, step, label)
            elif number == 1 and plan.live_state is None:  # it makes the bucket, and so cannot be claimed beforehand
                resource.apply(step, label)
                done.append(step)
                platform.settled()
                self._record([one for one in self._resources if one.set_at_creation])
            elif taken := self._take(plan, drain, resource, step, label):
                done.append(taken)
        drain.release()
        if platform:
            platform.settled()
        if plan.steps and (left := self._compare(context.state(), context.waivers.without("--prune")).ordered_steps):
            # No claim is released, since a setting that was to go may be there.
            raise Failure(f"{context.env.name} changed meanwhile, and still differs in {_kinds(left)}. Run this again.")
        self._record(self._resources, final=True, message=f"applied {_kinds(done)}" if done else None)

    def _send(self, resource: Resource[Any], planned: Step, label: str) -> list[Step]:
        """Off Composer, where there is nothing to wait for."""
        self._what_is_left(resource, planned, self.context.state())  # a conflict is refused before a claim is left
        if not (step := self._what_is_left(resource, planned, self._record([resource]))):
            return []
        try:
            resource.apply(step, label)
        except Failure as problem:
            if resource.kind not in self._optional:
                raise
            self.context.progress.warn(
                f"The {step.kind} were not set in Airflow directly, so they take effect only with the release. "
                f"{problem}"
            )
            return []
        return [step]

    def _take(
        self, plan: SettingsPlan, drain: Drain, resource: Resource[Any], planned: Step, label: str
    ) -> Step | None:
        """Gives what was still to do of the step, and has been done."""
        context, platform, sent = self.context, self.context.composer, None
        for _ in polls(label, context.progress, TIME_LIMIT, clock=context.clock):
            if resource.kind == Pools.kind:
                drain.take_turn()  # new slots would let tasks start, and that drain would bring the old ones back
            platform.refuse_unless_running(platform.settled())
            self._what_is_left(resource, planned, context.state())  # a conflict is refused before a claim is left
            state = self._record([resource])
            if planned.interrupts_tasks:
                if plan.protected:
                    drain.empty()  # only now: the record may have waited minutes for a deploy
                state = context.state()
                refuse(self._judge(state).objections)
            platform.find()
            if platform.existing.state in BUSY_STATES:
                continue
            if not (step := self._what_is_left(resource, planned, state)):
                return sent  # after a lost reply, the operation in flight was our own
            context.progress.note(f"{label}...")
            try:
                resource.apply(step, label)
            except ApiError as problem:
                if holder(platform.api, problem)[0]:
                    sent = step
                    continue
                if not problem.changes_nothing:
                    raise
            return step
        raise still_busy(platform.api)

    def _compare(self, state: State, waivers: Waivers, also: Resource[Any] | None = None) -> SettingsDifference:
        """Airflow, which may be restarting, is asked only for `also`."""
        owners = Owners(state, self.context.env.owner, waivers)
        asked = (one for one in self._resources if one is also or not one.asks_airflow)
        return combined(resource.difference(owners, applying=True) for resource in asked)

    def _what_is_left(self, resource: Resource[Any], planned: Step, state: State) -> Step | None:
        """It never goes beyond what was shown."""
        found = self._compare(state, self.context.waivers, resource)
        if found.unread:
            raise Failure(" ".join(found.unread))
        refuse_errors(found.findings)
        shown = {change.name for change in planned.changes}
        for step in found.ordered_steps:
            if step.kind == planned.kind and (changes := [one for one in step.changes if one.name in shown]):
                return replace(step, changes=changes)
        return None

    def _record(self, resources: Resources, *, final: bool = False, message: str | None = None) -> State:
        """Claims their names. It passes the guards again, since a lock or a newer apply may have come meanwhile."""
        env, waivers = self.context.env, self.context.waivers
        names = {resource.kind: resource.names() for resource in resources}
        exclusive = [resource.kind for resource in resources if not resource.shared]

        def change(state: State) -> State:
            objections = self._judge(state).objections
            if objections and final:
                return state  # all is done; the claims and the commit may be a newer apply's by now
            refuse(objections)
            state = Owners(state, env.owner, waivers).with_claims(names, release=final, exclusive=exclusive)
            return replace(self._with_origin(state), protected=self.context.is_protected(state))

        return self.context.update_state("note" if message else "settings", change, message).state


def _kinds(steps: Iterable[Step]) -> str:
    return ", ".join(step.kind for step in steps)
