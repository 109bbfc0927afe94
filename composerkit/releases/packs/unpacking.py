"""Reading files back from packs, in few requests, with every hash verified."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from tempfile import TemporaryFile
from typing import IO

import zstandard

from composerkit.core.threads import run_all
from composerkit.releases.formats.codec import Damaged
from composerkit.releases.formats.manifest import REPAIR_ADVICE, File, Place
from composerkit.releases.packs.spool import CHUNK, Spool
from composerkit.sources.content import Differs, verified
from composerkit.sources.model import Content
from composerkit.storage.base import NotFound, Store

Receiver = Callable[[Content, Iterator[bytes]], object]
_Span = list[tuple[Place, Content]]

_GAP = 32 << 10  # reading through this much is cheaper than another request
_IN_MEMORY = 4 << 20
_READERS = 16


def unpack(store: Store, files: Iterable[File], receive: Receiver) -> None:
    """Hand each distinct content to `receive`, on any thread.

    The chunks never exceed the stated size, and raise Damaged at their end if the hash is wrong.
    """

    def read(span: _Span) -> None:
        pack, start, end = span[0][0].pack, span[0][0].start, span[-1][0].end
        url = f"{store.url}/{pack}"
        decompressor = zstandard.ZstdDecompressor()
        with BytesIO() if end - start <= _IN_MEMORY else TemporaryFile() as data:
            try:
                store.read(pack, data, span=(start, end))
            except NotFound:
                raise Damaged(f"The pack {url} is missing. {REPAIR_ADVICE}") from None
            for place, content in span:
                data.seek(place.start - start)
                receive(content, _chunks(decompressor, data, place, content, url))

    run_all(read, _spans(files), min(store.workers, _READERS))


def unpack_into(store: Store, files: Iterable[File], spool: Spool) -> None:
    unpack(store, files, lambda content, chunks: spool.add_verified(content, lambda stream: stream.writelines(chunks)))


def read_files(store: Store, files: dict[str, File]) -> dict[str, bytes]:
    """For files that fit in memory together."""
    found: dict[Content, bytes] = {}
    unpack(store, files.values(), lambda content, chunks: found.update({content: b"".join(chunks)}))
    return {name: found[file.content] for name, file in files.items()}


def _spans(files: Iterable[File]) -> list[_Span]:
    packs: defaultdict[str, _Span] = defaultdict(list)
    for content, place in {file.content: file.place for file in files}.items():
        if place is None or not 0 <= place.start < place.end:
            raise Damaged(f"A manifest names a file with no place in a pack. {REPAIR_ADVICE}")
        packs[place.pack].append((place, content))

    spans: list[_Span] = []
    for members in packs.values():
        members.sort(key=lambda member: member[0].start)
        wanted = sum(place.end - place.start for place, _ in members)
        dense = wanted * 3 >= members[-1][0].end - members[0][0].start
        spans.append(members[:1])
        for member in members[1:]:
            if not dense and member[0].start - spans[-1][-1][0].end > _GAP:
                spans.append([])
            spans[-1].append(member)
    return sorted(spans, key=len, reverse=True)  # the longest job gets the connection that is already open


def _chunks(
    decompressor: zstandard.ZstdDecompressor, data: IO[bytes], place: Place, content: Content, url: str
) -> Iterator[bytes]:
    try:
        read_size = min(place.end - place.start, CHUNK)
        frame = data if place.plain else decompressor.stream_reader(data, read_size=read_size, closefd=False)
        yield from verified(frame.read, content)
    except (zstandard.ZstdError, Differs):
        raise Damaged(f"The pack {url} is damaged: a file in it does not have its hash. {REPAIR_ADVICE}") from None
