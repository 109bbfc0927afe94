"""Finds the files that one source selects, without reading them."""

import os
from collections.abc import Iterator

from msgspec import Struct

from composerkit.core.errors import Refusal
from composerkit.core.findings import Finding, Location, count_errors, error, warning
from composerkit.sources.git.ignored import Ignores
from composerkit.sources.model import LeftOut, LeftOutReason, Source
from composerkit.sources.selection.exclusions import (
    VENV_MARKS,
    Exclusions,
    Via,
    left_out_by_name,
)
from composerkit.sources.selection.patterns import Patterns

MONITORING_DAG = "dags/airflow_monitoring.py"
MAX_FILES = 100_000
MAX_DEPTH = 100


class Selected(Struct, frozen=True, gc=False):
    name: str  # of the object
    path: str  # on this machine, with links resolved
    named: bool  # the source spells out this very file
    built: bool  # git ignores it


class Walk:
    """`root` is the project's folder, with links resolved. What cannot be deployed is added to `findings`."""

    def __init__(self, root: str, source: Source, findings: list[Finding], ignores: Ignores) -> None:
        self._root, self.source, self._findings = os.path.join(root, ""), source, findings
        self._to = source.to.strip("/")
        self._ignores, self._folders = ignores, 0
        self.left_out: list[LeftOut] = []

    def files(self) -> Iterator[Selected]:
        errors, empty = count_errors(self._findings), True
        for selected in self._candidates():
            if selected.name == MONITORING_DAG:
                message = "Composer keeps its own copy of this DAG, so it is left out. Delete or exclude the file."
                self._findings.append(warning("monitoring-dag", message, place(self._relative(selected.path))))
            else:
                empty = False
                yield selected
        if empty and count_errors(self._findings) == errors:
            advice = "Check `from`, `include` and `exclude`, or remove the source."
            if any(each.reason == "ignored" for each in self.left_out):
                advice = "Git ignores what it holds. List the files that a build step makes under `built`."
            self._refuse("empty-source", f"`{self.source.path}` has no file to deploy. {advice}")

    def _candidates(self) -> Iterator[Selected]:
        source = self.source
        path = os.path.realpath(os.path.join(self._root, source.path))
        try:
            self._patterns = Patterns(source)
        except ValueError as problem:
            self._refuse("bad-pattern", f"{problem}. `include`, `exclude` and `built` take gitignore patterns.")
            return
        self._exclusions = Exclusions(self._root, source, self._patterns, self._ignores)
        if not self._is_inside(path):
            self._refuse("source-outside-project", f"`{source.path}` lies outside the project. Move it inside.")
        elif os.path.isdir(path):
            yield from self._folder(path, "", (), self._exclusions.source_link(path))
        elif os.path.isfile(path):
            way, name = os.path.basename(source.path), source.file_object
            if reason := self._exclusions.reason_to_skip_named(path, way):
                self._leave_out(self._exclusions.written, name, reason)
            else:
                yield Selected(name, path, True, self._ignores.ignores(path) or self._exclusions.source_is_ignored)
        else:
            advice = "Correct `from`, or run the step that makes it."
            self._refuse("missing-source", f"`{source.path}` is not a folder or file of the project. {advice}")

    def _folder(self, path: str, inner: str, above: tuple[str, ...], via: Via) -> Iterator[Selected]:
        """`inner` is the way from the source's folder to here, and `above` the real folders along it."""
        self._folders += 1
        if self._folders > MAX_FILES or len(above) > MAX_DEPTH:
            raise too_many(self.source)
        patterns, exclusions = self._patterns, self._exclusions
        try:
            with os.scandir(path) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as problem:
            if exclusions.reason_to_skip(path, inner, via) != "ignored":
                self._findings.append(unreadable(self._relative(path), problem))
            return
        above = (*above, path)
        if inner and any(mark in entries for mark in VENV_MARKS) and not patterns.asks_for(inner):
            self._leave_out(path, f"{self._to}/{inner}", "packages")
            return
        cleared = () if via.linked else self._ignores.cleared(path)
        for name, entry in sorted(entries.items()):
            linked = entry.is_symlink() or (os.name == "nt" and _is_junction(entry))
            is_folder = os.path.isdir(entry) if linked else entry.is_dir()
            way = f"{inner}{name}/" if is_folder else inner + name
            if (reason := left_out_by_name(patterns, name, way)) == "unwanted":
                continue
            if not (reason or linked) and entry.path in cleared and entry.is_file():  # nearly every file
                yield Selected(f"{self._to}/{way}", entry.path, patterns.spells_out(way), False)
                continue
            if not (reason or is_folder):
                reason = exclusions.reason_to_skip(entry.path, way, via)
            target, onward = entry.path, via
            if linked and not reason:
                if (
                    is_folder
                    and exclusions.reason_to_skip(entry.path, way, via)
                    and not self._leads_on(entry.path, above)
                ):
                    reason = "ignored"  # such as a link to a build's output elsewhere, which is then no error
                elif followed := self._follow(entry.path, above):
                    target, onward = followed, exclusions.through(entry.path, followed, way, via)
                    reason = None if is_folder else exclusions.reason_to_skip(target, way, onward)
                else:
                    continue
            if reason or onward.litter:
                self._leave_out(entry.path, f"{self._to}/{way}", reason or "link")
            elif is_folder:
                yield from self._folder(target, way, above, onward)
            elif entry.is_file():
                built = onward.ignored or self._ignores.ignores(target)
                yield Selected(f"{self._to}/{way}", target, patterns.spells_out(way), built)
            else:
                self._report("special-file", entry.path, "This is a pipe, a socket or a device. Remove or exclude it.")

    def _leave_out(self, path: str, name: str, reason: LeftOutReason) -> None:
        shown = place(self._relative(path)).file
        self.left_out.append(LeftOut(f"{shown}/" if name.endswith("/") else shown, name, reason))

    def _leads_on(self, link: str, above: tuple[str, ...]) -> bool:
        target = os.path.realpath(link)
        return self._is_inside(target) and not _loops(target, above)

    def _follow(self, link: str, above: tuple[str, ...]) -> str | None:
        try:
            target = os.path.realpath(link, strict=True)
        except (FileNotFoundError, NotADirectoryError):
            self._report("dangling-link", link, f"`{os.readlink(link)}` does not exist. Fix or remove the link.")
            return None
        except PermissionError as problem:
            self._findings.append(unreadable(self._relative(link), problem))
            return None
        except OSError:
            target = above[-1]  # links that lead only to each other
        if not self._is_inside(target):
            self._report(
                "escaping-link", link, "This link leads out of the project. Copy its target in, or exclude it."
            )
        elif _loops(target, above):
            self._report("looping-link", link, "This link leads back to itself. Remove or exclude it.")
        else:
            return target
        return None

    def _is_inside(self, path: str) -> bool:
        return os.path.join(path, "").startswith(self._root)

    def _relative(self, path: str) -> str:
        return relative_to(self._root, path)

    def _report(self, rule: str, path: str, message: str) -> None:
        self._findings.append(error(rule, message, place(self._relative(path))))

    def _refuse(self, rule: str, message: str) -> None:
        self._findings.append(error(rule, message, self.source.location))


def relative_to(root: str, path: str) -> str:
    return path[len(root) :].replace(os.sep, "/").lstrip("/") or "."


def place(relative: str) -> Location:
    """Escaped where need be, since the very fault may be a name that cannot be printed."""
    return Location(relative if relative.isprintable() else ascii(relative)[1:-1])


def unreadable(relative: str, problem: OSError) -> Finding:
    return error("unreadable-file", f"{problem.strerror}. Make it readable, or exclude it.", place(relative))


def too_many(source: Source) -> Refusal:
    message = (
        f"`{source.path}` goes past the limit of {MAX_FILES:,} files and {MAX_DEPTH} levels of folders. "
        "Exclude what Airflow does not need."
    )
    return Refusal(
        "The sources are too large; nothing was changed.", [error("too-many-files", message, source.location)]
    )


def _loops(target: str, above: tuple[str, ...]) -> bool:
    return any(os.path.join(folder, "").startswith(os.path.join(target, "")) for folder in above)


def _is_junction(entry: os.DirEntry[str]) -> bool:
    return bool(getattr(entry.stat(follow_symlinks=False), "st_reparse_tag", 0)) and entry.is_dir()
