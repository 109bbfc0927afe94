"""Notes what a process reads and writes. A read is a letter for its kind, and a name: see `deep/kept.py`."""

import os
import pathlib
import posix
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import FileFinder
from types import CodeType
from typing import Any

from ..bucket_mount import MOUNT, Wrapper
from ..watching import ImportWatcher
from .events import LEAVES_THE_PROCESS, listen
from .unseen import Tripwire

_CHANGES = {"os.mkdir": 1, "os.remove": 1, "os.rmdir": 1, "os.chmod": 1, "os.truncate": 1}  # how many paths each has
_CHANGES |= {"os.rename": 2, "os.link": 2, "os.symlink": 2}
_EVENTS = {"open", "exec", "os.listdir", "os.scandir", "sqlite3.connect", *LEAVES_THE_PROCESS, *_CHANGES}
_HAND_ON_VARIABLES = ("subprocess.Popen", "os.system", "os.posix_spawn")
_SYSTEM: tuple[str, ...] = (
    "/dev/null/",
    "/proc/",
    "/sys/",
    "/usr/share/",
    "/usr/lib/",
    "/etc/localtime/",
    "/etc/timezone/",
)
_SYSTEM += ("/etc/ssl/", "/etc/os-release/", "/etc/mime.types/", "/etc/httpd/", "/etc/apache/", "/etc/apache2/")
_PROBES = re.compile(r"(\S*/)?(git (rev-parse|describe|version)|uname|ldconfig|lscpu|file -b)( .*)?")
_LISTS_TO_IMPORT = ("importlib._bootstrap_external", "_frozen_importlib_external")
_LISTS_FOR_PACKAGES = ("importlib.metadata", "importlib_metadata")  # what they look for is part of the key


def _caller() -> tuple[CodeType, int]:
    frame: Any = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__") in ("collections.abc", "_collections_abc", "os"):
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


class Recorder:
    def __init__(self, root: str, scratch: str, watcher: ImportWatcher) -> None:
        self._root, self._home, self._watcher = f"{root}/", f"{scratch}/home/", watcher
        installed = (scratch, sys.prefix, sys.base_prefix)
        self._fixed = (*_SYSTEM, *(f"{path}/" for each in installed for path in (each, os.path.realpath(each))))
        self._tripwire = Tripwire(self.lose_sight, lambda: self.read.add("d"))
        self._is_on = True
        self._copying: object = None  # the step that last went through all variables
        self.forget()
        self._watch()

    def forget(self) -> None:
        self.read: set[str] = set()
        self._remembered: set[str] = set()  # the variables that libraries read, and may not read again
        self._users_variables: set[str] = set()  # read in the user's turn, options too
        self._hands_on_variables = False
        self._wrote: set[str] = set()
        self._tripwire.begin()
        self._sees_all = True

    def forget_the_file(self) -> None:
        """For the next one in this fork."""
        self.read = set(self._remembered)
        self._tripwire.forget()

    def add(self, reads: set[str]) -> None:
        """Those that a library made ahead of this fork."""
        self.read |= reads
        self._users_variables.update(read[1:] for read in reads if read.startswith("v"))

    def is_installed(self, path: str) -> bool:
        return path.startswith(self._fixed)

    def lose_sight(self) -> None:
        self._sees_all = False

    def report(self) -> dict[str, Any]:
        """`read` has the variables that the user's code read, or None if it may have read any."""
        return {
            "read": None if self._hands_on_variables else sorted(self._users_variables),
            "inputs": {"read": sorted(self.read), "wrote": sorted(self._wrote), "whole": self._sees_all},
        }

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._is_on = False
        try:
            yield
        finally:
            self._is_on = True

    def _note(self, kind: str, given: Any) -> None:
        """The kind `w` is a write."""
        if not (self._is_on and isinstance(given, str | bytes | os.PathLike)):
            return
        path = f"{os.path.abspath(os.fsdecode(given))}/"
        if "/__pycache__/" in path:
            return
        if path.startswith((self._root, MOUNT)):
            name = path.removeprefix(self._root).removeprefix(MOUNT)[:-1]
            if kind == "f":
                self._watcher.opened.add(self._root + name)
        elif path.startswith(self._home):
            name = f"~/{path.removeprefix(self._home)[:-1]}"
        elif path.startswith(self._fixed) or not self._watcher.is_users_turn:
            return
        elif kind in "fm" and any(place.startswith(path) for place in (*self._fixed, MOUNT)):
            return  # a folder on the way to one of those
        else:
            name = path[:-1]
            self.lose_sight()
        if kind != "w":
            self.read.add(kind + name)
        elif self._watcher.is_users_turn:
            self._wrote.add(name)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        first = arguments[0] if arguments else None
        if event in _HAND_ON_VARIABLES and self._watcher.is_users_turn:
            self._hands_on_variables = True
        if event == "open":
            self._note("w" if arguments[2] & (os.O_WRONLY | os.O_RDWR | os.O_CREAT) else "f", first)
        elif event == "exec":
            if isinstance(first, CodeType) and first.co_filename.startswith((self._root, MOUNT, "<string>")):
                is_users = first.co_filename != "<string>" or sys._getframe(2).f_code.co_filename.startswith(self._root)
                if is_users:
                    self._tripwire.look_at(first)
        elif event in ("os.listdir", "os.scandir"):
            self._listed(first)
        elif event in _CHANGES:
            for path in arguments[: _CHANGES[event]]:
                if not (event == "os.mkdir" and os.path.isdir(path)):
                    self._note("w", path)
        elif event == "sqlite3.connect" and str(first) == f"{self._home}airflow.db":
            pass  # it has no tables, and the files for which they are made are marked there
        elif self._is_on and self._watcher.is_users_turn and not self._asks_about_the_machine(event, arguments):
            self.lose_sight()

    def _asks_about_the_machine(self, event: str, arguments: tuple[Any, ...]) -> bool:
        """As libraries do to find their version or the system's. The answer has nothing to do with the tree."""
        if event not in ("subprocess.Popen", "os.posix_spawn"):
            return False
        frame: Any = sys._getframe(3)
        while frame.f_globals.get("__name__") == "subprocess":
            frame = frame.f_back
        is_the_trees = self._root[:-1] in f"{frame.f_code.co_filename} {os.getcwd()} {arguments[:3]}"
        return not is_the_trees and _PROBES.fullmatch(" ".join(map(str, arguments[1]))) is not None

    def _listed(self, folder: Any) -> None:
        frame: Any = sys._getframe(3)  # past `_audit` and the hook
        while frame.f_back and frame.f_globals.get("__name__", "").endswith(".bucket_mount"):
            frame = frame.f_back
        if isinstance(folder, int):
            if self._watcher.is_users_turn:
                self.lose_sight()
        elif frame.f_globals.get("__name__") not in (*_LISTS_TO_IMPORT, *_LISTS_FOR_PACKAGES):
            self._note("l", folder or ".")

    def _watch(self) -> None:
        recorder = self

        class Noted(Wrapper):
            def __call__(self, *args: Any, **options: Any) -> Any:
                path = args[0] if args else options.get("path")
                if not (type(path) is str and path.startswith(libraries)):  # most are, and this is on every import
                    recorder._note("f", path)
                return self._call(*args, **options)

        libraries = f"{sys.prefix}/lib/", f"{sys.base_prefix}/lib/"
        for name in ("stat", "lstat", "access", "readlink"):
            call = getattr(os, name)
            noted = Noted(call)
            for module in (os, posix, getattr(pathlib, "_NormalAccessor", None)):  # the last is Python 3.10's
                if hasattr(module, name):
                    setattr(module, name, noted)
            for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks, os.supports_effective_ids):
                if call in able:
                    able.add(noted)

        finder: Any = FileFinder
        environ: Any = type(os.environ)
        find, get, each = finder.find_spec, environ.__getitem__, environ.__iter__

        def find_spec(self: Any, name: str, target: object = None) -> Any:
            if not self.path.startswith(libraries):
                recorder._note("m", f"{self.path}/{name.rpartition('.')[2]}")
            return find(self, name, target)

        def getitem(self: object, key: Any) -> Any:
            name = os.fsdecode(key) if isinstance(key, bytes) else str(key)
            if recorder._watcher.is_users_turn:
                recorder._users_variables.add(name)
            counts = recorder._is_on and not name.startswith("AIRFLOW__")  # options are part of the key
            # Libraries copy all variables as they start.
            if counts and (recorder._watcher.is_users_turn or _caller() != recorder._copying):
                recorder.read.add(f"v{name}")
                if not (name.startswith("AIRFLOW_VAR_") or _caller()[0].co_filename.startswith(recorder._root)):
                    recorder._remembered.add(f"v{name}")
            return get(self, key)

        def iterate(self: object) -> Any:
            recorder._copying = _caller()
            if recorder._is_on and recorder._watcher.is_users_turn:
                recorder.read.add("n")
            return each(self)

        finder.find_spec, environ.__getitem__, environ.__iter__ = find_spec, getitem, iterate
        listen(_EVENTS, self._audit)
