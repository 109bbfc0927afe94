"""Jinja for Python source, in which a value can never become code.

Each `{{ ... }}` first leaves a marker. Once the whole text is there, a marker is replaced by what suits its place:
a literal in code, escaped text in a string.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.sandbox import ImmutableSandboxedEnvironment

_MARKER = re.compile(r"\0(\d+)\0")
_COMMENT_OR_STRING = re.compile(
    r"""(?P<comment>\#[^\n]*)
    | (?P<prefix>\b[rRbBuUfFtT]{1,2})?(?P<quote>'''|\"\"\"|'|")(?:\\.|(?!(?P=quote))[^\\])*(?P=quote)
    | (?P<code>(?:\w*\0\d+\0)+\w*)""",
    re.VERBOSE | re.DOTALL,
)


class UnsafeValue(Exception):
    pass


class _Code:
    """What a macro or a `set` block wrote. It is no `str`, since that would let a filter lose or unquote its values."""

    def __init__(self, text: str) -> None:
        self._text = text  # the sandbox hides this name from templates

    def __bool__(self) -> bool:
        return bool(self._text)

    def _refuse(self, *_: object) -> Any:
        raise UnsafeValue(
            "the output of a macro or a `set` block can only be written out, indented or trimmed. "
            "Build a value with `{% set name = ... %}`, and write code as `{{ a() }} >> {{ b() }}`"
        )

    __str__ = __repr__ = __eq__ = __add__ = __radd__ = __iter__ = __len__ = __hash__ = _refuse


class _Json(str):
    """What `tojson` gave. It is JSON inside a string, and a Python literal in code."""


class _Compiler(CodeGenerator):
    """Jinja writes what a `filter` or `call` block gives as it is, and that may be a value."""

    def start_write(self, frame: Frame, node: nodes.Node | None = None) -> None:
        super().start_write(frame, node)
        self.write("environment.finalize(context, ")

    def end_write(self, frame: Frame) -> None:
        self.write(")")
        super().end_write(frame)


class Template:
    def __init__(self, path: Path) -> None:
        """Raises Jinja's own errors. Other templates are found beside this one."""
        self._values: list[tuple[str, str]] = []  # as code, and as text

        @jinja2.pass_context  # which keeps Jinja from working constants out ahead
        def mark(_: object, value: Any) -> str:
            if isinstance(value, _Code):
                return _text(value)
            code = literal(value)
            self._values.append((code, value if isinstance(value, str) else code))
            return f"\0{len(self._values) - 1}\0"

        environment = ImmutableSandboxedEnvironment(
            loader=jinja2.FileSystemLoader(path.parent, encoding="utf-8-sig"),
            undefined=jinja2.StrictUndefined,
            finalize=mark,
            keep_trailing_newline=True,
        )
        environment.code_generator_class = _Compiler
        environment.concat = _joined  # type: ignore[method-assign]
        environment.filters |= {
            "safe": lambda value: _Code(_text(value)),
            "tojson": _to_json,
            **dict.fromkeys(("e", "escape", "forceescape"), lambda value: value),  # every value is quoted already
            **{name: partial(_laid_out, environment.filters[name]) for name in ("indent", "trim")},
        }
        self._template = environment.get_template(path.name)

    def render(self, parameters: Mapping[str, Any]) -> str:
        if "\\u0000" in json.dumps(parameters).replace("\\\\", ""):
            raise UnsafeValue("a value holds a null character")
        return _COMMENT_OR_STRING.sub(self._fill, _text(self._template.render(parameters)))

    def _fill(self, token: re.Match[str]) -> str:
        def filled(marker: re.Match[str]) -> str:
            code, text = self._values[int(marker[1])]
            if token["code"] == marker[0]:
                return code
            if token["code"]:
                return _only(r"\w*", text, "in a name")
            if token["comment"]:
                return " ".join(_escaped(text, "").split())
            if (token["prefix"] or "u").lower() != "u":
                return _only(r"[\w-]*", text, f"inside a string with the prefix {token['prefix']}")
            before = token[0][: marker.start()]
            if (len(before) - len(before.rstrip("\\"))) % 2:
                raise UnsafeValue("a value follows a backslash, which would change it")
            return _escaped(text, token["quote"][0])

        return _MARKER.sub(filled, token[0])


def _to_json(value: Any, indent: int | None = None) -> _Json:
    return _Json(json.dumps(value, indent=indent, ensure_ascii=False, default=list))


def _text(value: Any) -> str:
    return value._text if isinstance(value, _Code) else str(value)


def _joined(parts: Iterable[Any]) -> Any:
    return _Code("".join(map(_text, parts)))


def _laid_out(lay_out: Callable[..., str], value: Any, *args: Any, **options: Any) -> Any:
    text = lay_out(_text(value), *args, **options)
    if not isinstance(value, _Code):
        return _Json(text) if isinstance(value, _Json) and text.split() == value.split() else text
    if "".join(text.split()) not in "".join(_text(value).split()):
        raise UnsafeValue("code can be indented only with spaces")
    return _Code(text)


def literal(value: Any) -> str:
    if isinstance(value, _Json):
        return literal(json.loads(value))
    if isinstance(value, jinja2.Undefined):
        str(value)  # raises, naming what is missing
    if isinstance(value, str):
        quote = "'" if value.count('"') > value.count("'") else '"'
        return f"{quote}{_escaped(value, quote)}{quote}"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if value is None or isinstance(value, int | float):
        return repr(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    if hasattr(value, "__iter__"):
        return f"[{', '.join(map(literal, value))}]"
    raise UnsafeValue(f"a {type(value).__name__} cannot be written; for a key such as `items`, write x['items']")


def _escaped(text: str, quote: str) -> str:
    return "".join(f"\\{letter}" if letter == quote else repr(letter)[1:-1] for letter in text)


def _only(pattern: str, text: str, place: str) -> str:
    if not re.fullmatch(pattern, text):
        raise UnsafeValue(f"{text[:40]!r} cannot stand {place}")
    return text


def path_template(pattern: str) -> jinja2.Template:
    def not_empty(value: Any) -> Any:
        if value is None:
            raise UnsafeValue("a parameter that `to` uses is empty")
        return value

    return ImmutableSandboxedEnvironment(undefined=jinja2.StrictUndefined, finalize=not_empty).from_string(pattern)
