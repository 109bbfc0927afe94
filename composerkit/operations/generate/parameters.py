"""Sets of parameters, from JSON or YAML files or from a list among a definition's Variables."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from composerkit.core.findings import Location, did_you_mean
from composerkit.definitions.model import Environment, Generator
from composerkit.definitions.project import FOLDER
from composerkit.definitions.reading.layers import with_slashes
from composerkit.definitions.reading.nodes import FindingLog, Node, read_text, relative_name
from composerkit.definitions.reading.value_files import NotJson, parse_json
from composerkit.definitions.reading.yaml_file import parse_yaml
from composerkit.definitions.references import has_reference
from composerkit.sources.git.ignored import Ignores

_SUFFIXES = (".json", ".yaml", ".yml")
_RULE = "invalid-parameters"


class Parameters(Struct, frozen=True):
    values: dict[str, Any]
    origin: str  # as the generated file's header names it
    location: Location


def parameter_sets(generator: Generator, env: Environment, report: FindingLog) -> list[Parameters]:
    if generator.variable is not None:
        return list(_from_variable(generator.variable, generator, env, report))
    paths = parameter_files(generator, env.root, report)
    for path in _strays(paths, env.root):
        message = (
            "This file is kept out of git, unlike the parameters beside it, and `generate` would write its values into "
            "DAG files. Commit or move it. If a build step makes it, give it a generator of its own."
        )
        report.error((), "ignored-value", message, Location(relative_name(path, env.root)))
    return [found for path in paths for found in _from_file(path, env.root, report)]


def _strays(paths: list[Path], root: Path) -> list[Path]:
    """The files that are kept out of git, unless all of them are: those are a build step's."""
    if len(paths) < 2:
        return []
    with Ignores(str(root.resolve())) as ignores:
        in_git = ignores.in_git(str(root.resolve() / FOLDER))
        ignored = [path for path in paths if ignores.keeps_out(str(path), in_git=in_git)]
    return ignored if len(ignored) < len(paths) else []


def parameter_files(generator: Generator, root: Path, report: FindingLog) -> list[Path]:
    written = with_slashes(generator.parameters or "")
    path, base = root / written, root / written.partition("*")[0].rpartition("/")[0]
    if path.is_file():
        return [path]
    if path.is_dir():
        base, candidates = path, path.rglob("*")
    elif "*" in written and not Path(written).is_absolute() and base.is_dir():
        candidates = root.glob(re.sub(r"(?<=[^/])\*\*+|\*\*+(?=[^/])", "*", written))
    else:
        # Taking this for "no parameters" would remove every generated file.
        message = f"`{written}` does not exist. Name a file, a folder or a pattern such as `exports/*.yaml`."
        report.error((), "missing-file", message, generator.location)
        return []
    visible = (path for path in candidates if not any(part.startswith(".") for part in path.relative_to(base).parts))
    return sorted((path for path in visible if path.suffix.lower() in _SUFFIXES), key=Path.as_posix)


def _from_file(path: Path, root: Path, report: FindingLog) -> Iterator[Parameters]:
    name = relative_name(path, root)
    text = read_text(path, name, (), Location(name), report)
    if text is None:
        return
    if path.suffix.lower() == ".json":
        yield from _from_json(text, name, Location(name), report)
        return
    node = parse_yaml(text, name, report, lists=True)
    if node and isinstance(node.value, list):
        for item in node.value:
            yield from _sets([_plain(item)], name, item.location, report)
    elif node:
        yield from _sets(_plain(node), name, Location(name), report)


def _from_variable(key: str, generator: Generator, env: Environment, report: FindingLog) -> Iterator[Parameters]:
    where = env.where("variables", key)
    if key not in env.variables:
        message = f"{env.name} declares no Variable `{key}`.{did_you_mean(key, env.variables)} An empty list is fine."
        report.error((), _RULE, message, generator.location)
    elif has_reference(env.variables[key]):
        report.error((), _RULE, f"`{key}` holds a ${{env:...}} reference, which cannot go into a file.", where)
    else:
        yield from _from_json(env.variables[key], f"the Variable {key}", where, report)


def _from_json(text: str, origin: str, where: Location, report: FindingLog) -> Iterator[Parameters]:
    try:
        parse_json(text, where, (), report)  # for its faults: it keeps numbers as text
        value = json.loads(text)
    except NotJson as fault:
        report.error((), _RULE, f"This is not valid JSON: {fault.problem}.", fault.location)
    except ValueError as problem:  # an integer of thousands of digits
        report.error((), _RULE, f"This JSON cannot be read: {problem}.", where)
    else:
        yield from _sets(value, origin, where, report)


def _sets(value: Any, origin: str, where: Location, report: FindingLog) -> Iterator[Parameters]:
    """One map is one set. In a list, a lone name stands for `{name: ...}`."""
    for item in value if isinstance(value, list) else [value]:
        values = {"name": item} if isinstance(value, list) and isinstance(item, str | int) else item
        if isinstance(values, dict) and values:
            yield Parameters(values, origin, where)
        else:
            report.error((), _RULE, "Expected names with their values, or a list of such sets.", where)


def _plain(node: Node) -> Any:
    """Text stays as typed (`NO`, `off`, `1.10`, `0123`, `12:30`), unless it is exactly a number or a boolean."""
    if isinstance(node.value, dict):
        return {key: _plain(item) for key, item in node.value.items()}
    if isinstance(node.value, list):
        return [_plain(item) for item in node.value]
    if node.bare and node.value is not None:
        if node.value.lower() in ("true", "false"):
            return node.value.lower() == "true"
        if re.fullmatch(r"-?(0|[1-9]\d{0,99})(\.\d+)?", node.value, re.ASCII):
            number = json.loads(node.value)
            return number if repr(number) == node.value else node.value
    return node.value
