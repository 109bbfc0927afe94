"""From a project's sources to the files of a release, under names that a bucket and its workers' disks can hold."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from composerkit.core.data.names import LONGEST_NAME, folded, folders_in, is_plain, is_under
from composerkit.core.findings import Finding, error, in_order, warning
from composerkit.sources.git.ignored import Ignores
from composerkit.sources.model import LeftOut, Source, SourceFile, Tree
from composerkit.sources.reader import SourceReader
from composerkit.sources.selection import walk
from composerkit.sources.selection.walk import Selected, Walk, place, relative_to

MAX_PART_BYTES = 255  # a Linux file name's
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def scan(root: Path, sources: Iterable[Source], cache: dict[str, Any] | None = None) -> Tree:
    """The files by object name, in order. With the same `cache` again, only files that changed are read."""
    return select(root, sources).read(cache)


def select(root: Path, sources: Iterable[Source]) -> "Selection":
    top, findings = os.path.realpath(root), list[Finding]()
    with Ignores(top) as ignores:
        walks = [Walk(top, source, findings, ignores) for source in sources]
        selected = _select(top, walks, findings)
    return Selection(top, selected, findings, [each for one in walks for each in one.left_out])


class Selection:
    """A scan's first step. The names come quickly, so a caller can ask the bucket about them while files are read."""

    def __init__(self, root: str, selected: dict[str, Selected], findings: list[Finding], left: list[LeftOut]) -> None:
        self._root, self._selected, self._findings, self._left_out_so_far = root, selected, findings, left
        self.names = sorted(selected)

    def find(self, name: str) -> Path | None:
        """Where on this machine an object, or a folder of objects, comes from."""
        found = next((each for each in self.names if is_under(each, name)), None)
        if found is None:
            return None
        path = Path(self._selected[found].path)
        return (path, *path.parents)[found.count("/") - name.count("/")]

    def read(self, cache: dict[str, Any] | None = None) -> Tree:
        relatives = {name: relative_to(self._root, self._selected[name].path) for name in self.names}
        findings = [*self._findings, *_name_findings(relatives)]
        reader = SourceReader(cache or {})
        files: dict[str, SourceFile] = {}
        for name, relative in relatives.items():
            selected = self._selected[name]
            try:
                reading = reader.read(selected.path, relative)
            except OSError as problem:
                findings.append(walk.unreadable(relative, problem))
                continue
            if reading.private_key and not selected.named:
                findings.append(_private_key(name, relative))
            else:
                files[name] = replace(reading.file, built=True) if selected.built else reading.file
        if cache is not None:
            cache.clear()
            cache.update(reader.readings)
        return Tree(files, in_order(findings), self._left_out(set(relatives.values())))

    def _left_out(self, shipped: set[str]) -> tuple[LeftOut, ...]:
        """One source may ship what another leaves."""
        left = (each for each in self._left_out_so_far if each.name not in self._selected and each.path not in shipped)
        return tuple(dict.fromkeys(left))


def _select(root: str, walks: list[Walk], findings: list[Finding]) -> dict[str, Selected]:
    selected: dict[str, Selected] = {}
    for one in walks:
        for file in one.files():
            first = selected.setdefault(file.name, file)
            if first.path != file.path:
                paths = " and ".join(f"`{place(relative_to(root, each.path))}`" for each in (first, file))
                message = f"{paths} would be the same object. Exclude one, or change `to`."
                findings.append(error("source-clash", message, one.source.location))
            elif file.named:
                selected[file.name] = file
            if len(selected) > walk.MAX_FILES:
                raise walk.too_many(one.source)
    return selected


def _private_key(name: str, relative: str) -> Finding:
    message = (
        "This file holds a private key, which anyone who can read the bucket would get. Move the key to a secrets "
        "backend or exclude the file. To deploy it all the same, name it in its source: "
        f'`include: ["*", "{place(name.rpartition("/")[2])}"]`.'
    )
    return error("private-key", message, place(relative))


def _name_findings(files: Mapping[str, str]) -> Iterator[Finding]:
    """`files` maps each object name to its file in the project."""
    for name, relative in files.items():
        if fault := _name_fault(name):
            yield error("bad-name", f"The object's name {fault}. Rename or exclude the file.", place(relative))
    folders = dict(folders_in(files))
    for name in files.keys() & folders.keys():
        message = f"`{name}` would be both a file and the folder of `{folders[name]}`. Rename one, or change `to`."
        yield error("file-folder-clash", message, place(files[name]))
    spellings: dict[str, str] = {}
    for name in sorted(files.keys() | folders.keys()):
        folder, _, last = name.rpartition("/")
        if (other := spellings.setdefault(f"{folder}/{folded(last)}", name)) != name:
            message = f"`{name}` and `{other}` are one name on macOS and Windows, where one would be lost. Rename one."
            yield warning("case-clash", message, place(files.get(name) or files[folders[name]]))


def _name_fault(name: str) -> str | None:
    try:
        encoded = name.encode()
    except UnicodeEncodeError:
        return "is not UTF-8"
    if _CONTROL.search(name):
        return "holds a line break or another control character"
    if len(encoded) > LONGEST_NAME:
        return f"is longer than the {LONGEST_NAME:,} bytes that Cloud Storage allows"
    if len(encoded) > MAX_PART_BYTES and max(map(len, encoded.split(b"/"))) > MAX_PART_BYTES:
        return f"has a part longer than the {MAX_PART_BYTES} bytes that a worker's disk allows"
    return None if is_plain(name) else "would lead out of its folder on Windows, so no worker takes it"
