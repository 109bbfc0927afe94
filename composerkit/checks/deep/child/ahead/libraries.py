"""Libraries are imported once and then hidden. A fork that imports one gets it at once, with all that it imported.

So a file finds only the modules that it would find alone: after `import a`, `a.b` is not there for a sibling's sake.
"""

import builtins
import faulthandler
import gc
import importlib.util
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from importlib.machinery import PathFinder, SourceFileLoader
from typing import Any

from ..reads.events import listen
from ..reads.recorder import Recorder
from ..reads.unseen import untraced
from ..watching import ImportWatcher
from . import inventory

Import = tuple[str, tuple[str, ...]]  # a module, and the names that are taken from it

SECONDS_FOR_A_LIBRARY = 300  # its first import also compiles it


@dataclass
class _Library:
    """One module, and what importing it did."""

    module: Any = None
    needs: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    variables: dict[bytes, bytes] = field(default_factory=dict)  # that it set
    seconds: float = 0  # of CPU, without those of its own imports
    is_attribute: bool = False  # of its package
    has_thread: bool = False
    is_elsewhere: bool = False  # than in the environment, so it may change unseen


class Libraries:
    def __init__(self, watcher: ImportWatcher, recorder: Recorder) -> None:
        self._watcher, self._recorder = watcher, recorder
        self._hidden: dict[str, _Library] = {}
        self._shown: dict[str, _Library] = {}
        self._running: list[_Library] = []  # empty in a fork
        self._tried: set[Import] = set()
        self._missed: Counter[str] = Counter()
        self._path = list(sys.path)
        self._added: tuple[str, ...] = ()  # the folders that libraries have put on the path, as setuptools does
        self._changed: set[str] = set()  # the variables that a fork has set, as reads
        self._imported: list[str] = []  # what a fork had to import itself
        self.seconds = 0.0  # that a fork was spared, and Airflow's processor is not
        self.in_doubt = False  # whether a fork might have fared otherwise with imports of its own

        bootstrap: Any = sys.modules["_frozen_importlib"]
        self._load, bootstrap._find_and_load = bootstrap._find_and_load, self._find_and_load
        self._import = builtins.__import__
        listen(("os.putenv", "os.unsetenv"), self._note_variable)
        self._leave_compiling_untimed()
        inventory.remember_metadata()

    def import_ahead(self, imports: Iterable[Import]) -> None:
        """Ends the process if that hangs or runs the project's code. The caller then starts one that does without."""
        if not (wanted := [each for each in imports if each not in self._tried]):
            return
        self._tried.update(wanted)
        with self._recorder.paused():
            before, own, variables = set(sys.modules), set(self._watcher.modules), dict(os.environ)
        self._running.append(_Library())
        builtins.__import__ = self._noted_import
        read, path = self._recorder.read, list(sys.path)
        self._recorder.read = set()
        gc.disable()
        for name, names in wanted:
            faulthandler.dump_traceback_later(SECONDS_FOR_A_LIBRARY, exit=True)
            with suppress(BaseException):  # a file that needs it will meet the same
                if self._is_installed(name):
                    __import__(name, fromlist=names)
        faulthandler.cancel_dump_traceback_later()
        if self._watcher.modules != own:
            os._exit(1)
        self._recorder.read = read
        builtins.__import__ = self._import
        self._added += tuple(f"{folder}/" for folder in sys.path if folder not in path)
        self._hide(sys.modules.keys() - before)
        with self._recorder.paused():
            for name in os.environ.keys() - variables.keys():
                del os.environ[name]
            os.environ.update(variables)
        self._running.clear()
        gc.freeze()
        gc.enable()

    def inputs(self) -> dict[str, Any]:
        """Of all that was imported ahead. Once one of them changes, this process is out of date."""
        libraries = self._hidden.values()
        read = sorted({each for library in libraries for each in library.read})
        return {"read": read, "whole": not any(library.is_elsewhere for library in libraries)}

    def missed(self) -> dict[str, Any]:
        """What this fork had to do for itself."""
        return {"imported": self._imported, "parsed": inventory.parsed}

    def learn(self, missed: dict[str, Any]) -> None:
        """From a fork that has ended. What two of them had to import, more will."""
        self._missed.update(missed["imported"])
        self.import_ahead((name, ()) for name in missed["imported"] if self._missed[name] > 1)
        inventory.parse_ahead(missed["parsed"])

    def begin(self) -> None:
        """In a new fork."""
        self._imported, self.seconds, self.in_doubt, self._changed, self._shown = [], 0, False, set(), {}

    def hide_again(self) -> bool:
        """In a fork, for the next file. Says whether that undoes all that the imports did."""
        if self._imported or self.in_doubt or self._changed or any(each.variables for each in self._shown.values()):
            return False
        self._hide(set())
        self.seconds = 0
        return True

    def may_explain(self, problem: BaseException) -> bool:
        """Whether this names a hidden module. An import that is made from C goes unnoticed."""
        if isinstance(problem, AttributeError):
            return f"{getattr(problem.obj, '__name__', '')}.{problem.name}" in self._hidden
        return isinstance(problem, KeyError) and any(str(key) in self._hidden for key in problem.args)

    def _is_installed(self, name: str) -> bool:
        top = name.partition(".")[0]
        if top in self._hidden:
            return True
        spec = place_of(f"{top}.")[0].get("__spec__") if top in sys.modules else importlib.util.find_spec(top)
        return spec is not None and self._watcher.root not in repr(spec)

    def _find_and_load(self, name: str, import_: object) -> Any:
        if self._running:
            self._running[-1].needs.add(name)
        if name in sys.modules:
            return self._load(name, import_)
        if name in self._hidden:
            self._show(name)
            return self._doubted_if_lent(self._load(name, import_))
        if self._running:
            return self._load_noted(name, import_)
        with untraced() if sys.gettrace() and self._is_installed(name) else nullcontext():
            module = self._load(name, import_)
        if self._watcher.root not in repr(getattr(module, "__spec__", None)):
            self._imported.append(name)
        return self._doubted_if_lent(module)

    def _doubted_if_lent(self, module: Any) -> Any:
        """The library that put this module's folder on the path may be one that only another file imports."""
        if self._added and not self._running:
            self.in_doubt |= any(folder in repr(getattr(module, "__spec__", None)) for folder in self._added)
        return module

    def _load_noted(self, name: str, import_: object) -> Any:
        outer, library = self._running[-1], _Library(needs={name.rpartition(".")[0]})
        read, self._recorder.read = self._recorder.read, library.read
        self._running.append(library)
        started, threads = time.process_time(), threading.active_count()
        try:
            module = self._load(name, import_)
            self._shown.setdefault(name, library)  # its package may have imported it meanwhile
            return module
        except BaseException:
            read |= library.read  # the importer may go on without it
            outer.needs |= library.needs
            raise
        finally:
            seconds = time.process_time() - started
            library.seconds += seconds
            outer.seconds -= seconds
            path = place_of(f"{name}.")[0].get("__file__")
            library.is_elsewhere = isinstance(path, str) and not self._recorder.is_installed(path)
            library.has_thread = threading.active_count() > threads
            self._recorder.read = read
            self._running.pop()

    def _noted_import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        """Python does not come to `_find_and_load` for a module that it has already."""
        module = self._import(name, globals, locals, fromlist, level)
        if self._running:
            full = getattr(module, "__name__", name) if level else name
            names = getattr(module, "__all__", ()) if fromlist and "*" in fromlist else fromlist or ()
            below = (f"{full}.{each}" for each in names)
            self._running[-1].needs.update([full, *(each for each in below if each in sys.modules)])
        return module

    def _leave_compiling_untimed(self) -> None:
        loader: Any = SourceFileLoader
        compile_source = loader.source_to_code

        def source_to_code(*args: Any, **options: Any) -> Any:
            started = time.process_time()
            code = compile_source(*args, **options)
            if self._running:
                self._running[-1].seconds -= time.process_time() - started
            return code

        loader.source_to_code = source_to_code

    def _note_variable(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._running:
            self._changed.add(f"v{os.fsdecode(arguments[0])}")
        elif event == "os.putenv":
            self._running[-1].variables[arguments[0]] = arguments[1]

    def _hide(self, names: set[str]) -> None:
        for name in sorted(names - self._shown.keys()):  # a package entered these itself
            if (package := name.rpartition(".")[0]) in self._shown:
                self._shown[package].needs.add(name)
                self._shown[name] = _Library(needs={package})
        shown = {name: library for name, library in self._shown.items() if name in sys.modules}
        for name, library in shown.items():
            library.module, (members, last) = sys.modules[name], place_of(name)
            library.is_attribute = last in members and members[last] is library.module
            if library.is_attribute:
                del members[last]
        for name in shown:
            del sys.modules[name]
        self._hidden |= shown
        self._shown, self._path = {}, list(sys.path)

    def _show(self, wanted: str) -> None:
        shown, waiting = {}, [wanted]
        while waiting:
            if library := self._hidden.pop(name := waiting.pop(), None):
                shown[name] = library
                waiting += library.needs
                self.in_doubt |= sys.modules.setdefault(name, library.module) is not library.module
        for name, library in shown.items():
            if library.is_attribute:
                members, last = place_of(name)
                members.setdefault(last, library.module)
        changed = set(self._changed)
        for library in shown.values():
            if library.variables:
                os.environb.update(library.variables)
        self._changed = changed
        self._shown |= shown
        if self._running:
            return
        read = {each for library in shown.values() for each in library.read}
        self._recorder.add(read)
        if any(library.is_elsewhere for library in shown.values()):
            self._recorder.lose_sight()
        if not wanted.startswith("airflow."):  # which Airflow's processor also imports ahead
            self.seconds += sum(library.seconds for library in shown.values())
        has_thread = any(library.has_thread for library in shown.values())
        self.in_doubt |= has_thread or bool(read & changed) or self._is_shadowed(shown)

    def _is_shadowed(self, names: Iterable[str]) -> bool:
        """By a folder that the file has put on the path."""
        added = list((Counter(sys.path) - Counter(self._path)).keys())
        specs = (PathFinder.find_spec(name, added) for name in names if added and "." not in name)
        return any(spec and spec.origin for spec in specs)


def place_of(name: str) -> tuple[dict[str, Any], str]:
    """The members of its package, and its name among them."""
    package, _, last = name.rpartition(".")
    try:
        return object.__getattribute__(sys.modules.get(package), "__dict__"), last  # which wakes no lazy module
    except AttributeError:
        return {}, last
