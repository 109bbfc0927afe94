"""Check on every save, from a process that stays warm."""

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

from composerkit.checks.deep.loader import Loader
from composerkit.core.errors import Failure, as_failure
from composerkit.core.progress import Progress
from composerkit.definitions import Project
from composerkit.definitions.project import FOLDER
from composerkit.operations.check.memory import Memory
from composerkit.operations.check.operation import CheckResult, check
from composerkit.operations.sync.file_watcher import FileWatcher, WatchedPaths, inputs_of


def watch(
    root: Path, names: Sequence[str], stop: threading.Event, *, deep: bool, progress: Progress
) -> Iterator[CheckResult | Failure]:
    """Yields the result of each check until `stop` is set. Definitions are read anew, so an edited one counts."""
    with Loader(stay_warm=True) as loader:
        memory, is_first = Memory(loader), True
        watcher = FileWatcher(_inputs(root, names, []), stop)
        for saved in watcher:
            if not saved:
                continue
            try:
                yield check(Project(root), names, deep=deep, progress=progress, memory=memory)
            except (Failure, OSError) as problem:
                if is_first:
                    raise
                yield as_failure(problem)
            is_first = False
            watcher.follow(_inputs(root, names, memory.scanned))


def _inputs(root: Path, names: Sequence[str], scanned: list[str]) -> WatchedPaths:
    """The definitions count even while they cannot be read."""
    project = Project(root)
    files = {str(root / FOLDER), *(str(path) for paths in project.files().values() for path in paths)}
    folders: set[tuple[str, int]] = set()
    try:
        envs = [env for name in names or project.names if (env := project.read(name)[0])]
    except Failure:
        envs = []
    for env in envs:
        inputs = inputs_of(env, scanned)
        files |= inputs.files
        folders |= inputs.folders
    return WatchedPaths(frozenset(folders), frozenset(files))
