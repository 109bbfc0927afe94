"""Where things stand in a YAML text, for those who edit it."""

import re

import yaml

Pair = tuple[yaml.Node, yaml.Node]

_ANCHOR = re.compile(r"(!\S*\s+)?&")  # a tag may come first


def pairs_of(node: yaml.Node | None) -> list[Pair]:
    return node.value if isinstance(node, yaml.MappingNode) else []


def value_at(node: yaml.Node | None, *keys: str) -> yaml.Node | None:
    for name in keys:
        node = next((value for key, value in pairs_of(node) if key.value == name), None)
    return node


def is_shared(node: yaml.Node, text: str) -> bool:
    """Whether it has an anchor or is an alias, so that an edit would change other places too."""
    return _ANCHOR.match(text, node.start_mark.index) is not None
