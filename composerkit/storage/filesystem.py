"""A bucket on any fsspec file system.

fsspec has no conditional replace or delete, so they are checked first and done next: that is safe among the threads of
one process, and a create is as atomic as the file system makes it. `FolderStore` and `GcsStore` promise more.
"""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from threading import Lock
from typing import IO, Any

import fsspec.core
from msgspec.structs import replace

from composerkit.core.data.hashing import BLOCK, checksums
from composerkit.storage.base import ABSENT, BeforeWrite, Changed, NoSuchBucket, NotFound, Store, Stored, StoreError

Info = dict[str, Any]
Objects = list[Stored]
GONE = (FileNotFoundError, NotADirectoryError, IsADirectoryError)


class FilesystemStore(Store):
    workers = 16

    def __init__(self, url: str, file_system: Any = None) -> None:
        """Without `file_system`, the URL picks one."""
        self.url = url.rstrip("/")
        try:
            if file_system:
                self._fs, root = file_system, url.partition("://")[2]
            else:
                self._fs, root = fsspec.core.url_to_fs(url, use_listings_cache=False, skip_instance_cache=True)
        except (ImportError, ValueError) as problem:
            raise StoreError(f"The bucket {url} cannot be opened: {problem}") from problem
        self._root: str = root.rstrip("/")
        self._locks = [Lock() for _ in range(64)]

    def list(
        self, prefix: str, *, limit: int | None = None, expected: Sequence[str] = (), hashes: bool = True
    ) -> Objects:
        with self._explained("list", prefix):
            listed: Objects = []
            for stored in self._find(prefix):
                with suppress(*GONE):  # deleted since it was found
                    listed.append(self._hashed(stored) if hashes else stored)
                if len(listed) == limit:
                    break
            if not listed:
                self._require_bucket()
            return listed

    def with_hashes(self, listed: Sequence[Stored]) -> Objects:
        hashed = []
        for stored in listed:
            with self._explained("read", stored.name), suppress(*GONE):
                hashed.append(self._hashed(stored))
        return hashed

    def folders(self, prefix: str) -> Sequence[str]:
        with self._explained("list", prefix):
            try:
                children = self._fs.ls(self._path(prefix).rstrip("/"), detail=True)
            except FileNotFoundError:
                self._require_bucket()
                return []
        paths = (child["name"].rstrip("/") for child in children if child["type"] == "directory")
        return sorted(path.rpartition("/")[2] for path in paths)

    def read(
        self, name: str, into: IO[bytes], *, span: tuple[int, int] | None = None, generation: str | None = None
    ) -> None:
        with self._explained("read", name):
            try:
                if not (stored := self._stat(name)):
                    raise FileNotFoundError(name)
                if generation not in (None, stored.generation):
                    raise Changed.at(self.url, name)
                if stored.encoding == "gzip":  # an open file would end at the compressed size
                    into.write(self._fs.cat_file(self._path(name)))
                else:
                    with self._fs.open(self._path(name), "rb") as stream:
                        _copy(stream, into, span)
                self._require_generation(name, generation)
            except GONE as problem:
                self._require_bucket()
                raise (Changed.at if generation else NotFound.at)(self.url, name) from problem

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
        with self._explained("write", name):
            md5, crc32c = hashes or checksums(data)
            data.seek(0)
            if stored := self._put(name, data, size, replaces, guard or (lambda: None)):
                return replace(stored, md5=md5, crc32c=crc32c)
            with suppress(*GONE):
                if (stored := self._stat(name)) and (stored := self._hashed(stored)).matches(md5, crc32c):
                    return stored
        raise Changed.at(self.url, name)

    def delete(self, name: str, generation: str, *, guard: BeforeWrite | None = None) -> None:
        if guard:
            guard()
        with self._explained("delete", name), self._locked(name):
            if self._stat(name) is None:
                self._require_bucket()
                return
            self._require_generation(name, generation)
            self._remove(name)

    def _put(self, name: str, data: IO[bytes], size: int, replaces: str, guard: BeforeWrite) -> Stored | None:
        """None if the name does not hold the generation expected."""
        guard()
        with self._locked(name):
            if self._generation(name) != replaces:
                return None
            try:
                if size <= BLOCK:
                    self._fs.pipe_file(
                        self._path(name), data.read(), mode="create" if replaces == ABSENT else "overwrite"
                    )
                else:
                    with self._fs.open(self._path(name), "xb" if replaces == ABSENT else "wb") as stream:
                        _copy(data, stream)
            except FileExistsError:
                return None
            except FileNotFoundError:
                self._require_bucket()
                raise
            return self._stat(name)

    def _remove(self, name: str) -> None:
        self._fs.rm_file(self._path(name))

    @contextmanager
    def _locked(self, name: str) -> Iterator[None]:
        with self._locks[hash(name) % len(self._locks)]:
            yield

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _find(self, prefix: str) -> Iterator[Stored]:
        """In the order of their names."""
        with suppress(FileNotFoundError):
            for path, info in sorted(self._fs.find(self._path(prefix.rpartition("/")[0]), detail=True).items()):
                name = path[len(self._root) + 1 :]
                if info.get("type") == "file" and name.startswith(prefix):
                    yield self._stored(name, info)

    def _stat(self, name: str) -> Stored | None:
        try:
            info = self._fs.info(self._path(name))
        except GONE:
            return None
        return self._stored(name, info) if info["type"] == "file" else None

    def _stored(self, name: str, info: Info) -> Stored:
        created = rfc3339(next(filter(None, map(info.get, ("timeCreated", "LastModified", "mtime", "created"))), 0))
        generation = info.get("generation") or info.get("ETag") or f"{created}-{info['size']}"
        hashes = info.get("md5Hash"), info.get("crc32c")
        return Stored(name, str(generation), info["size"], *hashes, created, info.get("contentEncoding") or None)

    def _hashed(self, stored: Stored) -> Stored:
        if stored.crc32c:
            return stored
        with self._fs.open(self._path(stored.name), "rb") as stream:
            md5, crc32c = checksums(stream)
        return replace(stored, md5=md5, crc32c=crc32c)

    def _generation(self, name: str) -> str:
        return stored.generation if (stored := self._stat(name)) else ABSENT

    def _require_generation(self, name: str, generation: str | None) -> None:
        if generation is not None and self._generation(name) != generation:
            raise Changed.at(self.url, name)

    def _require_bucket(self) -> None:
        if not self._fs.isdir(self._root):
            raise NoSuchBucket(f"The bucket {self.url} does not exist. Check its name, or create it.")

    @contextmanager
    def _explained(self, action: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as problem:
            raise StoreError(f"Could not {action} {self.url}/{name}: {problem.strerror or problem}.") from problem


def rfc3339(moment: str | float | datetime) -> str:
    if isinstance(moment, str):
        return moment
    moment = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def _copy(source: IO[bytes], target: IO[bytes], span: tuple[int, int] | None = None) -> None:
    if span is None:
        shutil.copyfileobj(source, target, BLOCK)
        return
    source.seek(span[0])
    left = span[1] - span[0]
    while left > 0 and (block := source.read(min(left, BLOCK))):
        target.write(block)
        left -= len(block)
