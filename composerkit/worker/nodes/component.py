"""One command as a process on the release: its variables, its signals and its end."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import NoReturn

from composerkit.airflow.settings import airflow_environ
from composerkit.core.errors import Failure, shell_status
from composerkit.core.threads import background
from composerkit.core.waiting import polls
from composerkit.worker import settings
from composerkit.worker.airflow_options import airflow_options
from composerkit.worker.nodes.keeper import Loaded, Processes
from composerkit.worker.nodes.overlay import Overlays, overlay_environ
from composerkit.worker.poller import Served
from composerkit.worker.trees.contents import Contents
from composerkit.worker.trees.folder import Folder
from composerkit.worker.trees.loading import plugins_digest

_ROLES = re.compile(r"(?<![\w/.-])(scheduler|worker|triggerer|dag-processor|api-server|webserver|flower)(?![\w/.-])")
_PROBATION = 12  # times `settle`: a failure that soon after a restart is still laid to the release
_LEFTOVERS = 10  # seconds for the command's helpers to end after it, and free their ports
_PR_SET_PDEATHSIG = 1


class Ending(Exception):
    """The node was told to end, so nothing is to be started."""


def python_for(program: str) -> Path:
    """The command itself, or the Python beside it or beside `airflow`, or else this one."""
    found = Path(shutil.which(program) or program).absolute()
    if found.name.startswith("python"):
        return found
    for script in filter(None, (str(found), shutil.which("airflow"))):
        beside = Path(script).resolve().with_name("python")
        if beside.exists() and beside.with_name("airflow").exists():
            return beside
    return Path(sys.executable)


class Component(Processes):
    def __init__(
        self, command: Sequence[str], folder: Path, python: Path, pip_conf: Path | None, settle: float
    ) -> None:
        self.command, self._folder, self._settle = list(command), folder.resolve(), settle
        self.role = found[1] if (found := _ROLES.search(" ".join(command))) else Path(command[0]).name
        self.over = Event()  # the command has ended for good, or will never start
        self.told_to_end = 0  # by this signal
        self._overlays = Overlays(Folder(self._folder).private / "packages", python, pip_conf)
        self._process: subprocess.Popen[bytes] | None = None
        self._watcher: Future[None] | None = None
        self._loaded: Loaded | None = None
        self._stopped_by_us = self._on_probation = False
        self._started = 0.0

    @property
    def exit_code(self) -> int:
        """As a shell gives it. Waits for the command."""
        code = _wait_for(self._process) if self._process else -self.told_to_end or 1
        return shell_status(code)

    def prepare(self, tree: Path, contents: Contents) -> Loaded:
        values = settings.values_in((tree / settings.ENV_FILE).read_bytes())
        packages = self._overlays.ensure(tree, contents, self._loaded.packages if self._loaded else None)
        return Loaded(plugins=plugins_digest(contents.files), packages=packages, settings=values)

    def become(self, served: Served) -> NoReturn:
        environ = self._environ(self.prepare(served.tree.path, served.choice.working))
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and the command would inherit that
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(self.command[0], self.command, environ)

    def start(self, loaded: Loaded, served: Served) -> None:
        if self.told_to_end:
            raise Ending
        if self._watcher:
            self._watcher.result()  # it must judge the last process by the state of its own time
        self._on_probation = self._stopped_by_us and loaded != self._loaded
        self._loaded, self._stopped_by_us, self._started = loaded, False, time.monotonic()
        try:
            # In a session of its own, Ctrl-C reaches it once, through us. Twice would make Celery drop its tasks.
            process = self._process = subprocess.Popen(
                self.command, env=self._environ(loaded), start_new_session=True, preexec_fn=_ending_with_us()
            )
        except OSError as problem:
            if not self._on_probation:
                self.over.set()
            raise Failure(f"{self.command[0]} could not be started: {problem}") from None
        if self.told_to_end:
            process.send_signal(self.told_to_end)
        self._watcher = background(self._watch, process)
        if self._on_probation:
            with suppress(TimeoutError):
                self._watcher.result(self._settle)
            if failure := self.failed_start():
                raise failure

    def stop(self) -> None:
        """SIGTERM to the command alone is Airflow's warm shutdown. Nothing is killed, however long its tasks take."""
        assert self._process
        if self.told_to_end or self.over.is_set():
            raise Ending
        self._stopped_by_us = True
        self._process.terminate()
        _wait_for(self._process)
        with suppress(OSError):
            for _ in polls("", timeout=_LEFTOVERS, longest_pause=0.2):
                os.killpg(self._process.pid, 0)
        if self.told_to_end:
            raise Ending

    def has_settled(self) -> bool:
        return time.monotonic() - self._started >= self._settle

    def failed_start(self) -> Failure | None:
        if self._process and self._process.returncode and self._on_probation and not self.told_to_end:
            return Failure(f"{self.role} ended with status {self.exit_code}. Its output says why.")
        return None

    def pass_on(self, number: int) -> None:
        """For a signal handler."""
        ends = number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)
        has_had_it = number == signal.SIGTERM and self._stopped_by_us and not self.told_to_end
        if ends:
            self.told_to_end = number
        if self._process and self._process.returncode is None:
            if not has_had_it:
                self._process.send_signal(number)
        elif ends:
            Thread(target=self.over.set).start()  # the interrupted thread may hold the event's lock

    def _watch(self, process: subprocess.Popen[bytes]) -> None:
        if self._on_probation:
            try:
                process.wait(_PROBATION * self._settle)
            except subprocess.TimeoutExpired:
                self._on_probation = False
        process.wait()
        if self.told_to_end or (process is self._process and not self._stopped_by_us and not self.failed_start()):
            self.over.set()

    def _environ(self, loaded: Loaded) -> dict[str, str]:
        folders = airflow_environ(airflow_options(self._folder, major=2, bucket=""), {}, {})
        return overlay_environ(loaded.packages, os.environ | loaded.settings | folders)


def _wait_for(process: subprocess.Popen[bytes]) -> int:
    """In slices: a signal that reaches another thread is handled only once this one wakes."""
    while True:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(0.2)


def _ending_with_us() -> Callable[[], object] | None:
    """If `pull` is killed, the command would run on unseen, beside the one that the next `pull` starts."""
    if sys.platform != "linux":
        return None
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM))
