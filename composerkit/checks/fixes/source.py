"""A Python file as bytes with their syntax tree, and edits that touch nothing but their own bytes."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate

from msgspec import Struct

from composerkit.catalog.files import Version
from composerkit.checks.analysis.names import Function, Names
from composerkit.checks.deep.child.rehearsal.names import local_name

Located = ast.expr | ast.stmt | ast.keyword | ast.alias | ast.arg

LINE_END = re.compile(rb"\r\n?|\n")


class Patch(Struct, frozen=True, order=True):
    start: int
    end: int
    text: str


class Edit(Struct, frozen=True):
    """Patches that are made together or not at all."""

    what: str
    patches: list[Patch]
    since: Version = (2, 2)  # the first Airflow that runs the result
    module: str = ""  # a provider's, which the result imports


def apply(data: bytes, edits: Iterable[Edit]) -> tuple[bytes, list[Edit]]:
    """An edit that touches an earlier one is left for the next round. Gives those that were made."""
    made: list[Edit] = []
    taken: list[Patch] = []
    for edit in edits:
        if not any(new.start <= old.end and old.start <= new.end for new in edit.patches for old in taken):
            made.append(edit)
            taken += edit.patches
    newline = found[0].decode() if (found := LINE_END.search(data)) else "\n"
    for patch in sorted(taken, reverse=True):
        data = data[: patch.start] + patch.text.replace("\n", newline).encode() + data[patch.end :]
    return data, made


def without_item(data: bytes, start: int, end: int) -> Patch:
    """Takes an item out of a list with commas, and its line if nothing else is on it. A comment stays."""
    line_start = data.rfind(b"\n", 0, start) + 1
    comma = re.compile(rb"\s*,[ \t]*").match(data, end)
    if comma:
        end = comma.end()
    elif earlier := re.search(rb",[ \t]*\Z", data[line_start:start]):
        return Patch(line_start + earlier.start(), end, "")
    if rest := re.compile(rb"[ \t]*\r?\n").match(data, end):
        before = data[line_start:start].rstrip()
        return Patch(line_start + len(before), end, "") if before else Patch(line_start, rest.end(), "")
    return Patch(start, end, "")


class Module:
    def __init__(self, name: str, data: bytes, tree: ast.Module) -> None:
        """`name` is the object's, and `data` has no byte-order mark."""
        self.name, self.data, self.tree = name, data, tree
        self.names = Names(tree, name)
        self.parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self.calls = [node for node in self.parents if isinstance(node, ast.Call)]
        self.functions = Counter(node.name for node in self.parents if isinstance(node, Function))
        self.lines = data.splitlines(keepends=True)
        self.starts = [0, *accumulate(map(len, self.lines))]

    def span(self, node: Located) -> tuple[int, int]:
        assert node.end_lineno is not None
        assert node.end_col_offset is not None
        return self.starts[node.lineno - 1] + node.col_offset, self.starts[node.end_lineno - 1] + node.end_col_offset

    def text(self, node: Located) -> str:
        return self.data[slice(*self.span(node))].decode(errors="replace")

    def is_placed(self, node: ast.expr) -> bool:
        """Before 3.12, Python misplaces some of the expressions inside an f-string."""
        try:
            return ast.unparse(ast.parse(f"({self.text(node)})", mode="eval")) == ast.unparse(node)
        except (SyntaxError, IndexError):
            return False

    def above(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def scope(self, node: ast.AST) -> ast.AST:
        return next((each for each in self.above(node) if isinstance(each, Function | ast.Lambda)), self.tree)

    def bindings(self, name: str, within: ast.AST | None = None) -> list[ast.AST]:
        return [node for node in ast.walk(within or self.tree) if _bound_by(node) == name]

    def replace(self, node: Located, text: str) -> Patch:
        return Patch(*self.span(node), text)

    def rename(self, keyword: ast.keyword, name: str) -> Patch:
        start = self.span(keyword)[0]
        return Patch(start, start + len(keyword.arg or ""), name)

    def remove(self, item: Located) -> Patch:
        return without_item(self.data, *self.span(item))

    def remove_statement(self, statement: ast.stmt) -> Patch:
        start, end = self.span(statement)
        blocks = (value for _, value in ast.iter_fields(self.parents[statement]))
        rest = self.data[end : self.starts[statement.end_lineno or 0]]
        if [statement] in blocks or not self._begins_its_line(statement) or rest.strip()[:1] not in (b"", b"#"):
            return Patch(start, end, "pass")
        if rest.strip():
            return Patch(start, end + rest.index(b"#"), "")
        return Patch(start - statement.col_offset, end + len(rest), "")

    def separator(self, statement: Located) -> str:
        """What must follow a statement, or an argument, that is put in front of this one."""
        if self._begins_its_line(statement):
            return "\n" + self.lines[statement.lineno - 1][: statement.col_offset].decode()
        return "; " if isinstance(statement, ast.stmt) else " "

    def insert_before(self, statement: ast.stmt, lines: Iterable[str]) -> Patch:
        if decorators := getattr(statement, "decorator_list", None):
            start = self.starts[decorators[0].lineno - 1] + statement.col_offset
        else:
            start = self.span(statement)[0]
        return Patch(start, start, "".join(line + self.separator(statement) for line in lines))

    def has_import(self, path: str, name: str, at: Located) -> bool:
        """Whether `name` stands for that path by the time that `at` runs."""
        blocks = {self.tree, self.scope(at)}
        imports = (self.parents[node] for node in self.bindings(name) if isinstance(node, ast.alias))
        return self.names.imports.get(name) == path and any(
            self.parents[each] in blocks and getattr(each, "lineno", 0) <= at.lineno for each in imports
        )

    def is_free_for(self, path: str, name: str) -> bool:
        """Whether importing the path under this name would shadow nothing."""
        only_imported = all(isinstance(node, ast.alias) for node in self.bindings(name))
        return only_imported and self.names.imports.get(name, path) == path

    def with_import(self, path: str, at: Located) -> list[Patch] | None:
        """What makes the path's last name usable there, or None if that name is taken."""
        name = path.rpartition(".")[2]
        if not self.is_free_for(path, name):
            return None
        if self.has_import(path, name, at):
            return []
        first = next(node for node in self.tree.body if not _must_come_first(node))
        return [self.insert_before(first, [import_line(path, name)])]

    def _begins_its_line(self, node: Located) -> bool:
        return not self.lines[node.lineno - 1][: node.col_offset].strip()


def import_line(path: str, local: str) -> str:
    package, _, name = path.rpartition(".")
    return (f"from {package} import {name}" if package else f"import {name}") + (
        "" if local == name else f" as {local}"
    )


def _bound_by(node: ast.AST) -> str | None:
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return node.id
        case ast.arg():
            return node.arg
        case ast.alias():
            return local_name(node)
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ExceptHandler():
            return node.name
    return None


def _must_come_first(node: ast.stmt) -> bool:
    match node:
        case ast.Expr(value=ast.Constant()) | ast.ImportFrom(module="__future__"):
            return True
    return False
