"""Copies of the databases that `up` keeps, each with the record of which Airflow made it."""

import shutil
import subprocess
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from composerkit.catalog.files import version_of
from composerkit.core.errors import Failure
from composerkit.platforms.local.database.schema import Database, SchemaRecord
from composerkit.platforms.local.home import Home, HomeFile

_UNDER_WAY = "upgrade.json"


class UnderWay(HomeFile, frozen=True, kw_only=True):
    """Which backup to put back, if the upgrade does not get to its end."""

    backup: str
    airflow: str


class Backups:
    def __init__(self, home: Home) -> None:
        self._home, self._folder = home, home.airflow / "backups"
        self.databases = [Database.choose(home, server=server) for server in (False, True)]

    def under_way(self) -> UnderWay | None:
        """None also if the databases are intact, as they are once somebody has started afresh."""
        found = self._contents()
        if found and not any(contents.migrating for contents in found):
            return None
        return self._home.read(_UNDER_WAY, UnderWay)

    def airflow_of_databases(self) -> str | None:
        """The release that made them, the oldest if they differ. None if `up` has made none."""
        if under_way := self.under_way():
            return under_way.airflow
        return min((contents.airflow for contents in self._contents()), key=version_of, default=None)

    def _contents(self) -> list[SchemaRecord]:
        return [contents for database in self.databases if (contents := database.contents())]

    def newest(self, airflow: str) -> Path | None:
        return max(self._folder.glob(f"airflow-{airflow}-*Z"), default=None)

    def versions(self) -> set[str]:
        return {path.name.split("-")[1] for path in self._folder.glob("airflow-*Z")}

    def begin(self, airflow: str) -> Path:
        backup = self._folder / f"airflow-{airflow}-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z"
        draft = self._folder / "unfinished"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        _copy(self._parts(), draft)
        draft.rename(backup)
        self._home.write(_UNDER_WAY, UnderWay(backup=backup.name, airflow=airflow))
        return backup

    def end(self) -> None:
        (self._home.airflow / _UNDER_WAY).unlink()

    def put_back(self, backup: Path) -> None:
        if not backup.is_dir():
            raise Failure(f"The backup {backup} is gone. Delete {self._home.path} to start afresh.")
        # The records go first and come last, so that half a database is never taken for a whole one.
        for path in sorted(self._parts(), key=lambda path: path.suffix != ".json"):
            (shutil.rmtree if path.is_dir() else Path.unlink)(path)
        _copy(sorted(backup.iterdir(), key=lambda path: path.suffix == ".json"), self._home.airflow)

    def undo(self) -> None:
        """Puts back the backup of an upgrade that was cut short, if there is one."""
        if under_way := self.under_way():
            self.put_back(self._folder / under_way.backup)
            self.end()

    def _parts(self) -> list[Path]:
        """SQLite keeps its latest writes in files beside the database."""
        patterns = [name for one in self.databases if one.path for name in (f"{one.path.name}*", one.record_name)]
        return [path for pattern in patterns for path in self._home.airflow.glob(pattern)]


def _copy(paths: Iterable[Path], folder: Path) -> None:
    """shutil would lose the owner, and PostgreSQL's files belong to another user when this runs as root."""
    done = subprocess.run(["cp", "-Rp", *paths, folder], capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"The database could not be copied to {folder}: {done.stderr.strip()}")
