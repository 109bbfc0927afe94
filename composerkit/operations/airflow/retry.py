"""Run a run's failed tasks again, and what follows them, on the live code."""

from datetime import datetime

from msgspec.structs import replace

from composerkit.airflow.rest import runs
from composerkit.airflow.rest.connection import Missing
from composerkit.airflow.rest.parsing import ParseSnapshot
from composerkit.airflow.rest.records import DagInfo, Run
from composerkit.core.errors import Failure, Refusal
from composerkit.core.wording import some
from composerkit.operations.airflow.base import AirflowOperation
from composerkit.operations.airflow.dags import runnable_dag, wait_for_parse
from composerkit.operations.airflow.follow import Following, RunOutcome
from composerkit.operations.common.context import Context
from composerkit.operations.common.operation import Outdated, Plan
from composerkit.operations.deploy.arrival import Arrival
from composerkit.operations.deploy.verdict import is_from_release
from composerkit.releases.history.entries import end_of_release


class RetryOptions(Following, frozen=True, kw_only=True):
    run_id: str | None = None  # else the newest run that failed


class RetryPlan(Plan, frozen=True, kw_only=True):
    run: Run
    failed: list[str]
    followers: list[str]


class Retry(AirflowOperation[RetryPlan, RunOutcome]):
    def __init__(self, context: Context, dag_id: str, options: RetryOptions) -> None:
        super().__init__(context)
        self._dag_id, self._options = dag_id, options

    def plan(self) -> RetryPlan:
        airflow, name = self.context.platform.airflow, self.context.env.name
        if runnable_dag(self.context, self._dag_id).paused:
            raise Refusal(
                f"{self._dag_id} is paused in {name}, so no task would start. `composerkit unpause {name} "
                f"{self._dag_id}` changes that, and lets its schedule run too."
            )
        run = self._run()
        if not run.finished:
            raise Refusal(f"{run.run_id} is still {run.state}, and keeps its code until it ends. Retry it then.")
        tasks = [task for task in airflow.tasks_of(run) if task.state == "failed"]
        if not tasks:
            raise Failure(f"no task of {run.run_id} has failed, so there is nothing to retry.")
        warnings = self._wait_for_live_code()
        if airflow.major >= 3 and not runs.can_choose_version(airflow):
            warnings.append("Airflow 3.0 cannot move a run to the live code, so the run keeps its old set of tasks.")
        failed, followers = sorted(t.name for t in tasks), runs.followers_of(airflow, run, {t.task_id for t in tasks})
        also = f", followed by {some(followers, 10)}" if followers else ""
        summary = f"This runs {some(failed, 10)} of {run.dag_id} {run.run_id} again{also}."
        return RetryPlan(
            pending=True, summary=summary, warnings=tuple(warnings), run=run, failed=failed, followers=followers
        )

    def action(self, plan: RetryPlan) -> str:
        return f"Retry {self._dag_id}"

    def apply(self, plan: RetryPlan) -> RunOutcome:
        airflow = self.context.platform.airflow
        if airflow.run(self._dag_id, plan.run.run_id) != plan.run:
            raise Outdated
        self.end_dead_drain()
        before = airflow.dag(self._dag_id)
        runs.clear_failed(airflow, plan.run, plan.followers)
        run, after = airflow.run(self._dag_id, plan.run.run_id), airflow.dag(self._dag_id)
        live = {dag.bundle_version for dag in (before, after) if dag and dag.bundle_version}
        if run.bundle_version and live and run.bundle_version not in live:
            raise Failure(
                f"Airflow runs the tasks again, but on the run's old code, {run.bundle_version}. This version of "
                "Airflow cannot change that, so start a new run with `trigger`."
            )
        return self._options.outcome(self.context, run)

    def _run(self) -> Run:
        airflow, name, run_id = self.context.platform.airflow, self.context.env.name, self._options.run_id
        listed = f"`composerkit status {name} {self._dag_id}` lists its runs."
        if run_id is None:
            if failed := runs.recent_runs(airflow, self._dag_id, 1, "failed"):
                return airflow.run(self._dag_id, failed[0].run_id)
            raise Failure(f"no run of {self._dag_id} has failed. {listed}")
        try:
            return airflow.run(self._dag_id, run_id)
        except Missing:
            raise Failure(f"{self._dag_id} has no run `{run_id}`. {listed}") from None

    def _wait_for_live_code(self) -> list[str]:
        """A retry often follows the sync of its fix at once. Gives a warning if that cannot be ruled out."""
        context = self.context
        if context.platform.is_local or context.dry_run:
            return []
        try:
            state = context.state()
            commit = end_of_release(context.bucket.journal, state.newest_live) if state.newest_live else None
        except (Failure, OSError) as problem:
            return [f"the bucket cannot be read, so Airflow may not have the last release yet: {problem}"]
        if commit:
            # By the bucket's clock, since a release's own time is the deployer's, from before the upload.
            arrived = context.platform.files_arrive(datetime.fromisoformat(commit.created))
            own = state.owner(context.env.owner)
            number, arrival = (own.live.number, Arrival(context, own.live, own)) if own.live else (0, None)

            def is_parsed(dag: DagInfo | None, seen: ParseSnapshot) -> bool:
                if dag is None or not dag.active or dag.has_import_errors:
                    return True
                bundled = arrival.bundled(replace(seen, dags={dag.dag_id: dag})) if arrival else {}
                return is_from_release(dag, number, arrived, bundled)

            wait_for_parse(context, self._dag_id, is_parsed, longest_pause=5)
            runnable_dag(context, self._dag_id)  # the release may have broken it
        return []
