"""A module's calls, each with the function that it stands in. That tells parse time from task time."""

import ast

from msgspec import Struct

from composerkit.checks.analysis.imports import imported_names
from composerkit.checks.analysis.names import Function, Names, is_airflow

MODULE = ""
NEVER = "<not run by Airflow>"
_LAMBDA = "<lambda>"
# Calling a function with any other decorator may only build a task.
_TRANSPARENT = (".dag", ".task_group", ".staticmethod", ".classmethod", ".cache", ".lru_cache", ".provide_session")
_RUNS_ELSEWHERE = (".kubernetes", ".docker")
_LEAVES = (ast.Constant, ast.Name)


class Usage(Struct):
    node: ast.Call | ast.Subscript
    callee: str  # for a subscript, what is indexed
    scope: str  # a function's qualified name, or MODULE
    block: ast.AST  # the nearest `with` or function
    guarded: bool  # by a `try` or a test, so a failure may be expected


class Scopes:
    def __init__(self, tree: ast.Module, names: Names, file: str) -> None:
        self.usages: list[Usage] = []
        self.imports: list[tuple[str, str]] = []  # scope, dotted path
        self.callable: set[str] = set()  # the functions whose body runs when they are called
        self.strings: list[ast.Constant] = []  # those that hold a template
        self._names = names
        self._file = file
        self._visit_all(tree.body, MODULE, "", tree, False)

    def _visit_all(self, nodes: list[ast.stmt], scope: str, prefix: str, block: ast.AST, guarded: bool) -> None:
        for node in nodes:
            self._visit(node, scope, prefix, block, guarded)

    def _visit(self, root: ast.AST, scope: str, prefix: str, block: ast.AST, guarded: bool) -> None:
        pending = [root]
        while pending:
            node = pending.pop()
            kind = type(node)
            if kind in _LEAVES:
                if isinstance(node, ast.Constant) and isinstance(node.value, str) and "{{" in node.value:
                    self.strings.append(node)
                continue
            if isinstance(node, ast.Call):
                self.usages.append(Usage(node, self._names.dotted(node.func), scope, block, guarded))
                pending += [node.func, *node.args, *(given.value for given in node.keywords)]
                continue
            if isinstance(node, ast.Subscript):
                self.usages.append(Usage(node, self._names.dotted(node.value), scope, block, guarded))
            elif isinstance(node, ast.stmt | ast.Lambda) and self._opens_block(node, scope, prefix, block, guarded):
                continue
            elif isinstance(node, ast.IfExp | ast.BoolOp):
                guarded = True
            for field in node._fields:
                value = getattr(node, field, None)
                if isinstance(value, list):
                    pending += [item for item in value if isinstance(item, ast.AST)]
                elif isinstance(value, ast.AST) and field != "ctx":
                    pending.append(value)

    def _opens_block(self, node: ast.AST, scope: str, prefix: str, block: ast.AST, guarded: bool) -> bool:
        """Visits what has a scope or a guard of its own. False leaves the node to the caller."""
        match node:
            case ast.Expr(value=ast.Constant()):
                pass  # a docstring
            case ast.Import() | ast.ImportFrom():
                self.imports += [(scope, dotted) for _, dotted in imported_names(node, self._file)]
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._visit_function(node, scope, prefix, block, guarded)
            case ast.Lambda(body=body):
                self._visit(body, NEVER if scope == NEVER else _LAMBDA, prefix, node, guarded)
            case ast.ClassDef(name=name, body=body):
                self._visit_all(body, scope, f"{prefix}{name}.", node, guarded)
            case ast.With(items=items, body=body):
                for item in items:
                    self._visit(item.context_expr, scope, prefix, block, guarded)
                self._visit_all(body, scope, prefix, block if isinstance(block, ast.With) else node, guarded)
            case ast.If(test=test, body=body, orelse=otherwise):
                self._visit(test, scope, prefix, block, True)
                self._visit_all(body, NEVER if is_false_under_airflow(test) else scope, prefix, block, True)
                self._visit_all(otherwise, scope, prefix, block, True)
            case ast.Try(body=body, handlers=handlers, orelse=otherwise, finalbody=last):
                handling = [statement for handler in handlers for statement in handler.body]
                self._visit_all(body + handling, scope, prefix, block, guarded or bool(handlers))
                self._visit_all(otherwise + last, scope, prefix, block, guarded)
            case _:
                return False
        return True

    def _visit_function(self, node: Function, scope: str, prefix: str, block: ast.AST, guarded: bool) -> None:
        for early in (*node.decorator_list, *node.args.defaults, *filter(None, node.args.kw_defaults)):
            self._visit(early, scope, prefix, node, guarded)
        decorators = [self._names.dotted(d.func if isinstance(d, ast.Call) else d) for d in node.decorator_list]
        name = prefix + node.name
        if scope == NEVER or any(is_airflow(decorator, *_RUNS_ELSEWHERE) for decorator in decorators):
            name = NEVER
        elif isinstance(node, ast.FunctionDef) and all(decorator.endswith(_TRANSPARENT) for decorator in decorators):
            self.callable.add(name)
        self._visit_all(node.body, name, f"{name}.", node, False)


def is_false_under_airflow(test: ast.expr) -> bool:
    match test:
        case ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq()], comparators=[ast.Constant(value="__main__")]):
            return True
        case ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"):
            return True
    return False
