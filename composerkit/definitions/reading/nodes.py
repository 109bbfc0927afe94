"""A definition before it is typed: text, lists and maps that remember where they were written."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO, TextIOWrapper
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.data.settings import Keys
from composerkit.core.findings import Finding, Location, error, warning

MAX_FILE_BYTES = 5_000_000


class Node(Struct, frozen=True):
    value: str | list[Node] | dict[str, Node] | None
    location: Location  # of the key, where there is one
    bare: bool = False  # written without quotes, so inside a Variable it may be a number or a boolean
    blank: bool = False  # a key with nothing after it, as opposed to `null`

    @property
    def entries(self) -> dict[str, Node]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> list[Node]:
        """Where a list is wanted, one value stands for a list of one."""
        if isinstance(self.value, list):
            return self.value
        return [] if self.value is None else [self]


class FindingLog:
    """Findings, each with the keys it concerns. No keys means the whole definition."""

    def __init__(self) -> None:
        self.entries: list[tuple[Keys, Finding]] = []
        self.files: set[Path] = set()  # every file that was looked for

    def error(self, keys: Keys, rule: str, message: str, location: Location) -> None:
        self.entries.append((keys, error(rule, message, location)))

    def warn(self, keys: Keys, rule: str, message: str, location: Location) -> None:
        self.entries.append((keys, warning(rule, message, location)))

    def add_once(self, entries: dict[str, Node], keys: Keys, node: Node) -> None:
        """Put the node under the last of the keys, unless something is there already."""
        if (first := entries.setdefault(keys[-1], node)) is not node:
            message = f"`{dotted(keys)}` is already set on line {first.location.line}. Keep one of the two."
            self.error(keys, "duplicate-key", message, node.location)

    @property
    def findings(self) -> list[Finding]:
        return [finding for _, finding in self.entries]


def dotted(keys: Keys) -> str:
    return ".".join(keys)


def relative_name(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def read_bytes(path: Path, name: str, keys: Keys, named_at: Location, report: FindingLog) -> bytes | None:
    """The content, or None and a finding."""
    report.files.add(path)
    try:
        if not path.is_file():
            problem = "is not a file" if path.exists() else "does not exist"
            report.error(keys, "missing-file", f"`{name}` {problem}. Correct the path, or add the file.", named_at)
            return None
        if path.stat().st_size <= MAX_FILE_BYTES:
            return path.read_bytes()
        problem = f"is larger than {MAX_FILE_BYTES // 1_000_000} MB. Check that it is the file you meant"
    except OSError as failure:
        problem = f"cannot be read: {failure.strerror}"
    report.error(keys, "unreadable-file", f"The file {problem}.", Location(name))
    return None


def read_text(path: Path, name: str, keys: Keys, named_at: Location, report: FindingLog) -> str | None:
    """The text with plain newlines, or None and a finding."""
    if (data := read_bytes(path, name, keys, named_at, report)) is None:
        return None
    with suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return TextIOWrapper(BytesIO(data), encoding="utf-8-sig").read()
    report.error(keys, "unreadable-file", "The file is not UTF-8 text. Save it as UTF-8.", Location(name))
    return None


def merge(base: Node | None, over: Node) -> Node:
    """Maps merge, anything else replaces, and null removes. A null with nothing to remove stays, as a value."""
    if base is None or not isinstance(base.value, dict):
        return over
    if over.blank:
        return base  # a block whose lines are all commented out must not wipe the shared one
    if not isinstance(over.value, dict):
        return over
    entries = dict(base.value)
    for key, node in over.value.items():
        entries[key] = merge(base.value.get(key), node)
        if entries[key].value is None and key in base.value:
            del entries[key]
    return replace(over, value=entries)


def walk(node: Node, keys: Keys = ()) -> Iterator[tuple[Keys, Node]]:
    """Everything below the node. A list's items are keyed by their position, from 0."""
    children = enumerate(node.value) if isinstance(node.value, list) else node.entries.items()
    for key, child in children:
        yield (*keys, str(key)), child
        yield from walk(child, (*keys, str(key)))
