"""What Ruff would do: its fixes of arguments as they are, and where it says that a name has moved."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from composerkit.catalog.files import Version
from composerkit.checks.dags.ruff import NOT_REMOVED, Diagnostic, Position, diagnose
from composerkit.checks.fixes.source import Edit, Module, Patch
from composerkit.core.data.files import scratch_folder

_IMPORT = re.compile(r"from ([\w.]+) import (\w+)")
# Other new names are other classes, with other arguments, although Ruff calls some of those fixes safe.
_RENAMED = re.compile(r"DummyOperator|Dataset(Alias|All|Any|OrTimeSchedule)?")
# These keep their name and behave otherwise: in their arguments, their exceptions, or how they send mail.
_CHANGED = ("Variable", "Connection", "EmailOperator")
# Ruff says that these still work, which they did only in the first releases of Airflow 3.
_GONE_SINCE = re.compile(r"\.(datasets|dag_parsing_context)\.|\.DagParam$")
_SINCE: dict[str, Version] = {
    "": (2, 2),
    "max_active_tasks": (2, 2),
    "max_active_tis_per_dag": (2, 2),
    "schedule": (2, 4),
    "use_task_logical_date": (2, 4),
    "logical_date": (2, 10),
}


class Move(Struct, frozen=True):
    to: str | None  # None where no name does the same
    still_works: bool = False


def ruff_edits(modules: Collection[Module]) -> Iterator[tuple[Module, Edit]]:
    """Not the fixes that import: Ruff leaves the old import behind, and lifts a function's own to the top."""
    by_name = {module.name: module for module in modules}
    for name, found in _diagnose({module.name: module.data for module in modules}, "AIR301"):
        if found.fix and len(found.fix.edits) == 1:
            module, edit = by_name[name], found.fix.edits[0]
            patch = Patch(_offset(module, edit.location), _offset(module, edit.end_location), edit.content)
            old = module.data[patch.start : patch.end].decode().strip()
            if not edit.content.startswith(("'", '"')) and not _IMPORT.match(edit.content):  # nor a context's keys
                yield module, Edit(f"`{old}`", [patch], _SINCE.get(edit.content, (3,)))


def moves_of(paths: Collection[str]) -> dict[str, Move]:
    """For those of the dotted names that Airflow 3 has moved or removed."""
    listed = sorted(paths)
    text = "".join("def f():\n from {0} import {1}\n {1}()\n".format(*path.rsplit(".", 1)) for path in listed)
    moves = {}
    for _, found in _diagnose({"": text.encode()}, "AIR301,AIR302,AIR311,AIR312"):
        path = listed[(found.place[0] - 1) // 3]
        old = path.rpartition(".")[2]
        imports = (_IMPORT.match(edit.content) for edit in (found.fix.edits if found.fix else ()))
        new = next(filter(None, imports), None)
        is_same = new and old not in _CHANGED and (new[2] == old or _RENAMED.fullmatch(old))
        is_forwarded = found.code in ("AIR311", "AIR312") and not _GONE_SINCE.search(path)
        still_works = is_forwarded or path == NOT_REMOVED
        moves[path] = Move(f"{new[1]}.{new[2]}" if new and is_same else None, still_works)
    return moves


def _diagnose(texts: Mapping[str, bytes], rules: str) -> list[tuple[str, Diagnostic]]:
    with scratch_folder() as folder:
        names = {f"{number}.py": name for number, name in enumerate(texts)}
        for file, name in names.items():
            Path(folder, file).write_bytes(texts[name])
        found = diagnose([str(Path(folder, file)) for file in names], f"--select={rules}", "--target-version=py313")
    return [(names[Path(each.filename).name], each) for each in found if (each.code or "").startswith("AIR")]


def _offset(module: Module, at: Position) -> int:
    line = b"".join(module.lines[at.row - 1 : at.row]).decode()
    return module.starts[at.row - 1] + len(line[: at.column - 1].encode())
