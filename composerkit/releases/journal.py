"""The journal: numbered entries that are only ever created. Whoever creates the next number wins."""

import base64
import os
from contextlib import suppress
from datetime import datetime
from typing import Self

import msgspec
from msgspec import Struct

from composerkit.core.data import versioned
from composerkit.core.waiting import SYSTEM_CLOCK, Clock
from composerkit.releases.formats import codec, layout
from composerkit.releases.formats.state import Actor, Entry, EntryKind, Release, State, now
from composerkit.sources.content import content_of
from composerkit.storage.base import METADATA_ROOM, STATE, BeforeWrite, Changed, Store, Stored

FORMAT = 1
FRESH_SECONDS = 120  # cleaning frees an entry's name after an hour, so an older view must look again


class Overtaken(Changed):
    """Somebody else has written the next entry. Observe again."""


class Moment(Struct, frozen=True):
    """Read from both clocks: the steady one stops while a laptop sleeps, and the other one can be set back."""

    clock: Clock
    steady: float
    wall: datetime

    @classmethod
    def now(cls, clock: Clock) -> Self:
        return cls(clock, clock.steady(), clock.now())

    def age(self) -> float:
        return max(self.clock.steady() - self.steady, (self.clock.now() - self.wall).total_seconds())


class Head(Struct, frozen=True):
    """The newest entry, as of `seen`. Number 0 is a bucket with no journal."""

    number: int
    state: State
    seen: Moment


def new_token() -> str:
    return os.urandom(6).hex()


class Journal:
    def __init__(self, store: Store, clock: Clock = SYSTEM_CLOCK) -> None:
        self.store, self.clock = store, clock
        self.last_number = 0  # of the last entry that was read as the head, or written
        self._newest: tuple[Stored, Entry] | None = None

    def head(self) -> Head:
        """One request, unless the state has outgrown an object's metadata and has changed."""
        seen = Moment.now(self.clock)
        newest = self._find_newest()
        if newest is None:
            return Head(0, State(), seen)
        known = self._newest
        if known is None or (known[0].name, known[0].generation) != (newest.name, newest.generation):
            known = self._newest = newest, self.read(newest)
        self.last_number = known[1].number
        return Head(known[1].number, known[1].state, seen)

    def listing(self) -> list[Stored]:
        """Every entry that is kept, newest first."""
        return [stored for stored in self.store.list(layout.JOURNAL, hashes=False) if layout.entry_number(stored.name)]

    def read(self, stored: Stored) -> Entry:
        try:
            return self._decode(stored, _copy_in_metadata(stored) or self.store.read_bytes(stored.name))
        except ValueError as problem:
            raise codec.Damaged(
                f"The journal entry {self.store.url}/{stored.name} is damaged ({problem}). "
                "Delete that one object and sync again: the entry before it holds the whole state."
            ) from problem

    def read_brief(self, stored: Stored) -> Entry:
        """No request, if the entry was listed with its metadata."""
        metadata = stored.metadata or {}
        with suppress(KeyError, ValueError):
            if stored.md5 in (None, metadata["md5"]):
                return self._decode(stored, _from_metadata(metadata["brief"]))
        return self.read(stored).brief()

    def append(
        self,
        after: Head,
        kind: EntryKind,
        state: State,
        actor: Actor,
        *,
        owner: str | None = None,
        message: str | None = None,
        release: Release | None = None,
        needs: tuple[str, ...] = (),
        purged: tuple[str, ...] = (),
        guard: BeforeWrite | None = None,
    ) -> Head:
        """Raises Overtaken unless `after` is still the head."""
        if after.seen.age() > FRESH_SECONDS and self.head().number != after.number:
            raise Overtaken(f"Another command has written to {self.store.url} meanwhile.")
        entry = Entry(
            format=FORMAT,
            number=after.number + 1,
            token=new_token(),
            kind=kind,
            time=now(),
            actor=actor,
            state=state,
            owner=owner,
            message=message,
            release=release,
            needs=needs,
            purged=purged,
        )
        data = msgspec.json.encode(entry)
        metadata = _metadata(entry, data)
        seen = Moment.now(self.clock)
        try:
            self.store.write_bytes(layout.entry_name(entry.number), data, metadata=metadata, guard=guard)
        except Changed:
            raise Overtaken(f"Another command wrote to {self.store.url} at the same time.") from None
        self.last_number = entry.number
        return Head(entry.number, state, seen)

    def _decode(self, stored: Stored, data: bytes) -> Entry:
        entry = versioned.decode(data, Entry, f"{self.store.url}/{stored.name}", FORMAT)
        if layout.entry_name(entry.number) != stored.name:
            raise ValueError(f"it calls itself entry {entry.number}")
        return entry

    def _find_newest(self) -> Stored | None:
        first = self.store.list(STATE, limit=1, hashes=False)
        if not first or layout.entry_number(first[0].name):
            return first[0] if first else None
        # A stray object sorts first, or there are packs and no journal. Only the very first deploy may leave that.
        kept = self.store.list(layout.OWNERS, hashes=False)
        if entries := self.listing():
            return entries[0]
        if any((layout.entry_that_brought(stored.name) or 0) > 1 for stored in kept):
            raise codec.Damaged(
                f"{self.store.url} holds releases, but its journal {layout.JOURNAL} is gone. Restore it from a backup, "
                f"or delete {STATE} to start afresh: each owner's next sync then adopts its files."
            )
        return None


def _metadata(entry: Entry, data: bytes) -> dict[str, str] | None:
    """The whole entry while it fits, and then the part that history and cleaning need."""
    if len(copy := _to_metadata(data)) <= METADATA_ROOM:
        return {"entry": copy}
    brief = _to_metadata(msgspec.json.encode(entry.brief()))
    return {"brief": brief, "md5": content_of(data).md5} if len(brief) <= METADATA_ROOM else None


def _to_metadata(data: bytes) -> str:
    return base64.b64encode(codec.compress(data)).decode()


def _from_metadata(text: str) -> bytes:
    return codec.decompress(base64.b64decode(text))


def _copy_in_metadata(stored: Stored) -> bytes | None:
    """The copy saves a read. It counts only while it equals the object."""
    with suppress(KeyError, ValueError):
        data = _from_metadata((stored.metadata or {})["entry"])
        if content_of(data).md5 == stored.md5:
            return data
    return None
