"""Noticing that something which goes into a release has been saved."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import watchfiles
from msgspec import Struct

from composerkit.core.data.files import OWN_FOLDER
from composerkit.definitions.model import Environment
from composerkit.definitions.project import FOLDER, Project

STEP_MS = 5
QUIET_MS = 10  # with a step or two, the gap between saves that ends a batch
LONGEST_BATCH_MS = 1000
TICK_MS = 200
_NOISE = {".git", OWN_FOLDER, "__pycache__"}


class WatchedPaths(Struct, frozen=True):
    """Source folders are watched. Single files are polled, since editors replace them and that ends a watch."""

    folders: frozenset[tuple[str, int]]  # with the inode, because git also replaces folders
    files: frozenset[str]


def inputs_of(env: Environment, scanned: Iterable[str]) -> WatchedPaths:
    sources = {os.path.realpath(env.root / source.path) for source in env.sources}
    folders = {folder for folder in sources if os.path.isdir(folder)}
    inside = tuple(folder + os.sep for folder in folders)
    linked = {os.path.realpath(path) for path in scanned if not path.startswith(inside)}
    definitions = {*Project(env.root).inputs(env.name), env.root / FOLDER}
    definitions |= {env.root / source.path for source in env.possible_sources if source not in env.sources}
    above = {folder for source in sources for folder in Path(source).parents}
    ignore_files = {folder / name for folder in above for name in (".gitignore", ".git/info/exclude")}
    files = {*sources, *map(str, definitions | ignore_files), *linked, *map(os.path.dirname, linked)}
    return WatchedPaths(frozenset((folder, _stamp(folder)[0]) for folder in folders), frozenset(files))


class FileWatcher:
    """`on_first_save` is called as a batch of saves begins, ahead of the wait for its end."""

    def __init__(
        self, inputs: WatchedPaths, stop: threading.Event, on_first_save: Callable[[], None] = lambda: None
    ) -> None:
        self.inputs, self._stop, self._on_first_save = inputs, stop, on_first_save
        self._stamps = {path: _stamp(path) for path in inputs.files}

    def __iter__(self) -> Iterator[bool]:
        """Yields several times a second, with whether anything was saved."""
        while not self._stop.is_set():
            folders, fresh = self.inputs.folders, True
            for saved in self._batches([folder for folder, _ in folders if os.path.isdir(folder)]):
                # Nothing was watching a moment ago, so a new watch counts as a save.
                yield self._files_changed() or saved or fresh
                fresh = False
                if self.inputs.folders != folders:
                    break

    def follow(self, inputs: WatchedPaths) -> None:
        """A file that joins the watched ones does not count as saved."""
        self.inputs = inputs
        self._stamps = {path: self._stamps.get(path) or _stamp(path) for path in inputs.files}

    def _batches(self, folders: list[str]) -> Iterator[bool]:
        def matters(_: object, path: str) -> bool:
            return any(
                path.startswith(folder) and _NOISE.isdisjoint(Path(path[len(folder) :]).parts) for folder in folders
            )

        saved, since = False, time.monotonic()
        for changes in watchfiles.watch(
            *folders,
            watch_filter=matters,
            debounce=TICK_MS,
            step=STEP_MS,
            stop_event=self._stop,
            rust_timeout=QUIET_MS,
            yield_on_timeout=True,
        ):
            if changes and not saved:
                saved, since = True, time.monotonic()
                self._on_first_save()
            waited_ms = 1000 * (time.monotonic() - since)
            if (saved and not changes) or waited_ms > (LONGEST_BATCH_MS if saved else TICK_MS):
                yield saved
                saved, since = False, time.monotonic()

    def _files_changed(self) -> bool:
        before, self._stamps = self._stamps, {path: _stamp(path) for path in self.inputs.files}
        return before != self._stamps


def _stamp(path: str) -> tuple[int, int, int]:
    try:
        found = os.stat(path)
    except OSError:
        return 0, 0, 0
    return found.st_ino, found.st_mtime_ns, found.st_size
