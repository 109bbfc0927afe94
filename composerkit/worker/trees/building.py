"""Making a tree: what a nearby tree has is copied, the rest is downloaded, and every hash is verified.

Trees share no hard links. An edit in place would reach every version, and each needs modification times of its own.
"""

import math
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import wait
from pathlib import Path

import msgspec
from msgspec.structs import replace

from composerkit.core.data.files import PRIVATE, write_atomically
from composerkit.core.errors import Failure
from composerkit.core.threads import background
from composerkit.releases.formats import codec
from composerkit.releases.formats.manifest import Config, File
from composerkit.releases.packs.unpacking import unpack
from composerkit.sources.content import Differs
from composerkit.sources.model import Content
from composerkit.storage.base import Store
from composerkit.worker.trees.contents import Contents
from composerkit.worker.trees.loading import plugins_digest
from composerkit.worker.trees.record import RECORD, TreeRecord, write_document
from composerkit.worker.trees.tree import CHANGED_LATER, CONTENTS, SECOND, ReleaseTree, verified_chunks
from composerkit.worker.trees.validate import folders_of, megabytes, size_of

_CLOCK_SET_BACK = 600  # seconds


def has_room(folder: Path, contents: Contents) -> bool:
    return shutil.disk_usage(folder).free > size_of(contents.files.values()) + 4096 * len(contents.files)


def fill(path: Path, contents: Contents, store: Callable[[], Store], nearby: Iterable[ReleaseTree]) -> None:
    """`contents` has been vetted, and `path` does not exist yet. The store is opened only if it is needed."""
    files = contents.files
    if not has_room(path.parent, contents):
        needed = megabytes(size_of(files.values()))
        raise Failure(f"The disk of {path.parent} has no room for version {contents.version}, which takes {needed}.")
    try:
        path.mkdir()
        for folder in sorted(folders_of(files)):
            os.mkdir(f"{path}/{folder}")
        draft = _Draft(path, files)
        for tree in nearby:
            draft.copy_from(tree)
            if not draft.missing:
                break
        if draft.missing:
            draft.download(store)
    except FileExistsError as problem:
        name = os.path.relpath(problem.filename, path)
        raise Failure(
            f"This disk takes {name!r} for another name in the release, by letter case. Rename one."
        ) from None


class _Draft:
    """A tree that is being filled. Each content is fetched once, and then copied to its other names."""

    def __init__(self, path: Path, files: Mapping[str, File]) -> None:
        self._path, self._files = path, files
        self.missing: defaultdict[Content, list[str]] = defaultdict(list)
        for name, file in files.items():
            self.missing[file.content].append(name)

    def copy_from(self, tree: ReleaseTree) -> None:
        for name, file in tree.contents.files.items():
            if file.content not in self.missing:
                continue
            first = self.missing[file.content][0]
            try:
                _write(self._create(first), verified_chunks(f"{tree.path}/{name}", file.content))
            except Differs:
                os.unlink(f"{self._path}/{first}")
            else:
                self._copy_to_other_names(file.content)
                del self.missing[file.content]

    def download(self, store: Callable[[], Store]) -> None:
        firsts = [names[0] for names in self.missing.values()]

        def create_empty() -> None:
            for name in firsts:
                os.close(self._create(name))

        def receive(content: Content, chunks: Iterable[bytes]) -> None:
            created.result()
            _write(os.open(f"{self._path}/{self.missing[content][0]}", os.O_WRONLY), chunks)
            self._copy_to_other_names(content)

        # Creating a file costs more than filling it, and can be done while the packs are on their way.
        created = background(create_empty)
        try:
            unpack(store(), [self._files[name] for name in firsts], receive)
        finally:
            wait([created])

    def _create(self, name: str) -> int:
        mode = 0o777 if self._files[name].executable else 0o666
        return os.open(f"{self._path}/{name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)

    def _copy_to_other_names(self, content: Content) -> None:
        first, *others = self.missing[content]
        for name in others:
            _write(self._create(name), verified_chunks(f"{self._path}/{first}", content))


def _write(descriptor: int, chunks: Iterable[bytes]) -> None:
    """Closes the descriptor. A file object would cost as much again."""
    try:
        for chunk in chunks:
            while chunk := chunk[os.write(descriptor, chunk) :]:
                pass
    finally:
        os.close(descriptor)


def seal(
    path: Path, contents: Contents, previous: ReleaseTree | None, *, packages: str = "", settings: str | None = None
) -> ReleaseTree:
    """Date the files and write the record. Only a tree with a token for its `settings` keeps them, in private.

    Every file gets a new time, which makes Airflow parse it again at once. Bytecode is matched to its source by size
    and whole seconds, so the time is never the previous tree's.
    """
    stamp = math.ceil(time.time())
    if previous and 0 <= previous.record.stamp - stamp < _CLOCK_SET_BACK:
        stamp = previous.record.stamp + 1
    before, files = previous.contents.files if previous else {}, contents.files
    for name in (*files, *folders_of(files)):
        changed = name in files and (name not in before or before[name].content != files[name].content)
        modified = stamp * SECOND + (CHANGED_LATER if changed else 0)
        os.utime(f"{path}/{name}", ns=(modified, modified))

    if settings is None:
        parts = {owner: replace(part, config=Config()) for owner, part in contents.parts.items()}
        contents = Contents(version=contents.version, parts=parts)
    mode = None if settings is None else PRIVATE
    write_atomically(path / CONTENTS, codec.compress(msgspec.json.encode(contents)), mode=mode)
    record = TreeRecord(
        version=contents.version,
        releases={owner: part.number for owner, part in contents.parts.items()},
        kept=sorted(contents.kept_parts()),
        files=len(files),
        stamp=stamp,
        plugins=plugins_digest(files),
        packages=packages,
        settings=settings or "",
    )
    write_document(path / RECORD, record)
    return ReleaseTree(path, record, contents)
