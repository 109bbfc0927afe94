"""Observing a bucket: its journal's head, every owner's manifests, and the live objects."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from msgspec import Struct

from composerkit.core.threads import background, run_all
from composerkit.core.waiting import SYSTEM_CLOCK, Clock
from composerkit.releases.data_listing import list_data
from composerkit.releases.formats import layout
from composerkit.releases.formats.codec import Damaged
from composerkit.releases.formats.manifest import NOTHING, File, Manifest, MissingManifest, read_manifest
from composerkit.releases.formats.state import State
from composerkit.releases.journal import Head, Journal
from composerkit.sources.model import Content
from composerkit.sources.selection.walk import MONITORING_DAG
from composerkit.storage.base import Store, Stored


def matches(stored: Stored | None, content: Content) -> bool:
    return stored is not None and stored.size == content.size and stored.matches(content.md5, content.crc32c)


def _in_data(names: Iterable[str]) -> set[str]:
    return {name for name in names if name.startswith(layout.DATA)}


class BucketView(Struct, frozen=True):
    head: Head
    manifests: dict[str, Manifest]  # by object name; one that was never written or is being repaired is left out
    objects: dict[str, Stored]
    looked_for: frozenset[str] | None  # the names under data/; None if nothing at all was listed
    ordered: bool  # the objects were listed after the head was read, so they are no older than it
    packs_under: str | None  # the prefix under which packs were listed
    packs: dict[str, int]  # their sizes

    @classmethod
    def of_nothing(cls, head: Head) -> "BucketView":
        return cls(head, manifests={}, objects={}, looked_for=None, ordered=True, packs_under=None, packs={})

    @property
    def state(self) -> State:
        return self.head.state

    def covers(self, names: Iterable[str]) -> bool:
        data = self.looked_for
        return all(data is not None and (name.startswith(layout.LIVE) or name in data) for name in names)

    def live(self, owner: str) -> Manifest:
        release = self.state.owner(owner).live
        return self.manifests.get(release.manifest, NOTHING) if release else NOTHING

    def is_lost(self, file: File) -> bool:
        """Whether the pack that should hold the file's bytes was seen to be gone or cut short."""
        place = file.place
        if not (place and self.packs_under and place.pack.startswith(self.packs_under)):
            return False
        return self.packs.get(place.pack, 0) < place.end

    def lost_packs(self, owner: str) -> list[str]:
        """Those that the owner's live release rests on."""
        return sorted(
            {file.place.pack for file in self.live(owner).files.values() if file.place and self.is_lost(file)}
        )

    def unreadable(self) -> list[str]:
        """The owners whose live manifest is damaged, so that nothing here says what they hold."""
        owners = self.state.owners.items()
        return sorted(name for name, owner in owners if owner.live and owner.live.manifest not in self.manifests)

    def maybe_shared(self, owner: str) -> set[str]:
        """The owner's objects that one with a damaged manifest may hold too. Whoever deployed later recorded them."""
        ours, names = self.state.owner(owner), set[str]()
        for other in set(self.unreadable()) - {owner}:
            theirs, claimed = self.state.owner(other), {name for name, _ in self.claims(owner)}
            later = max(ours, theirs, key=lambda each: each.live.number if each.live else 0)
            if later.shared is None or (ours.unfinished and ours.shared is None):
                return claimed
            names |= claimed & {*(ours.shared or ()), *(theirs.shared or ())}
        return names

    def attempts(self, owner: str) -> list[Manifest]:
        """What the owner's unfinished deploys set out to write, oldest first."""
        names = (release.manifest for release in self.state.owner(owner).unfinished)
        return [self.manifests[name] for name in names if name in self.manifests]

    def claims(self, owner: str) -> Iterator[tuple[str, Content]]:
        """An unfinished deploy claims the objects that it got as far as writing."""
        for name, file in self.live(owner).files.items():
            yield name, file.content
        for attempt in self.attempts(owner):
            for name, file in attempt.files.items():
                if matches(self.objects.get(name), file.content):
                    yield name, file.content

    def unowned(self) -> list[str]:
        """Leaves out Composer's own DAG, empty folder markers, and data/, where tasks write."""
        claimed = {name for owner in self.state.owners for name, _ in self.claims(owner)} | {MONITORING_DAG}
        return sorted(
            name
            for name, stored in self.objects.items()
            if name not in claimed and name.startswith(layout.LIVE) and (stored.size or not name.endswith("/"))
        )


class Bucket:
    """A store seen as releases. Only a purge changes manifests, so it remembers those that are current."""

    def __init__(self, store: Store, clock: Clock = SYSTEM_CLOCK) -> None:
        self.store = store
        self.journal = Journal(store, clock)
        self._manifests: dict[str, Manifest] = {}
        self._purges = 0
        self._ahead: Future[BucketView] | None = None
        self._listed_ahead: Future[dict[str, Stored]] | None = None
        self._packs_under: str | None = None
        self._only_needed: str | None = None

    def watch_packs(self, owner: str | None = None) -> None:
        """From now on an observation also lists this owner's packs, or every owner's, while it reads the manifests."""
        prefix = layout.owner_prefix(owner) if owner else layout.OWNERS
        if prefix != self._packs_under:
            self._packs_under, self._ahead = prefix, None

    def for_rollback(self, owner: str) -> "Bucket":
        """The same bucket, where another owner's damaged manifest is left out rather than an error."""
        bucket = Bucket(self.store, self.journal.clock)
        bucket._only_needed = owner
        return bucket

    def manifest(self, name: str) -> Manifest:
        if (manifest := self._manifests.get(name)) is None:
            manifest = self._manifests[name] = read_manifest(self.store, name)
        return manifest

    def manifest_before(self, manifest: Manifest) -> Manifest:
        """The one that was live when this one's release began."""
        return self.manifest(manifest.undo.previous) if manifest.undo.previous else NOTHING

    def remember(self, name: str, manifest: Manifest) -> None:
        self._manifests[name] = manifest

    def live_manifests(self, state: State) -> dict[str, Manifest]:
        """By owner."""
        names = {name: owner.live.manifest for name, owner in state.owners.items() if owner.live}
        self._forget_all_but(names.values())
        return dict(zip(names, run_all(self.manifest, list(names.values()), self.store.workers), strict=True))

    def look_ahead(self, expected: Iterable[str]) -> None:
        """Start the next observation now, so that the bucket answers while the caller hashes its files."""
        self._listed_ahead = Future()
        self._ahead = background(self._observe, expected, None, (), self._listed_ahead)
        self.store.finish_loading()

    def listed_ahead(self) -> dict[str, Stored] | None:
        """The look-ahead's objects, if they come before the rest of it. Only a guess may rest on them."""
        if not (self._ahead and self._listed_ahead):
            return None
        first: list[Future[Any]] = [self._ahead, self._listed_ahead]
        wait(first, return_when=FIRST_COMPLETED)
        return None if self._ahead.done() else self._listed_ahead.result()

    def observe(
        self, expected: Iterable[str] = (), *, after: Head | None = None, repair: Collection[str] = ()
    ) -> BucketView:
        """`expected` names the objects that the caller may write. The owners in `repair` may have damaged manifests."""
        ahead, self._ahead = self._ahead, None
        return ahead.result() if ahead and not (after or repair) else self._observe(expected, after, repair)

    def _observe(
        self,
        expected: Iterable[str],
        after: Head | None,
        repair: Collection[str],
        listed: Future[dict[str, Stored]] | None = None,
    ) -> BucketView:
        known, packs_under = self.journal.last_number, self._packs_under
        reading = background(lambda: after or self.journal.head())  # first, since the manifests wait for it
        # Names let a large tree be listed in ranges. If the caller has them, the listing need not wait for the head.
        names = sorted(expected)
        data = _in_data(names)
        listing = background(self._list, layout.LIVE if names else (), names, data)
        if listed:
            listing.add_done_callback(lambda done: None if done.exception() else listed.set_result(done.result()))
        packs = self._list_packs(packs_under if known and not after else None)
        head = reading.result()
        if not packs or head.number != known:  # or the packs of a release that has just landed would seem lost
            packs = self._list_packs(packs_under if head.number else None)
        if self._only_needed:
            repair = {*repair, *(head.state.owners.keys() - {self._only_needed})}
        manifests = self._current_manifests(head.state, repair)
        claimed = [name for manifest in manifests.values() for name in manifest.files]
        rest = _in_data(claimed) - data
        later = self._list(() if names else layout.LIVE, sorted(claimed), rest)
        # Each listing has hashes only for the names that it was asked for.
        objects = later | {name: stored for name, stored in listing.result().items() if name not in rest}
        ordered = after is not None or not names or head.number == 0
        sizes = {stored.name: stored.size for stored in packs.result()} if packs else {}
        return BucketView(head, manifests, objects, frozenset(data | rest), ordered, packs_under, sizes)

    def _list_packs(self, prefix: str | None) -> Future[list[Stored]] | None:
        return background(self.store.list, prefix, hashes=False) if prefix else None

    def _list(self, prefixes: Sequence[str], expected: Sequence[str], data: set[str]) -> dict[str, Stored]:
        def under(prefix: str) -> Iterable[Stored]:
            if prefix == layout.DATA:
                return list_data(self.store, data).values()
            return self.store.list(prefix, expected=[name for name in expected if name.startswith(prefix)])

        listings = run_all(under, [*prefixes, layout.DATA] if data else prefixes, self.store.workers)
        return {stored.name: stored for listing in listings for stored in listing}

    def _current_manifests(self, state: State, repair: Collection[str]) -> dict[str, Manifest]:
        # A manifest goes up beside its `begin` entry and before any file, so a deploy that left none wrote nothing.
        excused: dict[str, tuple[type[Damaged], ...]] = {}
        for name, owner in state.owners.items():
            for release in owner.unfinished:
                excused[release.manifest] = (Damaged,) if name in repair else (MissingManifest,)
            if owner.live:
                excused[owner.live.manifest] = (Damaged,) if name in repair else ()

        def read(name: str) -> Manifest | None:
            try:
                return self.manifest(name)
            except excused[name]:
                return None

        self._forget_all_but(excused if state.purges == self._purges else ())
        self._purges = state.purges
        found = run_all(read, list(excused), self.store.workers)
        return {name: manifest for name, manifest in zip(excused, found, strict=True) if manifest is not None}

    def _forget_all_but(self, names: Iterable[str]) -> None:
        self._manifests = {name: self._manifests[name] for name in names if name in self._manifests}
