"""Moves one object's bytes: in one request or in chunks, within a memory budget, resuming where a connection broke."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from threading import Condition
from typing import IO, TYPE_CHECKING

from composerkit.core import retrying
from composerkit.core.waiting import Clock
from composerkit.storage.base import BeforeWrite
from composerkit.storage.gcs.connection import TIMEOUT

if TYPE_CHECKING:
    from google.api_core.retry import Retry
    from google.cloud.storage import Blob

LARGEST_SINGLE_REQUEST = 8 << 20  # the client sends anything larger in chunks
CHUNK = 32 << 20
IN_FLIGHT, NEGLIGIBLE = 32 << 20, 32 << 10  # the client holds two or three copies of what it sends
REWRITE_TIMEOUT = 60  # Google asks for at least 30 seconds
SLOWEST_LINE = 64 << 10  # bytes a second; the time-out also covers sending the body

# Fixed, since the `mimetypes` table differs from machine to machine.
CONTENT_TYPES = {
    "py": "text/x-python; charset=utf-8",
    "json": "application/json",
    "csv": "text/csv; charset=utf-8",
    "html": "text/html; charset=utf-8",
    "zip": "application/zip",
    "gz": "application/gzip",
    "jar": "application/java-archive",
    "png": "image/png",
    "jpg": "image/jpeg",
    "svg": "image/svg+xml",
    "pdf": "application/pdf",
} | dict.fromkeys(
    (
        "airflowignore",
        "cfg",
        "conf",
        "hql",
        "ini",
        "j2",
        "jinja",
        "log",
        "md",
        "sh",
        "sql",
        "toml",
        "txt",
        "yaml",
        "yml",
    ),
    "text/plain; charset=utf-8",
)


def upload(blob: "Blob", data: IO[bytes], size: int, replaces: int, guard: BeforeWrite | None, clock: Clock) -> None:
    options = {
        "size": size,
        "content_type": _content_type(blob),
        "if_generation_match": replaces,
        "timeout": TIMEOUT + min(size, CHUNK) // SLOWEST_LINE,
        "checksum": None,  # the blob declares them; the client's own check would delete the object afterwards
    }

    def attempt() -> None:
        blob.upload_from_file(data, rewind=True, retry=None, **options)

    with _memory.taken(min(size, CHUNK)) if size > NEGLIGIBLE else nullcontext():
        if size <= LARGEST_SINGLE_REQUEST:
            guarded(attempt, guard, clock)
        else:
            if guard:
                guard()
            blob.chunk_size = CHUNK
            data.seek(0)
            stream = _Transfer(data, guard, clock)
            blob.upload_from_file(stream, retry=stream.retry(), **options)


def rewrite(source: "Blob", blob: "Blob", replaces: int, guard: BeforeWrite | None, clock: Clock) -> None:
    """The service may take several calls, as for another storage class. The copy appears with the last."""
    blob.content_type, token = _content_type(blob), None

    def go_on() -> None:
        nonlocal token
        token, _, _ = blob.rewrite(source, token, if_generation_match=replaces, timeout=REWRITE_TIMEOUT, retry=None)

    guarded(go_on, guard, clock)
    while token:
        guarded(go_on, guard, clock)


def _content_type(blob: "Blob") -> str:
    return CONTENT_TYPES.get(blob.name.rpartition(".")[2].lower(), "application/octet-stream")


def guarded(attempt: Callable[[], None], guard: BeforeWrite | None, clock: Clock) -> None:
    """A guard ends the write when the bucket is out of reach, so one that has a guard can wait out a busy bucket."""

    def if_allowed() -> None:
        if guard:
            guard()
        attempt()

    retrying.retry(if_allowed, timeout=retrying.RETRY_SECONDS * (4 if guard else 1), clock=clock)


def download(blob: "Blob", into: IO[bytes], span: tuple[int, int] | None, clock: Clock) -> None:
    start, end = (span[0], span[1] - 1) if span else (None, None)
    stream = _Transfer(into, None, clock)
    blob.download_to_file(stream, start=start, end=end, timeout=TIMEOUT, retry=stream.retry())


class _Transfer:
    """A stream as the client sees it. Retries are timed from the last progress, however long the transfer takes."""

    def __init__(self, stream: IO[bytes], guard: BeforeWrite | None, clock: Clock) -> None:
        self._stream, self._guard, self._clock = stream, guard or (lambda: None), clock
        self._pauses = retrying.backoff()
        self._position, self._moved = 0, clock.steady()

    def read(self, size: int = -1) -> bytes:
        data = self._stream.read(size)
        self._guard()
        self._advance(len(data))
        return data

    def write(self, data: bytes) -> None:
        self._stream.write(data)
        self._advance(len(data))

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        """From where the transfer began: the client rewinds before a gzip-encoded object, whatever is there already."""
        if position != self._position:
            self._stream.seek(position - self._position, os.SEEK_CUR)
            self._position = position

    def _advance(self, count: int) -> None:
        self._position, self._moved = self._position + count, self._clock.steady()
        self._pauses = retrying.backoff()

    def retry(self) -> "Retry":
        from google.api_core.retry import Retry

        return Retry(self._goes_on, initial=0, maximum=0, timeout=None)  # the pauses are taken on our own clock

    def _goes_on(self, problem: Exception) -> bool:
        if not retrying.is_transient(problem) or self._clock.steady() - self._moved > retrying.RETRY_SECONDS:
            return False
        self._clock.sleep(next(self._pauses))
        self._guard()
        return True


class _Budget:
    def __init__(self, total: int) -> None:
        self._left, self._freed = total, Condition()

    @contextmanager
    def taken(self, amount: int) -> Iterator[None]:
        with self._freed:
            self._freed.wait_for(lambda: self._left >= amount)
            self._left -= amount
        try:
            yield
        finally:
            with self._freed:
                self._left += amount
                self._freed.notify_all()


_memory = _Budget(IN_FLIGHT)
