"""What Airflow has parsed, and the one way to wait until it has parsed more."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from composerkit.airflow.rest.client import AirflowApi
from composerkit.airflow.rest.records import REQUESTS_AT_ONCE, DagInfo, ImportFailure
from composerkit.core.data.names import name_in_bucket, outside_zip
from composerkit.core.errors import Failure
from composerkit.core.progress import Progress
from composerkit.core.threads import run_all
from composerkit.core.waiting import Clock, polls

_MOST_HURRIED = 50


class ParseSnapshot(Struct, frozen=True):
    """Airflow's active DAGs by id, and its import errors by file. Files are object names."""

    dags: dict[str, DagInfo]
    errors: dict[str, ImportFailure]
    time: datetime  # by Airflow's clock; the rest was read after it


class Unparsed(Struct, frozen=True):
    """What a wait still lacked when its time ran out."""

    pending: Sequence[str]
    problem: str | None = None  # why Airflow could not be asked the last time


class ParseWatcher:
    def __init__(
        self,
        connect: Callable[[], AirflowApi],
        progress: Progress,
        clock: Clock,
        names: Callable[[], Collection[str]] = tuple,
    ) -> None:
        """`connect` is called for each look, since it may fail at first. `names` are as for `object_name`."""
        self._connect, self._progress, self._clock, self._names = connect, progress, clock, names
        self._hurried: dict[str, datetime | None] = {}  # by file, its last parse before it was hurried

    def look(self) -> ParseSnapshot:
        airflow = self._connect()
        time, dags, errors = airflow.time() or self._clock.now(), airflow.dags(), airflow.import_errors()
        names = self._names()
        return ParseSnapshot(
            {dag.dag_id: replace(dag, file=object_name(dag.file, names)) for dag in dags},
            {object_name(error.file, names): error for error in errors},
            time,
        )

    def wait(
        self,
        label: str,
        timeout: float,
        pending_in: Callable[[ParseSnapshot], Sequence[str]],
        *,
        may_restart: bool = True,
        longest_pause: float = 10.0,
    ) -> Unparsed | None:
        """Looks until `pending_in` names nothing. Where Airflow may be restarting, a Failure means not yet."""
        unparsed = Unparsed([])
        for _ in polls(label, self._progress, timeout, clock=self._clock, longest_pause=longest_pause):
            try:
                unparsed = Unparsed(pending_in(self.look()))
            except Failure as problem:
                if not may_restart:
                    raise
                unparsed = replace(unparsed, problem=str(problem))
                continue
            if not unparsed.pending:
                return None
        return unparsed

    def hurry(self, seen: ParseSnapshot, files: Collection[str]) -> None:
        """Puts these files first in line, but for those that still wait there."""
        due = {
            dag.file: dag
            for dag in seen.dags.values()
            if dag.file in files and (dag.file not in self._hurried or self._hurried[dag.file] != dag.last_parsed)
        }
        chosen = sorted(due, key=lambda file: (file in self._hurried, file))[:_MOST_HURRIED]
        self._hurried |= {file: due[file].last_parsed for file in chosen}
        run_all(self._connect().parse_soon, [due[file].dag_id for file in chosen], REQUESTS_AT_ONCE)


def is_after(time: datetime | None, moment: datetime) -> bool:
    return time is not None and time > moment


def object_name(path: str, names: Collection[str] = ()) -> str:
    """Airflow 2 gives a path on its own disk, and Airflow 3 one inside the DAG folder."""
    file = path if path.startswith("/") else f"dags/{path}"
    if ".zip/" in file and name_in_bucket(file, ["dags"], names) not in names:  # else a folder has that ending
        file = outside_zip(file)
    return name_in_bucket(file, ["dags"], names) or path
