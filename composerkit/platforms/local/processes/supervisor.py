"""Starts programs, notices when one dies, and leaves none behind."""

import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil

from composerkit.core.errors import Failure
from composerkit.core.progress import SILENT
from composerkit.core.redacting import without_credentials
from composerkit.core.waiting import polls
from composerkit.core.wording import without_colours
from composerkit.platforms.local.log_limits import rotate
from composerkit.platforms.local.processes import reaper

START_LIMIT = 300.0  # seconds


def last_lines(text: str, count: int = 15) -> str:
    lines = without_colours(text).strip().splitlines()[-count:]
    return "\n".join(f"  {without_credentials(line)[:300]}" for line in lines)


class Supervised:
    def __init__(self, command: Sequence[str | Path], log: Path, stop_signal: int, **options: Any) -> None:
        self.log, self.stop_signal = log, stop_signal
        with log.open("ab") as output:
            self._log_start = output.tell()
            # In a session of its own, Ctrl-C reaches it through us alone, so things stop in order.
            self.popen = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True, **options
            )
        self.family = {psutil.Process(self.popen.pid)}

    def limit_log(self) -> None:
        if rotate(self.log):
            self._log_start = 0

    def last_words(self) -> str:
        with self.log.open("rb") as stream:
            stream.seek(max(self._log_start, self.log.stat().st_size - 16384))
            return f"Its log, {self.log}, ends:\n{last_lines(stream.read().decode(errors='replace'))}"


class Supervisor:
    def __init__(self) -> None:
        self._children: dict[str, Supervised] = {}
        self._next_census = 0.0
        self._reaper = subprocess.Popen(
            [sys.executable, "-P", reaper.__file__], stdin=subprocess.PIPE, start_new_session=True, bufsize=0
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.stop(list(self._children))
        finally:
            self._reaper.communicate()

    def start(
        self, name: str, command: Sequence[str | Path], log: Path, stop_signal: int = signal.SIGTERM, **options: Any
    ) -> None:
        child = self._children[name] = Supervised(command, log, stop_signal, **options)
        self._guard(child.family)

    def stop(self, names: Collection[str]) -> None:
        children = [self._children.pop(name) for name in names if name in self._children]
        for number in sorted({child.stop_signal for child in children}, reverse=True):
            reaper.end([one for child in children if child.stop_signal == number for one in child.family], number)
        for child in children:
            child.popen.poll()

    def check(self) -> None:
        """Fails if a program has ended. Also notes their children, which cannot be traced once a parent is gone."""
        for name, child in self._children.items():
            if (code := child.popen.poll()) is not None:
                how = f"was killed by signal {-code}" if code < 0 else f"stopped with exit code {code}"
                raise Failure(f"{name} {how}. {child.last_words()}")
        if time.monotonic() >= self._next_census:
            self._next_census = time.monotonic() + 1
            for child in self._children.values():
                known, child.family = child.family, reaper.with_descendants(child.family)
                self._guard(child.family - known)
                child.limit_log()

    def wait_for(self, name: str, is_ready: Callable[[], bool]) -> None:
        for _ in polls(name, SILENT, START_LIMIT, longest_pause=0.2):
            self.check()
            if is_ready():
                return
        raise Failure(f"{name} was not ready after {START_LIMIT:g} seconds. {self._children[name].last_words()}")

    def _guard(self, processes: Collection[psutil.Process]) -> None:
        assert self._reaper.stdin
        with suppress(BrokenPipeError):
            self._reaper.stdin.write("".join(f"{process.pid}\n" for process in processes).encode())
