"""Resume, hibernate and destroy a Composer environment."""

from msgspec import Struct

from composerkit.core.errors import Refusal, refuse_errors
from composerkit.operations.common.audit import audit
from composerkit.operations.common.context import Context
from composerkit.operations.common.operation import Operation, Plan
from composerkit.platforms.composer.api import ApiError
from composerkit.platforms.composer.fields import live_fields
from composerkit.platforms.composer.live import Live


class Switched(Struct, frozen=True):
    environment: str
    state: str

    def __str__(self) -> str:
        return f"{self.environment} is {self.state.lower()}."


class Resume(Operation[Plan, Switched]):
    def plan(self) -> Plan:
        env, platform = self.context.env, self.context.composer
        live = observe(self.context)
        if live.state != "HIBERNATED":
            platform.refuse_unless_running(live)
            return Plan(pending=False, summary=f"{env.name} is already running.")
        return Plan(pending=True, summary=f"This starts Airflow in {platform.api.name}, and its schedules.")

    def apply(self, plan: Plan) -> Switched:
        if plan.pending:
            _switch(self.context, "resume", "Resuming")
        return Switched(self.context.env.name, "RUNNING")


class Hibernate(Operation[Plan, Switched]):
    def plan(self) -> Plan:
        env, platform = self.context.env, self.context.composer
        live = observe(self.context)
        if live.state == "HIBERNATED":
            return Plan(pending=False, summary=f"{env.name} is already hibernated.")
        if live_fields(live, platform.composer).get("mode") != "development":
            raise Refusal(
                f"only an environment created with `mode: development` can hibernate, and {env.name} was not. "
                "To stop paying for it, use `composerkit env snapshot` and `composerkit env destroy`."
            )
        platform.refuse_unless_running(live)
        summary = f"This stops Airflow in {platform.api.name}, until `composerkit env resume {env.name}`."
        return Plan(pending=True, summary=summary, risks=("Running tasks are killed.",))

    def apply(self, plan: Plan) -> Switched:
        if plan.pending:
            if plan.protected:
                self.context.wait_for_tasks()  # no drain: with Airflow stopped, nothing could end it
            self.context.require_unlocked()
            _switch(self.context, "hibernate", "Hibernating")
        return Switched(self.context.env.name, "HIBERNATED")


class DestroyPlan(Plan, frozen=True, kw_only=True):
    resource: str
    remains: tuple[str, ...] = ()


class Destroy(Operation[DestroyPlan, None]):
    def plan(self) -> DestroyPlan:
        context, platform = self.context, self.context.composer
        refuse_errors(context.definition_findings)
        platform.refuse_unmanaged()
        live = platform.find(wait=not context.dry_run)
        resource, state = platform.api.name, context.state()
        objections = context.judge(state, "destroy", "owner", checkout=context.checkout).objections
        if live is None:
            summary = f"Nothing to do: {resource} does not exist."
            return DestroyPlan(pending=False, summary=summary, objections=objections, resource=resource)
        return DestroyPlan(
            pending=True,
            summary=f"This deletes {resource} for good, with its run history, connections and Variables.",
            risks=("It cannot be undone.",),
            objections=objections,
            state=state,
            resource=resource,
            remains=self._remains(live),
        )

    def apply(self, plan: DestroyPlan) -> None:
        if not plan.pending:
            return
        self.guarded_plan().refuse()  # somebody may have protected it, or deployed to it, while the name was typed
        context, api = self.context, self.context.composer.api
        try:
            context.composer.run("DELETE", api.delete, f"Deleting {api.composer.name}")
        except ApiError as problem:
            if problem.status != "NOT_FOUND":
                raise
        audit(context, "destroy", {"environment": api.name})

    def _remains(self, live: Live) -> tuple[str, ...]:
        remains = [f"the bucket {live.bucket}, with its DAGs, data, releases and snapshots"] if live.bucket else []
        if location := live_fields(live, self.context.composer.composer).get("snapshots.location"):
            remains.append(f"scheduled snapshots in {location}")
        return (*remains, "its logs in Cloud Logging, until they expire", "its service account and network")


def observe(context: Context) -> Live:
    """The live environment, if its definition has no errors. Only a dry run does not wait until it is free."""
    platform = context.composer
    refuse_errors(context.definition_findings)
    return platform.find(wait=not context.dry_run) or platform.existing


def _switch(context: Context, verb: str, label: str) -> None:
    api = context.composer.api
    context.composer.act(verb, f"{label} {api.composer.name}")
    audit(context, verb, {"environment": api.name})
