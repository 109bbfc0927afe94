"""The hashes by which files are compared."""

import hashlib
from pathlib import Path

from composerkit.core.data.hashing import Checksums
from composerkit.sources.model import Content, SourceFile


class Hasher:
    def __init__(self) -> None:
        self._sha256 = hashlib.sha256()
        self._checksums = Checksums()
        self._size = 0

    def update(self, data: bytes) -> None:
        self._sha256.update(data)
        self._checksums.update(data)
        self._size += len(data)

    def content(self) -> Content:
        return Content(self._sha256.hexdigest(), *self._checksums.digests(), self._size)


def content_of(data: bytes) -> Content:
    hasher = Hasher()
    hasher.update(data)
    return hasher.content()


def held_file(name: str, data: bytes, path: Path | str = "") -> SourceFile:
    """For bytes that are in memory already. Without a `path`, they are not from this disk."""
    return SourceFile(str(path), name, content_of(data), False, data)
