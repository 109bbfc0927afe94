"""What `run` and `test` give Airflow: the working tree laid out like the bucket, settings, and a new database."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict, replace

from composerkit.airflow.connections import BadConnection, connection_fields
from composerkit.airflow.losses import losses
from composerkit.airflow.settings import (
    QUIET_START,
    airflow_environ,
    connection_variable,
    folder_environ,
    option_variable,
    variable_variable,
)
from composerkit.airflow.venvs.venv import Venv
from composerkit.checks.dags.discovery import Files
from composerkit.checks.deep.child import bucket_mount
from composerkit.checks.deep.settings import dag_environ, filled
from composerkit.core.data.files import write_atomically
from composerkit.core.errors import shell_status
from composerkit.core.progress import Progress
from composerkit.definitions import Environment
from composerkit.definitions.references import unset_in
from composerkit.platforms.local.database.schema import migrate
from composerkit.platforms.local.home import Secrets
from composerkit.platforms.local.rehearsal import as_applied, rehearsal_of

_DATABASE = option_variable("database", "sql_alchemy_conn")


class Settings(Struct, frozen=True):
    values: dict[str, str]  # they hold secrets
    unset: list[str]  # the references that this machine cannot fill in
    stored: dict[str, str]  # the Variables that no environment variable can carry


def task_settings(env: Environment, connections: Mapping[str, str], *, placeholders: bool) -> Settings:
    """Those of `up`, with these of the definition's connections."""
    applied = as_applied(replace(env, connections=dict(connections)), rehearsal=rehearsal_of(env) is not env)
    variables = applied.variables | applied.stand_ins.variables
    lost = {loss.variable for loss in losses({}, {}, variables) if loss.cause != "name"}
    stored = {key: value for key, value in variables.items() if variable_variable(key) in lost}
    carried = {key: value for key, value in variables.items() if key not in stored}
    stand_ins = replace(applied.stand_ins, variables={})
    wanted = dag_environ(replace(applied, variables=carried, stand_ins=stand_ins), runs_tasks=True)
    unset = {name for value in (*wanted.values(), *stored.values()) for name in unset_in(value)}
    values = filled(wanted, placeholders=placeholders)
    for name in values.keys() & map(connection_variable, {*connections, *stand_ins.connections}):
        with suppress(BadConnection):  # as they are stored, since Airflow 2 reads a URI's query as mere text
            values[name] = json.dumps(connection_fields(values[name]))
    return Settings(values, sorted(unset), filled(stored, placeholders=placeholders))


def describe_tree(env: Environment, files: Files, root: Path, environ: Mapping[str, str]) -> Path:
    """For `child/own_files.py`. `environ` holds defaults, and no secret."""
    description = {
        "root": str(root),
        "originals": {str(root / name): file.path for name, file in files.items() if name.endswith(".py")},
        "mount": bucket_mount.__file__ if env.follows_composer else None,
        "environ": environ,
    }
    write_atomically(path := root.with_suffix(".json"), json.dumps(description).encode())
    return path


def new_airflow(
    env: Environment, venv: Venv, settings: Settings, home: Path, tree: Path, progress: Progress
) -> dict[str, str]:
    """Fills `home`, and gives all the variables of a process that uses it."""
    shutil.copyfile(empty_database(venv, progress), home / "airflow.db")
    secrets = Secrets()
    _add_pools(env, home / "airflow.db")
    _add_variables(settings.stored, secrets.fernet_key, home / "airflow.db")
    (home / "airflow.cfg").touch()
    options = {
        "core": {"fernet_key": secrets.fernet_key},
        "api_auth": {"jwt_secret": secrets.signing_key},
        "logging": {"base_log_folder": str(home / "logs")},
    }
    if os.environ.get("NO_COLOR"):  # Airflow 2 heeds it only in part
        options["logging"]["colored_console_log"] = "False"
    fixed = folder_environ(home, tree, settings.values) | {_DATABASE: f"sqlite:///{home / 'airflow.db'}"}
    return (
        venv.environ() | QUIET_START | settings.values | airflow_environ(options, fixed | {"PYTHONUNBUFFERED": "1"}, {})
    )


def _add_pools(env: Environment, path: Path) -> None:
    """In plain SQL, since Airflow takes a second to import. Before 2.7 it has no `include_deferred`."""
    with closing(sqlite3.connect(path)) as database, database:
        known = {row[1] for row in database.execute("PRAGMA table_info(slot_pool)")} if env.pools else set()
        for name, pool in env.pools.items():
            row = {column: value for column, value in ({"pool": name} | asdict(pool)).items() if column in known}
            database.execute(f"REPLACE INTO slot_pool ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)


def _add_variables(variables: Mapping[str, str], fernet_key: str, path: Path) -> None:
    if not variables:
        return
    from cryptography.fernet import Fernet

    rows = [(key, Fernet(fernet_key).encrypt(value.encode()).decode()) for key, value in variables.items()]
    with closing(sqlite3.connect(path)) as database, database:
        database.executemany("INSERT INTO variable (key, val, is_encrypted) VALUES (?, ?, 1)", rows)


def empty_database(venv: Venv, progress: Progress) -> Path:
    """Migrated once, with none of the project's code or settings, and removed with the virtual environment."""
    if (kept := venv.path / "empty.db").exists():
        return kept
    progress.note("Creating Airflow's database (first run only)")
    with tempfile.TemporaryDirectory(dir=venv.path) as folder:
        home = Path(folder)
        environ = venv.environ() | folder_environ(home, home, {}) | {_DATABASE: f"sqlite:///{home / 'new.db'}"}
        migrate(venv, environ)
        with closing(sqlite3.connect(home / "new.db")) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # so that the one file is all of it
        (home / "new.db").replace(kept)
    return kept


def call(command: Sequence[str | Path], environ: Mapping[str, str], cwd: Path, *, to_stderr: bool = False) -> int:
    """On this terminal. A debugger takes Ctrl-C for itself, so the command alone decides whether that ends it."""
    with subprocess.Popen(command, env=environ, cwd=cwd, stdout=2 if to_stderr else None) as process:
        before = signal.getsignal(signal.SIGINT)
        if os.isatty(0):
            signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            code = process.wait()
        except KeyboardInterrupt:
            process.terminate()
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
            raise
        finally:
            signal.signal(signal.SIGINT, before)
    return shell_status(code)
