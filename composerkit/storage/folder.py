"""A local folder as a bucket, safe among processes: a file appears whole, and only if the name held what was seen."""

import errno
import os
import re
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import IO

from composerkit.core import retrying
from composerkit.core.data.files import hide_from_git
from composerkit.core.data.hashing import BLOCK
from composerkit.core.data.names import folded, folders_above
from composerkit.storage.base import ABSENT, STATE, BeforeWrite, Stored, StoreError
from composerkit.storage.filesystem import GONE, FilesystemStore, rfc3339

STAGING = f"{STATE}.staging/"  # unfinished files and the lock; never listed
_NOT_UTF8 = re.compile("[\ud800-\udfff]")  # no object can have such a name
ABANDONED_AFTER = 24 * 3600  # seconds


class FolderStore(FilesystemStore):
    workers = 1  # threads only contend for the interpreter here

    def __init__(self, url: str, *, create: bool = False) -> None:
        super().__init__(url if url.startswith("file://") else f"file://{url}")
        self.url = os.path.normpath(self._root)
        self._create = create
        self._turn = Lock()

    def _put(self, name: str, data: IO[bytes], size: int, replaces: str, guard: BeforeWrite) -> Stored | None:
        path = self._path(name)
        staged = f"{self._staging}{os.urandom(12).hex()}.tmp"
        try:
            with open(staged, "xb") as stream:
                shutil.copyfileobj(data, stream, BLOCK)
                if name.startswith(STATE):  # the rest can be written again from it after a power cut
                    stream.flush()
                    os.fsync(stream.fileno())
            # The time is part of the generation, and the kernel's own stamps are too coarse to tell two writes apart.
            os.utime(staged, ns=(time.time_ns(),) * 2)
            stored = _stored(name, os.stat(staged))
            guard()
            if replaces == ABSENT:
                return stored if self._link(staged, name) else None
            with self._locked(name):
                if self._generation(name) != replaces:
                    return None
                os.replace(staged, path)
            return stored
        finally:
            with suppress(FileNotFoundError):
                os.unlink(staged)

    def _link(self, staged: str, name: str) -> bool:
        """Whether the name was free. Linking is the one step that both publishes a file and fails if it exists."""
        path = self._path(name)
        while True:
            try:
                os.link(staged, path)
                return True
            except FileExistsError:
                if not os.path.isdir(path):
                    self._require_same_case(name)
                    return False
                try:
                    for folder, _, _ in os.walk(path, topdown=False):
                        os.rmdir(folder)
                except OSError as problem:
                    raise IsADirectoryError(errno.EISDIR, "a folder with files in it has that name") from problem
            except FileNotFoundError:
                os.stat(staged)
                with suppress(FileNotFoundError):  # a delete may be removing the same empty folders
                    os.makedirs(os.path.dirname(path), exist_ok=True)

    def _require_same_case(self, name: str) -> None:
        """Where letter case is ignored, a renamed file would be taken as written, and then deleted as the old one."""
        folder = self._root
        for part in name.split("/"):
            with suppress(*GONE):
                entries = os.listdir(folder)
                if part not in entries and (others := [each for each in entries if folded(each) == folded(part)]):
                    raise StoreError(
                        f"This disk cannot hold {self.url}/{name} beside `{others[0]}`, which differs only by case. "
                        f"Rename {folder}/{others[0]} by hand, and run the command again."
                    )
            folder = f"{folder}/{part}"

    def _remove(self, name: str) -> None:
        os.unlink(self._path(name))
        with suppress(OSError):
            for folder in folders_above(name):
                os.rmdir(self._path(folder))

    @contextmanager
    def _locked(self, name: str) -> Iterator[None]:
        """Held only from a check to the rename or unlink after it. The system frees it if the process dies."""
        from filelock import FileLock

        with self._turn, FileLock(f"{self._staging}lock").acquire(timeout=retrying.RETRY_SECONDS, poll_interval=0.005):
            yield

    @property
    def _staging(self) -> str:
        folder = Path(self._path(STAGING))
        if not folder.is_dir():
            self._require_bucket()
            if not os.path.lexists(self._root):
                hide_from_git(Path(self._root))
            folder.mkdir(parents=True, exist_ok=True)
        return self._swept_staging

    @cached_property
    def _swept_staging(self) -> str:
        for leftover in Path(self._path(STAGING)).glob("*.tmp"):
            with suppress(OSError):
                if leftover.stat().st_mtime < time.time() - ABANDONED_AFTER:
                    leftover.unlink()
        return self._path(STAGING)

    def _path(self, name: str) -> str:
        parts = name.replace("\\", "/").split("/")
        if ".." in parts or "\0" in name:
            raise StoreError(f"A local folder cannot hold an object named {name!r}.")
        return super()._path(name)

    def _find(self, prefix: str) -> Iterator[Stored]:
        # Not fsspec's walk: it takes a folder that it cannot read for an empty one, and cannot stop at the first file.
        folder, slash, start = prefix.rpartition("/")
        try:
            with os.scandir(self._path(folder)) as entries:
                names = sorted(
                    folder + slash + entry.name + ("/" if entry.is_dir(follow_symlinks=False) else "")
                    for entry in entries
                    if entry.name.startswith(start) and not _NOT_UTF8.search(entry.name)
                )
        except GONE:
            return
        for name in names:
            if name in (STAGING, ".gitignore"):
                continue
            if name.endswith("/"):
                yield from self._find(name)
            elif stored := self._stat(name):
                yield stored

    def _stat(self, name: str) -> Stored | None:
        try:
            status = os.stat(self._path(name))
        except OSError as problem:
            if isinstance(problem, GONE) or problem.errno == errno.ELOOP:
                return None
            raise
        return _stored(name, status) if stat.S_ISREG(status.st_mode) else None

    def _require_bucket(self) -> None:
        if not self._create or os.path.exists(self._root):
            super()._require_bucket()


def _stored(name: str, status: os.stat_result) -> Stored:
    generation = f"{status.st_mtime_ns}-{status.st_size}-{status.st_ino}"
    return Stored(name, generation, status.st_size, None, None, rfc3339(status.st_mtime))
