"""Whether a function can take the arguments that a call gives it."""

import ast
from inspect import Parameter, Signature, getattr_static, signature
from types import FunctionType
from typing import Any

from .flow import Function
from .modules import is_own
from .values import Method, Scope, Written


def refusal(function: Any, count: int, keywords: list[Any]) -> str | None:
    """Why it cannot take this many arguments by position, and these by name."""
    takes = function if isinstance(function, Signature) else signature(function, follow_wrapped=False)
    try:
        for bind in (takes.bind_partial, takes.bind):  # a misspelt name says more than the one that is then missing
            bind(*[None] * count, **dict.fromkeys(keywords))
    except TypeError as problem:
        return str(problem)
    return None


def keywords_of(call: ast.Call) -> list[str] | None:
    """None if the call unpacks something, since only a run knows its arguments then."""
    names = [each.arg for each in call.keywords if each.arg]
    unpacks = len(names) < len(call.keywords) or any(isinstance(each, ast.Starred) for each in call.args)
    return None if unpacks else names


def refusal_by_own_code(call: ast.Call, scope: Scope) -> str | None:
    """For a call of one of the project's functions, methods or classes."""
    called, count, keywords = scope.value(call.func), len(call.args), keywords_of(call)
    if called is None or keywords is None or _is_through_super(call):
        return None
    if type(called) is Method:
        called, count = called.function, count + 1
    elif type(called) is type and getattr_static(called, "__new__") is object.__new__:
        called, count = getattr_static(called, "__init__"), count + 1
    if type(called) is FunctionType and is_own(called, scope.root):
        return refusal(called, count, keywords)
    if type(called) is Written and isinstance(called.node, Function) and not getattr(called.node, "decorator_list", ()):
        return refusal(_as_written(called.node.args), count, keywords)
    return None


def _is_through_super(call: ast.Call) -> bool:
    """Which method that reaches depends on the instance's class."""
    match call.func:
        case ast.Attribute(value=ast.Call(func=ast.Name(id="super"))):
            return True
    return False


def _as_written(args: ast.arguments) -> Signature:
    def parameter(name: ast.arg, kind: Any, default: ast.expr | None = None) -> Parameter:
        return Parameter(name.arg, kind, default=default or Parameter.empty)

    kinds = [Parameter.POSITIONAL_ONLY] * len(args.posonlyargs) + [Parameter.POSITIONAL_OR_KEYWORD] * len(args.args)
    defaults = [*[None] * (len(kinds) - len(args.defaults)), *args.defaults]
    parameters = list(map(parameter, [*args.posonlyargs, *args.args], kinds, defaults))
    if args.vararg:
        parameters.append(parameter(args.vararg, Parameter.VAR_POSITIONAL))
    for name, default in zip(args.kwonlyargs, args.kw_defaults, strict=True):
        parameters.append(parameter(name, Parameter.KEYWORD_ONLY, default))
    if args.kwarg:
        parameters.append(parameter(args.kwarg, Parameter.VAR_KEYWORD))
    return Signature(parameters)
