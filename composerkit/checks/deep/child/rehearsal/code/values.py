"""What the names in some code stand for. A value is a live object, one of the classes here, or None if unknown."""

import ast
import importlib.util
import inspect
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from ..names import local_name
from .flow import Function, steps, tree_of
from .modules import Missing, find_module


@dataclass(frozen=True)
class Context:
    """Airflow's context, or its entry with this key."""

    key: str | None = None


@dataclass(frozen=True)
class Written:
    """A function or class that is known only from its text."""

    node: Function | ast.ClassDef
    scope: "Scope"


@dataclass(frozen=True)
class Instance:
    kind: Any


@dataclass(frozen=True)
class Method:
    function: Any
    of: Any


class Scope:
    """One run of a function or a module."""

    def __init__(
        self,
        node: Function | ast.Module,
        file: str,
        root: str,
        given: Mapping[str, Any],
        outer: "Scope | Mapping[str, Any]",
    ) -> None:
        self.node, self.file, self.root = node, file, root
        self._given, self._outer = given, outer
        self._resolving: set[str] = set()

    def lookup(self, name: str) -> Any:
        bindings = bindings_in(self.node).get(name)
        if not bindings:
            if name in self._given:
                return self._given[name]
            return self._outer.lookup(name) if isinstance(self._outer, Scope) else self._outer.get(name)
        if len(bindings) > 1 or name in self._resolving:
            return None
        self._resolving.add(name)
        try:
            return self._bound(name, bindings[0])
        finally:
            self._resolving.remove(name)

    def _bound(self, name: str, binding: ast.AST) -> Any:
        match binding:
            case ast.arg():
                return self._given.get(name)
            case ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                return self.value(value)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                return Written(binding, self)
            case ast.Import(names=aliases):
                alias = next(each for each in aliases if local_name(each) == name)
                return self._module(alias.name if alias.asname else name)
            case ast.ImportFrom(names=aliases):
                alias = next(each for each in aliases if local_name(each) == name)
                return self.attribute(self._module(self.source_of(binding)), alias.name)
        return None

    def source_of(self, statement: ast.ImportFrom) -> str:
        """Empty if it cannot be told."""
        with suppress(ImportError, TypeError, AttributeError):
            relative = "." * statement.level + (statement.module or "")
            return importlib.util.resolve_name(relative, self.lookup("__package__"))
        return ""

    def _module(self, name: str) -> Any:
        with suppress(Missing):
            return find_module(name, self.root) if name else None
        return None

    def value(self, node: ast.AST) -> Any:
        match node:
            case ast.Name(id=name):
                return self.lookup(name)
            case ast.Lambda():
                return Written(node, self)
            case ast.Attribute(value=ast.Call(func=ast.Name(id="super"), args=[]), attr=name):
                kind = self.lookup("__class__")
                bases = kind.__bases__ if isinstance(kind, type) else ()
                return Method(self.attribute(bases[0], name), self.lookup("self")) if len(bases) == 1 else None
            case ast.Attribute(value=owner, attr=name):
                return self.attribute(self.value(owner), name)
            case ast.Call(func=called) if (key := self.context_key(node)) is None:
                made = self.value(called)
                if type(made) is FunctionType and made.__name__ == "get_current_context":
                    return Context()
                return Instance(made) if is_class(made) else None
            case ast.Call() | ast.Subscript():
                return Context(key) if (key := self.context_key(node)) else None
        return None

    def context_key(self, node: ast.AST) -> str | None:
        """The key, if this is `context["key"]` or `context.get("key")`."""
        match node:
            case (
                ast.Subscript(value=owner, slice=ast.Constant(value=str(key)), ctx=ast.Load())
                | ast.Call(func=ast.Attribute(value=owner, attr="get"), args=[ast.Constant(value=str(key)), *_])
            ) if is_context(self.value(owner)):
                return key
        return None

    def attribute(self, owner: Any, name: str) -> Any:
        kind = type(owner)  # a lazy proxy would run the user's code to answer `isinstance`
        if owner is None or kind in (Context, Method):
            return None
        if kind is Instance:
            found = self.attribute(owner.kind, name)
            is_plain = type(found) is Written or type(_static(owner.kind, name)) is FunctionType
            return Method(found, owner) if is_plain else found
        if kind is Written:
            defined = (each for each in owner.node.body if isinstance(each, ast.FunctionDef)) if is_class(owner) else ()
            return next((Written(each, owner.scope) for each in defined if each.name == name), None)
        if kind is ModuleSpec:
            scope = module_scope(owner, self.root)
            is_package = owner.submodule_search_locations is not None
            found = scope.lookup(name) if scope else None
            return self._module(f"{owner.name}.{name}") if found is None and is_package else found
        if issubclass(kind, ModuleType):
            with suppress(Exception):
                return getattr(owner, name) if owner.__name__.split(".")[0] == "airflow" else vars(owner)[name]
            return self._module(f"{owner.__name__}.{name}") if "__path__" in vars(owner) else None
        found = _static(owner, name)
        if type(found) is classmethod:
            return Method(found.__func__, owner if is_class(owner) else kind)
        if type(found) is staticmethod:
            return found.__func__
        if type(found) is MemberDescriptorType and not is_class(owner):
            return getattr(owner, name, None)
        return Method(found, owner) if type(found) is FunctionType and found is _static(kind, name) else found


def module_scope(spec: ModuleSpec, root: str) -> Scope | None:
    """For a module of the project that has not been run."""
    return _module_scope(str(spec.origin), spec.parent, root)


@cache
def _module_scope(path: str, package: str, root: str) -> Scope | None:
    tree = tree_of(path) if path.startswith(root) and path.endswith(".py") else None
    return Scope(tree, path, root, {"__package__": package}, {}) if tree and tree.body else None


@cache
def bindings_in(scope: Function | ast.Module) -> dict[str, list[ast.AST]]:
    """Each local name, with the nodes that give it a value."""
    found: dict[str, list[ast.AST]] = {}
    for parameter in () if isinstance(scope, ast.Module) else ast.iter_child_nodes(scope.args):
        if isinstance(parameter, ast.arg):
            found[parameter.arg] = [parameter]
    assigned: dict[ast.AST, ast.AST] = {}
    for node, _ in steps(scope):
        if isinstance(node, ast.Assign):
            assigned |= dict.fromkeys(node.targets, node)
        elif isinstance(node, ast.AnnAssign):
            assigned[node.target] = node
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found.setdefault(node.id, []).append(assigned.get(node, node))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                found.setdefault(local_name(alias), []).append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.ExceptHandler) and node.name:
            found.setdefault(node.name, []).append(node)
    return found


def is_context(value: Any) -> bool:
    return type(value) is Context and value.key is None


def is_class(value: Any) -> bool:
    return issubclass(type(value), type) or (type(value) is Written and isinstance(value.node, ast.ClassDef))


def _static(owner: Any, name: str) -> Any:
    return inspect.getattr_static(owner, name, None)
