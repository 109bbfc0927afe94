"""Definitions as people may see them: references unresolved, and secrets masked."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from composerkit.checks.definitions import check_definition
from composerkit.core.data.settings import Keys
from composerkit.core.findings import count_errors
from composerkit.definitions import Environment, Project
from composerkit.definitions.keys import keys_of
from composerkit.definitions.reading.nodes import dotted, relative_name
from composerkit.definitions.requirements.reader import read_requirements
from composerkit.definitions.secrets import secret_name, shown


class Summary(Struct, frozen=True):
    name: str
    errors: int
    destination: str | None = None
    image: str | None = None
    airflow: str | None = None
    protected: bool = False


class Value(Struct, frozen=True):
    keys: Keys
    actual: object
    origin: str

    @property
    def key(self) -> str:
        return dotted(self.keys)

    @property
    def shown(self) -> object:
        return shown(secret_name(self.keys), self.actual) if isinstance(self.actual, str) else self.actual


class KeyDifference(Struct, frozen=True):
    """None on the side that does not set the key."""

    key: str
    first: object
    second: object


def summaries(project: Project) -> list[Summary]:
    return [_summary(project, name) for name in project.names]


def _summary(project: Project, name: str) -> Summary:
    env, findings = project.read(name)
    errors = count_errors(findings + (check_definition(env) if env else []))
    if env is None:
        return Summary(name, errors)
    return Summary(name, errors, _bucket(env) or env.destination or None, env.image, env.airflow, env.protected)


def values_of(env: Environment) -> list[Value]:
    def flatten(value: object, keys: Keys) -> Iterator[Value]:
        if isinstance(value, Struct):
            value = msgspec.structs.asdict(value)
        if isinstance(value, dict):
            for key, item in value.items():
                yield from flatten(item, (*keys, key))
        elif value is not None and (value != () or keys in env.origins):
            yield Value(keys, _plain(value, env.root), str(env.origins.get(keys, "default")))

    merged = ("env_file", "variables_file")  # their values are shown, each with its file
    top = {key: getattr(env, key) for key in keys_of(Environment) if key not in merged} | {"bucket": _bucket(env)}
    return list(flatten(top, ()))


def differences(first: Environment, second: Environment) -> list[KeyDifference]:
    ours, theirs = ({value.keys: value for value in _with_packages(env)} for env in (first, second))
    order = [*keys_of(Environment), "packages"]
    found = []
    for keys in sorted(ours | theirs, key=lambda keys: (order.index(keys[0]), keys)):
        one, other = ours.get(keys), theirs.get(keys)
        if one is None or other is None or one.actual != other.actual:
            found.append(KeyDifference(dotted(keys), one and one.shown, other and other.shown))
    return found


def nested(values: list[Value]) -> dict[str, Any]:
    top: dict[str, Any] = {}
    for value in values:
        level = top
        for key in value.keys[:-1]:
            level = level.setdefault(key, {})
        level[value.keys[-1]] = value.shown
    return top


def as_text(value: object) -> str:
    """One line, in which empty text and a missing value can be told apart."""
    if value is None:
        return "(not set)"
    if isinstance(value, str) and value and value == value.strip() and value.isprintable():
        return value
    return msgspec.json.format(msgspec.json.encode(value).decode(), indent=0)


def _with_packages(env: Environment) -> list[Value]:
    packages = read_requirements(env).packages.items()
    return values_of(env) + [Value(("packages", name, "version"), rest or "any", "") for name, rest in packages]


def _bucket(env: Environment) -> str | None:
    if env.bucket_folder and env.bucket_folder.is_relative_to(env.root):
        return f"./{relative_name(env.bucket_folder, env.root)}"
    return env.bucket


def _plain(value: object, root: Path) -> object:
    if isinstance(value, tuple):
        return [_plain(item, root) for item in value]
    if isinstance(value, Struct):  # a source or a generator
        written = msgspec.structs.asdict(value) | {"location": None}
        return {"from" if key == "path" else key: item for key, item in written.items() if item}
    return relative_name(value, root) if isinstance(value, Path) else value
