"""Keeps processes on the release, for `pull -- COMMAND` and for `up`.

A release that takes a restart is prepared while the old one runs, and switched to only while the processes are down. So
no DAG meets plugins, packages or settings older than itself.
"""

from abc import ABC, abstractmethod
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.errors import Failure
from composerkit.core.progress import Progress
from composerkit.worker.poller import Poller, Served
from composerkit.worker.trees.contents import Contents
from composerkit.worker.trees.record import changed_parts


class Loaded(Struct, frozen=True, kw_only=True):
    """What Airflow's processes read once, when they start."""

    plugins: str
    packages: Path | None
    settings: dict[str, str]


class Processes(ABC):
    @abstractmethod
    def prepare(self, tree: Path, contents: Contents) -> Loaded:
        """Installs what the tree needs, where no running process sees it. Raises Failure."""

    @abstractmethod
    def start(self, loaded: Loaded, served: Served) -> None:
        """Raises Failure, with nothing left running, if the processes do not come up."""

    @abstractmethod
    def stop(self) -> None:
        """Returns when the processes have ended."""


class Keeper:
    def __init__(self, poller: Poller, workload: Processes, progress: Progress) -> None:
        self._poller, self._workload, self._progress = poller, workload, progress
        self.loaded: Loaded | None = None  # None while nothing runs
        self.runs: Served | None = None  # the newest tree that needs just what is loaded
        self.restart_for: list[str] = []
        self._waiting: str | None = None  # the live version, while it waits for a restart
        self._before: tuple[Loaded, Served] | None = None  # the last restart
        self._failed_starts: list[tuple[Loaded, str]] = []

    def poll(self) -> Served:
        """Switches to a release that takes no restart. For any other it sets `restart_for`."""
        waiting, restart_for = self._waiting, self.restart_for
        self._waiting, self.restart_for = None, []
        served = self._poller.poll(self._admits, skip=waiting)
        # A second poller in the folder may have switched to a tree that was not admitted here.
        is_new = self.runs is not None and self.runs.record != served.record
        if served.live == waiting:
            self.restart_for = restart_for
        elif not served.declined:
            self.restart_for = []
            if is_new and self._admits(served.tree.path, served.choice.working):
                self.runs = served
        self._waiting = served.live if self.restart_for else None
        return served

    def start(self, served: Served) -> None:
        loaded = self._workload.prepare(served.tree.path, served.choice.working)
        self.loaded, self.runs = loaded, served
        self._workload.start(loaded, served)

    def restart(self) -> Served:
        """Goes back to the old release if the new one fails. Raises Failure if that one does not start either."""
        assert self.loaded
        assert self.runs
        self._progress.note(f"The {' and '.join(self.restart_for)} changed: restarting Airflow")
        self._before, self._waiting, self.restart_for = (self.loaded, self.runs), None, []
        self._workload.stop()
        self.loaded = None
        try:
            self.start(self._poller.poll(self._admits))
        except Failure as failure:
            self.fall_back(failure)
        return self.runs

    def fall_back(self, failure: Failure) -> None:
        """To what ran before the last restart. What did not start is refused from then on."""
        assert self._before
        if self.loaded:
            self._failed_starts.append((self.loaded, f"Airflow did not start on the new release: {failure}"))
        self._progress.warn(f"Going back to version {self._before[1].version}. {failure}")
        self.loaded, self.runs = self._before
        try:
            self.runs = replace(self._poller.put(self.runs), switched=False)
        except (Failure, OSError) as problem:
            self._progress.warn(f"Its files could not be brought back. {problem}")
        self._workload.start(self.loaded, self.runs)

    def _admits(self, tree: Path, contents: Contents) -> bool:
        wanted = self._workload.prepare(tree, contents)
        for failed, reason in self._failed_starts:
            if wanted == failed != self.loaded:
                raise Failure(reason)
        self.restart_for = changed_parts(self.loaded, wanted) if self.loaded else []
        return not self.restart_for
