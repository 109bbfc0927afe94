"""Decides which of a source's files are left out, by what git ignores, by name, and by where links lead.

Laptops and CI then make the same release, and secrets stay out of it.
"""

import os
import re
from collections.abc import Callable
from fnmatch import translate
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec import Struct

from composerkit.core.data.files import OWN_FOLDER
from composerkit.sources.generated import is_generated
from composerkit.sources.git.ignored import Ignores
from composerkit.sources.model import LeftOutReason, Source
from composerkit.sources.selection.patterns import Patterns

# The manual's page of excluded files is written from these lists. Letter case does not count, and `*` is any text.
LITTER = {
    "Caches": (
        *("__pycache__", "*.pyc", "*.pyo", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"),
        *(".ipynb_checkpoints", ".cache", ".coverage", ".terraform"),
    ),
    "Editors and desktops": (
        *(".idea", ".vscode", "*~", "#*#", ".#*", "*.swp", "*.swo", "*.swx", "*.orig", "*.rej", "*___jb_tmp___"),
        *("*___jb_old___", ".DS_Store", "._*", "__MACOSX", "Thumbs.db", "desktop.ini"),
    ),
    "Version control": (".git", ".hg", ".svn", ".bzr", ".jj"),
    "composerkit's own folder": (OWN_FOLDER,),
}
DOTENV = (".env", "*.env", ".env.*", ".env-*", ".env_*", ".envrc")
PACKAGES = (".venv", ".tox", ".nox", ".direnv", "node_modules")
# A virtual environment is known by what it holds: `env` and `venv` are also the names of ordinary packages.
VENV_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})
CREDENTIALS = {
    "Logins": (".netrc", "_netrc", ".git-credentials", ".htpasswd", ".pypirc", ".npmrc", ".vault-token"),
    "Databases": (".pgpass", "pgpass.conf", ".my.cnf", ".mylogin.cnf", ".databrickscfg"),
    "Clouds": (
        *("credentials.json", "application_default_credentials.json", "client_secret*.json", ".boto", ".s3cfg"),
        *(".dockercfg", "kubeconfig"),
    ),
    "Terraform": ("*.tfstate", "*.tfstate.*", "*.tfvars", "*.tfvars.json", ".terraformrc", "credentials.tfrc.json"),
}
CREDENTIAL_FOLDERS = frozenset({".aws", ".azure", ".docker", ".gnupg", ".kube", ".ssh"})


def _matcher(*lists: tuple[str, ...]) -> Callable[[str], bool]:
    """Every file's name is asked about, and a regular expression is slow at endings, so those go apart."""
    patterns = {pattern.lower() for patterns in lists for pattern in patterns}
    literal = {pattern for pattern in patterns if "*" not in pattern}
    by_ending = {pattern for pattern in patterns if pattern.rfind("*") == 0}
    endings = tuple(pattern[1:] for pattern in by_ending)
    others = re.compile("|".join(map(translate, patterns - literal - by_ending)))

    def matches(name: str) -> bool:
        name = name.lower()
        return name in literal or name.endswith(endings) or others.fullmatch(name) is not None

    return matches


is_litter = _matcher(*LITTER.values())  # caches and the like, which nobody misses
is_dotenv = _matcher(DOTENV)
_is_credential_file = _matcher(*CREDENTIALS.values())


def is_credentials(path: str) -> bool:
    """The well-known files that a `.gitignore` would leave out, for where there is none to go by."""
    *folders, name = path.lower().split("/")
    return _is_credential_file(name) or not CREDENTIAL_FOLDERS.isdisjoint(folders)


class Via(Struct, frozen=True, gc=False):
    """What the links on the way to a file say of it."""

    linked: bool = False
    ignored: bool = False  # git ignores one of the links
    litter: bool = False  # one leads to something that is left out by its name


def reason_by_name(name: str) -> LeftOutReason | None:
    if is_dotenv(name):
        return "secret"
    return "packages" if name.lower() in PACKAGES else None


def left_out_by_name(patterns: Patterns, name: str, way: str) -> LeftOutReason | Literal["unwanted"] | None:
    """For one entry of a folder that is itself selected. Nobody is told of an unwanted one."""
    asked_for = patterns.asks_for(way)
    if (is_litter(name) and not asked_for) or patterns.excludes(way) or not (way[-1] == "/" or patterns.includes(way)):
        return "unwanted"
    return None if asked_for else reason_by_name(name)


class Exclusions:
    """`root` is the project's folder, with links resolved and a final separator. A `way` starts at the source."""

    def __init__(self, root: str, source: Source, patterns: Patterns, ignores: Ignores) -> None:
        self._root, self._patterns, self._ignores = root, patterns, ignores
        folder, name = os.path.split(os.path.normpath(os.path.join(root, source.path)))
        self.written = os.path.join(os.path.realpath(folder), name)  # `from`, which may itself be a link
        self._real = os.path.realpath(self.written)
        self._spelled = {*source.path.split("/"), *self._parts(self.written)}

    @cached_property
    def source_is_ignored(self) -> bool:
        if os.path.isdir(self.written) and not os.path.islink(self.written):
            return self._ignores.ignores_folder(self.written)
        return self._ignores.ignores(self.written)

    def reason_to_skip(self, path: str, way: str, via: Via) -> LeftOutReason | None:
        """Why this file is left out, if it does."""
        if via.litter:
            return "link"
        ignored = via.ignored or self._ignores.ignores(path)
        if ignored and not self._is_built(path, way):
            return "link" if via.linked and not via.ignored else "ignored"
        # A file that git would commit is meant for others. Of any other, only the name can tell.
        if (ignored or not self._ignores.in_git(path)) and not self._patterns.asks_for(way):
            if is_credentials(way):
                return "credentials"
            if via.linked and is_credentials("/".join(self._unspelled(path))):
                return "link"
        return None

    def reason_to_skip_named(self, path: str, way: str) -> LeftOutReason | None:
        """A file that `from` names ships, unless it is only a link to one that is left out."""
        if path == self.written or self.source_is_ignored or self._patterns.is_built(way):
            return None
        return "link" if self.reason_to_skip(path, "", self.source_link(path)) else None

    def source_link(self, target: str) -> Via:
        if target == self.written:
            return Via()
        ignored = self.source_is_ignored
        return Via(linked=True, ignored=ignored, litter=not ignored and self._is_litter(target))

    def through(self, link: str, target: str, way: str, via: Via) -> Via:
        litter = via.litter or (self._is_litter(target) and not self._patterns.asks_for(way))
        return Via(linked=True, ignored=via.ignored or self._ignores.ignores(link), litter=litter)

    def _is_built(self, path: str, way: str) -> bool:
        inside = os.path.join(path, "").startswith(os.path.join(self._real, ""))
        return (
            self._patterns.is_built(way)
            or (inside and self.source_is_ignored)
            or (path.endswith(".py") and self._is_generated(path))
        )

    def _is_generated(self, path: str) -> bool:
        try:
            return is_generated(Path(self._root), "/".join(self._parts(path)))
        except OSError:
            return False  # what cannot be read could not ship either

    def _is_litter(self, target: str) -> bool:
        if any(is_litter(part) or reason_by_name(part) for part in self._unspelled(target)):
            return True
        parts = self._parts(target)
        above = (os.path.join(self._root, *parts[:end]) for end in range(1, len(parts)))
        beside = (folder for folder in above if not self.written.startswith(folder + os.sep) and folder != self.written)
        return any(os.path.exists(os.path.join(folder, mark)) for folder in beside for mark in VENV_MARKS)

    def _unspelled(self, path: str) -> list[str]:
        return [part for part in self._parts(path) if part not in self._spelled]

    def _parts(self, path: str) -> list[str]:
        return [part for part in path[len(self._root) :].split(os.sep) if part]
