"""Values that only a run can know, and a Jinja environment in which whatever is made from one is another."""

import inspect
import operator
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce, wraps
from types import FrameType, FunctionType
from typing import Any

from jinja2 import Undefined, nodes
from jinja2.runtime import LoopContext, Macro
from jinja2.utils import Namespace, missing
from jinja2.visitor import NodeTransformer

from ..code.signatures import refusal
from ..names import CLOSE, OPEN, UNSET
from .fence import Outside, fenced

_COLLECTING = {"append", "add", "insert", "setdefault", "update", "extend"}
_NEVER_THE_SAME = {"now", "utcnow", "today", "time", "time_ns", "random", "uuid1", "uuid4"}
_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "**": operator.pow, "eq": operator.eq, "ne": operator.ne, "lt": operator.lt,
    "lteq": operator.le, "gt": operator.gt, "gteq": operator.ge,
    "in": lambda item, group: item in group, "notin": lambda item, group: item not in group,
    "slice": lambda items, *bounds: items[slice(*bounds)],
}  # fmt: skip


class Path:
    """One way through a template's conditions on placeholders."""

    def __init__(self, given: dict[str, bool] | None = None, *, otherwise: bool = True) -> None:
        self.choices, self._otherwise = dict(given or {}), otherwise

    def choose(self, condition: str) -> bool:
        return self.choices.setdefault(condition, self._otherwise)


class Placeholder:
    path = Path()  # the one being rendered

    def __init__(self, name: str) -> None:
        self.name = name[:200]

    def __repr__(self) -> str:
        return f"{OPEN}{self.name}{CLOSE}"

    def __bool__(self) -> bool:
        return Placeholder.path.choose(self.name)

    def __iter__(self) -> Iterator["Placeholder"]:
        return iter([Placeholder(f"{self.name}[]")] if self else [])

    def __neg__(self) -> "Placeholder":
        return Placeholder(f"-{self.name}")

    def __call__(self, *args: Any, **options: Any) -> "Placeholder":
        return _made_by(self.name, args, options)

    def part(self, key: Any) -> Any:
        return Placeholder(f"{self.name}.{key}")


@dataclass(frozen=True)
class Pull:
    """A template's call of `xcom_pull`."""

    task_ids: Any
    dag_id: Any
    lines: list[tuple[str, int]]


def template_lines(frames: Iterable[tuple[FrameType, int]]) -> list[tuple[str, int]]:
    """Outermost first: of each template among the frames, and of the code that they call."""
    places = []
    for frame, number in frames:
        if template := frame.f_globals.get("__jinja_template__"):
            places.append((template.filename or "", template.get_corresponding_lineno(number)))
        elif places:
            places.append((frame.f_code.co_filename, number))
    return places


class DetachedInstanceError(Exception):
    """As SQLAlchemy calls it."""


class Instance(Placeholder):
    """Of one of Airflow's classes, so that it has no attribute that the real one lacks."""

    def __init__(self, name: str, kind: type, known: dict[str, Any]) -> None:
        super().__init__(name)
        self._kind, self._known = kind, known
        self.pulls: list[Pull] = []

    def __bool__(self) -> bool:
        return True

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_") or (found := self.part(key)) is missing:
            raise AttributeError(key)
        return found

    def part(self, key: Any) -> Any:
        if isinstance(self._known.get(key), DetachedInstanceError):
            raise self._known[key].with_traceback(None)
        if key in self._known:
            return self._known[key]
        if key not in self.attributes():
            return missing
        method, result = inspect.getattr_static(self._kind, key, None), super().part(key)
        if not isinstance(method, FunctionType):
            return result

        def call(*args: Any, **options: Any) -> Any:
            _require_it_takes(inspect.unwrap(method), (self, *args), options)
            if key == "xcom_pull":
                self._note_pull(*args, **options)
            return result(*args, **options)

        return _Method(result.name, call)

    def _note_pull(self, task_ids: Any = None, dag_id: Any = None, *_: Any, **__: Any) -> None:
        str(task_ids)  # raises for an id without its quotes, as Airflow's look at it does
        if not is_unknown(dag_id):
            frames = reversed(list(traceback.walk_stack(inspect.currentframe())))
            self.pulls.append(Pull(task_ids, dag_id, template_lines(frames)))

    def attributes(self) -> set[str]:
        return {*dir(self._kind), *getattr(self._kind, "model_fields", ()), *self._known}


class _Method(Placeholder):
    def __init__(self, name: str, call: Callable[..., Any]) -> None:
        super().__init__(name)
        self._call = call

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._call(*args, **options)


class _UnknownModule:
    """A template file whose name only a run knows. It includes nothing, and may export anything."""

    _body_stream = ()

    def __getattr__(self, name: str) -> Placeholder:
        return Placeholder(name)


def is_unknown(value: Any, depth: int = 6) -> bool:
    """Also for a text or a collection that holds a placeholder."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple | set):
        return depth > 0 and any(is_unknown(item, depth - 1) for item in value)
    return isinstance(value, Placeholder) or (isinstance(value, str) and (OPEN in value or UNSET in value))


def _made_by(name: str, args: Any, options: dict[str, Any]) -> Placeholder:
    def shown(value: Any) -> str:
        if isinstance(value, Placeholder):
            return value.name
        return "..." if " at 0x" in (text := repr(value)) or text.startswith("<Context") else text

    return Placeholder(f"{name}({', '.join([*map(shown, args), *(f'{k}={shown(v)}' for k, v in options.items())])})")


def _require_it_takes(function: Any, args: Any, options: dict[str, Any]) -> None:
    """A call that is left out must still be one that the function takes."""
    is_plain = isinstance(function, FunctionType) and not hasattr(function, "jinja_pass_arg")
    if is_plain and (why := refusal(function, len(args), list(options))):
        raise TypeError(f"{function.__name__}(): {why}")


def _apply(function: Any, call: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    """`call` is how Jinja would call `function`."""
    if isinstance(function, Placeholder | Macro | LoopContext | Undefined) or function in (Namespace, dict):
        return call(*args, **options)
    name = getattr(function, "__name__", "call")
    given = {key: value for key, value in options.items() if key not in ("_loop_vars", "_block_vars")}
    values = [*args, *given.values()]
    keeps_it = name in _COLLECTING and isinstance(getattr(function, "__self__", None), list | dict | set)
    if keeps_it and name in ("update", "extend") and args and isinstance(args[0], Placeholder):
        return _filled(function.__self__, args[0])
    if is_unknown(values) and not keeps_it and not any(isinstance(value, Undefined) for value in values):
        _require_it_takes(function, args, given)
        return _made_by(name, args, given)
    try:
        with fenced(function):
            result = call(*args, **options)
    except Outside:
        return _made_by(name, args, given)
    return _made_by(name, args, given) if name in _NEVER_THE_SAME else result


def _filled(collection: Any, source: Placeholder) -> None:
    if isinstance(collection, dict):
        collection[source] = source
    else:
        (collection.add if isinstance(collection, set) else collection.append)(source)


def _operate(left: Any, symbol: str, *others: Any) -> Any:
    values = (left, *others)
    joins = symbol == "+" and all(isinstance(value, list | str) for value in values)
    if is_unknown(values) and not joins and not any(isinstance(value, Undefined) for value in values):
        return _made_by(symbol, values, {})
    return _OPERATORS[symbol](*values)


def _unpacked(value: Any, count: int) -> Any:
    return [value.part(index) for index in range(count)] if isinstance(value, Placeholder) else value


class _Rewriter(NodeTransformer):
    """Jinja compiles operators and unpacking to Python's own, which would refuse a placeholder."""

    def generic_visit(self, node: Any, *args: Any, **options: Any) -> Any:
        node = super().generic_visit(node)

        def through(name: str, first: Any, *others: Any) -> Any:
            given = [each if isinstance(each, nodes.Node) else nodes.Const(each) for each in others]
            return nodes.Filter(first, name, given, [], None, None).set_lineno(node.lineno)

        if isinstance(node, nodes.BinExpr) and node.operator in _OPERATORS:
            return through("_operate", node.left, node.operator, node.right)
        if isinstance(node, nodes.Compare):
            lefts = [node.expr, *(each.expr for each in node.ops)]
            pairs = (through("_operate", left, op.op, op.expr) for left, op in zip(lefts, node.ops, strict=False))
            return reduce(lambda left, right: nodes.And(left, right).set_lineno(node.lineno), pairs)
        if isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice):
            return through("_operate", node.node, "slice", node.arg.start, node.arg.stop, node.arg.step)
        if isinstance(node, nodes.For) and isinstance(node.target, nodes.Tuple):
            node.iter = through("_each_unpacked", node.iter, len(node.target.items))
        if isinstance(node, nodes.Assign) and isinstance(node.target, nodes.Tuple):
            node.node = through("_unpacked", node.node, len(node.target.items))
        return node


_absorbers: dict[int, Any] = {}


def _absorbing(function: Any) -> Any:
    if id(function) not in _absorbers:  # whose entry holds the function
        _absorbers[id(function)] = wraps(function)(lambda *args, **options: _apply(function, function, args, options))
    return _absorbers[id(function)]


def accept_placeholders(env: Any, files: dict[str, str], forgiven: set[Any], compiled: dict[object, Any]) -> None:
    """`files` has the path of each text that came from a file. Undefined names in `forgiven` become placeholders.

    `compiled` fills with templates, and serves every environment that is set up alike.
    """
    compile_source, load = env.compile, env._load_template

    def compile_rewritten(source: Any, name: Any = None, filename: Any = None, **_: Any) -> Any:
        filename = filename or files.get(source)
        if (source, name, filename) not in compiled:
            tree = _Rewriter().visit(env.parse(source, name, filename)).set_environment(env)
            compiled[source, name, filename] = compile_source(tree, name, filename)
        return compiled[source, name, filename]

    def part(look_up: Callable[[Any, Any], Any], owner: Any, key: Any) -> Any:
        if isinstance(owner, str) and is_unknown(owner):
            owner = Placeholder(owner)
        if isinstance(owner, Placeholder):
            found = owner.part(key)
            found = env.undefined(obj=owner, name=key) if found is missing else found
        elif is_unknown(key) and not isinstance(owner, Undefined):
            return _made_by("item", [key], {})
        else:
            found = look_up(owner, key)
        if isinstance(found, Undefined) and isinstance(key, str | int):
            has_unknown_keys = isinstance(owner, dict) and is_unknown(list(owner))
            if key in forgiven or has_unknown_keys or (isinstance(key, int) and is_unknown(owner)):
                return Placeholder(str(key))
        return found

    def load_known(name: Any, names: Any) -> Any:
        if not is_unknown(name):
            return load(name, names)
        empty = env.from_string("")
        empty.make_module = lambda *_: _UnknownModule()
        return empty

    class Context(env.context_class):  # type: ignore[misc]
        def call(self, function: Any, /, *args: Any, **options: Any) -> Any:
            return _apply(function, partial(super().call, function), args, options)

        def resolve_or_missing(self, key: str) -> Any:
            found = super().resolve_or_missing(key)
            return Placeholder(key) if found is missing and key in forgiven else found

    env.context_class, env.compile = Context, compile_rewritten
    env.getattr, env.getitem = partial(part, env.getattr), partial(part, env.getitem)
    env._load_template = load_known
    env.tests = {name: _absorbing(test) for name, test in env.tests.items()}
    env.filters = {name: _absorbing(each) for name, each in env.filters.items()} | {
        "_operate": _operate,
        "_unpacked": _unpacked,
        "_each_unpacked": lambda items, count: [_unpacked(item, count) for item in items],
    }
