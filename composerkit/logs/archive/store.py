"""The archive under a bucket's `logs/`: its layout, and access to it through a `Store`.

    logs/DAY SHIPPED/dag_id=DAG or components/FIRST_LAST_RUNS_DIGEST[WORST].jsonl.gz

An object never changes. Its name gives the times of its entries, a tag for each run in it and the rank of its worst
severity, so that a reader opens few. Each line holds consecutive entries of one file.
"""

import re
from contextlib import suppress
from urllib.parse import quote
from zlib import crc32

from composerkit.storage import Store, address, open_store
from composerkit.storage.base import Changed, NotFound

FORMAT = 1
ANY_RUN = "any"
DAY = re.compile(r"\d{4}-\d\d-\d\d")
SEGMENT = re.compile(r".*/(-?\d+)_(-?\d+)_([a-z0-9.]+)_[0-9a-f]{16}(\d)?\.jsonl\.gz")


def folder_of(dag: str | None) -> str:
    return f"dag_id={quote(dag, safe='')[:200]}" if dag else "components"


def run_tag(run: str) -> str:
    return f"{crc32(run.encode()) & 0xFFFF:04x}"


class Archive:
    """Names are relative to `logs/`."""

    def __init__(self, bucket: str) -> None:
        self.url = f"{bucket.rstrip('/')}/logs"
        self.on_gcs = bucket.startswith("gs://")
        self._store: Store
        if self.on_gcs:
            from composerkit.storage.gcs.filesystem import GcsfsStore

            self._store, self._prefix = GcsfsStore(bucket), "logs/"
        elif address.folder_of(bucket) is None:
            self._store, self._prefix = open_store(bucket), "logs/"
        else:  # a folder stages its writes at its root, and a shipper may be allowed to write in `logs/` alone
            self._store, self._prefix = open_store(self.url, create=True), ""

    def days(self) -> list[str]:
        return list(filter(DAY.fullmatch, self._store.folders(self._prefix)))

    def find(self, day: str, folder: str | None) -> list[str]:
        """The objects in one folder of a day, or in all."""
        under = f"{day}/{folder}/" if folder else f"{day}/"
        listed = self._store.list(self._prefix + under, hashes=False)
        return [stored.name.removeprefix(self._prefix) for stored in listed]

    def read(self, name: str) -> bytes | None:
        """None if it has been deleted since it was listed."""
        with suppress(NotFound):
            return self._store.read_bytes(self._prefix + name)
        return None

    def create(self, name: str, data: bytes) -> None:
        """The name tells the content, so an object that is there already will do."""
        name = self._prefix + name
        try:
            self._store.write_bytes(name, data)
        except Changed:
            if not self.on_gcs:  # a power cut may have left the file short
                for damaged in self._store.list(name, limit=1, hashes=False):
                    self._store.write_bytes(name, data, replaces=damaged.generation)
