"""A poller that tells the bucket how it fares: alone, or with a component that it keeps on the release."""

import os
from contextlib import suppress
from pathlib import Path

from composerkit.core.errors import Failure
from composerkit.core.progress import Progress
from composerkit.worker.nodes.component import Component
from composerkit.worker.nodes.keeper import Keeper
from composerkit.worker.nodes.reports import Reporter
from composerkit.worker.nodes.turns import Turns
from composerkit.worker.poller import Poller, Served
from composerkit.worker.trees.contents import OwnerRelease
from composerkit.worker.trees.loading import packages_digest, plugins_digest
from composerkit.worker.trees.record import changed_parts
from composerkit.worker.trees.tree import ReleaseTree


class WorkerNode:
    """Something else starts Airflow. It is taken to run on the first release, or the last that a hook was told of."""

    def __init__(self, poller: Poller, reporter: Reporter) -> None:
        self._poller, self.reporter = poller, reporter
        self._runs: ReleaseTree | None = None

    def poll(self) -> Served:
        try:
            served = self._poll()
        except Failure as failure:
            self._report(str(failure))
            raise
        self._report(None)
        return served

    def leave(self) -> None:
        """Airflow may run on with old files, so the report stays. Only a pod ends as a whole."""
        if "KUBERNETES_SERVICE_HOST" in os.environ:
            self.reporter.withdraw()
        else:
            self.reporter.update(state="stopped")

    def _poll(self) -> Served:
        served = self._poller.poll()
        if self._runs is None or self._poller.has_hook:
            self._runs = served.tree
        return served

    def _report(self, error: str | None) -> None:
        runs, restart_for = {}, []
        if served := self._poller.served():
            self._runs = self._runs or served.tree
            if not (restart_for := changed_parts(self._runs.record, served.record)):
                self._runs = served.tree
            tree, old = served.tree.path, self._runs.contents.parts
            runs = self._runs.record.releases | {
                owner: part.number
                for owner, part in served.tree.contents.parts.items()
                if not restart_for
                or _read_at_start(tree, part) == _read_at_start(tree, old.get(owner, OwnerRelease(0, "", {})))
            }
        self.reporter.update(state="running", runs=runs, restart_for=restart_for, error=error, **self._folder_facts())

    def _folder_facts(self) -> dict[str, object]:
        served = self._poller.served()
        parts = served.tree.contents.live_parts() if served else {}
        held = served.record.held if served else {}
        return {
            "serves": {owner: part.number for owner, part in parts.items()},
            "manifests": {owner: part.manifest for owner, part in parts.items()},
            "waiting": {owner: each.reason for owner, each in held.items()},
        }


class ComponentNode(WorkerNode):
    def __init__(
        self, poller: Poller, reporter: Reporter, component: Component, interval: float, progress: Progress
    ) -> None:
        super().__init__(poller, reporter)
        self._component, self._turns = component, Turns(reporter, interval)
        self._keeper = Keeper(poller, component, progress)

    def leave(self) -> None:
        """A component that has ended runs no old release, so only a failure is left on record."""
        component = self._component
        if component.told_to_end or not component.exit_code:
            self.reporter.withdraw()
        else:
            self.reporter.update(state="stopped", error=f"{component.role} ended with status {component.exit_code}.")

    def _poll(self) -> Served:
        keeper = self._keeper
        if failure := self._component.failed_start():
            keeper.fall_back(failure)
        try:
            served = keeper.poll()
        except Failure:
            if not keeper.loaded and (last := self._poller.served()):  # the last good release runs all the same
                with suppress(Failure, OSError):
                    keeper.start(last)
            raise
        if not keeper.loaded:
            keeper.start(served)
        if keeper.restart_for:
            self._report(None)
            if self._turns.take():
                self._turns.end()
                return keeper.restart()
        return served

    def _report(self, error: str | None) -> None:
        keeper, state = self._keeper, self.reporter.report.state
        if not keeper.restart_for:
            self._turns.end()
        if not (keeper.restart_for and state == "restarting"):  # or else it has claimed its turn
            state = "running" if keeper.loaded and self._component.has_settled() else "starting"
        self.reporter.update(
            state=state,
            runs=keeper.runs.record.releases if keeper.runs else {},
            restart_for=keeper.restart_for,
            error=error,
            **self._folder_facts(),
        )


def _read_at_start(tree: Path, part: OwnerRelease) -> object:
    return part.config, plugins_digest(part.files), packages_digest(tree, part.files)
