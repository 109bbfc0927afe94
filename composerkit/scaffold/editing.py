"""Changes values in a definition's text, and leaves the other blocks and their comments as they are."""

from collections.abc import Mapping
from typing import TypeGuard

import yaml

from composerkit.core.data.settings import Keys
from composerkit.definitions.reading.yaml_file import STANDARD_TAG
from composerkit.definitions.reading.yaml_places import Pair, is_shared, value_at
from composerkit.scaffold.files import yaml_text

NULL = object()  # as a value, it takes away what base.yaml sets


def edited(text: str, changes: Mapping[Keys, object]) -> str:
    """None removes a key. The text must be a YAML map, or empty."""
    others: dict[Keys, object] = {}
    for keys, value in changes.items():
        node = value_at(yaml.compose(text, yaml.SafeLoader), *keys)
        if isinstance(value, str) and _is_own_word(node, text):
            text = text[: node.start_mark.index] + yaml_text(value) + text[node.end_mark.index :]
        elif node or value is not None:
            others[keys] = value
    return _with_blocks_rewritten(text, others) if others else text


def _is_own_word(node: yaml.Node | None, text: str) -> TypeGuard[yaml.ScalarNode]:
    """A value on one line that no alias shares."""
    if not isinstance(node, yaml.ScalarNode) or not node.value:
        return False
    return node.start_mark.line == node.end_mark.line and not is_shared(node, text)


def _with_blocks_rewritten(text: str, changes: Mapping[Keys, object]) -> str:
    top = yaml.compose(text, yaml.SafeLoader)
    if not isinstance(top, yaml.MappingNode):
        top = _map([])
    lines = text.removesuffix("\n").split("\n") if text else []
    spans = {key.value: (key.start_mark.line, _end_line(value, lines)) for key, value in top.value}
    # An alias ties blocks together, which does not matter to a key that is only added.
    only_adds = all(keys[0] not in spans for keys in changes)
    awkward = (yaml.DocumentEndToken,) if only_adds else (yaml.DocumentEndToken, yaml.AliasToken)
    is_unusual = any(key.start_mark.column for key, _ in top.value) or any(
        isinstance(token, awkward) for token in yaml.scan(text)
    )
    for keys, value in changes.items():
        _set(top, keys, value)
    if top.flow_style or is_unusual:
        return _serialised(top.value)

    # New keys first, at the end, then old ones from the bottom up, so that no span moves before it is used.
    touched = dict.fromkeys(keys[0] for keys in changes)
    for name in sorted(touched, key=lambda name: -spans.get(name, (len(lines) + 1,))[0]):
        start, end = spans.get(name, (len(lines), len(lines)))
        lines[start:end] = _serialised([pair for pair in top.value if pair[0].value == name]).splitlines()
    return "".join(f"{line}\n" for line in lines)


def _end_line(value: yaml.Node, lines: list[str]) -> int:
    """The line after a value. A block ends only at the next key, and the comments before that key are not its own."""
    end = min(value.end_mark.line + (value.end_mark.column > 0), len(lines))
    while not lines[end - 1].strip() or lines[end - 1].startswith("#"):
        end -= 1
    return end


def _set(parent: yaml.MappingNode, keys: Keys, value: object) -> None:
    index = next((index for index, (key, _) in enumerate(parent.value) if key.value == keys[0]), len(parent.value))
    node = parent.value[index][1] if index < len(parent.value) else None
    if len(keys) > 1:
        node = node if isinstance(node, yaml.MappingNode) else _map([])
        _set(node, keys[1:], value)
    else:
        node = None if value is None else _node(None if value is NULL else value)
    parent.value[index : index + 1] = [(_node(keys[0]), node)] if node else []


def _map(pairs: list[Pair]) -> yaml.MappingNode:
    return yaml.MappingNode(f"{STANDARD_TAG}map", pairs, flow_style=False)


def _node(value: object) -> yaml.Node:
    node: yaml.Node = yaml.representer.SafeRepresenter(default_flow_style=True).represent_data(value)
    return node


def _serialised(pairs: list[Pair]) -> str:
    top = _map(pairs)
    return str(yaml.serialize(top, Dumper=yaml.SafeDumper, allow_unicode=True, width=120)) if pairs else ""
