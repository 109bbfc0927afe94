"""Any value as text that can be compared line by line."""

import hashlib
import inspect
import json
import logging
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import jinja2

from ..code.values import Instance
from ..names import CLOSE
from ..templates.placeholders import Placeholder
from ..templates.rendering import comes_from_a_run, placeholder_for

OWNERS_OF_METHODS = (str, dict, list, set, re.Pattern)  # a method of one, such as `SQL.format`, stands for its owner
_DEEPEST = 30
_LONGEST_ROW = 60


def as_text(value: Any) -> str:
    """Of what `plain` gave. A text inside a structure keeps its lines."""
    if isinstance(value, str):
        return value
    if len(row := json.dumps(value, sort_keys=True, ensure_ascii=False)) <= _LONGEST_ROW and "\\n" not in row:
        return row
    return json.dumps(value, sort_keys=True, ensure_ascii=False, indent=2).replace("\\n", "\n")


def with_texts_apart(name: str, value: Any) -> list[tuple[str, Any]]:
    """Each query or script inside a structure under its own path, so that it reads as it was written."""
    apart: list[tuple[str, Any]] = []

    def rest(path: str, item: Any) -> Any:
        if isinstance(item, dict):
            return {key: rest(f"{path}.{key}", each) for key, each in item.items()}
        if isinstance(item, list):
            return [rest(f"{path}[{index}]", each) for index, each in enumerate(item)]
        if isinstance(item, str) and "\n" in item.strip() and path != name:
            apart.append((path, item))
            return "<text>"
        return item

    return [(name, rest(name, value)), *apart]


def plain(value: Any, functions: list[Any], within: tuple[int, ...] = ()) -> Any:
    """As JSON. The name of a function or a class says nothing of what it does, so it is added to `functions`."""
    if isinstance(value, Enum):
        value = value.value
    if value is None or isinstance(value, str | bool | int | float):
        return value
    if id(value) in within or len(within) > _DEEPEST:
        return "..."
    inner = partial(plain, functions=functions, within=(*within, id(value)))
    if isinstance(value, jinja2.Undefined | logging.Logger):
        return f"<{type(value).__name__}>"
    if isinstance(value, Placeholder) or comes_from_a_run(value):
        functions += value.callables if type(value).__name__ == "MapXComArg" else ()
        return re.sub(r"\(context=.*", CLOSE, str(placeholder_for(value)))  # Airflow took it for a function
    kinds = {kind.__name__ for kind in type(value).__mro__}
    if "ParamsDict" in kinds:
        return {name: inner(value.get_param(name)) for name in value}
    if "Param" in kinds:
        name = "password" if value.schema.get("format") == "password" else "default"  # which has it hidden
        return {name: inner(value.value), **inner(value.schema)} if value.schema else inner(value.value)
    if isinstance(value, Mapping):
        functions += [value.default_factory] if isinstance(value, defaultdict) else []
        return {as_text(inner(key)): inner(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(inner, value), key=as_text)
    if isinstance(value, list | tuple):
        return list(map(inner, value))
    if isinstance(value, timedelta):
        return str(timedelta(seconds=value.total_seconds()))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, partial):
        return [inner(value.func), inner(value.args), inner(value.keywords)]
    if isinstance(value, FunctionType | MethodType):
        functions.append(value)
        is_installed = "-packages/" in getattr(getattr(inspect.unwrap(value), "__code__", None), "co_filename", "")
        return f"<function {value.__name__}>" if is_installed else "<function>"
    if isinstance(value, BuiltinMethodType) and isinstance(value.__self__, OWNERS_OF_METHODS):
        return {value.__name__: inner(value.__self__)}
    if isinstance(value, re.Pattern):  # whose own text is cut short
        return {"pattern": inner(value.pattern), "flags": value.flags}
    if isinstance(value, jinja2.Template):  # which keeps no source, and shows its address
        return {"Template": compiled(value.root_render_func.__code__)}
    if isinstance(value, type | ModuleType):
        functions += [value] if isinstance(value, type) else []
        return value.__name__.rpartition(".")[2]
    if kinds & {"Dataset", "Asset"}:
        return f"asset {value.uri}"
    if kinds & {"DAG", "AbstractOperator", "TaskGroup", "ArgNotSet"}:
        return f"<{vars(value).get('task_id') or 'not set'}>"
    if isinstance(value, PurePath | tzinfo | bytes) or "ObjectStoragePath" in kinds:
        return str(getattr(value, "key", value))
    if (
        not is_outside_venv(type(value))
        and type(wrapped := inspect.getattr_static(value, "__wrapped__", None)) is FunctionType
    ):
        return inner(wrapped)  # as under `functools.cache`
    functions.append(Instance(type(value)))
    return _object(value, inner)


def compiled(code: Any) -> str:
    """For code whose text cannot be found, such as one of two lambdas on a line."""
    constants = [compiled(each) if hasattr(each, "co_code") else each for each in code.co_consts]
    return f"names {code.co_names}, constants {constants}, steps {hashlib.sha256(code.co_code).hexdigest()[:8]}"


def is_outside_venv(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return file is not None and not file.startswith((sys.prefix, sys.base_prefix))


def _object(value: Any, inner: Any) -> Any:
    """The project's objects by their state. A library's may hold locks and caches, so it speaks for itself."""
    kind = type(value)
    own = is_outside_venv(kind)
    speaks = any({"__repr__", "__str__"} & vars(base).keys() for base in kind.__mro__[:-1])
    if speaks and not (own or hasattr(kind, "template_fields") or hasattr(kind, "to_dict")):
        return str(value)
    slots = (name for base in kind.__mro__ for name in vars(base).get("__slots__", ()) if not name.startswith("__"))
    state = {**getattr(value, "__dict__", {}), **{name: getattr(value, name, None) for name in slots}}
    if not own and hasattr(kind, "openapi_types"):  # Kubernetes' models
        state = {name: getattr(value, name) for name in value.openapi_types}
    shown = {name: item for name, item in state.items() if item is not None and (own or name[0] != "_")}
    return {kind.__name__: inner(shown)} if shown or not speaks else str(value)
