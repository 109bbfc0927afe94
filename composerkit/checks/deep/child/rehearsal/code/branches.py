"""A branching task that returns the id of no task."""

import ast
from collections.abc import Iterator
from typing import Any

from ...watching import Frame
from ..names import did_you_mean
from ..subject import Fault
from .flow import Runs
from .values import Scope

Choice = tuple[str, Frame, Runs]


def returned_texts(scope: Scope, steps: Iterator[tuple[ast.AST, Runs]]) -> Iterator[Choice]:
    """Those that are written out, or that are a module's constants."""
    if isinstance(scope.node, ast.Lambda):
        yield from _texts(scope.node.body, scope, Runs.ALWAYS)
    for node, runs in steps:
        if isinstance(node, ast.Return) and node.value and runs < Runs.BY_VERSION:
            yield from _texts(node.value, scope, runs)


def _texts(node: ast.expr, scope: Scope, runs: Runs) -> Iterator[Choice]:
    if isinstance(node, ast.IfExp):
        for side in (node.body, node.orelse):
            yield from _texts(side, scope, max(runs, Runs.SOMETIMES))
    elif isinstance(node, ast.List | ast.Tuple | ast.Set):
        for item in node.elts:
            yield from _texts(item, scope, runs)
    elif isinstance(node, ast.Constant | ast.Name):
        text = node.value if isinstance(node, ast.Constant) else scope.value(node)
        if type(text) is str:
            yield text, (scope.file, node.lineno), runs


def branch_faults(dag: Any, choices: list[Choice]) -> Iterator[Fault]:
    known = {*dag.task_ids, *filter(None, dag.task_group.get_task_group_dict())}
    for name, place, runs in choices:
        if name not in known:
            hint = did_you_mean(name, known, cutoff=0.6)
            message = f"It branches to task `{name}`, which its DAG does not have.{hint}"
            yield Fault("missing-task", runs.severity, message, place)
