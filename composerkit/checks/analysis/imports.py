"""Which of the deployed files an import statement loads."""

import ast
import re
from collections.abc import Collection, Container, Iterable, Iterator

from composerkit.core.data.names import IMPORT_ROOTS


def python_files(names: Collection[str]) -> list[str]:
    return [name for name in names if name.endswith(".py") and name.startswith(IMPORT_ROOTS)]


def top_level_names(names: Iterable[str]) -> set[str]:
    """What an import of these objects would begin with. Any folder counts, since Python takes it for a package."""
    return {name.split("/")[1].removesuffix(".py") for name in names if name.startswith(IMPORT_ROOTS)}


def module_name(name: str) -> str | None:
    """What an object is imported as."""
    found = re.fullmatch(r"(?:dags|plugins)/(.+?)(?:/__init__)?\.py", name)
    return found[1].replace("/", ".") if found and found[1] != "__init__" else None


def imported_names(statement: ast.Import | ast.ImportFrom, importer: str) -> Iterator[tuple[ast.alias, str]]:
    """Each name of the statement with its absolute dotted path."""
    prefix: list[str] = []
    if isinstance(statement, ast.ImportFrom):
        prefix = importer.split("/")[1 : -statement.level] if statement.level else []
        prefix += [statement.module] if statement.module else []
    for alias in statement.names:
        yield alias, ".".join([*prefix, alias.name])


def modules_along(dotted: str, names: Container[str]) -> Iterator[tuple[str, str]]:
    """The files that importing a dotted path runs, outermost first, each with the rest of the path."""
    parts = dotted.split(".")
    for length in range(1, len(parts) + 1):
        path = "/".join(parts[:length])
        for name in (f"{root}{path}{ending}" for root in IMPORT_ROOTS for ending in ("/__init__.py", ".py")):
            if name in names:
                yield name, ".".join(parts[length:])
                break
