"""Start a DAG run, and see it through."""

from datetime import timedelta

from composerkit.airflow.rest.records import Json
from composerkit.core.errors import Refusal
from composerkit.operations.airflow.base import AirflowOperation
from composerkit.operations.airflow.dags import runnable_dag
from composerkit.operations.airflow.follow import Following, RunOutcome
from composerkit.operations.common.context import Context
from composerkit.operations.common.operation import Plan


class TriggerOptions(Following, frozen=True, kw_only=True):
    conf: Json | None = None
    unpause: bool = False


class TriggerPlan(Plan, frozen=True, kw_only=True):
    unpauses: bool


class Trigger(AirflowOperation[TriggerPlan, RunOutcome]):
    def __init__(self, context: Context, dag_id: str, options: TriggerOptions) -> None:
        super().__init__(context)
        self._dag_id, self._options = dag_id, options

    def plan(self) -> TriggerPlan:
        env, platform = self.context.env, self.context.platform
        dag = runnable_dag(self.context, self._dag_id)
        is_harmless = platform.is_rehearsal or (platform.is_local and not env.protected)
        if dag.paused and not (self._options.unpause or is_harmless):
            raise Refusal(
                f"{self._dag_id} is paused in {env.name}, so a run would never start. "
                "Pass --unpause, which also lets its schedule run from now on."
            )
        return TriggerPlan(pending=True, unpauses=dag.paused)

    def action(self, plan: TriggerPlan) -> str:
        return f"{'Unpause and run' if plan.unpauses else 'Run'} {self._dag_id}"

    def apply(self, plan: TriggerPlan) -> RunOutcome:
        platform, progress, options = self.context.platform, self.context.progress, self._options
        self.end_dead_drain()
        # On SQLite the scheduler's clock has whole seconds, so a run of this instant would wait for the next one.
        run = platform.airflow.trigger(self._dag_id, options.conf, backdate=timedelta(seconds=int(platform.is_local)))
        if plan.unpauses:
            platform.airflow.set_paused(self._dag_id, False)
            progress.note(f"Unpaused {self._dag_id}{'' if platform.is_rehearsal else ', so its schedule runs too'}")
        if options.waits:
            progress.note(f"Started {self._dag_id} {run.run_id}; waiting for it to end")
        return options.outcome(self.context, run)
