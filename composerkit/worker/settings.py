"""Every owner's overrides and variables as one configuration, and that as airflow.env."""

import os
import re
from collections.abc import Mapping

from composerkit.airflow.losses import losses
from composerkit.airflow.settings import airflow_environ, env_lines, variable_of
from composerkit.core.errors import Failure
from composerkit.releases.formats.manifest import Config

ENV_FILE = "airflow.env"
_HEADER = "# Written by composerkit pull. Change the environment's definition, not this file.\n"
_LEFT_OUT = ("name", "size")
_LINE = re.compile(rb"""^(\w+)=(?:'[^']*'|"(?:\\.|[^"\\])*")\n""", re.MULTILINE | re.DOTALL)


def environ_of(config: Config) -> dict[str, str]:
    return airflow_environ(config.overrides, config.env, config.variables)


def merge(configs: Mapping[str, Config]) -> tuple[Config, list[str]]:
    """With the disagreements. The first owner by name prevails, so that no deploy of another can flip a value."""
    merged: dict[tuple[str, ...], str] = {}
    set_by: dict[str, tuple[str, str]] = {}
    disagreements = []
    for owner, config in sorted(configs.items()):
        for name, value in environ_of(config).items():
            first, standing = set_by.setdefault(name, (owner, value))
            if value != standing:
                disagreements.append(f"{first} and {owner} set {name} to different values")
        merged |= {keys: value for keys, value in config.by_keys().items() if set_by[variable_of(keys)][0] == owner}
    return Config.from_keys(merged), disagreements


def new_clashes(before: Config, after: Config, theirs: Config) -> set[str]:
    """The variables on which one owner's change makes it differ from another."""
    others = environ_of(theirs)

    def clashes(config: Config) -> set[str]:
        return {name for name, value in environ_of(config).items() if others.get(name, value) != value}

    return clashes(after) - clashes(before)


def left_out(config: Config) -> list[str]:
    """A sentence for each setting that airflow.env cannot hold. `check` refuses these, but 0.1.0 stored them."""
    return [
        f"{ENV_FILE} leaves out {loss.variable}: {loss.reason}."
        for loss in losses(config.overrides, config.env, config.variables)
        if loss.cause in _LEFT_OUT
    ]


def env_file(config: Config, environ: Mapping[str, str] = os.environ) -> bytes:
    """With references filled in, so it may hold secrets."""
    written = environ_of(config)
    for loss in losses({}, written, {}):
        if loss.cause in _LEFT_OUT:
            del written[loss.variable]
    values = {name: _resolved(name, value, environ) for name, value in sorted(written.items())}
    for loss in losses({}, values, {}):
        if loss.cause != "total":  # that limit is the machine's, which may allow more
            raise Failure(f"The release's value for {loss.variable} cannot be set: {loss.reason}.")
    return (_HEADER + env_lines(values)).encode(errors="surrogateescape")


def with_old_lines(new: bytes, old: bytes, config: Config) -> bytes:
    """Adds what an earlier airflow.env said of the settings that `new` lacks, as they can no longer be filled in."""
    lacking = {name.encode() for name in environ_of(config)} - set(_LINE.findall(new))
    return new + b"".join(line[0] for line in _LINE.finditer(old) if line[1] in lacking)


def values_in(env_file: bytes) -> dict[str, str]:
    """As a shell would read them."""
    quoted = dict(os.fsdecode(line[0]).rstrip("\n").split("=", 1) for line in _LINE.finditer(env_file))
    return {
        name: value[1:-1] if value.startswith("'") else re.sub(r"\\(.)", r"\1", value[1:-1])
        for name, value in quoted.items()
    }


def _resolved(name: str, value: str, environ: Mapping[str, str]) -> str:
    if "${" not in value:
        return value
    from composerkit.definitions.references import resolve, unset_in

    if unset := ", ".join(sorted(unset_in(value, environ))):
        raise Failure(f"The release takes {name} from {unset}, which is not set for `pull`. Set it there.")
    return resolve(value, environ)
