"""A private copy of the bytes that a release needs. Packs and live objects are both written from it."""

import shutil
import threading
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import IO, Self

from composerkit.sources.content import content_of, content_of_blocks
from composerkit.sources.model import Content

CHUNK = 1 << 20
_MEMORY = 4 << 20

Fill = Callable[[IO[bytes]], object]


class Spool:
    def __init__(self) -> None:
        self._held: dict[str, bytes | Path] = {}
        self._mutex = threading.Lock()
        self._room = _MEMORY
        self._files = 0
        self._folder: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def __contains__(self, content: Content) -> bool:
        return content.sha256 in self._held

    def keep(self, content: Content, data: bytes) -> None:
        """For bytes that are in memory anyway, and were hashed there."""
        self._held[content.sha256] = data

    def add(self, fill: Fill, size: int | None) -> Content:
        """Keep what `fill` writes, and say what that was. `size` is a guess."""
        held = self._filled(fill, size)
        if isinstance(held, bytes):
            content = content_of(held)
        else:
            with held.open("rb") as stream:
                content = content_of_blocks(iter(lambda: stream.read(CHUNK), b""))
        self._held[content.sha256] = held
        return content

    def add_verified(self, content: Content, fill: Fill) -> None:
        """For a `fill` that raises unless it has written this content."""
        self._held[content.sha256] = self._filled(fill, content.size)

    def open(self, content: Content) -> IO[bytes]:
        held = self._held[content.sha256]
        return BytesIO(held) if isinstance(held, bytes) else held.open("rb")

    def new_path(self) -> Path:
        """A scratch file that goes when the spool does."""
        with self._mutex:
            if self._folder is None:
                import tempfile

                self._folder = Path(tempfile.mkdtemp(prefix="composerkit-"))
            self._files += 1
            return self._folder / str(self._files)

    def _filled(self, fill: Fill, size: int | None) -> bytes | Path:
        if size is not None and self._reserve(size):
            fill(buffer := BytesIO())
            return buffer.getvalue()
        with (path := self.new_path()).open("w+b") as stream:
            fill(stream)
        return path

    def _reserve(self, size: int) -> bool:
        with self._mutex:
            fits = size <= min(CHUNK, self._room)
            if fits:
                self._room -= size
            return fits
