"""Brings a database to another Airflow's schema, and checks that its history has come through."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from composerkit.core.errors import Failure
from composerkit.platforms.local.database.schema import CHECK_SCHEMA, Schema

_HISTORY = ("dag_run", "task_instance", "variable")


class Migration(Schema):
    def perform(self) -> None:
        """The caller keeps a backup: a failure leaves the database half migrated."""
        before = self._counts()
        self._record(airflow=self.airflow, migrating=True)
        self.migrate()
        self._run(CHECK_SCHEMA)
        after = self._counts()
        if lost := [f"{before[name] - after[name]} of {name}" for name in _HISTORY if after[name] < before[name]]:
            raise Failure(f"The migration to Airflow {self.airflow} lost rows: {', '.join(lost)}.")
        self._record(migrating=False)

    def _counts(self) -> dict[str, int]:
        with TemporaryDirectory(prefix="composerkit-") as folder:
            answer = Path(folder, "counts.json")
            self._run_script("count", answer=str(answer), tables=_HISTORY)
            counts: dict[str, int] = json.loads(answer.read_bytes())
        return counts
