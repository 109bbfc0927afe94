"""The hashes by which files are compared."""

import hashlib
from concurrent.futures import Future
from pathlib import Path

from composerkit.core.data.hashing import Checksums
from composerkit.core.threads import background
from composerkit.sources.model import Content, SourceFile

_WORTH_A_THREAD = 1 << 20


class Hasher:
    """MD5 is the slowest, so for a large block it runs on another core while the caller goes on."""

    def __init__(self) -> None:
        self._sha256 = hashlib.sha256()
        self._checksums = Checksums()
        self._summing: Future[None] | None = None
        self._size = 0

    def update(self, data: bytes) -> None:
        if self._summing:
            self._summing.result()
        if len(data) < _WORTH_A_THREAD:
            self._checksums.update(data)
        else:
            self._summing = background(self._checksums.update, data)
        self._sha256.update(data)
        self._size += len(data)

    def content(self) -> Content:
        if self._summing:
            self._summing.result()
        return Content(self._sha256.hexdigest(), *self._checksums.digests(), self._size)


def content_of(data: bytes) -> Content:
    hasher = Hasher()
    hasher.update(data)
    return hasher.content()


def held_file(name: str, data: bytes, path: Path | str = "") -> SourceFile:
    """For bytes that are in memory already. Without a `path`, they are not from this disk."""
    return SourceFile(str(path), name, content_of(data), False, data)
