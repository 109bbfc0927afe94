"""The nodes of a function or a module, each with how sure it is to run."""

import ast
import linecache
import re
import zipfile
from collections.abc import Iterable, Iterator
from enum import IntEnum
from functools import cache
from types import FunctionType
from typing import Literal

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_CATCHES = re.compile(r"suppress|[rR]aises")
_VERSION_TEST = re.compile(r"airflow[_.]*(v_?\d|version|major|[23])", re.IGNORECASE)


class Runs(IntEnum):
    """From sure to unsure, so that `max` combines two."""

    ALWAYS = 0
    USUALLY = 1  # in a loop, or after a way out
    SOMETIMES = 2  # under a condition
    CAUGHT = 3  # where a failure is handled
    BY_VERSION = 4  # under a test of Airflow's version, so its author has thought of that

    @property
    def severity(self) -> Literal["error", "warning"]:
        return "error" if self == Runs.ALWAYS else "warning"


@cache
def lines_of(path: str) -> list[str]:
    """Also of a module in a zip file. Empty if it cannot be read."""
    archive, is_zipped, name = path.partition(".zip/")
    if not is_zipped or not zipfile.is_zipfile(f"{archive}.zip"):
        return linecache.getlines(path)
    member = zipfile.Path(f"{archive}.zip", name)
    return member.read_bytes().decode("utf-8-sig", "replace").splitlines(keepends=True) if member.is_file() else []


@cache
def tree_of(path: str) -> ast.Module | None:
    try:
        return ast.parse("".join(lines_of(path)))
    except (SyntaxError, ValueError):
        return None


def node_of(function: FunctionType) -> Function | None:
    code = function.__code__
    found = _functions_in(code.co_filename).get((code.co_name, code.co_firstlineno), [])
    return found[0] if len(found) == 1 else None  # two lambdas on one line cannot be told apart


@cache
def _functions_in(path: str) -> dict[tuple[str, int], list[Function]]:
    found: dict[tuple[str, int], list[Function]] = {}
    for node in ast.walk(tree) if (tree := tree_of(path)) else ():
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            found.setdefault((node.name, min(each.lineno for each in (node, *node.decorator_list))), []).append(node)
    return found


@cache
def steps(scope: Function | ast.Module) -> list[tuple[ast.AST, Runs]]:
    """In the order of the text. A nested function or class is one node, without its body."""
    return list(_block(scope.body if isinstance(scope.body, list) else [scope.body], Runs.ALWAYS))


def _block(nodes: Iterable[ast.AST], runs: Runs) -> Iterator[tuple[ast.AST, Runs]]:
    for node in nodes:
        inside = list(_visit(node, runs))
        yield from inside
        if isinstance(node, ast.stmt) and any(_leaves(each) for each, _ in inside):
            runs = max(runs, Runs.USUALLY)


def _visit(node: ast.AST, runs: Runs) -> Iterator[tuple[ast.AST, Runs]]:
    yield node, runs
    sometimes = max(runs, Runs.SOMETIMES)
    if isinstance(node, Function | ast.ClassDef):
        return
    if isinstance(node, ast.If | ast.IfExp):
        yield from _visit(node.test, runs)
        if _VERSION_TEST.search(ast.unparse(node.test)):
            sometimes = Runs.BY_VERSION
        for branch in (node.body, node.orelse):
            yield from _block(branch if isinstance(branch, list) else [branch], sometimes)
    elif isinstance(node, ast.BoolOp):
        yield from _visit(node.values[0], runs)
        yield from _block(node.values[1:], sometimes)
    elif isinstance(node, ast.Try):
        passes_on = all(isinstance(h.body[-1], ast.Raise) and not _leaves(h.body[-1]) for h in node.handlers)
        is_handled = not passes_on or any(map(_leaves, (n for part in node.handlers for n in ast.walk(part))))
        yield from _block(node.body, max(runs, Runs.CAUGHT) if is_handled else runs)
        yield from _block([*node.handlers, *node.orelse], sometimes)
        yield from _block(node.finalbody, runs)
    elif isinstance(node, ast.AnnAssign):
        yield from _block(filter(None, (node.target, node.value)), runs)
    elif isinstance(node, ast.With) and any(_CATCHES.search(ast.unparse(item)) for item in node.items):
        yield from _block(ast.iter_child_nodes(node), max(runs, Runs.CAUGHT))
    elif isinstance(node, ast.For | ast.AsyncFor):
        yield from _block((node.target, node.iter), runs)
        yield from _block([*node.body, *node.orelse], max(runs, Runs.USUALLY))
    elif isinstance(node, ast.While | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp):
        yield from _block(ast.iter_child_nodes(node), max(runs, Runs.USUALLY))
    elif isinstance(node, ast.match_case | ast.Assert) or type(node).__name__ == "TryStar":
        yield from _block(ast.iter_child_nodes(node), sometimes)
    else:
        yield from _block((each for each in ast.iter_child_nodes(node) if not isinstance(each, ast.expr_context)), runs)


@cache
def may_skip(function: Function) -> bool:
    """Whether a call of it may end the task without failing it."""
    return any(_leaves(node) and not isinstance(node, ast.Return) for node, _ in steps(function))


def _leaves(node: ast.AST) -> bool:
    """Whether it may end the task without failing it."""
    if isinstance(node, ast.Raise):
        return any(word in ast.unparse(node) for word in ("Skip", "Defer", "Reschedule", "SystemExit"))
    if isinstance(node, ast.Call):
        return getattr(node.func, "attr", getattr(node.func, "id", "")) in ("exit", "defer")
    return isinstance(node, ast.Return)
