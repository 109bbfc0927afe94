"""Nodes to the model's types, by their annotations. Unlike a decoder, it goes on after a fault and reports each."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from msgspec import Struct

from composerkit.core.data.settings import Keys
from composerkit.core.findings import did_you_mean
from composerkit.definitions.keys import is_block, keys_of
from composerkit.definitions.model import TextOrJson
from composerkit.definitions.reading.nodes import FindingLog, Node, dotted
from composerkit.definitions.reading.value_files import variable_text
from composerkit.definitions.secrets import shown_key

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NUMBERS = {int: r"\d{1,9}", float: r"\d{1,9}(\.\d*)?|\.\d+"}
_WANTED = {str: "a single value", bool: "true or false", int: "a whole number", float: "a number, such as 0.5"}


def convert(node: Node, kind: Any, keys: Keys, report: FindingLog) -> Any:
    """The value, or None where it is null or has been reported."""
    if node.value is None:
        return None
    if kind == TextOrJson:
        return variable_text(node)
    if keys[::2] == ("pools", "slots") and node.value == "-1":
        return -1  # Airflow's word for no limit, and the only negative number in a definition
    if kind is Path:
        kind = str  # the caller knows where it starts
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is tuple:
        values = (convert(item, arguments[0], (*keys, str(index)), report) for index, item in enumerate(node.items))
        return tuple(value for value in values if value is not None)
    if origin is dict:
        entries = expect_map(node, keys, report).items()
        converted = {key: convert(item, arguments[1], (*keys, key), report) for key, item in entries}
        return {key: value for key, value in converted.items() if value is not None}
    if is_block(kind):
        found = convert_keys(node, kind, keys, report)
        is_complete = all(name in found for name, key in keys_of(kind).items() if key.required)
        return kind(**found) if isinstance(node.value, dict) and is_complete else None
    if isinstance(node.value, str) and (value := _scalar(node.value, kind)) is not None:
        return value
    wanted = f"one of {', '.join(arguments)}" if origin is Literal else _WANTED[kind]
    advice = " Put text that starts with a bracket in quotes." if kind is str else ""
    report.error(keys, "wrong-type", f"`{dotted(keys)}` must be {wanted}.{advice}", node.location)
    return None


def convert_keys(
    node: Node, block: type[Struct], keys: Keys, report: FindingLog, *, skip: Collection[str] = ()
) -> dict[str, Any]:
    """The sound values of a map with fixed keys. The caller reads those in `skip` itself."""
    known, found = keys_of(block), {}
    for key, item in expect_map(node, keys, report).items():
        if key in skip or key.startswith("x-"):
            continue
        if key not in known:
            hint = did_you_mean(key, known) or f" The keys here are {', '.join(known)}."
            name = dotted((*keys, re.sub(r"\s.*", " ...", shown_key(key), flags=re.DOTALL)))  # the rest may be a value
            report.error((*keys, key), "unknown-key", f"`{name}` is not a key.{hint}", item.location)
        elif (value := convert(item, known[key].kind, (*keys, key), report)) is not None:
            found[key] = value
    if keys and isinstance(node.value, dict):  # what the top level lacks gets advice of its own
        for key in known:
            if known[key].required and (key not in node.entries or node.entries[key].value is None):
                report.error((*keys, key), "missing-key", f"`{dotted(keys)}` needs `{key}`. Add it.", node.location)
    return found


def expect_map(node: Node, keys: Keys, report: FindingLog) -> dict[str, Node]:
    if node.value is not None and not isinstance(node.value, dict):
        report.error(keys, "wrong-type", f"`{dotted(keys)}` must be a map of `key: value` lines.", node.location)
    return node.entries


def _scalar(text: str, kind: Any) -> object:
    if kind is str:
        return text
    if kind is bool:
        return _BOOLEANS.get(text.lower())
    if kind in _NUMBERS:
        return kind(text) if re.fullmatch(_NUMBERS[kind], text, re.ASCII) else None
    return next((choice for choice in get_args(kind) if choice.lower() == text.lower().replace("-", "_")), None)
