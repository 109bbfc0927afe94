"""Which files git ignores. Git itself is asked, so every ignore file counts, and a tracked file is never ignored."""

import os
from collections.abc import Container
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from composerkit.sources.git.command import HOOK_VARIABLES, Git, git_root, in_repository


class Ignores(ExitStack):
    """A context manager. Paths are absolute and, but for `keeps_out`, the folders along them are no links."""

    def __init__(self, root: str) -> None:
        super().__init__()
        self._root = root
        self._repositories: dict[str, _Repository | None] = {}

    def __enter__(self) -> Self:
        self._repositories[self._root] = self._open(self._root) if in_repository(Path(self._root)) else None
        return self

    def in_git(self, path: str) -> bool:
        return self._repository(os.path.dirname(path)) is not None

    def ignores(self, path: str) -> bool:
        repository = self._repository(os.path.dirname(path))
        return repository is not None and repository.ignores(path)

    def keeps_out(self, path: str, *, in_git: bool) -> bool:
        """Ignored, a link to an ignored file, or in no repository while the project is `in_git`."""
        folder, name = os.path.split(path)
        paths = (os.path.join(os.path.realpath(folder), name), os.path.realpath(path))
        return any(self.ignores(each) or (in_git and not self.in_git(each)) for each in paths)

    def cleared(self, folder: str) -> Container[str]:
        """Paths that git has or would add, those in this folder among them. It saves asking about each."""
        repository = self._repository(folder)
        return (repository.listed or ()) if repository and not repository.hidden else ()

    def ignores_folder(self, path: str) -> bool:
        """By the patterns alone, since a `.gitkeep` that was added by force does not change what a folder is for."""
        repository = self._repository(path if path == self._root else os.path.dirname(path))
        return repository is not None and (repository.hidden or repository.matches(path))

    def _repository(self, folder: str) -> "_Repository | None":
        if folder not in self._repositories:
            above = os.path.dirname(folder)
            outer = self._repository(above) if above != folder else None
            inner = self._open(folder) if os.path.exists(os.path.join(folder, ".git")) else None
            if inner and inner.is_sound():
                inner.hidden = outer is not None and outer.ignores(folder)
                outer = inner
            self._repositories[folder] = outer
        repository = self._repositories[folder]
        return repository if repository and repository.is_sound() else None

    def _open(self, folder: str) -> "_Repository":
        return _Repository(folder, () if folder == self._root else HOOK_VARIABLES, self)


class _Repository:
    """One listing, started at once, clears the files that git has or would add. A second process judges the rest."""

    def __init__(self, folder: str, unset: tuple[str, ...], processes: ExitStack) -> None:
        self._folder, self._unset, self._processes = os.path.join(folder, ""), unset, processes
        self._listing: Git | None = self._start("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        self.listed: set[str] | None = None
        self._judge: Git | None = None
        self._matches: dict[str, bool] = {}
        self.hidden = False  # a clone in a folder that the repository around it ignores

    def is_sound(self) -> bool:
        """False for a `.git` that is no repository. One that git refuses to read is a failure."""
        if listing := self._listing:
            self._listing = None
            if listing.status() == 0:
                names = os.fsdecode(listing.data()).replace("/", os.sep).split("\0")
                self.listed = {self._folder + name for name in names}
            elif self._is_repository():
                raise listing.failure()
        return self.listed is not None

    def ignores(self, path: str) -> bool:
        if self.hidden or path in (self.listed or ()):
            return self.hidden
        folder = os.path.dirname(path)
        return self.matches(folder) or self.matches(path)  # one answer serves a whole ignored folder

    def matches(self, path: str) -> bool:
        if (inner := self._inner(path)) not in self._matches:
            self._matches[inner] = self._ask(inner) if inner else self._is_in_ignored_folder()
        return self._matches[inner]

    def _is_in_ignored_folder(self) -> bool:
        """The top of a repository is never ignored, but a project may lie further down."""
        return not os.path.exists(f"{self._folder}.git") and self._ask(".")

    def _ask(self, inner: str) -> bool:
        self._judge = self._judge or self._start("check-ignore", "--stdin", "-z", "-v", "--non-matching", "--no-index")
        # Without the `./`, a leading colon would be pathspec magic.
        _file, _line, pattern, _path = self._judge.ask(f"./{inner}", fields=4)
        return bool(pattern) and not pattern.startswith(b"!")

    def _is_repository(self) -> bool:
        if "GIT_DIR" in os.environ and not self._unset:
            return True
        return self._start("rev-parse", "--resolve-git-dir", f"{git_root(Path(self._folder))}/.git").status() == 0

    def _inner(self, path: str) -> str:
        return path[len(self._folder) :].replace(os.sep, "/")

    def _start(self, *args: str) -> Git:
        git = Git(self._folder, *args, unset=self._unset)
        self._processes.callback(git.status)
        return git
