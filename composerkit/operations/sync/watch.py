"""Sync on every save, from a process that stays warm."""

import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from composerkit.checks.dags import inventory, syntax  # noqa: F401  # loaded now, and not at the first save
from composerkit.core.errors import Failure, Refusal, as_failure
from composerkit.definitions import Environment
from composerkit.operations.common.context import Context
from composerkit.operations.common.guards import objection
from composerkit.operations.common.guards.files import is_most, live_before
from composerkit.operations.common.guards.intent import Watching, is_protected
from composerkit.operations.common.publish import Published, ReleasePlan
from composerkit.operations.sync.file_watcher import FileWatcher, inputs_of
from composerkit.operations.sync.operation import Sync, worker_config
from composerkit.releases.formats.manifest import Config
from composerkit.releases.formats.state import State
from composerkit.releases.view import Bucket
from composerkit.sources.model import Content

RETRY_SECONDS = 3.0


class Protected(Refusal):
    def __init__(self, name: str) -> None:
        message = f"{name} is protected, so --watch is not allowed there. Use `composerkit sync {name}`."
        super().__init__(message, objections=[objection("watch-protected", message)])


class Synced(Struct, frozen=True):
    plan: ReleasePlan
    result: Published


def watch(load: Callable[[], Context], stop: threading.Event, *, may_undo: bool = True) -> Iterator[Synced | Failure]:
    """Yields the result of each sync until `stop` is set. `load` runs for each, so an edited definition counts."""
    first = load()
    watcher = _Watcher(load, may_undo, first.env, _open_unprotected(first))
    file_watcher = FileWatcher(inputs_of(watcher.env, watcher.scanned), stop, watcher.look_ahead)
    retry_at, last_problem = None, None
    for saved in file_watcher:
        if not saved and (retry_at is None or time.monotonic() < retry_at):
            continue
        retry_at = None
        try:
            if synced := watcher.sync_if_changed(recovering=last_problem is not None):
                yield synced
            last_problem = None
        except Protected:
            raise
        except (Failure, OSError) as problem:
            if not isinstance(problem, Refusal):  # a refusal needs a person; a lost network comes back by itself
                retry_at = time.monotonic() + RETRY_SECONDS
            failure = as_failure(problem)
            if last_problem != (last_problem := (str(failure), failure.findings)):
                yield failure
        file_watcher.inputs = inputs_of(watcher.env, watcher.scanned)


class _Fingerprint(Struct, frozen=True):
    bucket: str
    owner: str
    config: Config
    files: dict[str, tuple[Content, bool]]


class _Watcher:
    def __init__(self, load: Callable[[], Context], may_undo: bool, env: Environment, bucket: Bucket) -> None:
        self._load, self._may_undo, self.env, self._bucket = load, may_undo, env, bucket
        self._hashes: dict[Any, Any] = {}
        self._synced: _Fingerprint | None = None
        self._names: list[str] = []
        self._looking = False  # the bucket has been asked already for this batch of saves
        self._most_live = 0  # files, since this watch began
        self.scanned: list[str] = []

    def look_ahead(self) -> None:
        self._bucket.watch_packs(self.env.owner)
        self._bucket.look_ahead(self._names)
        self._looking = True

    def sync_if_changed(self, *, recovering: bool) -> Synced | None:
        """Only a real change syncs, so an editor's swap file does not undo a rollback."""
        if not self._looking:
            self.look_ahead()
        self._looking = False
        sync = self._next_sync()
        fingerprint, waivers = self._fingerprint(sync), sync.context.waivers
        if fingerprint == self._synced and not recovering:
            return None
        if before := self._synced:
            sync.work_ahead(tuple(name for name, file in fingerprint.files.items() if before.files.get(name) != file))

        def review(plan: ReleasePlan) -> bool:
            if plan.protected:
                raise Protected(self.env.name)
            wanted = len(plan.wanted.files)
            most = max(self._most_live, wanted, live_before(plan.files, wanted, waivers))
            # The guards have passed it, so if most are gone, someone has allowed that.
            self._most_live = wanted if is_most(most - wanted, most) else most
            return False

        synced = Synced(*sync.perform(review))
        self._synced = fingerprint
        return synced

    def _next_sync(self) -> Sync:
        context = self._load()
        if (context.env.bucket, context.env.composer) != (self.env.bucket, self.env.composer):
            self._bucket, self._most_live = _open_unprotected(context), 0
        self.env, context.platform.bucket, context.hashes = context.env, self._bucket, self._hashes
        sync = Sync(context)
        sync.watching = Watching(self._most_live, self._may_undo)
        return sync

    def _fingerprint(self, sync: Sync) -> _Fingerprint:
        self._names = list(sync.files)
        self.scanned = [file.path for file in sync.files.values()]
        contents = {name: (file.content, file.executable) for name, file in sync.files.items()}
        return _Fingerprint(self._bucket.store.url, self.env.owner, worker_config(self.env), contents)


def _open_unprotected(context: Context) -> Bucket:
    def state() -> State:
        context.bucket.store.warm()
        return context.state()

    if is_protected(context.env, state):
        raise Protected(context.env.name)
    return context.bucket
