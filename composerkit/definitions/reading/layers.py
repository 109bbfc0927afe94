"""Lays an environment's file over base.yaml, after bringing both to one spelling."""

import re
from contextlib import suppress
from os.path import expanduser, normpath
from pathlib import Path

from msgspec.structs import replace

from composerkit.core.data.settings import Keys
from composerkit.core.findings import Location
from composerkit.definitions.reading.nodes import FindingLog, Node, dotted, merge, read_text, relative_name, walk
from composerkit.definitions.reading.typed import convert, expect_map
from composerkit.definitions.reading.value_files import NotJson, parse_dotenv, parse_json, parse_variables
from composerkit.definitions.secrets import shown_key

# An environment that sets one key of a pair does not inherit the other.
_ALTERNATIVES = (("image", "airflow"), ("bucket", "composer"))
# How deep under each key the single values lie.
_VALUE_DEPTH = {
    "overrides": 3,
    "env": 2,
    "variables": 2,
    "pools": 2,
    "connections": 2,
    "protected": 1,
    "image": 1,
    "airflow": 1,
    "requirements": 1,
}
_VALUE_FILES = {"env": parse_dotenv, "variables": parse_variables}


def combine(base: Node, own: Node, root: Path, report: FindingLog) -> tuple[Node, dict[Keys, Location]]:
    """The merged definition, and the overrides and `env` values that `own` sets or removes."""
    shared, local = dict(base.entries), dict(own.entries)
    if node := local.pop("read_only", None):
        message = "`read_only` restricts every environment, so only base.yaml may set it. Move it there."
        report.error(("read_only",), "read-only-option", message, node.location)
    for pair in _ALTERNATIVES:
        chosen = [key for key in pair if key in local and local[key].value is not None]
        if len(chosen) == 1:
            shared.pop(pair[1 - pair.index(chosen[0])], None)
    for key in _VALUE_FILES:
        if f"{key}_file" in local:
            shared.pop(f"{key}_file", None)
        if key in local and local[key].value is None and not local[key].blank:
            shared[key] = Node({}, base.location)  # `null` drops the values of base.yaml's file as well
            shared.pop(f"{key}_file", None)
    below, above = _normalised(shared, base.location, root, report), _normalised(local, own.location, root, report)
    merged = merge(below, above)
    for layer in (below, above):
        _report_blanks(layer, report)

    if "read_only" in shared and any(shared.get(key) is not base.entries.get(key) for key in ("env", "env_file")):
        below = _normalised(base.entries, base.location, root, FindingLog())  # to see what was dropped above
    written = _keyed(above)
    changed = {keys: node.location for keys, node in _settings(above).items()}
    for keys in _settings(below).keys() - _settings(merged).keys():
        changed[keys] = next((written[keys[:end]] for end in (3, 2, 1) if keys[:end] in written), own).location
    return merged, changed


def _keyed(top: Node) -> dict[Keys, Node]:
    """All that lies outside the values of Variables, which can be large."""
    variables = top.entries["variables"].entries if "variables" in top.entries else {}
    others = replace(top, value={key: node for key, node in top.entries.items() if key != "variables"})
    return dict(walk(others)) | {("variables", name): node for name, node in variables.items()}


def _settings(top: Node) -> dict[Keys, Node]:
    return {
        keys: node
        for keys, node in _keyed(top).items()
        if keys[0] in ("overrides", "env") and len(keys) == _VALUE_DEPTH.get(keys[0]) and node.value is not None
    }


def _report_blanks(top: Node, report: FindingLog) -> None:
    for keys, node in _keyed(top).items():
        if not node.blank or len(keys) != _VALUE_DEPTH.get(keys[0]):
            continue
        if shown_key(keys[-1]) != keys[-1]:  # the key holds the value, which may be a secret
            report.error(
                keys, "wrong-type", "Write this as `NAME: value`, with a space after the colon.", node.location
            )
        else:
            message = f"`{dotted(keys)}` has no value, so it is not set. Give it one, or write `null` to remove it."
            report.warn(keys, "empty-value", message, node.location)


def _normalised(entries: dict[str, Node], location: Location, root: Path, report: FindingLog) -> Node:
    entries = {key: node for key, node in entries.items() if not key.startswith("x-")}
    if "overrides" in entries and entries["overrides"].value is not None:
        entries["overrides"] = _nested_overrides(entries["overrides"], report)
    for key, spelt_out in (("pools", _pool), ("connections", _connection)):
        if key in entries and (written := entries[key].entries):
            entries[key] = replace(entries[key], value={name: spelt_out(node) for name, node in written.items()})
    for key, parse in _VALUE_FILES.items():
        if (named := entries.get(f"{key}_file")) is None:
            continue
        values = Node({}, named.location)
        for name in convert(named, tuple[str, ...], (f"{key}_file",), report) or ():
            path = project_path(root, name)
            file = relative_name(path, root)
            if (text := read_text(path, file, (key,), named.location, report)) is not None:
                values = merge(values, replace(parse(text, file, report), location=named.location))
        inline = entries.get(key)
        if inline and isinstance(inline.value, dict):
            # An inline null has to survive, to remove the name from base.yaml's values too.
            nulls = {name: node for name, node in inline.value.items() if node.value is None}
            values = Node(merge(values, inline).entries | nulls, inline.location)
        elif inline:
            expect_map(inline, (key,), report)
        entries[key] = values
    return Node(entries, location)


def _pool(node: Node) -> Node:
    """A number stands for the slots, and so keeps the other keys of base.yaml's pool."""
    return Node({"slots": node}, node.location) if isinstance(node.value, str) else node


def _connection(node: Node) -> Node:
    """Its fields are text, even a password of digits. `extra` is a map, so that a secret in it is escaped once."""
    fields = {name: replace(field, bare=False) for name, field in node.entries.items()}
    if (extra := fields.get("extra")) and isinstance(extra.value, str):
        with suppress(NotJson):  # it then stays text
            if isinstance(parsed := parse_json(extra.value, extra.location, (), FindingLog()).value, dict):
                fields["extra"] = replace(extra, value=parsed)
    return replace(node, value=fields) if fields else node


def project_path(root: Path, written: str) -> Path:
    return Path(normpath(root / expanduser(with_slashes(written))))


def with_slashes(written: str) -> str:
    """A path as anyone may have typed it."""
    return written.replace("\\", "/").replace("\0", "")


def split_option(key: str) -> tuple[str, str] | None:
    """The section and the option of `core-parallelism` or `core.parallelism`."""
    found = re.fullmatch(r"([^-]+)-(.*)|(.+)\.(.*)", key)
    return (found[1] or found[3], found[2] or found[4] or "") if found else None


def _nested_overrides(overrides: Node, report: FindingLog) -> Node:
    """`core-parallelism`, `core.parallelism` and `core: {parallelism}` are one option, in any letter case."""
    sections: dict[str, Node] = {}
    for written, node in expect_map(overrides, ("overrides",), report).items():
        key = written.strip().lower()
        if key.startswith("x-"):
            continue
        if not isinstance(node.value, dict) and (flat := split_option(key)):
            section, options = flat[0], {flat[1]: node}
        elif isinstance(node.value, dict):
            section, options = key, node.value
        elif node.value is None:
            report.add_once(sections, ("overrides", key), node)
            continue
        else:
            message = f"`{written}` names no section. Write `section-{key}`, or nest it under its section."
            report.error(("overrides", key), "invalid-option-name", message, node.location)
            continue
        if section not in sections or sections[section].value is None:
            sections[section] = Node({}, node.location)
        for option, value in options.items():
            report.add_once(sections[section].entries, ("overrides", section, option.strip().lower()), value)
    return Node(sections, overrides.location)
