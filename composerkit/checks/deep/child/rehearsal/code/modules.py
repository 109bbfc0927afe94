"""Finds modules as an import would. Of the project's it runs none, since a module may do its work as it loads."""

import importlib
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FunctionType, ModuleType

from ...bucket_mount import MOUNT


class Missing(Exception):
    """Holds the name of a module that is not there."""


def find_module(name: str, root: str) -> ModuleType | ModuleSpec | None:
    """The module if it is loaded or Airflow's own, else where it is. None if that cannot be told. Raises Missing."""
    found = sys.modules.get(name) or _find(name, root)
    if isinstance(found, str):
        raise Missing(found)
    return found


@cache
def _find(name: str, root: str) -> ModuleType | ModuleSpec | str | None:
    parent_name = name.rpartition(".")[0]
    parent = (sys.modules.get(parent_name) or _find(parent_name, root)) if parent_name else None
    if parent_name and (parent is None or isinstance(parent, str)):
        return parent
    folders = parent.submodule_search_locations if isinstance(parent, ModuleSpec) else getattr(parent, "__path__", None)
    spec = _spec(name, list(folders or ()) if parent_name else None)
    is_airflows = name.split(".")[0] == "airflow" and not name.startswith("airflow.providers.")
    if spec and not is_airflows:
        return spec
    # A module that only the bucket holds is hidden from this code, but a task would find it.
    here = [Path(top, *name.split(".")) for top in sys.path if str(top).startswith((root, MOUNT))]
    if any(path.is_dir() or path.with_suffix(".py").exists() for path in here):
        return None
    if not parent_name or any(folder.startswith(root) for folder in folders or ()) or is_own(parent, root):
        return name
    # A library may make its modules as it loads, as `six.moves` is made, so only a real import settles it.
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as problem:
        return problem.name if f"{name}.".startswith(f"{problem.name}.") else None
    except Exception:
        return None


def is_own(value: object, root: str) -> bool:
    """Whether a function, a class or a module is the project's."""
    if type(value) is FunctionType:
        return value.__code__.co_filename.startswith(root)
    if isinstance(value, ModuleSpec):
        return str(value.origin).startswith(root)
    module = getattr(sys.modules.get(value.__module__) if isinstance(value, type) else value, "__dict__", {})
    return any(str(place).startswith(root) for place in (module.get("__file__"), *(module.get("__path__") or ())))


def _spec(name: str, folders: Sequence[str] | None) -> ModuleSpec | None:
    if folders is None:
        return next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path)), None)
    with suppress(KeyError):
        return PathFinder.find_spec(name, folders)
    # Python found a package with no `__init__.py`, and looked for its parent among the loaded modules.
    spec = ModuleSpec(name, None, is_package=True)
    spec.submodule_search_locations = [f"{folder}/{name.rpartition('.')[2]}" for folder in folders]
    return spec
