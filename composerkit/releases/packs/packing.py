"""Writing packs: one Zstandard frame per file, end to end, so that any file can be read by range.

A huge file's pack is plain: it is the file itself, so that it is sent once, and copied inside the bucket.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

import zstandard
from msgspec import Struct

from composerkit.releases.formats.layout import PLAIN_PACK
from composerkit.releases.formats.manifest import File, Place
from composerkit.releases.packs.spool import Spool
from composerkit.sources.model import Content
from composerkit.storage.base import Store, Stored

LARGE = 8 << 20  # a file this big has a pack to itself, and a pack this big is not merged again
HUGE = 64 << 20
PACK_SIZE = 32 << 20
LONGEST_CHAIN = 4


class Pack(Struct, frozen=True):
    name: str
    path: Path

    def put(self, store: Store) -> Stored:
        with self.path.open("rb") as stream:
            return store.write(self.name, stream, self.path.stat().st_size)


class PlainPack(Struct, frozen=True):
    name: str
    content: Content
    source: Stored | Spool  # an object that has these bytes already, if there is one

    def put(self, store: Store) -> Stored:
        if isinstance(self.source, Stored):
            return store.copy(self.source, self.name)
        with self.source.open(self.content) as stream:
            return store.write(self.name, stream, self.content.size, hashes=self.content.checksums)


def is_huge(content: Content, store: Store) -> bool:
    """Whether it gets a plain pack."""
    return store.copies_in_place and content.size >= HUGE


def reusable_places(live: Iterable[File], wanted: Iterable[File]) -> dict[Content, Place]:
    """The live release's places that the next one keeps. The rest is packed anew, so that workers read few packs."""
    still_wanted = {file.content for file in wanted}
    packs: defaultdict[str, dict[Content, Place]] = defaultdict(dict)
    for file in live:
        if file.place and file.content in still_wanted:
            packs[file.place.pack][file.content] = file.place

    kept: list[str] = []
    chain: list[tuple[int, str]] = []
    for name, places in packs.items():
        used = sum(place.end - place.start for place in places.values())
        if used * 2 < max(place.end for place in places.values()):
            continue
        if used >= LARGE or next(iter(places)).size >= LARGE:
            kept.append(name)
        else:
            chain.append((used, name))
    if len(chain) >= LONGEST_CHAIN:
        # Merge the small ones, and the base too once they outweigh it.
        base = max(chain)
        chain = [base] if base[0] * 2 > sum(used for used, _ in chain) else []
    kept += [name for _, name in chain]
    return {content: place for name in kept for content, place in packs[name].items()}


def build_packs(
    contents: Iterable[Content], spool: Spool, stem: str, store: Store, copies: Mapping[Content, Stored]
) -> tuple[list[Pack | PlainPack], dict[Content, Place]]:
    """`copies` are objects in the bucket that hold huge contents, which then need not be in the spool."""
    compressor = zstandard.ZstdCompressor(level=1)
    packs: list[Pack | PlainPack] = []
    places: dict[Content, Place] = {}
    for group in _grouped(contents):
        if is_huge(first := group[0], store):
            name = f"{stem}.{len(packs)}{PLAIN_PACK}"
            packs.append(PlainPack(name, first, copies.get(first, spool)))
            places[first] = Place(name, 0, first.size)
            continue
        packs.append(pack := Pack(f"{stem}.{len(packs)}.pack", spool.new_path()))
        with pack.path.open("wb") as output:
            start = 0
            for content in group:
                with spool.open(content) as stream:
                    if content.size < LARGE:
                        written = output.write(compressor.compress(stream.read()))
                    else:
                        written = compressor.copy_stream(stream, output, size=content.size)[1]
                places[content] = Place(pack.name, start, start + written)
                start += written
    return packs, places


def _grouped(contents: Iterable[Content]) -> list[list[Content]]:
    alone: list[list[Content]] = []
    together: list[list[Content]] = []
    room = 0
    for content in dict.fromkeys(contents):
        if content.size >= LARGE:
            alone.append([content])
            continue
        if room <= 0:
            together.append([])
            room = PACK_SIZE
        together[-1].append(content)
        room -= content.size
    return together + alone
