"""Compares what would ship with a commit's own tree. The index and `git status` can be told to hide a difference."""

import hashlib
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from composerkit.core.threads import background
from composerkit.sources.content import Differs, blob_id, verified
from composerkit.sources.git.command import Git
from composerkit.sources.model import Source, SourceFile
from composerkit.sources.selection.exclusions import left_out_by_name
from composerkit.sources.selection.patterns import Patterns

EXECUTABLE, LINK, SUBMODULE = "100755", "120000", "160000"
_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:"
_LARGEST_POINTER = 1024
_MOST_LINKS = 40  # along one path, as on Linux
_PATHS_AT_ONCE = 100  # Windows limits the length of a command

_blobs: dict[tuple[str, str], str] = {}  # by algorithm and SHA-256, so that a watch hashes a file once


class Difference(Struct):
    """Paths in the project."""

    changed: set[str] = set()  # edited, added or deleted by somebody
    absent: set[str] = set()  # never checked out
    pointers: set[str] = set()  # Git LFS pointers in place of their files

    def __bool__(self) -> bool:
        return bool(self.changed or self.absent or self.pointers)


def read_commit_tree(root: Path, commit: str, *, modes: bool = True) -> "CommitTree":
    return CommitTree(root, commit, tree_entries(Git(root, "ls-tree", "-r", "-z", commit).output()), modes=modes)


class CommitTree:
    """A commit's files under a folder, with those of its submodules as they are come upon."""

    def __init__(self, root: Path, commit: str, entries: dict[str, tuple[str, str]], *, modes: bool) -> None:
        self._root, self._commit, self._modes = root, commit, modes and os.name != "nt"
        self._algorithm = "sha1" if len(commit) == 40 else "sha256"
        self._entries = entries  # mode and id, by path
        self._entered: dict[str, bool] = {}  # submodules, and whether each is at the commit's version

    def __bool__(self) -> bool:
        return bool(self._entries)

    def compare_sources(self, sources: Iterable[Source], files: Mapping[str, SourceFile], found: Difference) -> None:
        """`files` are what the sources select on this disk, by object name."""
        pairs, missing, untracked = [], [], dict(files)
        for source in sources:
            for name, path, is_wanted in self._offered(source, found):
                if (file := files.get(name)) and file.relative == path:
                    untracked.pop(name, None)
                    pairs.append(file)
                elif not os.path.isfile(self._root / path) and is_wanted():
                    missing.append(path)
        found.changed.update(file.relative for file in untracked.values() if not file.built)
        explained = background(self._explain, missing, found)  # both may wait for git
        self._compare(pairs, found)
        explained.result()

    def compare_file(self, file: SourceFile, found: Difference, *, may_be_ignored: bool) -> None:
        """For a file that is named rather than selected, which may lie anywhere."""
        path = self._resolve(file.relative, found)
        if path in self._entries:
            self._compare([SourceFile(file.path, path, file.content, file.executable, file.data)], found, modes=False)
        elif path and not (may_be_ignored and self._is_kept_out(path)):
            found.changed.add(path)

    def _is_kept_out(self, path: str) -> bool:
        """git gives 1 for a file that it does not ignore, and 128 for one that is in no or another repository."""
        [(folder, paths)] = self._by_repository([path])
        return Git(self._root / folder, "check-ignore", "-q", "--", paths[path]).status() != 1

    def names_in(self, folder: str) -> list[str]:
        return [path for path in self._entries if path.rpartition("/")[0] == folder]

    def read(self, path: str) -> bytes:
        """Empty for a file that the commit lacks."""
        return Git(self._root, "cat-file", "blob", f"{self._commit}:./{path}").data(0, 128)

    def _offered(self, source: Source, found: Difference) -> Iterator[tuple[str, str, Callable[[], bool]]]:
        """Each file that the commit has for a source: its object, its path, and whether the source selects it."""
        to, selects = source.to.strip("/"), partial(_selects, Patterns(source))
        top = self._resolve(source.path, found)
        if top in self._entries and top not in self._entered:
            yield source.file_object, top, lambda: True
            return
        folders: list[tuple[str, str, tuple[str, ...]]] = [(top, "", (top,))] if top else []
        while folders:
            folder, inner, above = folders.pop()
            prefix = "" if folder == "." else f"{folder}/"
            elsewhere = ("../", *(f"{submodule}/" for submodule in self._entered if submodule.startswith(prefix)))
            for path, (mode, _) in list(self._entries.items()):
                if not path.startswith(prefix) or path.startswith(elsewhere):
                    continue
                way = inner + path[len(prefix) :]
                if mode not in (LINK, SUBMODULE):
                    yield f"{to}/{way}", path, partial(selects, way)
                    continue
                may_ship = selects(f"{way}/") or (mode == LINK and selects(way))
                if may_ship and (target := self._resolve(path, found)) and target not in above:
                    if target in self._entries and target not in self._entered:
                        yield f"{to}/{way}", target, partial(selects, way)
                    else:
                        folders.append((target, f"{way}/", (*above, target)))

    def _resolve(self, path: str, found: Difference) -> str | None:
        """Where the commit's links lead. None if this disk parts from the commit on the way, which is reported."""
        if os.path.isabs(path) or path.startswith("../"):
            path = Path(os.path.relpath(self._root / path, self._root)).as_posix()
        parts, here, links = path.split("/"), ".", 0
        while parts:
            here = posixpath.normpath(f"{here}/{parts.pop(0)}")
            if here.startswith("../") and here not in self._entries:
                self._entries |= tree_entries(Git(self._root, "ls-tree", "-z", self._commit, "--", here).output(0, 128))
            mode, blob = self._entries.get(here, ("", ""))
            if mode == SUBMODULE and not self._enter(here, blob, found):
                return None
            if mode == LINK:
                if (target := self._link(here, blob, found)) is None or (links := links + 1) > _MOST_LINKS:
                    return None
                if os.path.isabs(target):
                    target = os.path.relpath(target, self._root / posixpath.dirname(here))
                parts, here = [*target.split("/"), *parts], posixpath.dirname(here) or "."
        return here

    def _link(self, path: str, blob: str, found: Difference) -> str | None:
        place = self._root / path
        if place.is_symlink():
            target = os.readlink(place).replace(os.sep, "/")
            if self._id_of(os.fsencode(target)) == blob:
                return target
            found.changed.add(path)
        elif place.is_file() and self._id_of(place.read_bytes()) == blob:
            found.absent.add(path)  # where git makes no links, it writes their text into a file
        elif place.exists():
            found.changed.add(path)
        else:
            self._explain([path], found)
        return None

    def _enter(self, path: str, commit: str, found: Difference) -> bool:
        if path in self._entered:
            return True
        folder = self._root / path
        if not folder.exists():
            self._explain([path], found)
            return False
        listing = Git(folder, "ls-tree", "-r", "-z", commit) if (folder / ".git").exists() else None
        if listing is None or listing.status():
            found.absent.add(path)
            return False
        self._entries |= {f"{path}/{name}": entry for name, entry in tree_entries(listing.output()).items()}
        self._entered[path] = Git(folder, "rev-parse", "HEAD").output(0, 128).strip() == commit
        return True

    def _compare(self, files: list[SourceFile], found: Difference, *, modes: bool = True) -> None:
        doubtful: dict[str, SourceFile] = {}
        for file in files:
            mode, blob = self._entries[file.relative]
            if modes and self._modes and file.executable != (mode == EXECUTABLE):
                found.changed.add(file.relative)
            if _is_pointer(file):
                found.pointers.add(file.relative)
            elif self._blob_of(file) != blob and self._id_of(_pointer_to(file)) != blob:
                doubtful[file.relative] = file
        # What git would store of them: it may have changed line ends, or run a filter, when it wrote them out.
        for folder, paths in self._by_repository(doubtful):
            stored = Git(self._root / folder, "hash-object", "--", *paths.values()).output(0, 128).split()
            same = {path for path, blob in zip(paths, stored, strict=False) if blob == self._entries[path][1]}
            found.changed.update(path for path in paths if path not in same or not is_on_disk(doubtful[path]))

    def _explain(self, missing: Iterable[str], found: Difference) -> None:
        """Tells files that somebody deleted from those that git left out."""
        flags: dict[str, list[str]] = {}
        for folder, paths in self._by_repository(missing):
            if folder not in flags:
                flags[folder] = Git(self._root / folder, "ls-files", "-v", "-z").output().split("\0")
            hidden = {line[2:] for line in flags[folder] if line[:1] == "S" or line[:1].islower()}
            for path, inner in paths.items():
                (found.absent if inner in hidden or not self._entered.get(folder, True) else found.changed).add(path)

    def _by_repository(self, paths: Iterable[str]) -> Iterator[tuple[str, dict[str, str]]]:
        """In batches: the project or a submodule, and what each path is called in there."""
        groups: dict[str, list[tuple[str, str]]] = {}
        for path in paths:
            folder = max((name for name in self._entered if path.startswith(f"{name}/")), key=len, default="")
            groups.setdefault(folder, []).append((path, path[len(folder) :].lstrip("/")))
        for folder, group in groups.items():
            for start in range(0, len(group), _PATHS_AT_ONCE):
                yield folder, dict(group[start : start + _PATHS_AT_ONCE])

    def _id_of(self, data: bytes) -> str:
        return blob_id(data, self._algorithm)

    def _blob_of(self, file: SourceFile) -> str | None:
        """None if the bytes that were scanned are no longer there."""
        if file.blob and self._algorithm == "sha1":
            return file.blob
        key = self._algorithm, file.content.sha256
        if key not in _blobs and file.data is not None:
            _blobs[key] = self._id_of(file.data)
        elif key not in _blobs:
            blob = hashlib.new(self._algorithm, b"blob %d\0" % file.content.size, usedforsecurity=False)
            if not is_on_disk(file, blob.update):
                return None
            _blobs[key] = blob.hexdigest()
        return _blobs[key]


def is_on_disk(file: SourceFile, also: Callable[[bytes], object] | None = None) -> bool:
    """Whether the file still holds the bytes that were scanned. They are fed to `also`, which may raise."""
    try:
        stream = open(file.path, "rb", buffering=0)  # noqa: SIM115
    except OSError:
        return False
    with stream, suppress(Differs):
        for block in verified(stream.read, file.content):
            if also:
                also(block)
        return not stream.read(1)
    return False


def tree_entries(listing: str) -> dict[str, tuple[str, str]]:
    rows = (row.partition("\t") for row in listing.split("\0") if row)
    return {path: (about[:6], about.rpartition(" ")[2]) for about, _, path in rows}


def _selects(patterns: Patterns, way: str) -> bool:
    """As a scan would, if the file or folder were there."""
    ends = [index + 1 for index, character in enumerate(way) if character == "/"]
    parts = (way[:end] for end in {*ends, len(way)})
    return not any(left_out_by_name(patterns, posixpath.basename(part.rstrip("/")), part) for part in parts)


def _is_pointer(file: SourceFile) -> bool:
    if not len(_POINTER) + 64 < file.content.size < _LARGEST_POINTER:
        return False
    try:
        return file.read().replace(b"\r", b"", 1).startswith(_POINTER)
    except OSError:
        return False  # the comparison finds that it is gone


def _pointer_to(file: SourceFile) -> bytes:
    """What a commit holds for a file in Git LFS. The format has only one spelling."""
    return b"%b%b\nsize %d\n" % (_POINTER, file.content.sha256.encode(), file.content.size)
