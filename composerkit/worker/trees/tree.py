"""A version on disk: reading what it should hold, and finding where it no longer does."""

import os
import stat
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec import Struct

from composerkit.core.data import versioned
from composerkit.core.data.names import IMPORT_ROOTS
from composerkit.releases.formats import codec
from composerkit.releases.formats.manifest import File
from composerkit.sources.content import Differs, verified
from composerkit.sources.model import Content
from composerkit.worker.trees.contents import Contents
from composerkit.worker.trees.record import FORMAT, TreeRecord, read_record
from composerkit.worker.trees.validate import folders_of

CONTENTS = ".contents"
SECOND = 10**9
CHANGED_LATER = 10**6  # nanoseconds after the stamp: Airflow parses the newest files first


class ReleaseTree(Struct, frozen=True):
    path: Path
    record: TreeRecord
    contents: Contents

    def holds(self, name: str, file: File) -> bool:
        known = self.contents.files.get(name)
        return known is not None and known.content == file.content and _intact(f"{self.path}/{name}", known, ())

    def damage(self, *, thorough: bool) -> str | None:
        """The first thing found wrong. Unless `thorough`, a file with its own size and time is not read."""
        stamp = self.record.stamp * SECOND
        times = () if thorough else (stamp, stamp + CHANGED_LATER)
        files, root = self.contents.files, str(self.path)
        for name, file in files.items():
            if not _intact(f"{root}/{name}", file, times):
                return f"{name} is missing or altered"
        # Tasks may leave other files about, but Airflow would run a Python file on this worker alone.
        for folder in folders_of(files):
            try:
                names = [f"{folder}/{name}" for name in os.listdir(f"{root}/{folder}") if name.endswith(".py")]
            except OSError:
                return f"{folder}/ is missing"
            for name in names:
                if name not in files and name.startswith(IMPORT_ROOTS) and os.path.isfile(f"{root}/{name}"):
                    return f"{name} is not part of the release"
        return None


def read_tree(path: Path) -> ReleaseTree | None:
    """None if there is none, or it no longer says what it holds."""
    record = read_record(path)
    try:
        contents = versioned.decode(codec.decompress((path / CONTENTS).read_bytes()), Contents, path / CONTENTS, FORMAT)
    except (OSError, ValueError):
        return None
    return ReleaseTree(path, record, contents) if record and record.version == contents.version else None


def verified_chunks(path: str, content: Content) -> Iterator[bytes]:
    """Raises Differs, at the end, unless the file has this content."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            yield from verified(partial(os.read, descriptor), content)
        finally:
            os.close(descriptor)
    except OSError as problem:
        raise Differs(path) from problem


def _intact(path: str, file: File, trusted_times: tuple[int, ...]) -> bool:
    try:
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size != file.content.size:
            return False
        if status.st_mtime_ns not in trusted_times:
            for _ in verified_chunks(path, file.content):
                pass
    except (OSError, Differs):
        return False
    return not file.executable or bool(status.st_mode & stat.S_IXUSR)
