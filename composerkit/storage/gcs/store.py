"""A Cloud Storage bucket, through Google's client."""

from collections.abc import Mapping, Sequence
from concurrent.futures import wait
from itertools import chain, pairwise
from math import ceil
from typing import IO, TYPE_CHECKING, Any

from msgspec.structs import replace

from composerkit.core import retrying
from composerkit.core.data.hashing import checksums
from composerkit.core.threads import run_all
from composerkit.core.waiting import SYSTEM_CLOCK, Clock
from composerkit.storage.base import ABSENT, WARM_CONNECTIONS, BeforeWrite, Changed, NotFound, Store, Stored, StoreError
from composerkit.storage.gcs.connection import TIMEOUT, ClientLoader
from composerkit.storage.gcs.errors import bucket_name, explained, status_of
from composerkit.storage.gcs.transfer import download, guarded, rewrite, upload

if TYPE_CHECKING:
    from google.cloud.storage import Blob

FIELDS = "nextPageToken,items(name,generation,size,md5Hash,crc32c,timeCreated,contentEncoding,metadata)"
NAMES_PER_RANGE = 900  # a page holds 1,000, which leaves room for objects that were not expected
RANGES_AT_ONCE = 12  # more would only wait to be parsed, and hold memory meanwhile
UPLOADS = 3

Objects = list[Stored]


class GcsStore(Store):
    workers = 128
    copies_in_place = True

    def __init__(self, url: str, clock: Clock = SYSTEM_CLOCK) -> None:
        self.url = url.rstrip("/")
        self._client = ClientLoader(bucket_name(url), self.workers)
        self._clock = clock
        self._exists = False

    def warm(self, connections: int = WARM_CONNECTIONS) -> None:
        self._client.warm(min(connections, self.workers))

    def finish_loading(self) -> None:
        wait([self._client.client_class])

    def list(
        self, prefix: str, *, limit: int | None = None, expected: Sequence[str] = (), hashes: bool = True
    ) -> Objects:
        names = [] if limit else [name for name in expected if name.startswith(prefix)]
        count = ceil(len(names) / NAMES_PER_RANGE)
        bounds = [None, *sorted({names[len(names) * part // count] for part in range(1, count)}), None]
        with explained(self.url, "list"):
            ranges = run_all(lambda ends: self._list_range(prefix, *ends, limit), pairwise(bounds), RANGES_AT_ONCE)
        self._exists = True
        found = [*chain.from_iterable(ranges)]
        return self.with_hashes(found) if hashes else found

    def with_hashes(self, listed: Sequence[Stored]) -> Objects:
        """A listing leaves out the hashes of objects under a customer-managed key; asking for each one gives them."""
        unhashed = [stored.name for stored in listed if not stored.crc32c]
        with explained(self.url, "list"):
            asked = dict(zip(unhashed, run_all(self._stat, unhashed, self.workers), strict=True))
        found = []
        for stored in listed:
            if stored.crc32c:
                found.append(stored)
            elif hashed := asked[stored.name]:  # or it was deleted meanwhile
                found.append(replace(hashed, created=stored.created))
        return found

    def _list_range(self, prefix: str, start: str | None, end: str | None, limit: int | None) -> Objects:
        found: Objects = []
        token = None

        def next_page() -> str | None:
            listing = self._client.bucket.list_blobs(
                prefix=prefix,
                start_offset=start,
                end_offset=end,
                max_results=limit - len(found) if limit else None,
                page_token=token,
                fields=FIELDS,
                timeout=TIMEOUT,
                retry=None,
            )
            page = next(listing.pages).raw_page  # a Blob for each object costs several times more
            found.extend(map(_from_listing, page.get("items", ())))
            return str(listing.next_page_token or "") or None

        # A page may be short, or even empty, and still not be the last.
        while (token := retrying.retry(next_page, clock=self._clock)) and not (limit and len(found) >= limit):
            pass
        return found[:limit]

    def folders(self, prefix: str) -> Sequence[str]:
        def attempt() -> Sequence[str]:
            listing = self._client.bucket.list_blobs(prefix=prefix, delimiter="/", timeout=TIMEOUT, retry=None)
            return sorted(path[len(prefix) : -1] for page in listing.pages for path in page.prefixes)

        with explained(self.url, "list"):
            return retrying.retry(attempt, clock=self._clock)

    def read(
        self, name: str, into: IO[bytes], *, span: tuple[int, int] | None = None, generation: str | None = None
    ) -> None:
        if span and span[0] >= span[1]:
            return
        with explained(self.url, "read", name):
            try:
                blob = self._client.bucket.blob(name, generation=int(generation) if generation else None)
                download(blob, into, span, self._clock)
            except Exception as problem:
                if status_of(problem) == 404:
                    self._require_bucket()
                    raise (Changed.at if generation else NotFound.at)(self.url, name) from problem
                if not span or status_of(problem) != 416:  # a span past the end is empty, as in a file
                    raise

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
        hashes = hashes or checksums(data)
        with explained(self.url, "write", name):
            for _ in range(UPLOADS):
                blob = self._client.bucket.blob(name)
                blob.md5_hash, blob.crc32c = hashes  # the service refuses other bytes, so they are never live
                if metadata:
                    blob.metadata = metadata
                try:
                    upload(blob, data, size, int(replaces), guard, self._clock)
                except Exception as problem:
                    if status_of(problem) not in (404, 410, 412):
                        raise
                    if (stored := self._stat(name)) and stored.matches(*hashes):
                        return stored  # an earlier attempt landed, and its reply was lost
                    if status_of(problem) == 412:
                        raise Changed.at(self.url, name) from problem
                    # This raises if the bucket is gone. Otherwise a resumable upload has expired.
                    self.list("", limit=1, hashes=False)
                    continue
                if (stored := _from_blob(blob)).matches(*hashes):
                    return stored
                replaces = stored.generation  # an emulator takes damaged bytes
        raise StoreError(f"{self.url}/{name} did not arrive whole in {UPLOADS} tries. Run the command again.")

    def copy(self, source: Stored, name: str, *, replaces: str = ABSENT, guard: BeforeWrite | None = None) -> Stored:
        bucket = self._client.bucket
        blob, original = bucket.blob(name), bucket.blob(source.name, generation=int(source.generation))
        with explained(self.url, "write", name):
            try:
                rewrite(original, blob, int(replaces), guard, self._clock)
            except Exception as problem:
                if status_of(problem) not in (404, 410, 412):  # 410: the service no longer knows the rewrite
                    raise
                if (stored := self._stat(name)) and stored.matches(source.md5 or "", source.crc32c or ""):
                    return stored  # an earlier attempt landed, and its reply was lost
                if status_of(problem) == 410:
                    raise
                self._require_bucket()
                raise Changed.at(self.url, name if status_of(problem) == 412 else source.name) from problem
        return _from_blob(blob)

    def delete(self, name: str, generation: str, *, guard: BeforeWrite | None = None) -> None:
        bucket = self._client.bucket

        def attempt() -> None:
            bucket.delete_blob(name, if_generation_match=int(generation), timeout=TIMEOUT, retry=None)

        with explained(self.url, "delete", name):
            try:
                guarded(attempt, guard, self._clock)
            except Exception as problem:
                if status_of(problem) == 412:
                    raise Changed.at(self.url, name) from problem
                if status_of(problem) != 404:
                    raise
                self._require_bucket()

    def _stat(self, name: str) -> Stored | None:
        blob = retrying.retry(
            lambda: self._client.bucket.get_blob(name, timeout=TIMEOUT, retry=None), clock=self._clock
        )
        return _from_blob(blob) if blob else None

    def _require_bucket(self) -> None:
        """A 404 may mean the object or the bucket. A listing tells which, and needs no right on the bucket itself."""
        if not self._exists:
            self.list("", limit=1, hashes=False)


def _from_blob(blob: "Blob") -> Stored:
    """With no time: `Blob.time_created` raises for one that is not in UTC, as fake-gcs-server's may be."""
    return Stored(
        blob.name,
        str(blob.generation),
        blob.size or 0,
        blob.md5_hash,
        blob.crc32c,
        encoding=blob.content_encoding or None,
        metadata=blob.metadata or None,
    )


def _from_listing(resource: dict[str, Any]) -> Stored:
    get = resource.get
    return Stored(
        resource["name"],
        str(resource["generation"]),
        int(get("size", 0)),
        get("md5Hash"),
        get("crc32c"),
        resource["timeCreated"],
        get("contentEncoding") or None,
        get("metadata") or None,
    )
