"""The one interface through which anything reaches a bucket. Names are literal, and methods are thread-safe."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from typing import IO

from msgspec import Struct

from composerkit.core.errors import Failure
from composerkit.core.threads import run_all

ABSENT = "0"  # the generation of an object that does not exist
WARM_CONNECTIONS = 12  # enough for the listings, and then for a typical edit
METADATA_ROOM = 7000  # Cloud Storage allows 8 KiB for an object's custom metadata
STATE = ".composerkit/"  # the toolkit's own objects

BeforeWrite = Callable[[], None]  # called before each attempt at a write; it raises to stop the write


class StoreError(Failure):
    """The bucket could not be used, after retries."""


class NoSuchBucket(StoreError):
    pass


class NotFound(StoreError):
    """No such object, in a bucket that exists."""

    @classmethod
    def at(cls, url: str, name: str) -> "NotFound":
        return cls(f"{url}/{name} does not exist.")


class Changed(StoreError):
    """The object is not as the caller saw it."""

    @classmethod
    def at(cls, url: str, name: str) -> "Changed":
        return cls(f"Something else changed {url}/{name} while this command ran. Run it again.")


class Stored(Struct, frozen=True, gc=False):
    """An object as listed. Hashes are in base64; a composite object has no MD5."""

    name: str
    generation: str
    size: int
    md5: str | None
    crc32c: str | None
    created: str = ""  # RFC 3339, by the store's clock; only a listing is sure to have it
    encoding: str | None = None  # with "gzip", size and hashes describe the compressed bytes
    metadata: Mapping[str, str] | None = None

    def matches(self, md5: str, crc32c: str) -> bool:
        """Whether this is a plain object with these bytes. A composite one is known by its CRC32C alone."""
        return self.crc32c == crc32c and self.md5 in (md5, None) and self.encoding != "gzip"


class Store(ABC):
    url: str
    workers: int  # how many calls at once are worth making
    copies_in_place = False  # `copy` moves no bytes through this machine

    @abstractmethod
    def list(
        self, prefix: str, *, limit: int | None = None, expected: Sequence[str] = (), hashes: bool = True
    ) -> list[Stored]:
        """The objects whose names begin with `prefix`, by name.

        `expected` is a sorted guess at the names, which lets a store fetch ranges side by side.
        Without `hashes`, a store that would have to read the objects leaves the hashes out.
        """

    @abstractmethod
    def folders(self, prefix: str) -> Sequence[str]:
        """The names of the folders directly under `prefix`, which is empty or ends in a slash, in order."""

    @abstractmethod
    def read(
        self, name: str, into: IO[bytes], *, span: tuple[int, int] | None = None, generation: str | None = None
    ) -> None:
        """Stream an object, or the bytes from `span[0]` up to `span[1]`. A gzip-encoded one arrives decoded.

        Raises NotFound, or Changed if `generation` is given and gone. A bucket with versioning keeps old ones.
        """

    @abstractmethod
    def write(
        self,
        name: str,
        data: IO[bytes],
        size: int,
        *,
        replaces: str = ABSENT,
        hashes: tuple[str, str] | None = None,
        metadata: Mapping[str, str] | None = None,
        guard: BeforeWrite | None = None,
    ) -> Stored:
        """Create an object, or replace the generation named, all or nothing. `data` is seekable and at its start.

        Raises Changed if the name holds anything else. Finding these very bytes there is a success, since that is
        what a lost reply looks like. `metadata` is a short cut for listings, and a store may drop it.
        `hashes` are the MD5 and CRC32C of `data`, if the caller has them.
        """

    @abstractmethod
    def delete(self, name: str, generation: str, *, guard: BeforeWrite | None = None) -> None:
        """Raises Changed if the name holds another generation. Finding it gone is a success."""

    def copy(self, source: Stored, name: str, *, replaces: str = ABSENT, guard: BeforeWrite | None = None) -> Stored:
        """Like `write`, with the bytes of an object that is not gzip-encoded. Raises Changed if that one has gone."""
        from tempfile import TemporaryFile

        with TemporaryFile() as data:
            self.read(source.name, data, generation=source.generation)
            data.seek(0)
            return self.write(name, data, source.size, replaces=replaces, guard=guard)

    @abstractmethod
    def with_hashes(self, listed: Sequence[Stored]) -> Sequence[Stored]:
        """Completes objects that were listed without hashes. One that has been deleted since is left out."""

    def warm(self, connections: int = WARM_CONNECTIONS) -> None:  # noqa: B027
        """Start opening connections, for a caller that will soon make this many calls at once."""

    def finish_loading(self) -> None:  # noqa: B027
        """Wait while the store's library is imported. Work done beside that only delays the first request."""

    def find(self, name: str) -> Stored | None:
        """One object as it is listed, perhaps without its hashes."""
        return next((stored for stored in self.list(name, limit=1, hashes=False) if stored.name == name), None)

    def read_many(self, names: Sequence[str]) -> dict[str, bytes]:
        """Side by side, and less those that have gone since they were listed."""

        def read(name: str) -> bytes | None:
            with suppress(NotFound):
                return self.read_bytes(name)
            return None

        found = zip(names, run_all(read, names, self.workers), strict=True)
        return {name: data for name, data in found if data is not None}

    def read_bytes(self, name: str, *, span: tuple[int, int] | None = None) -> bytes:
        buffer = BytesIO()
        self.read(name, buffer, span=span)
        return buffer.getvalue()

    def write_bytes(
        self,
        name: str,
        data: bytes,
        *,
        replaces: str = ABSENT,
        metadata: Mapping[str, str] | None = None,
        guard: BeforeWrite | None = None,
    ) -> Stored:
        return self.write(name, BytesIO(data), len(data), replaces=replaces, metadata=metadata, guard=guard)
