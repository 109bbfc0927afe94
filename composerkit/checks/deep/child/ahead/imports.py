"""The imports that files are likely to make as they load, from their text. A wrong guess only costs time."""

import os
import re
from functools import cache
from pathlib import Path

from ..others import folded
from .libraries import Import

_IMPORT = re.compile(r"^(?:import +([\w.]+)|from +([\w.]+) +import +(\([^)]*|.*))", re.MULTILINE)
_NAME = re.compile(r"(?:^\(?|,)\s*(\w+)")


def imports_of(paths: list[str], root: Path, theirs: set[str]) -> list[Import]:
    """Also those of the project's modules that they import. `theirs` holds folded paths."""
    found: dict[Import, None] = {}
    seen: set[str] = set()

    @cache
    def files_of(folder: str, module: str) -> list[str]:
        parts = module.split(".")
        stems = [os.path.join(folder, *parts[:count]) for count in range(1, len(parts) + 1)]
        return list(filter(os.path.isfile, (stem + end for stem in stems for end in ("/__init__.py", ".py"))))

    def follow(path: str) -> None:
        if path in seen or not path.endswith(".py") or (theirs and folded(path) in theirs):
            return
        seen.add(path)
        for plain, source, listed in _IMPORT.findall(Path(path).read_text("utf-8-sig", "replace")):
            module, names = (plain or source).lstrip("."), tuple(_NAME.findall(re.sub("#.*", "", listed)))
            if level := len(plain or source) - len(module):
                folders = [os.path.normpath(path + "/.." * level)]
            else:
                folders = [f"{root}/dags", f"{root}/plugins"]
                found[module, names] = None
            for folder in folders:
                for name in names or [""]:
                    for each in files_of(folder, f"{module}.{name}".strip(".")):
                        follow(each)

    for path in paths:
        follow(path)
    return list(found)
