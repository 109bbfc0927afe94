"""Imports that a task makes as it runs, and that its environment cannot satisfy."""

import ast
import builtins
import dis
import importlib
import sys
import zipfile
from collections.abc import Iterator
from functools import cache
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

from ...versions import IS_AIRFLOW_3
from ..subject import Fault, is_mapped
from .calls import bases_of, field, operator_class
from .flow import Function, Runs, node_of, steps
from .modules import Missing, find_module
from .values import Scope, bindings_in, module_scope

# What the script that Airflow wraps around an isolated function defines, or installs.
_IN_THE_SCRIPT = {"sys", "types", "pickle", "dill", "cloudpickle", "virtualenv_string_args"}
_INSTALLED = {"dill", "cloudpickle", "pendulum", "lazy_object_proxy"}
_IN_A_NEW_ENVIRONMENT = {*_INSTALLED, "pip", "setuptools", "pkg_resources", "wheel"}


def as_import(node: ast.AST, scope: Scope) -> ast.Import | ast.ImportFrom | None:
    """Also for a call of `import_module` with a name that is written out."""
    match node:
        case ast.Import() | ast.ImportFrom():
            return node
        case ast.Call(func=called, args=[ast.Constant(value=str(name))], keywords=[]) if name[:1].isalpha():
            if scope.value(called) is importlib.import_module:
                return ast.copy_location(ast.Import([ast.alias(name)]), node)
    return None


def import_faults(statement: ast.Import | ast.ImportFrom, scope: Scope, runs: Runs) -> Iterator[Fault]:
    if runs > Runs.USUALLY:
        return
    severity = runs.severity
    place = scope.file, statement.lineno
    try:
        if isinstance(statement, ast.Import):
            for alias in statement.names:
                find_module(alias.name, scope.root)
        elif source := scope.source_of(statement):
            module = find_module(source, scope.root)
            for name in (alias.name for alias in statement.names if _lacks(module, source, alias.name, scope)):
                yield Fault("task-import", severity, f"The module `{source}` has no `{name}` to import.", place)
    except Missing as missing:
        name = str(missing)
        if _is_loaded_from_the_zip(name, scope.file):
            return
        is_airflows = name.startswith("airflow.") and not name.startswith("airflow.providers")
        hint = "It has moved or was removed." if is_airflows else "Add it to the requirements, or to the sources."
        message = f"It imports `{name}` as it runs, which this environment lacks. {hint}"
        yield Fault("task-import", severity, message, place, cause=name, missing_module=name)


def _is_loaded_from_the_zip(name: str, file: str) -> bool:
    """A zip file leaves `sys.path` once it is loaded, but a worker of Airflow 3 has by then imported its top level."""
    archive, is_zipped, _ = file.partition(".zip/")
    return IS_AIRFLOW_3 and bool(is_zipped) and zipfile.Path(f"{archive}.zip", f"{name}.py").exists()


def _lacks(module: ModuleType | ModuleSpec | None, source: str, name: str, scope: Scope) -> bool:
    """Raises Missing where the name could only be a module."""
    if module is None or name == "*":
        return False
    if isinstance(module, ModuleSpec):
        is_namespace, is_package = module.origin is None, module.submodule_search_locations is not None
        if not is_namespace:
            text = module_scope(module, scope.root)
            if not text or {name, "*", "__getattr__"} & bindings_in(text.node).keys() or _makes_names(text.node):
                return False
    elif hasattr(module, name):
        return False
    else:
        is_namespace, is_package = getattr(module, "__file__", None) is None, hasattr(module, "__path__")
    try:
        if is_package:
            find_module(f"{source}.{name}", scope.root)
    except Missing:
        if is_namespace:
            raise
        return True
    return not is_package


def _makes_names(module: ast.AST) -> bool:
    words = ("globals", "locals", "vars", "exec", "setattr")
    return any(isinstance(node, ast.Global) or getattr(node, "id", "") in words for node in ast.walk(module))


def isolated_faults(task: Any, function: Any, root: str) -> Iterator[Fault]:
    """Airflow copies the function's text, and nothing else of its file, into a script for another interpreter."""
    if not (hasattr(function, "__code__") and (node := node_of(function))):
        return
    file, code = function.__code__.co_filename, function.__code__
    outside = _globals_in(code) & function.__globals__.keys() | set(code.co_freevars)
    outside -= {code.co_name, "__file__", *bindings_in(node), *_IN_THE_SCRIPT, *dir(builtins)}
    if any(base.__module__.startswith("airflow.providers.") for base in operator_class(task).__mro__):
        outside.discard("os")  # which the standard provider's script imports too
    nested = [each for step, _ in steps(node) if isinstance(step, Function) for each in ast.walk(step)]
    for step, runs in [*steps(node), *((each, Runs.SOMETIMES) for each in nested)]:
        if isinstance(step, ast.Name) and step.id in outside and runs < Runs.CAUGHT:
            outside.remove(step.id)
            message = (
                f"`{code.co_name}` runs alone in another interpreter, where `{step.id}` is not defined. "
                "Import or define it inside the function, or pass it as an argument."
            )
            yield Fault("task-import", runs.severity, message, (file, step.lineno))
    # What a requirement brings with it, or what another interpreter has, cannot be told from here.
    is_new = "PythonVirtualenvOperator" in bases_of(task)
    if not is_new or is_mapped(task) or field(task, "env_vars") or field(task, "python_version"):
        return
    if set(field(task, "requirements") or ()) - _INSTALLED or changes_the_path(node):
        return
    for step, runs in steps(node):
        if isinstance(step, ast.Import | ast.ImportFrom) and runs == Runs.ALWAYS:
            names = [step.module or ""] if isinstance(step, ast.ImportFrom) else [each.name for each in step.names]
            for name in {each.partition(".")[0] for each in names} - sys.stdlib_module_names - _IN_A_NEW_ENVIRONMENT:
                if name and not _is_shared(name, root, with_site=field(task, "system_site_packages")):
                    message = f"It imports `{name}`, which its virtual environment lacks. Add it to `requirements=`."
                    missing = name if field(task, "system_site_packages") else None
                    yield Fault("task-import", "error", message, (file, step.lineno), missing_module=missing)


def _globals_in(code: CodeType) -> set[str]:
    """With those of its comprehensions and inner functions."""
    own = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    return own.union(*(_globals_in(each) for each in code.co_consts if isinstance(each, CodeType)))


def _is_shared(name: str, root: str, *, with_site: bool) -> bool:
    try:
        found = find_module(name, root)
    except Missing:
        return False
    return with_site or found is None or root in repr(found)


@cache
def changes_the_path(node: ast.AST) -> bool:
    """Then it may find modules that are not there now."""
    for each in ast.walk(node):
        match each:
            case ast.Attribute(value=ast.Name(id="sys"), attr="path" | "modules") | ast.Attribute(attr="addsitedir"):
                return True
            case ast.Constant(value=str(text)) if text == "pip" or "pip install" in text:
                return True
    return False
