"""Progress on standard error: a bar on a terminal, plain lines anywhere else."""

from __future__ import annotations

import sys
import threading
import time
from typing import TYPE_CHECKING, Self

from composerkit.cli.output import say, show_warnings
from composerkit.cli.signals import uninterrupted
from composerkit.cli.style import printable
from composerkit.core.progress import Progress

if TYPE_CHECKING:
    import rich.progress

QUIET_SECONDS = 0.5  # a quick step shows nothing, and never pays for importing rich
SECONDS_BETWEEN_LINES = 5


class TerminalProgress(Progress):
    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._label: str | None = None
        self._next_report = 0.0
        self._reported = 0
        self._bar: rich.progress.Progress | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._clear()

    def clear(self) -> None:
        """Take the bar away before something else is printed."""
        with self._mutex:
            self._clear()

    def note(self, text: str) -> None:
        with self._mutex:
            self._clear()
            say(text, err=True)

    def warn(self, text: str) -> None:
        with self._mutex:
            self._clear()
            show_warnings([text])

    def count(self, label: str, done: int, total: int) -> None:
        with self._mutex:
            now = time.monotonic()
            if done >= total:
                self._clear()
                self._label = None
            elif label != self._label:
                quiet = QUIET_SECONDS if sys.stderr.isatty() else SECONDS_BETWEEN_LINES
                self._label, self._next_report, self._reported = label, now + quiet, 0
            elif now >= self._next_report and sys.stderr.isatty():
                self._draw(label, done, total)
            elif now >= self._next_report and done > self._reported:
                say(f"{label}: {done} of {total}", err=True)
                self._next_report, self._reported = now + SECONDS_BETWEEN_LINES, done

    def _draw(self, label: str, done: int, total: int) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, MofNCompleteColumn, TextColumn
            from rich.progress import Progress as Bar

            line = BarColumn(complete_style="cyan")  # rich's own red would look like a failure
            columns = TextColumn("{task.description}", markup=False), line, MofNCompleteColumn()
            self._bar = Bar(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar.add_task(label)
            with uninterrupted():  # rich cannot stop a bar that has half started
                self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=printable(label), completed=done, total=total)

    def _clear(self) -> None:
        if self._bar is not None:
            with uninterrupted():
                self._bar.stop()
                self._bar = None
