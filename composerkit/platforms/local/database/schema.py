"""Airflow's metadata database under `up`: where it is, which Airflow made it, and migrating it."""

import hashlib
import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from composerkit.airflow.settings import option_variable
from composerkit.airflow.venvs.venv import Venv
from composerkit.catalog.files import version_of
from composerkit.core.data.files import scratch_folder
from composerkit.core.errors import Failure, Refusal, WrongUsage
from composerkit.core.progress import Progress
from composerkit.platforms.local.database import db_script
from composerkit.platforms.local.home import USER, Home, HomeFile
from composerkit.platforms.local.processes.supervisor import last_lines

CHECK_SCHEMA = ["-m", "airflow", "db", "check-migrations", "-t", "1"]


class SchemaRecord(HomeFile, frozen=True, kw_only=True):
    airflow: str  # the version whose schema it has
    migrating: bool = False  # to that version. If it stays set, the migration was cut short
    has_admin: bool = False
    had_google_connection: bool = False
    variables: tuple[str, ...] = ()  # those that came from the definition
    pools: tuple[str, ...] = ()
    connections: tuple[str, ...] = ()


class Database(Struct, frozen=True):
    home: Home
    kind: Literal["sqlite", "postgres", "external"]
    url: str = ""  # empty for our own PostgreSQL until it is started

    @classmethod
    def choose(cls, home: Home, *, server: bool = False, url: str | None = None) -> "Database":
        if url is None:
            return cls(home, "postgres") if server else cls(home, "sqlite", f"sqlite:///{home.airflow / 'airflow.db'}")
        scheme, _, rest = url.partition("://")
        if scheme not in ("postgres", "postgresql", "postgresql+psycopg2"):
            raise WrongUsage("--database-url takes PostgreSQL's address: postgresql://USER:PASSWORD@HOST/DATABASE.")
        return cls(home, "external", f"postgresql+psycopg2://{rest}")

    @property
    def path(self) -> Path | None:
        """The file or folder with the data, which can be copied while `up` is not running."""
        names = {"sqlite": "airflow.db", "postgres": "postgres"}
        return self.home.airflow / names[self.kind] if self.kind in names else None

    @property
    def record_name(self) -> str:
        address = hashlib.sha256(self.url.rpartition("@")[2].encode()).hexdigest()[:12]
        return f"database-{self.kind if self.path else address}.json"

    def contents(self) -> SchemaRecord | None:
        """None for a database that `up` has not set up."""
        contents = None if self.path and not self.path.exists() else self.home.read(self.record_name, SchemaRecord)
        if contents and "," in contents.airflow:  # 0.1.0 stored `migrating` as a remark after the version
            return replace(contents, airflow=contents.airflow.partition(",")[0], migrating=True)
        return contents

    def forget(self) -> None:
        """Drops the record of a database that is gone or empty."""
        (self.home.airflow / self.record_name).unlink(missing_ok=True)

    def require_version(self, airflow: str, *, rehearsal: bool = False) -> None:
        if (contents := self.contents()) is None:
            self.forget()  # before a new PostgreSQL folder can be taken for the one that was deleted
        elif contents.migrating or contents.airflow != airflow:
            name, afresh = self.home.name, f"delete {self.path}" if self.path else "name an empty database"
            upgrade = f"composerkit env upgrade {name} --to {airflow}{' --local' if rehearsal else ''}"
            made = "was left by an interrupted upgrade to" if contents.migrating else "was made by"
            raise Refusal(
                f"the database of {name} on this machine {made} Airflow {contents.airflow}, and the definition "
                f"asks for {airflow}. To keep its history run `{upgrade}`, which backs it up first. "
                f"To start afresh, {afresh}."
            )


class Schema:
    """A database as one Airflow sees it. `environ` is what that Airflow runs with."""

    def __init__(self, database: Database, venv: Venv, airflow: str, environ: Mapping[str, str] | None = None) -> None:
        self.database, self.venv, self.airflow = database, venv, airflow
        self._version = version_of(airflow)
        self._environ = {
            **(environ or venv.environ()),
            "AIRFLOW_HOME": str(database.home.airflow),
            option_variable("database", "sql_alchemy_conn"): database.url,
            option_variable("core", "fernet_key"): database.home.secrets().fernet_key,
            option_variable("core", "load_examples"): "False",
        }

    def prepare(self, progress: Progress) -> None:
        """Creates the tables and the admin. Never touches data that another Airflow wrote."""
        self.database.require_version(self.airflow)
        path = self.database.path
        if not (path and self.database.contents()):
            if (path and not path.exists()) or self._run_script("probe") == db_script.EMPTY_DATABASE:
                progress.note("Creating Airflow's database")
                self.database.forget()
                migrate(self.venv, self._environ)
            elif not (path or self.database.contents()):
                # A scheduler here would run that Airflow's DAGs, retire those that it lacks and change its Variables.
                raise Refusal(
                    f"the database holds an Airflow that `up {self.database.home.name}` did not set up at this "
                    "address; it is untouched. Name an empty one."
                )
            elif _run(self.venv, self._environ, CHECK_SCHEMA, check=False):
                raise Refusal(f"the database holds the tables of another Airflow than {self.airflow}; it is untouched.")
            self.record(airflow=self.airflow)
        if self._version < (3,) and not self.contents().has_admin:
            self._run_script("admin", user=USER, password=self.database.home.secrets().password)
            self.record(has_admin=True)

    def contents(self) -> SchemaRecord:
        return self.database.contents() or SchemaRecord(airflow=self.airflow)

    def record(self, **changes: object) -> None:
        self.database.home.write(self.database.record_name, replace(self.contents(), **changes))

    def _run_script(self, action: str, **arguments: object) -> int:
        return _run(self.venv, self._environ, [db_script.__file__, action], arguments)


def migrate(venv: Venv, environ: Mapping[str, str]) -> None:
    """Brings the database that `environ` names to this Airflow's schema, whatever it had."""
    _run(venv, environ, [db_script.__file__, "migrate"])


def _run(
    venv: Venv, environ: Mapping[str, str], args: list[str], given: Mapping[str, object] = {}, *, check: bool = True
) -> int:
    done = subprocess.run(
        [str(venv.python), *args],
        input=json.dumps(given).encode(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environ,
        cwd=environ["AIRFLOW_HOME"],
    )
    if check and done.returncode not in (0, db_script.EMPTY_DATABASE):
        raise Failure(f"Airflow could not set up its database:\n{last_lines(done.stdout.decode(errors='replace'))}")
    return done.returncode


_HISTORY = ("dag_run", "task_instance", "variable")


class Migration(Schema):
    def perform(self) -> None:
        """The caller keeps a backup: a failure leaves the database half migrated."""
        before = self._counts()
        self.record(airflow=self.airflow, migrating=True)
        migrate(self.venv, self._environ)
        _run(self.venv, self._environ, CHECK_SCHEMA)
        after = self._counts()
        if lost := [f"{before[name] - after[name]} of {name}" for name in _HISTORY if after[name] < before[name]]:
            raise Failure(f"The migration to Airflow {self.airflow} lost rows: {', '.join(lost)}.")
        self.record(migrating=False)

    def _counts(self) -> dict[str, int]:
        with scratch_folder() as folder:
            answer = folder / "counts.json"
            self._run_script("count", answer=str(answer), tables=_HISTORY)
            counts: dict[str, int] = json.loads(answer.read_bytes())
        return counts
