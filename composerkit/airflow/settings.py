"""The environment variables that Airflow runs with: under `up`, in the deep check and on a worker."""

import json
import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Protocol

from composerkit.core.data.settings import Keys, Overrides, assignments

GOOGLE_CONNECTION = "google_cloud_default"  # every Composer environment starts with it
# Google's hooks fail on this key file. Without one they would take this machine's credentials to any project.
NO_KEY = f"/no-credentials/edit-the-connection-{GOOGLE_CONNECTION}.json"
GOOGLE_WITHOUT_KEY = json.dumps({"conn_type": "google_cloud_platform", "extra": {"key_path": NO_KEY}})
LOG_READER = "composerkit.logs.airflow_ui.LOGGING_CONFIG"
PASSWORD_OR_SESSION = "airflow.api.auth.backend.basic_auth,airflow.api.auth.backend.session"  # for Airflow 2's API
QUIET_START = {"AIRFLOW__METRICS__TIMER_UNIT_CONSISTENCY": "True"}  # or each process of Airflow 2.11 warns twice
_COMPOSER_DAGS = "/home/airflow/gcs/dags"
_NO_PROJECT = "local"  # too short for a project's id
_NO_BUCKET = "local.invalid"  # a name with a dot takes the domain's owner, and this domain can have none

# Options that send something to, or take credentials from, the systems around the real environment.
_REACH_OUT = """
    SECRETS__* WORKERS__SECRETS_BACKEND* WORKERS__STATE* *_CMD *_SECRET SMTP__* EMAIL__* SENDGRID__* METRICS__*
    SCHEDULER__STATSD* TRACES__* SENTRY__* OPENLINEAGE__* LINEAGE__* ELASTICSEARCH* OPENSEARCH* *__XCOM_BACKEND*
    COMMON_IO__* STATE_STORE__BACKEND* LOGGING__REMOTE_*
"""
# Any Airflow on this machine has a database, keys and folders of its own, and lacks the real servers' classes.
# The end is open because of the `_cmd` and `_secret` forms.
_WIRING = """
    DATABASE__* *_SQL_ALCHEMY_CONN* CORE__SQL_ALCHEMY* *_FERNET_KEY* *_HOSTNAME_CALLABLE *_BUNDLE_CONFIG_LIST
    LOGGING__LOGGING_CONFIG_CLASS
"""


class Configured(Protocol):
    @property
    def overrides(self) -> Overrides: ...

    @property
    def env(self) -> Mapping[str, str]: ...


def is_true(value: str) -> bool:
    """As Airflow reads a switch."""
    return value.partition("#")[0].strip().lower() in ("true", "t", "1")


def is_variable_name(name: str) -> bool:
    return name.isidentifier() and name.isascii()


def option_variable(section: str, option: str) -> str:
    return f"AIRFLOW__{section.replace('.', '_').upper()}__{option.upper()}"


def option_value(settings: Configured, section: str, option: str) -> str | None:
    """Its override, or else its variable under `env`."""
    return settings.overrides.get(section, {}).get(option, settings.env.get(option_variable(section, option)))


def variable_variable(key: str) -> str:
    """The environment variable that Airflow reads a Variable from."""
    return f"AIRFLOW_VAR_{key.upper()}"


def connection_variable(conn_id: str) -> str:
    return f"AIRFLOW_CONN_{conn_id.upper()}"


def option_of(variable: str) -> str | None:
    """The `section.option` that a variable sets, if any."""
    found = re.fullmatch(r"airflow__(\w+?)__(\w+)", variable.lower())
    return f"{found[1]}.{found[2]}" if found else None


def variable_of(keys: Keys) -> str:
    """For the keys of an override, an `env` value or a Variable in a definition."""
    if keys[0] == "overrides":
        return option_variable(*keys[1:])
    return variable_variable(keys[1]) if keys[0] == "variables" else keys[1]


def airflow_environ(overrides: Overrides, env: Mapping[str, str], variables: Mapping[str, str]) -> dict[str, str]:
    """Values pass unchanged, so resolve `${env:NAME}` references before or after."""
    return {variable_of(keys): value for keys, value in assignments(overrides, env, variables)}


def composer_environ(name: str, project: str | None = None, location: str = "local") -> dict[str, str]:
    """What Composer sets and DAGs read. Name a real project only where there are no credentials for it."""
    return {
        "COMPOSER_ENVIRONMENT": name,
        "COMPOSER_LOCATION": location,
        "GCP_PROJECT": project or _NO_PROJECT,
        "GOOGLE_CLOUD_PROJECT": project or _NO_PROJECT,
        "GCS_BUCKET": _NO_BUCKET,
        "DAGS_FOLDER": _COMPOSER_DAGS,
    }


def folder_options(tree: Path) -> dict[str, str]:
    """Those of the section `core`, for a tree that is laid out like the bucket."""
    return {"dags_folder": str(tree / "dags"), "plugins_folder": str(tree / "plugins")}


def log_reader_options(place: str) -> dict[str, dict[str, str]]:
    """With these the UI reads the logs that were shipped to that place."""
    return {"logging": {"logging_config_class": LOG_READER}, "composerkit": {"logs": place}}


def folder_environ(home: Path, tree: Path, settings: Mapping[str, str]) -> dict[str, str]:
    """Points Airflow, and Composer's variable if `settings` have it, at a tree that is laid out like the bucket."""
    core = folder_options(tree) | {"load_examples": "False"}
    # Airflow forks, and macOS aborts a forked child that touches its system frameworks.
    environ = {"AIRFLOW_HOME": str(home), "OBJC_DISABLE_INITIALIZE_FORK_SAFETY": "YES"}
    if settings.get("DAGS_FOLDER") == _COMPOSER_DAGS:
        environ["DAGS_FOLDER"] = core["dags_folder"]
    return airflow_environ({"core": core}, environ, {})


def is_option_in(name: str, patterns: str) -> bool:
    """The patterns are over SECTION__OPTION, with white space between them."""
    return any(fnmatchcase(name, f"AIRFLOW__{pattern}") for pattern in patterns.split())


def reaches_out(name: str) -> bool:
    """Whether the variable is an option that neither a rehearsal nor the deep check may apply."""
    return is_option_in(name, _REACH_OUT)


def is_wiring(name: str) -> bool:
    """Whether the variable is one that no definition sets for an Airflow on this machine."""
    return name == "AIRFLOW_CONFIG" or is_option_in(name, _WIRING)


def env_lines(values: Mapping[str, str]) -> str:
    """A file from which a POSIX shell and systemd read the same values."""
    return "".join(f"{name}={_quoted(value)}\n" for name, value in values.items())


def _quoted(value: str) -> str:
    if "'" not in value:
        return f"'{value}'"
    return '"' + re.sub(r'(["\\`$])', r"\\\1", value) + '"'


def put_first(environ: Mapping[str, str], name: str, folder: Path) -> dict[str, str]:
    """With the folder at the start of a variable such as PATH."""
    rest = (part for part in environ.get(name, "").split(os.pathsep) if part and part != str(folder))
    return {**environ, name: os.pathsep.join([str(folder), *rest])}


def without_airflow(environ: Mapping[str, str]) -> dict[str, str]:
    """A shell's variables, less those that would lead our Airflow to another one's database, folders or Python."""
    python = ("PYTHONPATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "VIRTUAL_ENV")
    return {
        name: value
        for name, value in environ.items()
        if not name.startswith("AIRFLOW__") and name not in ("AIRFLOW_HOME", "AIRFLOW_CONFIG", *python)
    }
