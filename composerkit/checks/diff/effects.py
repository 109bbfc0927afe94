"""What a module does to its whole process as it loads, which no DAG or task holds."""

import ast
import re
from collections.abc import Collection, Iterator

from composerkit.checks.analysis.names import Function, Names, statements
from composerkit.checks.analysis.parsing import parse
from composerkit.checks.analysis.scopes import is_false_under_airflow

_WITHOUT_EFFECT = re.compile(r"airflow\.|sys\.path\.|warnings\.|logging\.(getLogger\(\)\.)?(debug|info|warn|error|exc)")


def effects_of(name: str, text: str, own: Collection[str]) -> list[str]:
    """Statements that set a library up or change the environment. `own` has the project's top-level modules."""
    if (tree := parse(text.encode())) is None:
        return []
    names = Names(tree, name)
    inside = {each for node in statements(tree.body) if isinstance(node, Function) for each in statements(node.body)}
    unrun = (node for node in statements(tree.body) if isinstance(node, ast.If) and is_false_under_airflow(node.test))
    never = {each for node in unrun for each in statements(node.body)}
    found = []
    for node in (node for node in statements(tree.body) if node not in never):
        for path in map(names.dotted, _changed_by(node)):
            is_a_librarys = path.partition(".")[0] not in ("", *own) and not _WITHOUT_EFFECT.match(path)
            if path.startswith("os.environ") if node in inside else is_a_librarys and "()" not in path:
                found.append(ast.unparse(_WithValues(names).visit(ast.parse(ast.unparse(node)))))
    return found


def _changed_by(node: ast.AST) -> Iterator[ast.expr]:
    """The function that a statement only calls, or the thing whose part it sets."""
    match node:
        case ast.Expr(value=ast.Call(func=func)):
            yield func
        case ast.Assign() | ast.AugAssign():
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Attribute | ast.Subscript):
                    yield target.value.func if isinstance(target.value, ast.Call) else target.value


class _WithValues(ast.NodeTransformer):
    def __init__(self, names: Names) -> None:
        self._names = names

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(text) if (text := self._names.text(node)) is not None else self._names.value(node) or node
