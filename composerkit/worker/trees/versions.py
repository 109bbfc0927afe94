"""The trees of a DAG bundle: any kept version on request, and the latest at a path that never changes."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from composerkit.core.errors import Failure
from composerkit.core.progress import SILENT, Progress
from composerkit.releases.formats.state import State
from composerkit.releases.journal import Journal
from composerkit.storage import open_store
from composerkit.worker.trees.building import fill, seal
from composerkit.worker.trees.contents import Contents, find_state, newest_in, version_of
from composerkit.worker.trees.folder import OLD_TREES_LAST, Folder
from composerkit.worker.trees.holding import Choice, hold_back
from composerkit.worker.trees.record import CURRENT, live_release, read_record
from composerkit.worker.trees.succession import (
    next_contents,
    pinned_contents,
    require_a_release,
    salvaged,
    warn_of_kept,
)
from composerkit.worker.trees.system import remove
from composerkit.worker.trees.tree import ReleaseTree, read_tree
from composerkit.worker.trees.validate import validate

_NEARBY_VERSIONS = 3


class _Log(Progress):
    def warn(self, text: str) -> None:
        logging.getLogger(__name__).warning("%s", text)


_LOG = _Log()


class Versions:
    """`poller` is a folder that `pull` keeps on this machine: it supplies files, and says which version is latest."""

    def __init__(self, bucket: str, base: Path, versions: Path, poller: Path | None, max_size: int) -> None:
        self._bucket, self._versions, self._poller, self._max_size = bucket, versions, poller, max_size
        self._folder = Folder(base.resolve())

    @cached_property
    def _journal(self) -> Journal:
        return Journal(open_store(self._bucket))

    @property
    def latest(self) -> str | None:
        return live_release(self._folder.path)

    def path_of(self, version: str | None) -> Path:
        return self._versions / version if version else self._folder.current

    def refresh(self) -> None:
        folder = self._folder
        with folder.turn():
            state = None if self._poller else self._journal.head().state
            version = version_of(state) if state else self._poller and live_release(self._poller)
            if not version:
                raise Failure(f"{self._poller} has no release yet. Is `composerkit pull` running?")
            require_a_release(self._bucket, version, folder)
            tree = read_tree(folder.current)
            try:
                self._serve(version, state, tree)
            except Failure as problem:
                if state is None:
                    raise
                self._serve_the_rest(state, tree, problem)
            folder.prune(keep=1)

    def _serve(self, version: str, source: State | Contents | None, tree: ReleaseTree | None) -> None:
        if not _is_sound(tree, version):
            with self._folder.draft() as draft:
                self._build(draft, version, source, tree)
                self._folder.switch_to(draft, SILENT)

    def _serve_the_rest(self, state: State, tree: ReleaseTree | None, problem: Failure) -> None:
        def rehearse(choice: Choice) -> None:
            if not _is_sound(tree, choice.contents.version):
                with self._folder.draft() as draft:
                    self._build(draft, choice.contents.version, choice.contents, tree)

        choice = hold_back(self._journal, state, tree.contents if tree else None, problem, rehearse)
        self._serve(choice.contents.version, choice.contents, tree)
        for owner, held in choice.held.items():
            _LOG.warn(held.sentence(owner))

    def fetch(self, version: str) -> None:
        """No request and no lock if the version is here."""
        newest_in(version)  # it becomes a folder's name
        path = self.path_of(version)
        if _is_sound(read_tree(path), version):
            return
        with self._folder.turn(), self._folder.draft() as draft:
            if _is_sound(tree := read_tree(path), version):
                return
            self._versions.mkdir(exist_ok=True)
            self._build(draft, version, None, tree)
            if path.exists():
                self._folder.replace(path, draft)
                self._folder.prune(keep=1)
            else:
                draft.rename(path)

    def sweep(self, tracked: Callable[[str], bool]) -> None:
        """Airflow cleans away the versions that tasks used, and forgets those that were fetched for a callback."""
        for path in self._versions.glob("*"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > OLD_TREES_LAST and not tracked(path.name):
                    remove(path)

    def _build(self, draft: Path, version: str, source: State | Contents | None, previous: ReleaseTree | None) -> None:
        """`source` is the newest state or the very contents, where one of them is known."""
        nearby = [*filter(None, [previous]), *self._nearby()]
        contents = next((tree.contents for tree in nearby if tree.contents.version == version), None)
        known = nearby[0].contents if nearby else None
        if isinstance(source, Contents):
            contents = source
        elif contents is None and source:
            contents = next_contents(self._journal, source, known, _LOG)
        elif contents is None:
            contents = pinned_contents(self._journal, find_state(self._journal, version), known)
        contents = salvaged(contents, nearby, _LOG)
        validate(contents, self._max_size)
        fill(draft, contents, lambda: self._journal.store, nearby)
        seal(draft, contents, previous)
        warn_of_kept(contents, _LOG)

    def _nearby(self) -> Iterator[ReleaseTree]:
        # By when they were made, since a new history numbers its releases from 1 again.
        made = {path: record.stamp for path in self._versions.glob("*-*") if (record := read_record(path))}
        newest = sorted(made, key=lambda path: (made[path], len(path.name), path.name), reverse=True)
        polled = [self._poller / CURRENT] if self._poller else []
        return filter(None, map(read_tree, [*polled, self._folder.current, *newest[:_NEARBY_VERSIONS]]))


def _is_sound(tree: ReleaseTree | None, version: str) -> bool:
    return tree is not None and tree.record.version == version and not tree.damage(thorough=False)
