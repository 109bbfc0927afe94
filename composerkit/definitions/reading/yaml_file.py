"""YAML to nodes. Nothing is constructed from it, so every scalar keeps the text that was typed."""

import re
from collections.abc import Collection

import yaml

from composerkit.core.data.settings import Keys
from composerkit.core.findings import Location
from composerkit.definitions.reading.nodes import FindingLog, Node

MAX_DEPTH = 50
MAX_VALUES = 200_000  # with aliases expanded
MAX_CHARACTERS = 10_000_000  # likewise

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
STANDARD_TAG = "tag:yaml.org,2002:"


class _TooBig(Exception):
    pass


def parse_yaml(text: str, file: str, report: FindingLog, keys: Keys = (), *, lists: bool = False) -> Node | None:
    """The file's top-level map (or list, if allowed), or None and a finding. `keys` says where it belongs."""
    try:
        documents = [found for found in _compose(text) if found.value != ""]
        if len(documents) > 1:
            message = "A second YAML document starts here. Remove the `---` line."
            report.error(keys, "invalid-yaml", message, _location(file, documents[1].start_mark))
            return None
        top = _Builder(file, report).build(documents[0], keys, Location(file)) if documents else None
    except yaml.MarkedYAMLError as problem:
        report.error(keys, "invalid-yaml", _explain(problem, text), _location(file, problem.problem_mark))
        return None
    except yaml.YAMLError:
        report.error(keys, "invalid-yaml", "The file holds a control character. Remove it.", Location(file))
        return None
    except _TooBig:
        message = f"The file nests deeper than {MAX_DEPTH} levels or, with its aliases written out, has more than "
        message += f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters. "
        message += "Look for an alias that includes itself, or that is repeated many times."
        report.error(keys, "invalid-yaml", message, Location(file))
        return None
    if top is None or top.value is None:
        return Node({}, Location(file))
    if not isinstance(top.value, (dict, list) if lists else dict):
        report.error(keys, "invalid-yaml", "The file must hold `key: value` lines.", Location(file, 1, 1))
        return None
    return top


def only_blocks(text: str, wanted: Collection[str], vital: Collection[str]) -> str | None:
    """The text with every other top-level block blanked, or None if that might lose one of the vital keys."""
    kept, keeping = [], False
    for line in text.split("\n"):
        if start := re.match(r"([\w-]+)\s*:", line):
            keeping = start[1] in wanted
        if not keeping and re.search(rf"^[^#]*(?<![\w-])(<<|{'|'.join(vital)})\b(?![./-])", line):
            return None
        kept.append(line if keeping else "")
    return "\n".join(kept)


def _compose(text: str) -> list[yaml.Node]:
    if text.count("[") + text.count("{") + text.count("- ") > 1000:
        _limit_depth(text)  # the C composer recurses, and would overflow the stack
    return list(yaml.compose_all(text, _Loader))


def _limit_depth(text: str) -> None:
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _TooBig


def _location(file: str, mark: yaml.Mark | None) -> Location:
    return Location(file, mark.line + 1, mark.column + 1) if mark else Location(file)


def _explain(problem: yaml.MarkedYAMLError, text: str) -> str:
    """Never quotes the line, which may hold a secret."""
    lines = text.split("\n")
    line = lines[min(problem.problem_mark.line, len(lines) - 1)] if problem.problem_mark else ""
    if re.search(r"^(<<<<<<<|>>>>>>>) ", text, re.MULTILINE):
        advice = "Resolve the merge conflict in this file."
    elif "\xa0" in text:
        advice = "The file has no-break spaces, as text copied from a web page does. Replace them with spaces."
    elif line.startswith("```"):
        advice = "Remove the Markdown fence."
    elif re.match(r" *\t", line):
        advice = "Indent with spaces, not tabs."
    elif "${" in line:
        advice = 'Put the value in quotes, as in "${env:NAME}".'
    else:
        advice = "Check the indentation, and quote a value that holds `: ` or starts with a symbol."
    return f"YAML: {', '.join(filter(None, (problem.context, problem.problem)))}. {advice}"


class _Builder:
    def __init__(self, file: str, report: FindingLog) -> None:
        self._file = file
        self._report = report
        self._count = 0
        self._characters = 0

    def build(self, source: yaml.Node, keys: Keys, location: Location) -> Node:
        self._count += 1
        if isinstance(source, yaml.ScalarNode):
            self._characters += len(source.value)
        if len(keys) > MAX_DEPTH or self._count > MAX_VALUES or self._characters > MAX_CHARACTERS:
            raise _TooBig
        if not source.tag.startswith(STANDARD_TAG):
            message = "YAML reads a value that starts with `!` as a tag, and none is supported. Put it in quotes."
            self._report.error(keys, "invalid-yaml", message, location)
        if isinstance(source, yaml.MappingNode):
            return Node(self._entries(source, keys), location)
        if isinstance(source, yaml.SequenceNode):
            items = enumerate(source.value)
            return Node([self.build(item, (*keys, str(index)), self._at(item)) for index, item in items], location)
        if source.tag == f"{STANDARD_TAG}null":
            return Node(None, location, blank=not source.value)
        return Node(source.value, location, bare=source.tag != f"{STANDARD_TAG}str")

    def _entries(self, source: yaml.MappingNode, keys: Keys) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        inherited: dict[str, Node] = {}
        for key, value in source.value:
            if key.tag == f"{STANDARD_TAG}merge":
                for shared in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    node = self.build(shared, (*keys, "<<"), self._at(key))
                    if not isinstance(node.value, dict):
                        self._report.error(keys, "invalid-yaml", "`<<` takes the alias of a map.", node.location)
                    inherited = node.entries | inherited
            elif isinstance(key, yaml.ScalarNode):
                inner = (*keys, key.value)
                self._characters += len(key.value)
                self._report.add_once(entries, inner, self.build(value, inner, self._at(key)))
            else:
                message = "A key must be text. Put a value that starts with `{{` in quotes."
                self._report.error(keys, "invalid-yaml", message, self._at(key))
        return inherited | entries

    def _at(self, source: yaml.Node) -> Location:
        return _location(self._file, source.start_mark)
