"""What a tree says of itself, and how a worker's small documents are kept."""

from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from composerkit.core.data import versioned
from composerkit.core.data.files import write_atomically

FORMAT = 1  # of every document in a worker's folder
CURRENT = "current"
RECORD = "release.json"
READ_AT_START = ("plugins", "packages", "settings")

Document = TypeVar("Document")


class Held(Struct, frozen=True):
    """A live release that a worker could not take."""

    release: int
    reason: str

    def sentence(self, owner: str) -> str:
        return f"Release {self.release} of {owner} is held back. {self.reason}"


class TreeRecord(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    version: str = ""
    releases: dict[str, int] = {}  # by owner
    kept: list[str] = []  # those of the owners that are from a history that the bucket has lost
    held: dict[str, Held] = {}  # by owner; `releases` has what is served in its place, if anything
    files: int = 0
    stamp: int = 0  # the files' modification time, in seconds
    # Each changes when the thing that it names does, which takes a restart of Airflow.
    plugins: str = ""
    packages: str = ""
    settings: str = ""


def changed_parts(before: object, after: object) -> list[str]:
    """For two records, or anything else that has these parts."""
    return [part for part in READ_AT_START if getattr(before, part) != getattr(after, part)]


def read_record(tree: Path) -> TreeRecord | None:
    return read_document(tree / RECORD, TreeRecord)


def live_release(folder: str | Path) -> str | None:
    """The version that a poller's folder serves."""
    record = read_record(Path(folder, CURRENT))
    return record.version if record else None


def read_document(path: Path, kind: type[Document]) -> Document | None:
    """None if it is missing or damaged, since all of them can be made again. A newer format is refused."""
    try:
        return versioned.decode(path.read_bytes(), kind, path, FORMAT)
    except (OSError, ValueError):
        return None


def write_document(path: Path, document: Struct) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n")
