"""The variables that DAGs see: one builder for the deep check, `run`, `test` and `up`, and the check's own fence."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from composerkit.airflow.settings import (
    GOOGLE_CONNECTION,
    GOOGLE_WITHOUT_KEY,
    airflow_environ,
    composer_environ,
    connection_variable,
    folder_environ,
    is_option_in,
    is_wiring,
    reaches_out,
)
from composerkit.checks.deep.child.rehearsal.names import UNSET
from composerkit.definitions.model import Environment
from composerkit.definitions.references import OUTSIDE, REFERENCE, fill, unset_in
from composerkit.releases.formats.manifest import Config

_CHOSEN_HERE = ("GOOGLE_CLOUD_PROJECT", connection_variable(GOOGLE_CONNECTION))
_NOWHERE = "127.0.0.1:9"
_FROM_THIS_MACHINE = ("LANG", "LC_ALL", "TMPDIR", "SSL_CERT_FILE", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_OURS = "LOGGING__* WORKERS__*"  # the check has logs of its own, and no workers
_CLOUD_CREDENTIALS = re.compile(r"(GOOGLE|CLOUDSDK|AWS|AZURE)_\w*(CREDENTIAL|TOKEN|KEY|SECRET)\w*")
# A switch, a number or a word names no program, path or class.
_PLAIN_OPTION = re.compile(r"AIRFLOW__\w+=([\w+-]*|[0-9.]+)|AIRFLOW__CORE__DEFAULT_TIMEZONE=[\w/+-]+")


def dag_environ(
    env: Environment, *, runs_tasks: bool, others: Iterable[Config] = (), with_connections: bool = True
) -> dict[str, str]:
    """With references left as they are. A stand-in wins, as the secrets backend that it stands for does.

    Tasks run with this machine's credentials, so with `runs_tasks` nothing leads those to the real project.
    """
    settings = _from_composer(env, runs_tasks=runs_tasks)
    if with_connections and env.image:
        settings |= _connections({GOOGLE_CONNECTION: GOOGLE_WITHOUT_KEY if runs_tasks else "google-cloud-platform://"})
    if runs_tasks:
        settings |= {name: os.environ[name] for name in settings if name in _CHOSEN_HERE and os.environ.get(name)}
    for config in others:  # their references are never filled in
        theirs = airflow_environ(config.overrides, config.env, config.variables)
        settings |= {name: REFERENCE.sub(rf"{UNSET}\1", value) for name, value in theirs.items()}
    own = airflow_environ(env.overrides, env.env, env.variables | env.stand_ins.variables)
    if with_connections:
        own = _connections(env.connections) | own | _connections(env.stand_ins.connections)
    return settings | own


def filled(settings: Mapping[str, str], *, placeholders: bool) -> dict[str, str]:
    """A value that lacks a reference is left out. With `placeholders` it gets one, unless it is an Airflow option."""
    return {
        name: fill(value, lambda variable: OUTSIDE.get(variable, UNSET + variable))
        for name, value in settings.items()
        if not unset_in(value) or (placeholders and not name.startswith("AIRFLOW__"))
    }


def declared_settings(env: Environment, others: Iterable[Config] = ()) -> dict[str, str]:
    """Those of the deep check, over what other owners have set."""
    settings = filled(dag_environ(env, runs_tasks=False, others=others), placeholders=True)
    settings |= {name: UNSET + name for name in settings if _CLOUD_CREDENTIALS.fullmatch(name)}
    return {name: value for name, value in settings.items() if not _is_left_out(name)}


def withheld_settings(env: Environment, others: Iterable[Config]) -> dict[str, str]:
    """Those of other owners that could make Airflow, Python or a program run code, as PYTHONPATH can."""
    own = declared_settings(env)
    return {
        name: value
        for name, value in declared_settings(env, others).items()
        if name not in own and not (name.startswith("AIRFLOW_VAR_") or _PLAIN_OPTION.fullmatch(f"{name}={value}"))
    }


def _is_left_out(name: str) -> bool:
    return reaches_out(name) or is_wiring(name) or is_option_in(name, _OURS) or "=" in name


def _from_composer(env: Environment, *, runs_tasks: bool) -> dict[str, str]:
    if env.image is None:
        return {}
    if real := env.composer:
        return composer_environ(real.name, None if runs_tasks else real.project, real.location)
    return composer_environ(env.name)


def _connections(connections: Mapping[str, str]) -> dict[str, str]:
    return {connection_variable(name): value for name, value in connections.items()}


def sandbox(python: Path, root: Path, home: Path, settings: Mapping[str, str]) -> dict[str, str]:
    """An empty home and no metadata server leave Google's and Amazon's clients without credentials."""
    return {
        **{name: os.environ[name] for name in _FROM_THIS_MACHINE if name in os.environ},
        **folder_environ(home, root, settings),
        "PATH": os.pathsep.join([str(python.parent), os.environ.get("PATH", os.defpath)]),
        "HOME": str(home),
        "CLOUDSDK_CONFIG": str(home),
        "NO_GCE_CHECK": "true",
        "GCE_METADATA_HOST": _NOWHERE,
        "GCE_METADATA_ROOT": _NOWHERE,
        "GCE_METADATA_IP": _NOWHERE,
        "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
        "AWS_EC2_METADATA_DISABLED": "true",
        "DO_NOT_TRACK": "1",
        "SCARF_ANALYTICS": "false",
        "PYTHONUTF8": "1",
        "PYTHONHASHSEED": "0",  # so that sets have the same order in every load
        "AIRFLOW__CORE__LAZY_LOAD_PLUGINS": "True",
        "AIRFLOW__LOGGING__LOGGING_LEVEL": "CRITICAL",
        "_AIRFLOW__SKIP_DATABASE_EXECUTOR_COMPATIBILITY_CHECK": "1",
    }
