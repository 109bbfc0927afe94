"""`pull`: one poll, or polling until told to stop, through whatever goes wrong.

The bucket is opened first, and connects while the worker's modules are imported.
"""

from __future__ import annotations

import random
import shutil
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from msgspec import Struct

from composerkit.core.errors import Failure, WrongUsage
from composerkit.core.progress import Progress
from composerkit.storage import Store, open_store
from composerkit.storage.address import folder_of, takes_releases

if TYPE_CHECKING:
    from composerkit.worker.nodes.component import Component
    from composerkit.worker.nodes.node import WorkerNode
    from composerkit.worker.poller import Poller, Served

SLOWEST = 8  # intervals between polls that keep failing


class PullOptions(Struct, frozen=True):
    program: tuple[str, ...]
    install: str | None  # a Python
    pip_conf: str | None
    hook: str | None
    name: str | None
    interval: float
    settle: float
    keep: int
    max_size: int  # bytes


class Pull:
    def __init__(self, bucket: str, cwd: Path, folder: Path, options: PullOptions) -> None:
        self._bucket, self._cwd, self._folder, self.options = bucket, cwd, folder, options
        self._pip_conf = cwd / options.pip_conf if options.pip_conf else None

    @cached_property
    def component(self) -> Component | None:
        if not (program := self.options.program):
            return None
        if not shutil.which(program[0]):
            raise WrongUsage(f"{program[0]} is not a program. COMMAND goes last, after `--`.")
        from composerkit.worker.nodes.component import Component, python_for

        python = self._python() or python_for(program[0])
        return Component(program, self._folder, python, self._pip_conf, self.options.settle)

    def once(self, progress: Progress) -> Served:
        _, poller = self._open(progress)
        if not self.component:
            return poller.poll()
        from composerkit.worker.nodes.keeper import Keeper

        return Keeper(poller, self.component, progress).poll()

    def node(self, progress: Progress) -> WorkerNode:
        """A node keeps its name from one life to the next, so that its new report replaces the old."""
        (store, poller), component, name = self._open(progress), self.component, self.options.name
        import socket

        from composerkit.worker.nodes.node import ComponentNode, WorkerNode
        from composerkit.worker.nodes.reports import NodeReport, Reporter

        role = component.role if component else None
        report = NodeReport(name=name or f"{socket.gethostname()}:{self._folder.resolve()}", role=role)
        if not component:
            return WorkerNode(poller, Reporter(store, report))
        reporter = Reporter(store, report, identity=component.role if name else repr(component.command))
        return ComponentNode(poller, reporter, component, self.options.interval, progress)

    def _open(self, progress: Progress) -> tuple[Store, Poller]:
        options, python = self.options, None if self.component else self._python()
        if not takes_releases(self._bucket):
            raise WrongUsage(f"releases are kept in Cloud Storage or a folder, not at {self._bucket}. Give gs://NAME.")
        store = open_store(str(self._cwd / folder) if (folder := folder_of(self._bucket)) else self._bucket)
        if not (self._folder / "current").exists():  # a poll that finds nothing new stays at one request
            store.warm(3)
        from composerkit.worker.poller import Poller, PollerOptions

        settings = PollerOptions(
            install=python, pip_conf=self._pip_conf, hook=options.hook, keep=options.keep, max_size=options.max_size
        )
        return store, Poller(store, self._folder, settings, progress)

    def _python(self) -> Path | None:
        if not (name := self.options.install):
            return None
        # Not resolved: a virtual environment's python is a link to another.
        if not (found := shutil.which(self._cwd / name if "/" in name else name)):
            raise WrongUsage(f"{name} is not a program. Name Airflow's python with --install.")
        return Path(found).absolute()


def follow(node: WorkerNode, interval: float, stop: Event) -> Iterator[Served | Failure]:
    """Yields what is news: the first poll, each switch, each new problem, and the recovery from it."""
    problem: str | None = "not polled yet"
    intervals = 1
    while not stop.is_set():
        try:
            served = node.poll()
        except Failure as failure:
            intervals = min(intervals * 2, SLOWEST) if str(failure) == problem else 1
            if str(failure) != problem:
                yield failure
            problem = str(failure)
        else:
            if served.switched or problem:
                yield served
            problem, intervals = None, 1
        stop.wait(interval * intervals * random.uniform(0.9, 1.1))  # so that workers started together drift apart
