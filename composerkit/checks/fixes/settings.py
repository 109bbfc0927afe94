"""Edits of a definition's `overrides` that keep every other line, comments within that block too."""

import re

import yaml

from composerkit.catalog import Target
from composerkit.catalog.files import Version, version_of
from composerkit.catalog.options import described_versions, options_in, options_of, successor_in
from composerkit.checks.fixes.source import LINE_END, Patch, without_item
from composerkit.definitions.reading.layers import split_option
from composerkit.definitions.reading.yaml_places import Pair, is_shared, pairs_of, value_at

# These became another setting, or took another unit, so the old value may not fit.
_NOT_THE_SAME = re.compile(
    r".*\.(task_queued_timeout\w*|session_lifetime_minutes|log_config|task_policy|num_dag_runs\w+)"
)


def new_name(option: str, target: Target) -> str | None:
    """Where the target has the option under another name, with the same meaning."""
    options = options_of(target)
    new = None if option in options.types else successor_in(options, option)
    return None if new is None or _NOT_THE_SAME.fullmatch(new) else new


def first_with(option: str) -> Version:
    return next(version_of(version)[:2] for version in described_versions() if option in options_in(version).types)


def appended(data: bytes, entry: str) -> list[Patch] | None:
    """Adds a key at the end of a definition, unless it has that key or does not end as a plain block."""
    top = yaml.compose(data, yaml.SafeLoader)
    is_taken = any(entry.startswith(f"{key.value}:") for key, _ in pairs_of(top))
    if is_taken or b"\n..." in data or (top and (top.start_mark.column or getattr(top, "flow_style", True))):
        return None
    return [Patch(len(data), len(data), f"{entry}\n" if data.endswith(b"\n") or not data else f"\n{entry}\n")]


class OverrideFixes:
    """Of one definition's text. An edit is None where the YAML is too unusual for one to be certain."""

    def __init__(self, data: bytes) -> None:
        self._data, self._text = data, data.decode()
        self._top = yaml.compose(self._text, yaml.SafeLoader)
        self._block = value_at(self._top, "overrides")

    def written(self, option: str) -> str | None:
        """The value as it stands there, if that is on one line."""
        found = self._find(option)
        return self._text[found[1].start_mark.index : found[1].end_mark.index] if found else None

    def add(self, option: str, value: str, comment: str = "") -> list[Patch] | None:
        entry, remark = f"{option.replace('.', '-')}: {value}", f"  # {comment}" if comment else ""
        if isinstance(self._block, yaml.MappingNode) and not is_shared(self._block, self._text):
            at = self._offset(self._block.start_mark)
            if self._block.flow_style:
                return [Patch(at + 1, at + 1, entry + (", " if self._block.value else ""))]
            at = next(LINE_END.finditer(self._data, self._offset(self._key("overrides").end_mark))).end()
            return [Patch(at, at, f"{' ' * self._block.start_mark.column}{entry}{remark}\n")]
        if self._block is not None and self._block.start_mark.index == self._block.end_mark.index:  # a bare key
            line_end = LINE_END.search(self._data, self._offset(self._block.end_mark))
            at = line_end.start() if line_end else len(self._data)
            return [Patch(at, at, f"\n{' ' * self._key('overrides').start_mark.column}  {entry}{remark}")]
        return appended(self._data, f"overrides:\n  {entry}{remark}")

    def remove(self, option: str) -> list[Patch] | None:
        """A comment on its line stays."""
        if not (found := self._find(option)):
            return None
        key, value, section = found
        holder = section[1] if section else self._block
        assert isinstance(holder, yaml.MappingNode)
        patches = [without_item(self._data, self._offset(key.start_mark), self._offset(value.end_mark))]
        if len(holder.value) == 1 and not holder.flow_style:  # a key with nothing under it would be a null
            colon = self._data.index(b":", self._offset((section[0] if section else self._key("overrides")).end_mark))
            patches.append(Patch(colon + 1, colon + 1, " {}"))
        return patches

    def rename(self, old: str, new: str) -> list[Patch] | None:
        if not (found := self._find(old)):
            return None
        key, _, section = found
        new_section, _, option = new.rpartition(".")
        if section is None:
            return [self._reworded(key, f"{new_section}-{option}")]
        if new_section == section[0].value.lower():
            return [self._reworded(key, option)]
        if len(section[1].value) == 1 and new_section not in (each.value.lower() for each, _ in pairs_of(self._block)):
            return [self._reworded(section[0], new_section), self._reworded(key, option)]
        added, removed = self.add(new, self.written(old) or ""), self.remove(old)
        return [*added, *removed] if added and removed else None

    def _find(self, option: str) -> tuple[yaml.Node, yaml.Node, Pair | None] | None:
        """The key, the value, and the section if it is written as one."""
        for outer in pairs_of(self._block):
            entries: list[tuple[str, yaml.Node, yaml.Node, Pair | None]]
            entries = [(f"{outer[0].value}.{key.value}", key, value, outer) for key, value in pairs_of(outer[1])]
            flat = ".".join(split_option(str(outer[0].value)) or ())
            for name, key, value, section in entries or [(flat, *outer, None)]:
                if name.lower() == option and self._is_plain(key, value) and not is_shared(outer[1], self._text):
                    return key, value, section
        return None

    def _is_plain(self, key: yaml.Node, value: yaml.Node) -> bool:
        return not is_shared(value, self._text) and key.start_mark.line == value.end_mark.line

    def _key(self, name: str) -> yaml.Node:
        return next(key for key, _ in pairs_of(self._top) if key.value == name)

    def _reworded(self, key: yaml.Node, word: str) -> Patch:
        return Patch(self._offset(key.start_mark), self._offset(key.end_mark), word)

    def _offset(self, mark: yaml.Mark) -> int:
        return len(self._text[: mark.index].encode())
