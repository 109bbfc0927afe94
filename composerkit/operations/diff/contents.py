"""What differs between two sides without Airflow: files and settings."""

from typing import Literal

from msgspec import Struct

from composerkit.checks.diff.comparison import line_diff
from composerkit.checks.diff.masking import Masker
from composerkit.definitions import Environment
from composerkit.definitions.secrets import redactor_for
from composerkit.operations.diff.sides import Side
from composerkit.releases.formats.manifest import Config

_LARGEST_TEXT = 1_000_000


class FileDiff(Struct, frozen=True):
    name: str
    status: Literal["added", "removed", "changed"]
    lines: list[str] | None = None  # only with --files


def changed_files(old: Side, new: Side) -> list[FileDiff]:
    was, now = (side.unread | {name: file.content for name, file in side.files.items()} for side in (old, new))
    modes = {name for name, file in old.files.items() if file.executable != new.files.get(name, file).executable}
    return [
        FileDiff(name, "added" if name not in was else "removed" if name not in now else "changed")
        for name in sorted({*was, *now})
        if was.get(name) != now.get(name) or name in modes
    ]


def with_lines(file: FileDiff, old: Side, new: Side, mask: Masker) -> FileDiff:
    was, now = old.files.get(file.name), new.files.get(file.name)
    if was and now and was.content == now.content:
        return FileDiff(file.name, file.status, [f" ({'now' if now.executable else 'no longer'} executable)"])
    before, after = text_of(old, file.name), text_of(new, file.name)
    if before is None or after is None:
        return FileDiff(file.name, file.status, [" (binary, or too large to show)"])
    return FileDiff(file.name, file.status, line_diff(mask(before), mask(after)) if before or after else [])


def text_of(side: Side, name: str) -> str | None:
    """Empty for a file that the side lacks, and None for one that is no text."""
    if (file := side.files.get(name)) is None:
        return None if name in side.unread else ""
    if file.content.size > _LARGEST_TEXT or b"\0" in (data := file.read()):
        return None
    return data.decode("utf-8-sig", "backslashreplace")


def masker_for(old: Side, new: Side, files: list[FileDiff]) -> Masker:
    mask = Masker([redactor_for(old.env), redactor_for(new.env)])
    for file in files:
        for side in (old, new):
            mask.learn(text_of(side, file.name) or "", file.name)
    return mask


def changed_settings(old: Environment, new: Environment) -> list[str]:
    """Their names. `env plan` shows the values."""

    def settings(env: Environment) -> dict[tuple[str, ...], object]:
        return {
            **Config(env.overrides, env.env, env.variables).by_keys(),
            **{("pools", name): pool for name, pool in env.pools.items()},
            **{("connections", name): value for name, value in env.connections.items()},
            ("image",): env.image,
            ("airflow",): env.airflow,
        }

    was, now = settings(old), settings(new)
    return [".".join(keys) for keys in sorted({*was, *now}) if was.get(keys) != now.get(keys)]
