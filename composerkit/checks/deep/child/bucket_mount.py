"""Composer shows the bucket at a fixed path, which DAGs read their schemas and settings from."""

import builtins
import io
import os
import pkgutil
import sys
from collections.abc import Callable
from functools import update_wrapper
from typing import Any

MOUNT = "/home/airflow/gcs/"


class Wrapper:
    """Not a function, which would turn into a method where a class keeps it."""

    __call__: Callable[..., Any]

    def __init__(self, call: Any) -> None:
        update_wrapper(self, call)  # first, since it copies the attributes of another wrapper
        self._call = call


def mount(root: str, *, writable: bool = False) -> list[str]:
    """Sends reads and imports under that path to the tree. One of a file that the tree lacks fails as it would have.

    The list that it gives fills with what only the bucket can answer: the names under data/ that the tree lacks, and
    the folders there that are listed, with a slash. `writable` is for running tasks, which make files there too.
    """
    asked: list[str] = []
    prefix = f"{root}/"

    def moved(path: Any, *, listing: bool) -> str | None:
        text = os.fspath(path) if isinstance(path, os.PathLike) else path
        if not (isinstance(text, str) and text.startswith((MOUNT, prefix))):
            return None
        name = text.removeprefix(MOUNT).removeprefix(prefix)
        if writable:
            return prefix + name if text.startswith(MOUNT) else None
        is_here, plain = os.access(prefix + name, os.F_OK), os.path.normpath(name)
        wanted = f"{plain}/" if listing else plain
        if plain.partition("/")[0] == "data" and (listing or not is_here) and wanted not in asked:
            asked.append(wanted)
        return prefix + name if is_here and text.startswith(MOUNT) else None

    class Redirected(Wrapper):
        def __call__(self, *args: Any, **options: Any) -> Any:
            if args and (inside := moved(args[0], listing=self._call.__name__ in ("listdir", "scandir"))):
                args = (inside, *args[1:])
                if writable and inside.startswith(f"{prefix}data") and not os.access(f"{prefix}data", os.F_OK):
                    os.makedirs(f"{prefix}data", exist_ok=True)  # Composer always has it
            if self._call.__name__ in ("rename", "replace") and args[1:] and (inside := moved(args[1], listing=False)):
                args = (args[0], inside, *args[2:])
            return self._call(*args, **options)

    def find_modules(folder: str) -> Any:
        if inside := moved(folder, listing=True):
            return pkgutil.get_importer(inside)
        raise ImportError

    writes = " open mkdir rmdir remove unlink rename replace chmod utime" if writable else ""
    for module, names in ((builtins, "open"), (io, "open"), (os, f"stat lstat listdir scandir{writes}")):
        for name in names.split():
            usual = getattr(module, name)
            setattr(module, name, Redirected(usual))
            for able in (os.supports_follow_symlinks, os.supports_dir_fd, os.supports_fd):  # shutil looks there
                if usual in able and (writable or able is os.supports_follow_symlinks):
                    able.add(getattr(module, name))
    if writable:
        import sqlite3  # it opens its files from C

        vars(sqlite3)["connect"] = vars(sqlite3.dbapi2)["connect"] = Redirected(sqlite3.connect)
    sys.path_hooks.insert(0, find_modules)
    return asked
