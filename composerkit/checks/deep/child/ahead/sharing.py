"""A fork costs ten times what a small file does, so it goes on to the next file for as long as none leaves a trace.

In between it forgets the project's modules, which the next file runs anew.
"""

import ast
import gc
import linecache
import sys
from functools import cache
from pathlib import Path
from typing import Any

from ..rehearsal.code.flow import tree_of
from ..rehearsal.templates.rendering import template_files
from ..watching import ImportWatcher
from .libraries import Libraries, place_of
from .traces import Module, leaves_no_trace, read_module

_REHEARSAL = f"{__package__.rpartition('.')[0]}.rehearsal."


class Sharing:
    """Made once the plugins have loaded."""

    def __init__(self, watcher: ImportWatcher, libraries: Libraries) -> None:
        self._watcher, self._libraries = watcher, libraries
        self._modules: set[str] = set()
        # What the rehearsal remembers of a file, it would not read again for the next, whose result depends on it too.
        members = [each for name in sys.modules if name.startswith(_REHEARSAL) for each in _members_of(name).values()]
        self._caches: set[Any] = {each for each in members if isinstance(each, type(_read)) and _takes_arguments(each)}
        # A plugin or a policy may remember the DAGs that it has seen.
        self._is_possible = self._are_harmless(set(sys.modules), stay=True)
        _read.cache_clear()
        self._forget_texts()

    def begin(self) -> None:
        """In a new fork."""
        self._modules = set(sys.modules)
        self._libraries.begin()
        gc.set_threshold(100_000)  # files leave little garbage, and looking for it takes long

    def tidy_up(self, result: dict[str, Any]) -> bool:
        """After a file. Says whether this fork is as good as new."""
        inputs = result["inputs"]
        if not (self._is_possible and result["path"].endswith(".py") and inputs["whole"]):
            return False
        if result["problems"] or result["rehearsal"]["ran_out_of_time"] or inputs["wrote"]:
            return False
        if not self._libraries.hide_again():
            return False
        own = sys.modules.keys() - self._modules
        if not self._are_harmless(own):
            return False
        for name in own:
            members, last = place_of(name)
            members.pop(last, None)
        for name in own:
            del sys.modules[name]
        self._forget_texts()
        template_files.clear()
        return True

    def _forget_texts(self) -> None:
        for each in self._caches:
            each.cache_clear()
        for path in [path for path in linecache.cache if path.startswith(self._watcher.root)]:
            del linecache.cache[path]

    def _are_harmless(self, names: set[str], *, stay: bool = False) -> bool:
        """Judges the project's modules that have run."""
        paths = {name: _members_of(name).get("__file__") for name in names}
        own = {name for name, path in paths.items() if path in self._watcher.modules or not (path or stay)}
        packages = {paths[name]: _members_of(name).get("__package__") or "" for name in own}
        try:
            modules = [_read(path, packages.get(path, "")) for path in self._watcher.modules]
        except (OSError, SyntaxError, ImportError, RecursionError):
            return False
        return (stay or own == names) and leaves_no_trace(modules, own, stay=stay)


@cache
def _read(path: str, package: str) -> Module:
    tree = tree_of(path)  # which the rehearsal has often parsed already. It is empty if the text cannot be read
    return read_module(tree if tree and tree.body else ast.parse(Path(path).read_bytes()), package)


def _members_of(name: str) -> dict[str, Any]:
    return place_of(f"{name}.")[0]


def _takes_arguments(cached: Any) -> bool:
    return bool(cached.__wrapped__.__code__.co_argcount)
