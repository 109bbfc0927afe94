"""The hashes by which files are compared."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from pathlib import Path

from composerkit.core.data.hashing import BLOCK, Checksums
from composerkit.sources.model import Content, SourceFile

_BLOCKS_AHEAD = 8


class Differs(Exception):
    """The bytes are not those that were expected."""


def content_of(data: bytes) -> Content:
    sums = Checksums()
    sums.update(data)
    return Content(hashlib.sha256(data).hexdigest(), *sums.digests(), len(data))


def content_of_blocks(blocks: Iterable[bytes]) -> Content:
    """MD5 takes longer than all the rest, so it runs on another core."""
    from concurrent.futures import ThreadPoolExecutor

    sha256, sums, size = hashlib.sha256(), Checksums(), 0
    with ThreadPoolExecutor(1) as summer:
        waiting: deque[Future[None]] = deque()
        for block in blocks:
            waiting.append(summer.submit(sums.update, block))
            sha256.update(block)
            size += len(block)
            if len(waiting) > _BLOCKS_AHEAD:
                waiting.popleft().result()
    return Content(sha256.hexdigest(), *sums.digests(), size)


def verified(read: Callable[[int], bytes], content: Content) -> Iterator[bytes]:
    """As many bytes as the content has. Raises Differs, at the end, unless they are that content."""
    digest, left = hashlib.sha256(), content.size
    while left > 0 and (block := read(min(left, BLOCK))):
        digest.update(block)
        left -= len(block)
        yield block
    if left or digest.hexdigest() != content.sha256:
        raise Differs


def blob_id(data: bytes, algorithm: str = "sha1") -> str:
    """What git calls these bytes."""
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def held_file(name: str, data: bytes, path: Path | str = "") -> SourceFile:
    """For bytes that are in memory already. Without a `path`, they are not from this disk."""
    return SourceFile(str(path), name, content_of(data), False, data)
