"""The files that teams already keep values in: dotenv, and Airflow's export of Variables."""

import json
import re
from io import StringIO
from typing import Any

from composerkit.core.findings import Location
from composerkit.definitions.reading.nodes import FindingLog, Node
from composerkit.definitions.reading.yaml_file import MAX_DEPTH, parse_yaml

_SHELL_VARIABLE = r"\$[A-Za-z_]|\$\{(?!env:[A-Za-z_])\w[^}]*\}"


def parse_dotenv(text: str, file: str, report: FindingLog) -> Node:
    from dotenv.parser import parse_stream

    entries: dict[str, Node] = {}
    for binding in parse_stream(StringIO(text)):
        written = binding.original.string
        blank_lines = written[: len(written) - len(written.lstrip())].count("\n")
        location = Location(file, binding.original.line + blank_lines, 1)
        if binding.error or (binding.key is not None and binding.value is None):
            message = "This line is not NAME=value. Check for a missing `=` or an unclosed quote."
            report.error(("env",), "invalid-env-file", message, location)
        elif binding.key is not None and binding.value is not None:
            report.add_once(entries, ("env", binding.key), Node(binding.value, location))
            if re.search(_SHELL_VARIABLE, binding.value) and not re.match(r"[^=]*=\s*'", written):
                message = f"{binding.key} is sent as written: `$NAME` and `${{NAME}}` are not expanded. "
                message += "Write the value out, use `${env:NAME}`, or single-quote it."
                report.warn(("env",), "unexpanded-value", message, location)
    return Node(entries, Location(file))


def parse_variables(text: str, file: str, report: FindingLog) -> Node:
    is_yaml = file.lower().endswith((".yaml", ".yml"))
    top = parse_yaml(text, file, report, ("variables",)) if is_yaml else _parse_export(text, file, report)
    return Node({key: _without_description(node) for key, node in top.entries.items()} if top else {}, Location(file))


def _without_description(node: Node) -> Node:
    """`airflow variables export` wraps a Variable that has a description."""
    return node.entries["value"] if node.entries.keys() == {"value", "description"} else node


class _Number(str):
    """A JSON number, as it was typed."""


class NotJson(Exception):
    def __init__(self, problem: str, location: Location) -> None:
        self.problem, self.location = problem, location


def _parse_export(text: str, file: str, report: FindingLog) -> Node | None:
    try:
        if isinstance((top := parse_json(text, Location(file), ("variables",), report)).value, dict):
            return top
        problem, location = "it must be one object of names and values", Location(file, 1)
    except NotJson as fault:
        problem, location = (
            fault.problem if text.strip() else "it is empty, so the export may have failed",
            fault.location,
        )
    message = f"This is not JSON as `airflow variables export` writes it: {problem}."
    report.error(("variables",), "invalid-variables-file", message, location)
    return None


def parse_json(text: str, where: Location, under: tuple[str, ...], report: FindingLog) -> Node:
    """JSON is nearly YAML, but YAML refuses tabs and escaped emoji, and would accept what Airflow does not.

    `where` is a whole file, or the line of a value that holds the text. Raises NotJson.
    """
    # The decoder gives no positions, but it meets the keys in the order in which they stand in the text.
    key_ends = (found.span() for found in re.finditer(r'"(?:[^"\\]|\\.)*"(\s*:)?', text) if found[1])
    line, counted = 1, 0

    def next_key() -> Location:
        nonlocal line, counted
        start, _ = next(key_ends)
        line, counted = line + text.count("\n", counted, start), start
        return where if where.line else Location(where.file, line)

    def build(value: Any, keys: tuple[str, ...], location: Location) -> Node:
        if len(keys) > MAX_DEPTH:
            raise RecursionError
        if isinstance(value, tuple):
            entries: dict[str, Node] = {}
            for key, item in value:
                report.add_once(entries, (*keys, key), build(item, (*keys, key), next_key()))
            return Node(entries, location)
        if isinstance(value, list):
            return Node([build(item, (*keys, str(index)), location) for index, item in enumerate(value)], location)
        is_text = type(value) is str
        return Node(str(value) if isinstance(value, str) else json.dumps(value), location, bare=not is_text)

    try:
        top = json.loads(text, object_pairs_hook=tuple, parse_int=_Number, parse_float=_Number)
        json.dumps(top, ensure_ascii=False).encode()  # half a surrogate pair decodes, and then fails far from here
        return build(top, under, where)
    except json.JSONDecodeError as failure:
        raise NotJson(
            failure.msg, where if where.line else Location(where.file, failure.lineno, failure.colno)
        ) from None
    except UnicodeEncodeError:
        raise NotJson("it has a \\u escape that is no character", where) from None
    except RecursionError:
        raise NotJson(f"it nests deeper than {MAX_DEPTH} levels", where) from None


def variable_text(node: Node) -> str:
    """What Airflow stores: text as typed, and a map or a list as JSON."""
    return node.value if isinstance(node.value, str) else _as_json(node)


def _as_json(node: Node) -> str:
    if isinstance(node.value, dict):
        pairs = (f"{json.dumps(key, ensure_ascii=False)}: {_as_json(item)}" for key, item in node.value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(node.value, list):
        return f"[{', '.join(map(_as_json, node.value))}]"
    if node.bare and re.fullmatch(r"(?i)true|false|null|-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?", node.value or "", re.A):
        return str(node.value).lower()
    return json.dumps(node.value, ensure_ascii=False)
