"""Environment variables, secrets wherever a value can hold one, and what `pull` could not deliver to workers."""

import re
from collections.abc import Iterator

from composerkit.airflow.losses import Cause, losses
from composerkit.airflow.settings import is_variable_name, option_of
from composerkit.catalog.options import plain_option
from composerkit.catalog.restrictions import reserved_variables
from composerkit.core.findings import Finding, Location, error, warning
from composerkit.definitions import Environment
from composerkit.definitions.references import has_reference
from composerkit.definitions.secrets import in_clear, names_secret, shown_key

# Either would lead Airflow to another airflow.cfg, past every rule on options.
_RESERVED_BY_RUNTIME = ("AIRFLOW_HOME", "AIRFLOW_CONFIG")
_SECRET_MANAGER = "Keep it in Secret Manager, and set `secrets.backend` so that Airflow reads it from there."
_SMALLER = "Ship large values as files under dags/ or data/."
_RULES: dict[Cause, tuple[str, str]] = {
    "name": ("undeliverable-name", "Use only letters, digits and `_`, here and where it is read."),
    "merged": ("undeliverable-name", "Keep one of the two."),
    "nul": ("undeliverable-value", "Remove it, or put the value in single quotes if a backslash is meant."),
    "size": ("undeliverable-value", _SMALLER),
    "total": ("undeliverable-value", _SMALLER),
}
# Bash refuses to set these, or replaces their values.
_SHELLS_OWN = {"UID", "EUID", "PPID", "BASHOPTS", "SHELLOPTS", "GROUPS", "RANDOM", "SECONDS", "LINENO", "OPTIND", "_"}


def variable_findings(env: Environment) -> Iterator[Finding]:
    for name in env.env:
        location = env.where("env", name)
        if not is_variable_name(name):
            shown = shown_key(name)
            message = f"`{shown}` cannot name a variable. Use letters, digits and `_`, and start with no digit."
            yield error("invalid-variable-name", message, location)
        elif option := option_of(name):
            move = f"Put `{option.replace('.', '-')}` under `overrides` instead."
            if env.follows_composer:
                yield error("option-in-env", f"Composer refuses variables such as {name}. {move}", location)
            else:
                yield warning("option-in-env", f"{name} sets an option, and Composer would refuse it. {move}", location)
        elif env.follows_composer and name in reserved_variables(env.target.composer if env.target else None):
            yield error("reserved-variable", f"Composer sets {name} itself. Choose another name.", location)
        elif not env.follows_composer and name in _RESERVED_BY_RUNTIME:
            yield error("reserved-variable", f"{name} belongs to the machine that runs Airflow. Remove it.", location)


def secret_findings(env: Environment) -> Iterator[Finding]:
    for name, value in env.env.items():
        yield from _secret(name, value, env.where("env", name), public=env.composer is not None)
    for section, options in env.overrides.items():
        for option, value in options.items():
            if not _points_to_secret(option):
                location = env.where("overrides", section, option)
                yield from _secret(f"{section}.{option}", value, location, public=env.composer is not None)
    for name, value in env.variables.items():
        yield from _secret(name, value, env.where("variables", name), public=False)


def _points_to_secret(option: str) -> bool:
    """`smtp_password_secret` holds a secret's name, where `jwt_secret` holds the secret."""
    plain = plain_option(option)
    return plain != option and (names_secret(plain) or plain.endswith(("_conn", "_url", "_backend", "_kwargs")))


def _secret(name: str, value: str, location: Location, *, public: bool) -> Iterator[Finding]:
    name = shown_key(name)
    if in_clear(name, value):
        advice = _SECRET_MANAGER if public else 'Write "${env:NAME}" in its place, or keep it in Secret Manager.'
        yield warning("secret-in-clear", f"`{name}` looks like a secret in plain text. {advice}", location)
    elif public and has_reference(value) and (names_secret(name) or in_clear(name, re.sub(r"\$\{env:", "", value))):
        message = f"Anyone who may view the Composer environment can read `{name}`. {_SECRET_MANAGER}"
        yield warning("secret-in-composer", message, location)


def worker_findings(env: Environment) -> Iterator[Finding]:
    if env.composer:
        return
    # `up` keeps Variables in the database, and so does Composer, which a folder with an image rehearses.
    rehearses = env.image is not None and env.is_local
    for loss in losses(env.overrides, env.env, env.variables):
        may_arrive = loss.keys[0] == "variables" and loss.cause != "nul"
        if may_arrive and rehearses and env.has_scratch_bucket:
            continue
        report = warning if may_arrive and (rehearses or env.has_scratch_bucket) else error
        rule, advice = _RULES[loss.cause]
        setting, variable = shown_key(".".join(loss.keys)), shown_key(loss.variable)
        message = f"`{setting}` would not reach workers as {variable}: {loss.reason}. {advice}"
        yield report(rule, message, env.where(*loss.keys))
    for name in sorted(_SHELLS_OWN & env.env.keys()):
        message = f"A shell keeps {name} for itself, so a worker that loads airflow.env with one may not get it."
        yield warning("undeliverable-name", f"{message} Choose another name.", env.where("env", name))
