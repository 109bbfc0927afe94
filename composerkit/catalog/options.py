"""Airflow's options by release, as scripts/refresh_airflow_options.py read them. They are spelt `section.option`."""

from functools import cache
from typing import Literal

from msgspec import Struct

from composerkit.catalog.files import DATA, nearest_version, read_data, version_of
from composerkit.catalog.images import Target

OptionType = Literal["string", "boolean", "integer", "number", "json"]


class Options(Struct, frozen=True):
    types: dict[str, OptionType]
    choices: dict[str, list[str]]
    sensitive: frozenset[str]  # these have `_cmd` and `_secret` forms
    still_read: frozenset[str]  # old names that work, with a deprecation warning
    removed: frozenset[str]


class _Renames(Struct):
    renamed: dict[str, str]


@cache
def described_versions() -> list[str]:
    return sorted((path.stem for path in (DATA / "airflow").iterdir()), key=version_of)


def options_version(target: Target) -> str:
    return nearest_version(target.airflow, described_versions())


def is_described(target: Target) -> bool:
    """Options come and go with a minor release, so one release stands for its series."""
    return version_of(options_version(target))[:2] == target.airflow[:2]


@cache
def options_in(version: str) -> Options:
    return read_data(f"airflow/{version}.json", Options)


def options_of(target: Target) -> Options:
    return options_in(options_version(target))


@cache
def _renames() -> dict[str, str]:
    return read_data("renamed-options.json", _Renames).renamed


def later_names(option: str) -> list[str]:
    """What the option was renamed to, in any release, oldest first."""
    names = [option]
    while (name := _renames().get(names[-1])) and name not in names:
        names.append(name)
    return names[1:]


def successor_in(options: Options, option: str, suffix: str = "") -> str | None:
    """The later name by which that release knows it."""
    return next((new + suffix for new in later_names(option) if new in options.types), None)


@cache
def _earlier_by_name() -> dict[str, list[str]]:
    earlier: dict[str, list[str]] = {}
    for old in _renames():
        for name in later_names(old):
            earlier.setdefault(name, []).append(old)
    return earlier


def earlier_names(option: str) -> list[str]:
    return _earlier_by_name().get(option, [])


def plain_option(option: str) -> str:
    """`fernet_key_cmd` and `fernet_key_secret` both set `fernet_key`."""
    return option.removesuffix("_cmd") if option.endswith("_cmd") else option.removesuffix("_secret")
