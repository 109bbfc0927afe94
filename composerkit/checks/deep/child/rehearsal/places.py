"""Which of the user's lines holds a text or a name that a task was given."""

import ast
import os
from collections.abc import Collection
from functools import cache
from typing import Any

from ..watching import Frame, ImportWatcher
from .code.flow import lines_of, tree_of
from .subject import Subject

_LONGEST_TEMPLATE = 1_000_000


def call_naming(subject: Subject, names: Collection[object]) -> Frame:
    """A helper that builds many tasks says less than the call which hands it the id or the function."""
    for path, number in subject.frames if len(subject.frames) > 1 else ():
        for node in (node for call in _calls_at(path, number) for node in ast.walk(call)):
            match node:
                case ast.Constant(value=str(name)) | ast.Name(id=name) | ast.Attribute(attr=name) if name in names:
                    return path, number
    return subject.frames[0]


def string_in_code(subject: Subject, source: str, line: int, word: str) -> Frame | None:
    wanted = "".join(source.splitlines()[line - 1 : line]).strip()

    def line_of(path: str, node: Any) -> Frame:
        lines = lines_of(path)[node.lineno - 1 : node.end_lineno]
        offsets = (n for text in (wanted, word) if text for n, each in enumerate(lines) if text in each)
        return path, node.lineno + next(offsets, 0)

    def holds_it(text: str) -> bool:
        return bool(wanted and wanted in text) or bool(word and word in text and "{" in text and text in source)

    for path, number in subject.frames:
        for node in (node for call in _calls_at(path, number) for node in ast.walk(call)):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and holds_it(node.value):
                return line_of(path, node)
    for path in (*(path for path, _ in subject.frames), *sorted(subject.watcher.modules)):
        same = [node for node in _nodes(path) if isinstance(node, ast.Constant) and node.value == source]
        if len(same) == 1:
            return line_of(path, same[0])
    file = _opened_by_text(subject.watcher).get(source.rstrip())
    return (file, line) if file else None


@cache
def _opened_by_text(watcher: ImportWatcher) -> dict[str, str]:
    """DAG files often read their SQL as they load, and hand a task the text."""
    files = [path for path in sorted(watcher.opened, reverse=True) if not path.endswith(".py") and os.path.isfile(path)]
    return {"".join(lines_of(path)).rstrip(): path for path in files if 0 < os.path.getsize(path) < _LONGEST_TEMPLATE}


@cache
def _calls_at(path: str, number: int) -> list[ast.Call]:
    """A frame that calls a method is on the line of the method's name."""
    calls = (node for node in _nodes(path) if isinstance(node, ast.Call))
    return [call for call in calls if number in (call.lineno, call.func.end_lineno)]


@cache
def _nodes(path: str) -> list[ast.AST]:
    tree = tree_of(path)
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call | ast.Constant)] if tree else []
