"""What the names in one module stand for, as far as its text makes that certain."""

import ast
from collections.abc import Iterator

from composerkit.checks.analysis.imports import imported_names
from composerkit.checks.deep.child.rehearsal.names import local_name

Function = ast.FunctionDef | ast.AsyncFunctionDef
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_DEEPEST_CHAIN = 8
_LONGEST_TEXT = 1000


def statements(block: list[ast.stmt]) -> Iterator[ast.AST]:
    """All statements at any depth; far cheaper than `ast.walk`, which also visits each expression."""
    pending: list[ast.AST] = list(reversed(block))
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, ast.Assign | ast.Expr):
            for field in _BLOCKS:
                pending += reversed(getattr(node, field, ()))


def keyword(call: ast.Call, *names: str) -> ast.expr | None:
    return next((given.value for given in call.keywords if given.arg in names), None)


def argument(call: ast.Call, position: int, *names: str) -> ast.expr | None:
    return call.args[position] if position < len(call.args) else keyword(call, *names)


def has_hidden_arguments(call: ast.Call) -> bool:
    return any(given.arg is None for given in call.keywords) or any(isinstance(a, ast.Starred) for a in call.args)


def is_airflow(dotted: str, *endings: str) -> bool:
    """Airflow exports one class from several modules, and they move between versions."""
    return dotted.startswith("airflow.") and dotted.endswith(endings)


class Names:
    """A name has a value only if the whole module binds it once and never changes it in place."""

    def __init__(self, tree: ast.Module, file: str) -> None:
        self.imports: dict[str, str] = {}
        self._values: dict[str, ast.expr | None] = {}
        self.assigned_attributes: set[str] = set()
        for node in statements(tree.body):
            self._learn(node, file)

    def dotted(self, node: ast.expr) -> str:
        """The full path behind any import alias. A name of this module starts with a dot; anything else is empty.

        An instance is written with brackets, as in `requests.Session().get`.
        """
        if isinstance(node, ast.Attribute):
            made = self.value(node.value)
            if isinstance(made, ast.Call):
                maker = self._plain(made.func)
                return maker and f"{maker}().{node.attr}"
        return self._plain(node)

    def _plain(self, node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            base = self._plain(node.value)
            return base and f"{base}.{node.attr}"
        if isinstance(node, ast.Name):
            return self.imports.get(node.id) or f".{node.id}"
        return ""

    def value(self, node: ast.expr | None) -> ast.expr | None:
        """The expression that a name was given, or else the node itself."""
        for _ in range(_DEEPEST_CHAIN):
            if not isinstance(node, ast.Name) or (assigned := self._values.get(node.id)) is None:
                break
            node = assigned
        return node

    def text(self, node: ast.expr | None, depth: int = 0) -> str | None:
        parts: list[ast.expr]
        match self.value(node):
            case ast.Constant(value=str(text)):
                return text
            case ast.JoinedStr(values=values):
                parts = values
            case ast.FormattedValue(value=inner, conversion=-1, format_spec=None):
                parts = [inner]
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                parts = [left, right]
            case _:
                return None
        joined = ""
        for part in parts:
            if depth > _DEEPEST_CHAIN or (piece := self.text(part, depth + 1)) is None or len(joined) > _LONGEST_TEXT:
                return None
            joined += piece
        return joined

    def entries(self, node: ast.expr | None) -> dict[str, ast.expr] | None:
        """The items of a dictionary that is written out in full."""
        match self.value(node):
            case ast.Dict(keys=keys, values=values) if all(isinstance(key, ast.Constant) for key in keys):
                return {str(self.text(key)): value for key, value in zip(keys, values, strict=True)}
            case ast.Call(func=ast.Name(id="dict"), args=[]) as call if not has_hidden_arguments(call):
                return {str(given.arg): given.value for given in call.keywords}
        return None

    def _learn(self, node: ast.AST, file: str) -> None:
        if isinstance(node, ast.Assign):
            for target in node.targets:
                self._bind(target, node.value)
        elif isinstance(node, ast.Expr):
            match node.value:
                case ast.Call(func=ast.Attribute(value=changed, attr="update" | "pop" | "setdefault" | "clear")):
                    self._bind(changed, None)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias, path in imported_names(node, file):
                local = local_name(alias)
                self.imports[local] = path if alias.asname or isinstance(node, ast.ImportFrom) else local
                self._values[local] = None
        elif isinstance(node, Function):
            self._values[node.name] = None
            for parameter in (*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs):
                self._values[parameter.arg] = None
        elif isinstance(node, ast.AnnAssign):
            self._bind(node.target, node.value)
        elif isinstance(node, ast.AugAssign | ast.For | ast.AsyncFor):
            self._bind(node.target, None)
        elif isinstance(node, ast.With):
            for item in node.items:
                self._bind(item.optional_vars, item.context_expr)
        elif isinstance(node, ast.Delete):
            for target in node.targets:
                self._bind(target, None)

    def _bind(self, target: ast.expr | None, value: ast.expr | None) -> None:
        if isinstance(target, ast.Name):
            self._values[target.id] = None if target.id in self._values else value
        elif isinstance(target, ast.Tuple | ast.List):
            for element in target.elts:
                self._bind(element, None)
        elif isinstance(target, ast.Subscript | ast.Starred):
            self._bind(target.value, None)
        elif isinstance(target, ast.Attribute):
            self.assigned_attributes.add(target.attr)
