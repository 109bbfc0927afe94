"""Reads and hashes files, each once, and remembers them for the next scan."""

import os
import stat
import time
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from composerkit.sources.content import blob_id, content_of, content_of_blocks
from composerkit.sources.model import Content, SourceFile
from composerkit.sources.selection.keys import OVERLAP, holds_private_key

SMALL = 1 << 20  # files up to this size are kept in memory
MEMORY = 8 << 20
TINY = 1024  # and these also past that budget, since each is looked at again as a possible Git LFS pointer
SECOND = 10**9


class Reading(Struct, frozen=True, gc=False):
    file: SourceFile
    private_key: bool
    stamp: tuple[int, ...] | None  # None if the file could change again without changing its stamp


class SourceReader:
    def __init__(self, earlier: dict[str, Any]) -> None:
        self._earlier: dict[str, Reading] = earlier
        self.readings: dict[str, Reading] = {}
        self._room = MEMORY - sum(len(reading.file.data or b"") for reading in earlier.values())

    def read(self, path: str, relative: str) -> Reading:
        if path not in self.readings:
            reading = self._earlier.get(path)
            if reading and reading.stamp != _stamp(os.stat(path)):
                self._room += len(reading.file.data or b"")
                reading = None
            self.readings[path] = reading or self._read(path, relative)
        return self.readings[path]

    def _read(self, path: str, relative: str) -> Reading:
        now = time.time_ns()
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            status = os.fstat(descriptor)
            block = os.read(descriptor, min(status.st_size, SMALL) + 1)
            data, blob = None, None
            if len(block) == status.st_size <= SMALL:
                content, private_key = content_of(block), holds_private_key(block)
                if len(block) <= max(self._room, TINY):
                    data, self._room = block, self._room - len(block)
                else:
                    blob = blob_id(block)
            else:
                content, private_key = _read_on(descriptor, block)
        finally:
            os.close(descriptor)
        # Windows has no such bit, and makes one up from the file's ending.
        executable = os.name != "nt" and bool(status.st_mode & stat.S_IXUSR)
        file = SourceFile(path, relative, content, executable, data, blob=blob)
        return Reading(file, private_key, _stamp(status) if _is_settled(status, now) else None)


def _read_on(descriptor: int, first: bytes) -> tuple[Content, bool]:
    """The content of a large file, and whether it holds a private key."""
    private_key = False

    def blocks() -> Iterator[bytes]:
        nonlocal private_key
        block, before = first, b""
        while block:
            private_key = private_key or holds_private_key(before + block)
            yield block
            block, before = os.read(descriptor, SMALL), block[-OVERLAP:]

    return content_of_blocks(blocks()), private_key


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino, status.st_mode


def _is_settled(status: os.stat_result, now: int) -> bool:
    """A save within one tick of the disk's clock leaves the stamp as it was. Some disks tick every two seconds."""
    tick = 2 * SECOND if status.st_mtime_ns % (SECOND // 100) == 0 else SECOND // 10
    return max(status.st_mtime_ns, status.st_ctime_ns) < now - tick
