"""The variables that DAG files see while they are checked: the definition's, and nothing of this machine's."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from composerkit.airflow.settings import (
    GOOGLE_CONNECTION,
    airflow_environ,
    composer_environ,
    connection_variable,
    folder_environ,
    is_option_in,
    reaches_out,
)
from composerkit.definitions.model import Environment
from composerkit.definitions.references import OUTSIDE, REFERENCE, fill
from composerkit.releases.formats.manifest import Config

UNSET = "unset-reference-"  # stands for a `${env:NAME}` that this machine cannot fill in

_NOWHERE = "127.0.0.1:9"
_FROM_THIS_MACHINE = ("LANG", "LC_ALL", "TMPDIR", "SSL_CERT_FILE", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
# The check has a database, logs and keys of its own, and lacks the classes that only the real servers have.
_OURS = "DATABASE__* LOGGING__* WORKERS__* *_SQL_ALCHEMY_CONN *_FERNET_KEY *_HOSTNAME_CALLABLE *_BUNDLE_CONFIG_LIST"
_CLOUD_CREDENTIALS = re.compile(r"(GOOGLE|CLOUDSDK|AWS|AZURE)_\w*(CREDENTIAL|TOKEN|KEY|SECRET)\w*")
# A switch, a number or a word names no program, path or class.
_PLAIN_OPTION = re.compile(r"AIRFLOW__\w+=([\w+-]*|[0-9.]+)|AIRFLOW__CORE__DEFAULT_TIMEZONE=[\w/+-]+")


def declared_settings(env: Environment, others: Iterable[Config] = ()) -> dict[str, str]:
    """Over Composer's own variables and what other owners have set, whose references are never filled in."""
    settings = _from_composer(env)
    for config in others:
        theirs = airflow_environ(config.overrides, config.env, config.variables)
        settings |= {name: REFERENCE.sub(rf"{UNSET}\1", value) for name, value in theirs.items()}
    own = airflow_environ(env.overrides, env.env, env.variables | env.stand_ins.variables)
    own |= {connection_variable(name): value for name, value in (env.connections | env.stand_ins.connections).items()}
    for name, value in own.items():
        filled = fill(value, lambda variable: OUTSIDE.get(variable, UNSET + variable))
        if not (name.startswith("AIRFLOW__") and UNSET in filled):
            settings[name] = filled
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
    return reaches_out(name) or is_option_in(name, _OURS) or name == "AIRFLOW_CONFIG" or "=" in name


def _from_composer(env: Environment) -> dict[str, str]:
    if env.image is None:
        return {}
    real = env.composer
    names = composer_environ(real.name, real.project, real.location) if real else composer_environ(env.name)
    return names | {connection_variable(GOOGLE_CONNECTION): "google-cloud-platform://"}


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
