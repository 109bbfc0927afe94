"""Other owners' modules and variables exist only for code in the tree that asks for them.

Airflow loads every plugin, and it and its libraries try many imports that may fail. None of that may reach their files.
"""

import os
import sys
import unicodedata
from importlib.machinery import FileFinder, PathFinder
from pathlib import Path
from types import FrameType
from typing import Any

from .bucket_mount import MOUNT
from .reads.events import MODULE_LOADER

_HERE = f"{Path(__file__).parent}{os.sep}"
_GO_BETWEENS = ("importlib", "_frozen_importlib", "_frozen_importlib_external", "pkgutil", "os", "collections")


def folded(path: str | Path) -> str:
    """A Mac's disk takes several spellings for one file."""
    return unicodedata.normalize("NFC", os.path.abspath(path)).casefold()


def fence_off(root: Path, theirs: set[str], variables: dict[str, str]) -> None:
    """`theirs` holds folded paths."""
    prefix = f"{root}{os.sep}"

    def is_theirs(path: object) -> bool:
        return isinstance(path, str) and folded(path) in theirs

    def is_installed(name: str) -> bool:
        elsewhere = [folder for folder in sys.path if not os.path.abspath(folder).startswith((prefix, MOUNT))]
        return "." not in name and PathFinder.find_spec(name, elsewhere) is not None

    finder: Any = FileFinder
    environ: Any = type(os.environ)
    find, run, get = finder.find_spec, MODULE_LOADER.exec_module, environ.__getitem__

    def find_spec(self: object, name: str, target: object = None) -> Any:
        spec = find(self, name, target)
        if spec and is_theirs(spec.origin) and (not _asked_from(prefix) or is_installed(name)):
            return None
        return spec

    def exec_module(self: object, module: Any) -> None:
        if not is_theirs(getattr(module, "__file__", None)) or _asked_from(prefix):
            run(self, module)
        elif module.__name__ in sys.modules and sys.modules[module.__name__] is module:
            del sys.modules[module.__name__]  # Airflow enters a plugin there first, and the tree may yet import it

    def getitem(self: object, key: Any) -> Any:
        try:
            return get(self, key)
        except KeyError:
            if key in variables and _asked_from(prefix):
                return variables[key]
            raise

    finder.find_spec, MODULE_LOADER.exec_module, environ.__getitem__ = find_spec, exec_module, getitem


def _asked_from(prefix: str) -> bool:
    """Whether the nearest caller that does more than pass the request on is a file under `prefix`."""
    frame: FrameType | None = sys._getframe()
    while frame:
        code, package = frame.f_code, str(frame.f_globals.get("__name__")).partition(".")[0]
        if code.co_filename.startswith(prefix):
            return True
        # A compiled module has no frame of its own: what it imports comes straight from its loader.
        passes_on = package in _GO_BETWEENS and code.co_name not in ("create_module", "exec_module")
        if not (passes_on or code.co_filename.startswith(_HERE)):
            return False
        frame = frame.f_back
    return False
