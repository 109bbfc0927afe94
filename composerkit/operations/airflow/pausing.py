"""Pause or unpause the DAGs that match some patterns."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from composerkit.core.errors import Failure
from composerkit.core.findings import did_you_mean
from composerkit.core.wording import counted, some
from composerkit.operations.airflow.base import AirflowOperation
from composerkit.operations.common.context import Context
from composerkit.operations.common.operation import Plan

NAMED = 20


class PausePlan(Plan, frozen=True, kw_only=True):
    dags: list[str]
    unchanged: list[str]  # they match, and are in that state already


class SetPaused(AirflowOperation[PausePlan, str]):
    def __init__(self, context: Context, patterns: Sequence[str], *, paused: bool) -> None:
        super().__init__(context)
        self._patterns, self._paused, self._verb = patterns, paused, "pause" if paused else "unpause"

    def plan(self) -> PausePlan:
        known = {dag.dag_id: dag.paused for dag in self.context.platform.airflow.dags()}
        matched: set[str] = set()
        for pattern in self._patterns:
            if not (found := [dag_id for dag_id in known if fnmatchcase(dag_id, pattern)]):
                hint = did_you_mean(pattern, known)
                raise Failure(f"no DAG in {self.context.env.name} matches `{pattern}`, so nothing was changed.{hint}")
            matched.update(found)
        dags = sorted(dag_id for dag_id in matched if known[dag_id] != self._paused)
        unchanged = sorted(matched.difference(dags))
        summary = f"Already {self._verb}d: {some(unchanged, NAMED)}."
        if dags:
            summary = f"This {self._verb}s {some(dags, NAMED)}."
        return PausePlan(pending=bool(dags), summary=summary, dags=dags, unchanged=unchanged)

    def action(self, plan: PausePlan) -> str:
        return f"{self._verb.capitalize()} {counted(len(plan.dags), 'DAG')}"

    def apply(self, plan: PausePlan) -> str:
        if gone := self.context.platform.airflow.set_all_paused(plan.dags, self._paused):
            done = counted(len(plan.dags) - len(gone), "other DAG")
            raise Failure(f"Airflow no longer has {some(gone, NAMED)}. {self._verb.capitalize()}d {done}.")
        return f"{self._verb.capitalize()}d {counted(len(plan.dags), 'DAG')}." if plan.dags else plan.summary
