"""Libraries such as Sentry's read the metadata of every installed package as they start, which is slow."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

parsed: list[tuple[str, str]] = []  # in this process: the module that did it, and the package's folder


def remember_metadata() -> None:
    for name in ("importlib.metadata", "importlib_metadata"):
        if module := sys.modules.get(name):
            module.PathDistribution.metadata = property(partial(_metadata, name))


def parse_ahead(wanted: Iterable[tuple[str, str]]) -> None:
    """What a fork has parsed."""
    for name, folder in wanted:
        with suppress(Exception):
            _installed(name, folder)
    parsed.clear()


def _metadata(name: str, distribution: Any) -> Any:
    if str(distribution._path).startswith(sys.prefix) and isinstance(distribution._path, Path):
        return _installed(name, str(distribution._path))
    return sys.modules[name].Distribution.metadata.fget(distribution)


@cache
def _installed(name: str, folder: str) -> Any:
    parsed.append((name, folder))
    module = sys.modules[name]
    return module.Distribution.metadata.fget(module.PathDistribution(Path(folder)))
