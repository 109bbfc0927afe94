"""A function without what a refactoring changes."""

import ast
import sys
from dataclasses import dataclass, field
from functools import cached_property
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from ..code.flow import node_of
from ..code.modules import is_own
from ..code.values import Context, Instance, Method, Scope, Written, bindings_in
from ..names import local_name
from .values import OWNERS_OF_METHODS, as_text, plain

_OF_THIS_PROCESS = ("os", "importlib", "_frozen_importlib", "_io")  # such as os.environ


@dataclass
class Found:
    """What the functions read so far lead to."""

    nodes: list[Any] = field(default_factory=list)
    functions: dict[Any, FunctionType] = field(default_factory=dict)  # by node
    called: list[Any] = field(default_factory=list)  # what constants hold, as a table of handlers does
    classes: dict[type, None] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)  # attributes, and texts that may name one
    imported: set[tuple[str, str]] = field(default_factory=set)  # from a library, inside a function: file and name
    takes_any_method: bool = False


class Bare(ast.NodeTransformer):
    """Leaves out docstrings, annotations, and `@task`, whose arguments are the task's."""

    def visit_Expr(self, node: ast.Expr) -> Any:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_arg(self, node: ast.arg) -> Any:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        return node.value and ast.copy_location(ast.Assign([node.target], node.value), node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        node.returns = None
        node.decorator_list = [d for d in node.decorator_list if ast.unparse(d).split("(")[0].split(".")[0] != "task"]
        return self.generic_visit(node)


class Shape(ast.NodeTransformer):
    """Puts a number in place of each local name and each function of the project, and its value for a constant."""

    def __init__(self, scope: Scope, found: Found) -> None:
        self._scope, self._found = scope, found
        self._locals: dict[str, str] = {}
        self.constants: dict[str, str] = {}
        for node in ast.walk(scope.node):
            if isinstance(node, ast.Attribute):
                found.names.add(node.attr)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                found.names.add(node.value)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    module = scope.source_of(node) if isinstance(node, ast.ImportFrom) else alias.name
                    if (top := sys.modules.get(module.partition(".")[0])) and not is_own(top, self._scope.root):
                        found.imported.add((scope.file, local_name(alias)))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        if node.lineno == getattr(self._scope.node, "lineno", None):
            node.name = "_"
        return self.generic_visit(node)

    def visit_Global(self, node: ast.Global) -> Any:
        """The function starts with the values that the module gave them."""
        module = sys.modules.get(self._scope.lookup("__name__"))
        self.constants |= {name: as_text(plain(getattr(module, name, None), self._found.called)) for name in node.names}
        return ast.Global([f"{name} = {self.constants[name]}" for name in node.names])

    def visit_Call(self, node: ast.Call) -> Any:
        """What is looked up by a computed name may be anything in its module or class."""
        owner = None
        match node:
            case ast.Call(func=ast.Name(id="globals" | "eval")):
                owner = sys.modules.get(self._scope.lookup("__name__"))
            case ast.Call(func=ast.Name(id="getattr" | "vars"), args=[first, *_]):
                owner = self._scope.value(first)
                self._found.takes_any_method |= not any(isinstance(each, ast.Constant) for each in node.args[1:2])
        if isinstance(owner, ModuleType) and is_own(owner, self._scope.root):
            self._found.called += [each for each in vars(owner).values() if type(each) in (FunctionType, type)]
        return self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self._scope.value(node.value)
        is_a_librarys = isinstance(owner, ModuleType) and not is_own(owner, self._scope.root)
        kind = type(self._scope.value(node))
        # A descriptor says nothing of its owner's value, as in `SQL.format(...)` or `Zone.EU.value`.
        is_a_descriptor = kind is not FunctionType and hasattr(kind, "__get__")
        return self.generic_visit(node) if is_a_librarys or is_a_descriptor else self.visit_Name(node)

    def visit_Name(self, node: ast.Name | ast.Attribute) -> Any:
        scope, found, text = self._scope, self._found, ast.unparse(node)
        if (scope.file, text.partition(".")[0]) in found.imported:
            return self.generic_visit(node)  # it has a value only if something else happens to have imported it
        bindings = None if isinstance(scope.node, ast.Module) else bindings_in(scope.node).get(text)
        if bindings and all(isinstance(each, ast.Assign | ast.Name) for each in bindings):
            return ast.Name(self._locals.setdefault(text, f"<local {len(self._locals)}>"))
        value = scope.value(node)
        if number := self._number_of(value.function if type(value) is Method else value):
            if type(value) is Method and isinstance(node, ast.Attribute):
                return ast.Attribute(self.visit(node.value), number)
            return ast.Name(number)
        if isinstance(value, ModuleType) and not is_own(value, self._scope.root):
            return ast.Name(value.__name__)
        is_bound = type(value) is BuiltinFunctionType and isinstance(value.__self__, OWNERS_OF_METHODS)
        if (type(value) in (FunctionType, BuiltinFunctionType) and not is_bound) or isinstance(value, type):
            found.called.append(value)
            if isinstance(node, ast.Name) and (name := self._public_name(value)):
                self.constants[text] = name
                return ast.Name(name)
            if isinstance(node, ast.Name) and isinstance(value, type) and value.__name__ != text:  # an alias
                self.constants[text] = value.__name__
                return ast.Name(value.__name__)
            return self.generic_visit(node)
        if value is None or isinstance(
            value, Context | Instance | Method | Written | ModuleType | property | cached_property
        ):
            return self.generic_visit(node)
        if type(value).__module__.partition(".")[0] in _OF_THIS_PROCESS:
            return self.generic_visit(node)
        shown = plain(value, found.called)
        self.constants[text] = f'"{shown}"' if isinstance(shown, str) else as_text(shown)
        if isinstance(node, ast.Attribute) and "(" in text:  # of a result, whose call counts too
            return ast.Attribute(self.visit(node.value), ascii(shown))
        return ast.Constant(shown)

    def _number_of(self, value: Any) -> str | None:
        node: Any = value.node if type(value) is Written else None
        if type(value) is FunctionType and is_own(value, self._scope.root):
            node = node_of(value)
            if self._found.functions.setdefault(node, value) is not value or node is None:
                self._found.called.append(value)
        return f"<function {self._found.nodes.index(node)}>" if node in self._found.nodes else None

    def _public_name(self, value: Any) -> str | None:
        """Of a library's function or class. Airflow's keep the name that the code gives them, since they move."""
        parts = str(value.__module__).split(".")
        modules = (sys.modules.get(".".join(parts[: length + 1])) for length in range(len(parts)))
        home = next((each for each in modules if each and vars(each).get(value.__name__) is value), None)
        if home is None or parts[0] in ("airflow", "builtins") or is_own(home, self._scope.root):
            return None
        return f"{home.__name__}.{value.__name__}"
