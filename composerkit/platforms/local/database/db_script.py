"""Runs in Airflow's own environment. Its arguments come as JSON on standard input, since they hold secrets."""

import importlib
import json
import os
import sqlite3
import sys
from pathlib import Path
from typing import Any

EMPTY_DATABASE = 10  # an exit code


def hostname() -> str:
    """Airflow's default asks DNS, which can stall on a laptop."""
    return "127.0.0.1"


def _probe() -> None:
    from airflow import settings

    with settings.engine.connect() as connection:
        if not connection.dialect.has_table(connection, "alembic_version"):
            sys.exit(EMPTY_DATABASE)


def _airflow(*args: str) -> None:
    from airflow.__main__ import main

    sys.argv = ["airflow", *args]
    main()


def _set_admin(user: str, password: str) -> None:
    """Airflow 2 keeps its users in the database. This is its own command, with the password out of sight."""
    names = ["--firstname", "Local", "--lastname", "Admin", "--email", "admin@example.org"]
    _airflow("users", "create", "--username", user, "--password", password, "--role", "Admin", *names)
    from airflow import settings

    # Each API request hashes the password anew. Slow hashing protects one that can be guessed, and this one is random.
    quick = importlib.import_module("werkzeug.security").generate_password_hash(password, "pbkdf2:sha256:1000")
    update = importlib.import_module("sqlalchemy").text("UPDATE ab_user SET password = :quick WHERE username = :user")
    with settings.engine.begin() as connection:
        connection.execute(update, {"quick": quick, "user": user})


def _migrate() -> None:
    from airflow import __version__

    sqlalchemy = importlib.import_module("sqlalchemy")
    sqlalchemy.event.listen(sqlalchemy.pool.Pool, "connect", _keep_foreign_keys_off)
    _airflow("db", "upgrade" if __version__.startswith("2.6.") else "migrate")


def _keep_foreign_keys_off(connection: object, _: object) -> None:
    """SQLite alters a table by copying and dropping it. With foreign keys on, which is how Airflow connects, dropping
    dag_run deletes every task instance and XCom.
    """

    def authorize(action: int, name: str | None, value: str | None, *_: object) -> int:
        switches = action == sqlite3.SQLITE_PRAGMA and (name or "").lower() == "foreign_keys" and value is not None
        return sqlite3.SQLITE_IGNORE if switches else sqlite3.SQLITE_OK

    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA foreign_keys=OFF")
        connection.set_authorizer(authorize)


def _count(answer: str, tables: list[str]) -> None:
    """In plain SQL, since Airflow's own models fit only one of a migration's two schemas."""
    sqlalchemy = importlib.import_module("sqlalchemy")
    with sqlalchemy.create_engine(os.environ["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"]).connect() as connection:
        counts = {table: connection.scalar(sqlalchemy.text(f"SELECT COUNT(*) FROM {table}")) for table in tables}
    Path(answer).write_text(json.dumps(counts), encoding="utf-8")


if __name__ == "__main__":
    del sys.path[0]  # the modules beside this one must not hide a package
    actions: dict[str, Any] = {
        "probe": _probe,
        "admin": _set_admin,
        "migrate": _migrate,
        "count": _count,
    }
    actions[sys.argv[1]](**json.load(sys.stdin))
