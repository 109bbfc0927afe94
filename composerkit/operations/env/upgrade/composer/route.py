"""The steps that both routes on Composer take, and what happens when one fails."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import NamedTuple

from msgspec.structs import replace

from composerkit.airflow.rest.records import DagInfo
from composerkit.core.errors import Failure, Refusal
from composerkit.core.wording import counted, some
from composerkit.operations.common.audit import audit
from composerkit.operations.common.context import Context
from composerkit.operations.env.drain import Drain
from composerkit.operations.env.snapshots import SaveSnapshot
from composerkit.operations.env.upgrade.composer import pausing
from composerkit.operations.env.upgrade.plan import DueRun, UpgradeOptions, UpgradeResult
from composerkit.operations.env.upgrade.targets import target_named
from composerkit.platforms.composer.api import ApiError
from composerkit.platforms.composer.operations import OperationFailed
from composerkit.platforms.composer.platform import ComposerPlatform
from composerkit.platforms.composer.resources.block import Block
from composerkit.releases.formats.state import State
from composerkit.releases.upgrade_record import INTERIM_PACKAGES, UpgradeRecord, UpgradeRecords
from composerkit.resources.model import Owners
from composerkit.storage.base import Changed

_PAST_THE_LOCK = ("verify", "unpause")  # a lock that comes this late must not keep the DAGs paused
_LEAVE_NO_TRACE = ("hold", "drain", "snapshot", "image", "load")  # when Composer or a guard says no to them


class UpgradeStep(NamedTuple):
    """It can be repeated, and is recorded once it is done."""

    text: str
    take: Callable[[], None]


class ComposerRoute(ABC):
    def __init__(self, context: Context, records: UpgradeRecords, record: UpgradeRecord) -> None:
        self._context, self._records = context, records
        self._record = deepcopy(record)  # the plan's stays as it was confirmed
        self._current, self._to = target_named(record.current), target_named(record.to)
        self._env, self._platform, self._progress = context.env, context.composer, context.progress
        self._pools = Drain(context)
        self._has_begun = False  # to change the packages or the image
        self._unpaused: list[str] = []
        self._started: list[DueRun] = []

    @abstractmethod
    def way_back(self, rollbacks: list[str] | None = None) -> str:
        """`rollbacks` are the images that Composer offers to go back to, which is known only afterwards."""

    @abstractmethod
    def _own_steps(self, options: UpgradeOptions) -> dict[str, UpgradeStep]: ...

    @abstractmethod
    def _catch_up(self) -> None:
        """An interrupted run may have got further than it recorded, and DAGs may have been unpaused since."""

    @abstractmethod
    def _put_back(self) -> None:
        """What giving up has to do before the DAGs are unpaused."""

    @abstractmethod
    def _finish(self) -> UpgradeResult: ...

    @abstractmethod
    def _abandoned(self) -> UpgradeResult: ...

    def describe(self, options: UpgradeOptions, active: int | None) -> list[str]:
        """`active` is the number of DAGs to pause, if that is known."""
        steps, record = self._steps(options, active), self._record
        return [f"{steps[name].text} (done)" if name in record.done else steps[name].text for name in record.steps]

    def take(self, options: UpgradeOptions) -> UpgradeResult:
        record, steps = self._record, self._steps(options)
        self._note(f"upgrading from {record.current} to {record.to}", claim_image=record.successor is None)
        self._records.save(record)
        with self._saying_what_is_left(), self._pools, self._pausing_if_cut_short():
            self._platform.settled()
            self._pools.recover()  # or the snapshot's pools would have no slots
            self._catch_up()
            for name in record.steps:
                if name not in record.done:
                    self._take_step(name, steps[name])
            return self._finish()

    def abandon(self) -> UpgradeResult:
        with self._saying_what_is_left():
            self._give_up()
        self._pools.recover()
        return self._abandoned()

    def _steps(self, options: UpgradeOptions, active: int | None = None) -> dict[str, UpgradeStep]:
        name, dags = self._env.name, "active DAGs" if active is None else counted(active, "active DAG")
        return {
            "snapshot": UpgradeStep(f"save a snapshot of {name}", self._snapshot),
            "hold": UpgradeStep("stop new tasks from starting, and let running tasks finish", self._hold),
            "pause": UpgradeStep(f"pause the {dags} of {name}", self._pause),
            "drain": UpgradeStep("let running tasks finish", self._drain),
            "unpause": UpgradeStep(
                f"unpause in {name} the DAGs that were paused for this", lambda: self._unpause(self._platform)
            ),
            **self._own_steps(options),
        }

    def _take_step(self, name: str, step: UpgradeStep) -> None:
        if name not in _PAST_THE_LOCK:
            self._context.require_unlocked()
        self._has_begun |= name not in ("snapshot", "hold")
        try:
            step.take()
        except (Refusal, OperationFailed, ApiError) as problem:
            is_certain = not isinstance(problem, ApiError) or problem.turned_down
            if name in _LEAVE_NO_TRACE and is_certain and self._is_untouched():
                self._give_up_over(problem)
            raise
        self._record.done.append(name)
        self._records.save(self._record)

    def _give_up_over(self, problem: Failure) -> None:
        try:
            self._give_up()
        except Failure as second:
            raise Failure(f"{problem} The upgrade could not be abandoned either: {second}") from None
        problem.args = (f"{problem} The upgrade was abandoned, and the DAGs of {self._env.name} run as before.",)

    def _is_untouched(self) -> bool:
        live = self._platform.settled()
        as_before = live.state == "RUNNING" and live.image == self._record.current
        return as_before and INTERIM_PACKAGES not in self._record.done

    @contextmanager
    def _pausing_if_cut_short(self) -> Iterator[None]:
        """A drain ends with its command, and no task may run on an image or packages that are not verified."""
        try:
            yield
        except BaseException:
            record = self._record
            if self._pools.is_holding and self._has_begun and not record.ending and "verify" not in record.done:
                try:
                    self._pause()
                    self._platform.airflow.set_all_paused(record.paused, True)
                except Failure as problem:
                    self._progress.warn(f"The DAGs could not be paused. {problem}")
            raise

    @contextmanager
    def _saying_what_is_left(self) -> Iterator[None]:
        try:
            yield
        except BaseException as problem:
            if self._record.ending:
                raise
            if not isinstance(problem, Failure):
                self._progress.warn(self._what_is_left())
                raise
            rival = "Another command may be working on this upgrade. " if isinstance(problem, Changed) else ""
            raise problem.leaving(rival + self._what_is_left()) from None

    def _what_is_left(self) -> str:
        record, name = self._record, self._env.name
        lines = [f"The upgrade of {name} is unfinished, and none of its DAGs is paused for it."]
        if record.still_paused:
            lines = [f"{counted(len(record.paused), 'DAG')} of {name} may still be PAUSED: {some(record.paused)}."]
        lines += [
            f"To continue, run `composerkit env upgrade {name} --to {record.to}`.",
            f"To abandon it and unpause the DAGs, run `composerkit env upgrade {name} --abandon`.",
        ]
        if "image" in record.done:
            lines.append(f"To go back: {self.way_back(self._platform.existing.rollback_images)}")
        return "\n".join(lines)

    def _snapshot(self) -> None:
        _, self._record.snapshot = SaveSnapshot(self._context).perform()

    def _hold(self) -> None:
        self._look_at_dags()
        self._pools.hold()  # also with --interrupt-tasks
        self._pools.empty()

    def _look_at_dags(self) -> list[DagInfo]:
        """The first look is what the new Airflow is verified against."""
        record, airflow = self._record, self._platform.airflow
        dags = pausing.dags_in(airflow)
        if not record.dags:
            record.dags = {dag.dag_id: pausing.in_dags_folder(dag.file) for dag in dags}
            record.broken = sorted(pausing.in_dags_folder(failure.file) for failure in airflow.import_errors())
        return dags

    def _pause(self) -> None:
        record, airflow, dags = self._record, self._platform.airflow, self._look_at_dags()
        active = [dag.dag_id for dag in dags if not dag.paused]
        record.paused = sorted({*record.paused, *active})
        self._records.save(record)
        if active:
            count, command = counted(len(active), "DAG"), f"composerkit env upgrade {self._env.name}"
            self._note(f"paused {count} for the upgrade to {record.to}")
            self._progress.note(f"Pausing {count}. If this is interrupted, run it again, or `{command} --abandon`.")
            first = [dag.dag_id for dag in dags if not (dag.paused or pausing.follows_assets(dag))]
            airflow.set_all_paused(first, True)

    def _pause_again(self) -> None:
        self._record.done = [step for step in self._record.done if step not in ("pause", "drain")]

    def _drain(self) -> None:
        self._context.wait_for_tasks()
        if consumers := [dag for dag in pausing.active_in(self._platform.airflow) if dag in self._record.paused]:
            self._platform.airflow.set_all_paused(consumers, True)
            self._context.wait_for_tasks()

    def _verify(self, platform: ComposerPlatform, timeout: float) -> None:
        verifier = pausing.Verifier(platform, self._to.airflow_version, self._record.dags, self._record.broken)
        verifier.wait(timeout, for_dags=not self._context.waivers.waives("--allow-broken-dags"))

    def _unpause(self, platform: ComposerPlatform) -> None:
        if paused := self._record.paused:
            waiting = [dag for dag in pausing.dags_in(platform.airflow) if dag.paused and dag.dag_id in paused]
            self._started = pausing.due_by(self._context.clock.now(), waiting)
            self._progress.note(f"Unpausing {counted(len(paused), 'DAG')} in {platform.env.name}")
            consumers = {dag.dag_id for dag in waiting if pausing.follows_assets(dag)}
            platform.airflow.set_all_paused(consumers, False)
            platform.airflow.set_all_paused([dag for dag in paused if dag not in consumers], False)
            self._unpaused = paused

    def _give_up(self) -> None:
        self._platform.settled()
        self._put_back()
        if self._record.still_paused:
            self._unpause(self._platform)
        self._close(f"abandoned the upgrade to {self._record.to}")

    def _close(self, ending: str) -> str:
        """Gives the URL at which the record is kept."""
        record = self._record
        kept_at = self._records.close(record, ending)
        record.ending = ending
        self._note(ending)
        details = {"from": record.current, "to": record.to, "snapshot": record.snapshot, "ending": ending}
        audit(self._context, "upgrade", details, ending)
        return kept_at

    def _result(self, summary: str, advice: list[str], definition: str | None, *, moved: bool = True) -> UpgradeResult:
        return UpgradeResult(
            summary=summary,
            backup=self._record.snapshot,
            unpaused=self._unpaused,
            started_runs=self._started,
            definition=definition,
            way_back=self.way_back(self._platform.existing.rollback_images) if moved else None,
            advice=advice,
        )

    def _note(self, message: str, *, claim_image: bool = False) -> None:
        context = self._context

        def change(state: State) -> State:
            if claim_image:
                owners = Owners(state, context.env.owner, context.waivers)
                state = owners.with_claims({Block.kind: ["image"]}, exclusive=[Block.kind])
            return replace(state, protected=context.is_protected(state))

        context.update_state("note", change, message)
