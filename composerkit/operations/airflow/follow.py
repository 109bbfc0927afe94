"""Sees a run through: tells of each task as it changes, of each failed try, and of what holds a task back."""

from contextlib import suppress

from msgspec import Struct

from composerkit.airflow.rest.records import Run, TaskInstance
from composerkit.airflow.rest.runs import pool_room, task_order
from composerkit.airflow.tracebacks import Cause
from composerkit.core.errors import Failure
from composerkit.operations.airflow.causes import Causes, indented
from composerkit.operations.common.context import Context

FAILED_TRY = ("failed", "up_for_retry")
CAUSES_PER_TASK = 3  # a mapped task may fail a thousand times in the same way
FIRST_STALL, NEXT_STALL = 3.0, 10.0  # seconds without a change before Airflow is asked why
_PASSING = (None, "scheduled", "queued")


class FailedTask(Struct, frozen=True):
    task: str
    try_number: int
    cause: Cause | None  # None where there were too many to read every log


class RunOutcome(Struct, frozen=True, kw_only=True):
    """A run that fails is a result too."""

    run: Run
    url: str
    tasks: list[TaskInstance] = []
    failures: list[FailedTask] = []


class Following(Struct, frozen=True, kw_only=True):
    wait: bool = False
    timeout: float | None = None  # implies `wait`

    @property
    def waits(self) -> bool:
        return self.wait or self.timeout is not None

    def outcome(self, context: Context, run: Run) -> RunOutcome:
        if self.waits:
            return _Follower(context).follow(run, self.timeout)
        return RunOutcome(run=run, url=context.platform.airflow.page_of(run))


class _Follower:
    def __init__(self, context: Context) -> None:
        self._context, self._airflow, self._causes = context, context.platform.airflow, Causes(context)
        self._ranks: dict[str, int] = {}
        self._tasks: list[TaskInstance] = []
        self._seen: dict[str, tuple[str | None, int]] = {}
        self._explained: dict[str, dict[int, Cause]] = {}  # by task and map index
        self._reasons: set[str] = set()
        self._changed_at = context.clock.steady()
        self._ask_why_at = self._changed_at + FIRST_STALL

    def follow(self, run: Run, timeout: float | None) -> RunOutcome:
        with suppress(Failure):  # the order is a nicety
            self._ranks = {task_id: rank for rank, task_id in enumerate(task_order(self._airflow, run.dag_id))}
        run = self._airflow.wait(run, timeout, self._look, pause=0.1 if self._context.platform.is_local else 2)
        failures = [
            FailedTask(task.name, task.try_number, self._explained[task.task_id].get(task.map_index))
            for task in self._tasks
            if task.state == "failed"
        ]
        return RunOutcome(run=run, url=self._airflow.page_of(run), tasks=self._tasks, failures=failures)

    def _look(self, run: Run) -> None:
        self._tasks = sorted(
            self._airflow.tasks_of(run),
            key=lambda task: (self._ranks.get(task.task_id, len(self._ranks)), task.task_id, task.map_index),
        )
        now = self._context.clock.steady()
        for task in self._tasks:
            if self._seen.get(task.name, (None, 0)) != (task.state, task.try_number):
                self._seen[task.name] = task.state, task.try_number
                self._changed_at, self._ask_why_at = now, now + FIRST_STALL
                self._tell(task)
        if now >= self._ask_why_at and not run.finished:
            self._ask_why_at = now + NEXT_STALL
            with suppress(Failure):  # a role may run DAGs and yet not read pools
                for reason in self._why_waiting(run):
                    if reason not in self._reasons:
                        self._reasons.add(reason)
                        self._context.progress.warn(reason)
        if now > self._changed_at + FIRST_STALL and not run.finished:
            self._context.clock.sleep(0.4)  # a long task is not worth ten looks a second

    def _tell(self, task: TaskInstance) -> None:
        if task.state in FAILED_TRY:
            text = f"{task.name}: try {task.try_number} failed"
            if task.state == "up_for_retry":
                text += ", and Airflow will try again"
            explained = self._explained.setdefault(task.task_id, {})
            if task.map_index in explained or len(explained) < CAUSES_PER_TASK:
                explained[task.map_index] = self._causes.of_task(task)
                text += f"\n{indented(explained[task.map_index])}"
            self._context.progress.note(text)
        elif task.state not in _PASSING:
            self._context.progress.note(f"{task.name}: {task.state}")

    def _why_waiting(self, run: Run) -> list[str]:
        waiting = [task for task in self._tasks if task.state == "scheduled"]
        if not waiting and any(task.state == "running" for task in self._tasks):
            return []
        if self._airflow.health().get("scheduler") == "unhealthy":
            return ["no task starts, because Airflow's scheduler is not healthy."]
        if (dag := self._airflow.dag(run.dag_id)) and dag.paused:
            return [f"no task starts, because {run.dag_id} is paused."]
        if run.state == "queued":
            return ["the run is still queued. Other runs of the DAG may take up its `max_active_runs`."]
        rooms = {pool: pool_room(self._airflow, pool) for pool in {task.pool for task in waiting} if pool}
        reasons = []
        for task in waiting:
            if not task.pool:
                continue
            start = f"{task.task_id} does not start, because its pool `{task.pool}`"
            if (room := rooms[task.pool]) is None:
                reasons.append(f"{start} does not exist. Declare it under `pools`, or create it in Airflow.")
            elif room[0] == 0:
                status = f"`composerkit status {self._context.env.name}`"
                reasons.append(
                    f"{start} has a size of 0. {status} shows whether composerkit set it to 0 to let running tasks "
                    "finish."
                )
            elif room[0] < task.pool_slots:
                reasons.append(f"{start} has a size of {room[0]:g}, and the task needs {task.pool_slots}.")
            elif room[1] < task.pool_slots:
                reasons.append(f"{start} is full for now.")
        return reasons
