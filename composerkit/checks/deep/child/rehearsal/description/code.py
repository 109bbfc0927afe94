"""The project's code that a task may run, with the constants that it reads."""

import ast
import copy
import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterator, Mapping
from functools import cache, partial
from types import FunctionType, MethodType
from typing import Any

from ...reads.unseen import untraced
from ..code.calls import Entry, closure_of, reached_from
from ..code.flow import node_of, tree_of
from ..code.modules import is_own
from ..code.values import Instance, Method, Scope
from .shape import Bare, Found, Shape
from .steady import steady
from .values import compiled, is_outside_venv, plain

_known: dict[object, tuple[object, tuple[dict[str, str], str]]] = {}
_NO_NAMES = ast.Module([], [])
_NO_DATA = ast.FunctionDef | ast.AsyncFunctionDef | ast.Expr | ast.Pass
_NEVER_IN_A_TASK = {"__init__", "__new__", "__post_init__", "__attrs_post_init__", "__init_subclass__"}


@untraced()
def code_of(entry: Entry, root: str) -> tuple[dict[str, str], str]:
    """The texts by name, and a digest that comments, annotations, and the names and places of things leave as it is.

    An entry may also hold a class, or an `Instance` of one.
    """
    called = entry.called
    key = entry.role, type(called), id(called.kind if type(called) is Instance else called)
    if key not in _known:
        _known[key] = called, _Reading(root).of(entry)
    return _known[key][1]


class _Reading:
    def __init__(self, root: str) -> None:
        self._root, self._found = root, Found()
        self._texts: dict[str, str] = {}
        self._shapes: list[str] = []
        self._seen: dict[int, object] = {}
        self._classes: set[type] = set()

    def of(self, entry: Entry) -> tuple[dict[str, str], str]:
        found = self._found
        found.takes_any_method = entry.role not in ("operator", "python_callable")  # others have the object
        self._follow(entry)
        while waiting := [each for each in (*self._methods(), *found.called) if _identity(each) not in self._seen]:
            for each in waiting:
                self._follow(Entry("argument", each))
        digest = hashlib.sha256(steady(ascii(self._shapes), self._root).encode()).hexdigest()[:16]
        return self._texts, digest if self._shapes else ""

    def _follow(self, entry: Entry) -> None:
        called, found = entry.called, self._found
        if _identity(called) in self._seen:
            return
        self._seen[_identity(called)] = called
        if isinstance(kind := called.kind if type(called) is Instance else called, type):
            found.classes.setdefault(kind)
            self._read_class(kind, is_named=type(called) is not Instance)
        reached = [each.scope for each in reached_from(entry, self._root)]
        function = _function_of(called)
        is_ours = function is not None and is_own(function, self._root)
        if function and not is_ours:
            found.called += _held_by(function)
        new: dict[Any, Scope] = {scope.node: scope for scope in reached if scope.node not in found.nodes}
        if function and is_ours and (node := node_of(function)) is None:
            self._add(function.__name__, compiled(function.__code__), compiled(function.__code__))
            found.called += [function.__globals__.get(name) for name in function.__code__.co_names]
        elif function and is_ours and reached and found.functions.setdefault(node, function) is not function:
            new = {node: reached[0]} | new  # the same text, with another closure
            found.functions[node] = function
        found.nodes += [node for node in new if node not in found.nodes]
        for scope in new.values():
            self._read(scope)

    def _read(self, scope: Scope) -> None:
        node, found = scope.node, self._found
        bare = pickle.loads(_bare(node))
        if function := found.functions.get(node):  # as they were when it was defined, as in a loop
            fixed = partial(_fixed, called=found.called)
            bare.args.defaults = list(map(fixed, bare.args.defaults, function.__defaults__ or ()))
            bare.args.kw_defaults = [
                written and fixed(written, (function.__kwdefaults__ or {}).get(each.arg))
                for each, written in zip(bare.args.kwonlyargs, bare.args.kw_defaults, strict=True)
            ]
        name = (
            scope.file.removeprefix(self._root) if isinstance(node, ast.Module) else getattr(node, "name", "<lambda>")
        )
        self._note(name, bare, scope)

    def _read_class(self, kind: type, *, is_named: bool) -> None:
        """Its bases, fields and members. Those of an operator are among its arguments."""
        if any(base.__name__ == "BaseOperator" for base in kind.__mro__):
            return
        for base in kind.__mro__:
            if not is_own(base, self._root):
                continue
            module = sys.modules[base.__module__]
            file = module.__file__ or ""
            if is_named and "__post_init__" in vars(base):  # which a generated constructor calls
                self._found.called.append(vars(base)["__post_init__"])
            if base not in self._classes:
                self._classes.add(base)
                for node in _without_methods(file).get(base.__name__, ()):
                    scope = Scope(_NO_NAMES, file, self._root, {}, vars(module))
                    self._note(f"class {base.__name__}", copy.deepcopy(node), scope)

    def _note(self, name: str, bare: ast.AST, scope: Scope) -> None:
        found = self._found
        text, shape = ast.unparse(bare), Shape(scope, found)
        digested = ast.unparse(shape.visit(bare))
        self._add(name, "\n".join([*(f"{key} = {value}" for key, value in shape.constants.items()), text]), digested)

    def _add(self, name: str, text: str, shape: str) -> None:
        self._texts[name] = f"{self._texts[name]}\n{text}" if name in self._texts else text
        self._shapes.append(shape)

    def _methods(self) -> Iterator[Method]:
        """No name leads to a method that a library calls, or that is called on a result. So its own name decides."""
        found = self._found
        for kind in list(found.classes):
            found.called += (
                type.__subclasses__(kind) if "__subclasses__" in found.names and is_outside_venv(kind) else ()
            )
            for name, function, overrides in _members(kind, self._root):
                is_wanted = overrides or found.takes_any_method or name in found.names or name.startswith("__")
                if is_wanted and node_of(function) not in found.nodes:
                    yield Method(function, Instance(kind))


@cache
def _bare(node: ast.AST) -> bytes:
    """Each task that reaches a function needs a copy of it, and a pickle is the quickest to copy."""
    return pickle.dumps(Bare().visit(copy.deepcopy(node)))


@cache
def _members(kind: type, root: str) -> list[tuple[str, FunctionType, bool]]:
    """The project's own functions in a class, each with whether it takes the place of a library's."""
    own, theirs = [], set()
    for name, member in (item for base in kind.__mro__ for item in sorted(vars(base).items())):
        inner = (inspect.getattr_static(member, part, None) for part in ("func", "__wrapped__"))
        function = member.fget if isinstance(member, property) else member
        function = member.__func__ if isinstance(member, staticmethod | classmethod) else function
        functions = (each for each in (function, *inner) if type(each) is FunctionType)
        if function := next((each for each in functions if is_own(each, root)), None):
            own.append((name, function))
        else:
            theirs.add(name)
    return [(name, function, name in theirs) for name, function in own if name not in _NEVER_IN_A_TASK]


@cache
def _without_methods(file: str) -> dict[str, list[ast.ClassDef]]:
    """By name, those classes of a file that have more than methods."""
    found: dict[str, list[ast.ClassDef]] = {}
    for node in ast.walk(tree) if (tree := tree_of(file)) else ():
        if isinstance(node, ast.ClassDef):
            bare = copy.copy(node)
            bare.body = [each for each in node.body if not isinstance(each, _NO_DATA)]
            if bare.body or bare.bases or bare.decorator_list:
                found.setdefault(node.name, []).append(bare)
    return found


def _held_by(function: FunctionType) -> list[Any]:
    """What a library's function may call for the project, as those of `singledispatch` and `run_if` do."""
    registry = vars(function).get("registry")
    held = [*closure_of(function).values(), *(registry.values() if isinstance(registry, Mapping) else ())]
    held += [each for several in held if type(several) in (list, tuple) for each in several]
    return [each for each in held if type(each) is FunctionType]


def _identity(called: Any) -> int:
    return id(called.function if type(called) is Method else called.kind if type(called) is Instance else called)


def _function_of(called: Any) -> FunctionType | None:
    function = called.function if type(called) is Method else called.__func__ if type(called) is MethodType else called
    return function if type(function) is FunctionType else None


def _fixed(written: ast.expr, value: Any, called: list[Any]) -> ast.expr:
    return written if isinstance(written, ast.Constant) else ast.Constant(plain(value, called))
