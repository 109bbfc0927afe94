"""The project's functions that a task calls, found by following names from its callable, methods and callbacks."""

import ast
import inspect
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.machinery import ModuleSpec
from types import FunctionType, MethodType
from typing import Any

from ..subject import is_mapped
from .flow import Function, Runs, may_skip, node_of, steps
from .modules import Missing, find_module, is_own
from .values import Context, Instance, Method, Scope, Written, is_class, is_context, module_scope

_METHODS = ("render_template_fields", "pre_execute", "execute", "poke", "choose_branch", "post_execute")
_HOOKS = ("_pre_execute_hook", "_post_execute_hook", "execution_date_fn")
_CALLBACKS = tuple(f"on_{event}_callback" for event in ("execute", "success", "failure", "retry", "skipped"))


@dataclass(frozen=True)
class Entry:
    """Something that Airflow calls."""

    role: str  # the attribute or method that holds it
    called: Any

    @property
    def is_callback(self) -> bool:
        return self.role in _CALLBACKS


@dataclass(frozen=True)
class Reached:
    """A function of the project, or the top level of a module that one imports."""

    scope: Scope
    runs: Runs

    def steps(self) -> Iterator[tuple[ast.AST, Runs]]:
        """The project's own code may skip the task, and its context managers may swallow a failure."""
        least, managed = self.runs, set[ast.AST]()
        for node, runs in steps(self.scope.node):
            yield node, max(runs, least, Runs.USUALLY if node in managed else Runs.ALWAYS)
            if isinstance(node, ast.With) and any(self._may_swallow(item.context_expr) for item in node.items):
                managed.update(each for statement in node.body for each in ast.walk(statement))
            elif least == Runs.ALWAYS and isinstance(node, ast.Call):
                function = self._own(self.scope.value(node.func))
                least = Runs.USUALLY if function and may_skip(function) else least

    def _may_swallow(self, manager: ast.expr) -> bool:
        value = self.scope.value(manager)
        ways: type[ast.AST]
        if type(value) is Instance:
            function, ways = self._own(self.scope.attribute(value, "__exit__")), ast.Return
        else:
            function, ways = self._own(self.scope.value(getattr(manager, "func", manager))), ast.ExceptHandler
        return function is not None and any(isinstance(node, ways) for node, _ in steps(function))

    def _own(self, called: Any) -> Function | None:
        """Its text, if it is a function of the project."""
        called = called.function if type(called) is Method else called
        if type(called) is Written:
            return called.node if isinstance(called.node, Function) else None
        called = inspect.unwrap(called) if type(called) is FunctionType else None
        return node_of(called) if type(called) is FunctionType and is_own(called, self.scope.root) else None


def operator_class(task: Any) -> type:
    return task.operator_class if is_mapped(task) else type(task)


def bases_of(task: Any) -> set[str]:
    """By name, since Airflow's operators move between modules."""
    return {base.__name__ for base in operator_class(task).__mro__}


def field(task: Any, name: str, default: Any = None) -> Any:
    """Also of a mapped task, as far as all its instances share it."""
    return getattr(task, "partial_kwargs", {}).get(name, getattr(task, name, default))


def entries(holder: Any) -> Iterator[Entry]:
    """Of a task or a DAG."""
    if (function := field(holder, "python_callable")) is not None:
        yield Entry("python_callable", function)
    kind = operator_class(holder)
    for name in _METHODS:
        if type(method := inspect.getattr_static(kind, name, None)) is FunctionType:
            yield Entry(name, Method(method, Instance(kind)))
    for name in (*_HOOKS, *_CALLBACKS):
        given = field(holder, name)
        yield from (Entry(name, each) for each in (given if isinstance(given, list | tuple) else [given]) if each)


def reached_from(entry: Entry, root: str, passed: Sequence[str] = ()) -> list[Reached]:
    """`passed` names the arguments that come from the task's own `op_kwargs`, and not from the context."""
    walk = _Walk(root)
    if entry.role in ("python_callable", "execution_date_fn"):
        named = {name: Context(name) for name in ("ti", "task_instance", "dag_run", "dag") if name not in passed}
        walk.call(entry.called, [], named, Context(), Runs.ALWAYS, is_entry=True)
    else:
        walk.call(entry.called, [Context()], {}, None, Runs.ALWAYS, is_entry=True)
    for each in walk.reached:  # which grows
        walk.follow(each)
    return walk.reached


def opens_a_session(function: Any) -> bool:
    """Whether it is wrapped in Airflow's `provide_session`, or is its `create_session`."""
    if type(function) is Method:
        function = function.function
    if type(function) is Written:
        return any(ast.unparse(d).endswith("provide_session") for d in getattr(function.node, "decorator_list", ()))
    if type(function) is not FunctionType:
        return False
    if function.__module__ == "airflow.utils.session" and function.__name__.startswith("create_session"):
        return True
    file, inner = function.__code__.co_filename, getattr(function, "__wrapped__", None)
    if inner is None or "/site-packages/airflow/" not in file:  # Airflow wraps each `execute` in one of its own
        return False
    return file.endswith("airflow/utils/session.py") or opens_a_session(inner)


class _Walk:
    def __init__(self, root: str) -> None:
        self.reached: list[Reached] = []
        self._root = root
        self._surest: dict[object, Runs] = {}

    def follow(self, reached: Reached) -> None:
        scope, called = reached.scope, set()
        for node, runs in reached.steps():
            if isinstance(node, ast.Call):
                called.add(node.func)
                named = {each.arg: scope.value(each.value) for each in node.keywords if each.arg}
                spread = (scope.value(each.value) for each in node.keywords if not each.arg)
                is_spread = any(isinstance(each, ast.Starred) for each in node.args)
                args = [] if is_spread else [scope.value(each) for each in node.args]
                self.call(scope.value(node.func), args, named, next(filter(is_context, spread), None), runs)
            elif isinstance(node, ast.Import | ast.ImportFrom):
                for name in imported_modules(node, scope):
                    self._import(name, runs)
            elif isinstance(node, ast.Name | ast.Attribute | ast.Lambda) and node not in called:
                # It is handed to something else, which may call it and may catch what it raises.
                value = scope.value(node) if not isinstance(getattr(node, "ctx", None), ast.Store) else None
                if type(value) in (FunctionType, Written, Method) and not is_class(value):
                    self.call(value, [], {}, None, max(runs, Runs.CAUGHT))

    def _import(self, name: str, runs: Runs) -> None:
        with suppress(Missing):
            spec = find_module(name, self._root)
            if isinstance(spec, ModuleSpec) and (scope := module_scope(spec, self._root)):
                self._add(scope.node, scope, runs)

    def call(
        self, called: Any, args: list[Any], named: dict[str, Any], spread: Any, runs: Runs, *, is_entry: bool = False
    ) -> None:
        def instead(other: Any, *first: Any, runs: Runs = runs) -> None:
            self.call(other, [*first, *args], named, spread, runs, is_entry=is_entry)

        kind = type(called)
        if called is None:
            return
        if kind is Method:
            instead(called.function, called.of)
        elif kind is MethodType:
            instead(called.__func__, called.__self__)
        elif kind is partial:
            named = {**named, **dict.fromkeys(called.keywords)}
            instead(called.func, *[None] * len(called.args))
        elif kind is Written and not is_class(called):
            decorators = [ast.unparse(each) for each in getattr(called.node, "decorator_list", ())]
            given = _given(called.node, args[1:] if "staticmethod" in decorators else args, named, spread)
            scope = Scope(called.node, called.scope.file, self._root, given, called.scope)
            is_plain = all(each.endswith(("method", "provide_session")) for each in decorators)
            self._enter(scope, given, runs if is_plain else max(runs, Runs.CAUGHT), is_entry)
        elif kind is Written:
            methods = (each for each in called.node.body if getattr(each, "name", "") == "__init__")
            for method in methods:
                instead(Written(method, called.scope), Instance(called))
        elif kind is FunctionType and is_own(called, self._root):
            if node := node_of(called):
                given, outer = _given(node, args, named, spread), ChainMap(closure_of(called), called.__globals__)
                self._enter(Scope(node, called.__code__.co_filename, self._root, given, outer), given, runs, is_entry)
        elif is_class(called):
            instead(inspect.getattr_static(called, "__init__", None), Instance(called))
        elif type(inner := inspect.getattr_static(called, "__wrapped__", None)) is FunctionType:
            # Airflow's own decorators pass a failure on. Another library's may not.
            is_airflows = kind is FunctionType and "/airflow/" in called.__code__.co_filename
            instead(inner, runs=runs if is_airflows else max(runs, Runs.USUALLY))
        else:
            for name in ("notify", "__call__"):
                if type(method := inspect.getattr_static(kind, name, None)) is FunctionType:
                    instead(method, called)

    def _enter(self, scope: Scope, given: dict[str, Any], runs: Runs, is_entry: bool) -> None:
        is_lazy = isinstance(scope.node, ast.AsyncFunctionDef) or any(
            isinstance(node, ast.Yield | ast.YieldFrom) for node, _ in steps(scope.node)
        )
        contexts = frozenset((name, value) for name, value in given.items() if type(value) is Context)
        self._add((scope.node, contexts), scope, max(runs, Runs.USUALLY) if is_lazy and not is_entry else runs)

    def _add(self, key: object, scope: Scope, runs: Runs) -> None:
        if key not in self._surest or runs < self._surest[key]:
            self._surest[key] = runs
            self.reached.append(Reached(scope, runs))


def imported_modules(statement: ast.Import | ast.ImportFrom, scope: Scope) -> Iterator[str]:
    """Each that it may load, packages first. For `from a import b` that is `a.b` too."""
    prefix = f"{scope.source_of(statement)}." if isinstance(statement, ast.ImportFrom) else ""
    for alias in statement.names if prefix != "." else ():
        parts = (prefix + alias.name).removesuffix(".*").split(".")
        yield from (".".join(parts[: length + 1]) for length in range(len(parts)))


def _given(node: Function, args: list[Any], named: dict[str, Any], spread: Any) -> dict[str, Any]:
    positional = [each.arg for each in (*node.args.posonlyargs, *node.args.args)]
    given = {name: named.get(name) for name in (*positional, *(each.arg for each in node.args.kwonlyargs))}
    given |= zip(positional, args, strict=False)
    return given | ({node.args.kwarg.arg: spread} if node.args.kwarg else {})


def closure_of(function: FunctionType) -> dict[str, Any]:
    found = dict.fromkeys(function.__code__.co_freevars)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not set yet
            found[name] = cell.cell_contents
    return found
