"""One client for the REST APIs of Airflow 2 (v1) and Airflow 3 (v2)."""

import json
import math
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from itertools import compress
from urllib.parse import quote

from msgspec.structs import replace

from composerkit.airflow.connections import FIELDS
from composerkit.airflow.rest import records
from composerkit.airflow.rest.connection import Connection, Login, Missing, Rejected, Unreachable
from composerkit.airflow.rest.records import DagInfo, ImportFailure, Json, Pool, Run, TaskInstance
from composerkit.catalog.files import Version, version_of
from composerkit.core.errors import Failure
from composerkit.core.progress import SILENT
from composerkit.core.redacting import MASK
from composerkit.core.threads import run_all
from composerkit.core.waiting import polls

__all__ = ["AirflowApi", "Login", "Missing", "Rejected", "Unreachable"]


def path_of(*parts: object) -> str:
    return "".join(f"/{quote(str(part), safe='~')}" for part in parts)


class AirflowApi(Connection):
    def version(self) -> str:
        return str(self.request("GET", "/version")["version"])

    def series(self) -> Version:
        """The major and minor version. What follows them may not be a number, as in 2.11.1+composer."""
        return version_of(".".join(self.version().split(".")[:2]))

    def time(self) -> datetime | None:
        """By the web server's clock, rounded down to a second."""
        date = self.response("GET", "/version").headers.get("Date")
        return parsedate_to_datetime(date) if date else None

    def health(self) -> dict[str, str]:
        """`healthy` or `unhealthy` for each component that has ever run."""
        reply = self.request("GET", "/monitor/health" if self.major >= 3 else "/health")
        return {name: part["status"] for name, part in reply.items() if isinstance(part, dict) and part.get("status")}

    def dags(self) -> list[DagInfo]:
        """The active ones."""
        return [records.dag_from(reply) for reply in self.listing("/dags", "dags", {"order_by": "dag_id"})]

    def dag(self, dag_id: str) -> DagInfo | None:
        reply = self._unless_missing("GET", path_of("dags", dag_id))
        return None if reply is None else records.dag_from(reply)

    def set_paused(self, dag_id: str, paused: bool) -> None:
        self.request("PATCH", path_of("dags", dag_id), {"update_mask": "is_paused"}, {"is_paused": paused})

    def set_all_paused(self, dag_ids: Collection[str], paused: bool) -> list[str]:
        """Gives those that Airflow no longer has. They do not hold up the others."""

        def is_gone(dag_id: str) -> bool:
            with suppress(Missing):
                self.set_paused(dag_id, paused)
                return False
            return True

        return list(compress(dag_ids, run_all(is_gone, dag_ids, records.REQUESTS_AT_ONCE)))

    def parse_soon(self, dag_id: str) -> None:
        """Puts the DAG's file first in line. Airflow before 2.10 cannot, and keeps to its interval."""
        with suppress(Rejected):
            self.response("PUT", path_of("parseDagFile", self.request("GET", path_of("dags", dag_id))["file_token"]))

    def source_of(self, dag_id: str) -> str | None:
        """The code of the DAG's file as Airflow last parsed it, or None if it will not say."""
        with suppress(Rejected):
            key = dag_id if self.major >= 3 else self.request("GET", path_of("dags", dag_id))["file_token"]
            content = self.request("GET", path_of("dagSources", key)).get("content")
            # Airflow 3 sends a notice in place of a file that also holds DAGs which this account may not read.
            return content if isinstance(content, str) and not content.startswith("REDACTED") else None
        return None

    def import_errors(self) -> list[ImportFailure]:
        failures = (records.read(reply, ImportFailure) for reply in self.listing("/importErrors", "import_errors"))
        return [replace(failure, message=self.mask(failure.message)) for failure in failures]

    def running_tasks(self) -> list[TaskInstance]:
        return self._tasks("~", "~", {"state": "running"})

    def tasks_under_way(self) -> list[str]:
        """The queued and the running ones, as `dag.task`."""
        # In this order, a task that starts between the two questions is still seen.
        tasks = [*self._tasks("~", "~", {"state": "queued"}), *self.running_tasks()]
        return [f"{task.dag_id}.{task.task_id}" for task in tasks]

    def count_runs(self, state: str, since: datetime) -> int:
        """One request however many there are: a busy environment has thousands of runs a day."""
        query = {"start_date_gte": since.isoformat(), "state": state, "limit": 1}
        return int(self.request("GET", path_of("dags", "~", "dagRuns"), query)["total_entries"])

    def tasks_of(self, run: Run) -> list[TaskInstance]:
        return self._tasks(run.dag_id, run.run_id, {})

    def run(self, dag_id: str, run_id: str) -> Run:
        return records.read(self.request("GET", path_of("dags", dag_id, "dagRuns", run_id)), Run)

    def trigger(self, dag_id: str, conf: Json | None = None, backdate: timedelta = timedelta()) -> Run:
        now = datetime.now(UTC)
        # Naming the run ourselves keeps a request that is sent twice from starting two.
        run_id, due = f"manual__{now.isoformat()}", (now - backdate).isoformat()
        body: Json = {"dag_run_id": run_id, "conf": conf or {}}
        if self.major >= 3 or backdate:
            body["logical_date"] = due  # else on Airflow 3 the run has no `ds` and no data interval
        if self.major >= 3 and backdate:
            body["run_after"] = due
        try:
            return records.read(self.request("POST", path_of("dags", dag_id, "dagRuns"), body=body), Run)
        except Rejected as problem:
            if problem.status == 409 and (
                ours := self._unless_missing("GET", path_of("dags", dag_id, "dagRuns", run_id))
            ):
                return records.read(ours, Run)
            raise

    def page_of(self, run: Run) -> str:
        """The run's address in the UI."""
        page = self.url + path_of("dags", run.dag_id)
        return page + (path_of("runs", run.run_id) if self.major >= 3 else f"/grid?dag_run_id={quote(run.run_id)}")

    def wait(
        self, run: Run, timeout: float | None = None, on_look: Callable[[Run], None] | None = None, pause: float = 2
    ) -> Run:
        """The run once it has succeeded or failed. `pause` is the longest one between two looks."""
        limit = math.inf if timeout is None else timeout
        for _ in polls("", SILENT, limit, clock=self.clock, first_pause=min(pause, 0.25), longest_pause=pause):
            run = self.run(run.dag_id, run.run_id)
            if on_look:
                on_look(run)
            if run.finished:
                return run
        raise Failure(
            f"{run.dag_id} {run.run_id} is still {run.state} after {limit:g} seconds. The run continues in Airflow."
        )

    def task_log(self, task: TaskInstance) -> list[Json | str]:
        """Of the task's last try: Airflow 2's text, or Airflow 3's entries. Nothing is masked yet."""
        path = path_of(
            "dags", task.dag_id, "dagRuns", task.run_id, "taskInstances", task.task_id, "logs", task.try_number
        )
        params = {"full_content": "true", "map_index": task.map_index}
        if self.major < 3:
            return [self.response("GET", path, params, accept="text/plain").content.decode(errors="replace")]
        return list(self.request("GET", path, params)["content"])

    def variables(self) -> dict[str, str | None]:
        """None stands for a value that Airflow masks, in whole or in part. Airflow 3 lays JSON out anew."""
        listed = self.listing("/variables", "variables")
        # v1 promises no values in a listing, though its releases send them.
        full = (one if "value" in one else self.request("GET", path_of("variables", one["key"])) for one in listed)
        return {one["key"]: _unless_masked(one.get("value")) for one in full}

    def set_variable(self, key: str, value: str) -> None:
        body = {"key": key, "value": value}
        self._change_or_create("variables", key, body, body)

    def delete_variable(self, key: str) -> None:
        self._unless_missing("DELETE", path_of("variables", key))

    def pools(self) -> list[Pool]:
        """As they are now, which during a drain is empty: see `Platform.pools`."""
        try:
            return [records.read(reply, Pool) for reply in self.listing("/pools", "pools")]
        except Rejected as problem:
            if problem.status != 500 or self.major >= 3:
                raise
            raise Rejected(
                f"Airflow at {self.url} answered 500 when asked for its pools, as Airflow 2 does while one has -1 "
                "slots. Give that pool a large number instead, under Admin > Pools in the UI.",
                problem.status,
            ) from problem

    def set_slots(self, pool: Pool, slots: int) -> None:
        """Changes nothing else of the pool, and does nothing if it has been deleted."""
        body: Json = {"slots": slots}
        if self.major >= 3:  # it validates a whole pool, whatever the mask says
            body |= {"pool": pool.name, "include_deferred": pool.include_deferred}
        try:
            self.request("PATCH", path_of("pools", pool.name), {"update_mask": "slots"}, body)
        except Missing:
            if any(one.name == pool.name for one in self.pools()):
                raise

    def set_pool(self, pool: Pool) -> None:
        """With no description, it keeps the one that it has."""
        body: Json = {"slots": pool.slots, "include_deferred": pool.include_deferred}
        if pool.name == records.DEFAULT_POOL:  # nothing else of it may change
            for field, value in body.items():
                self.request("PATCH", path_of("pools", pool.name), {"update_mask": field}, {field: value})
            return
        if pool.description is not None:
            body["description"] = pool.description
        named = body | {"name": pool.name}
        self._change_or_create("pools", pool.name, (body | {"pool": pool.name}) if self.major >= 3 else named, named)

    def delete_pool(self, name: str) -> None:
        self._unless_missing("DELETE", path_of("pools", name))

    def connection_ids(self) -> list[str]:
        return [one["connection_id"] for one in self.listing("/connections", "connections")]

    def connection(self, conn_id: str) -> Json:
        """The fields that are set. Airflow masks what looks secret, and Airflow 2 does not tell of a password."""
        reply = self.request("GET", path_of("connections", conn_id))
        with suppress(ValueError):  # Airflow 2 may hold any text there
            reply["extra"] = json.loads(reply.get("extra") or "{}")
        return {name: reply[name] for name in FIELDS if reply.get(name) not in (None, "", {})}

    def set_connection(self, conn_id: str, fields: Json) -> None:
        body = fields | {"connection_id": conn_id}
        self._change_or_create("connections", conn_id, body, body)

    def delete_connection(self, conn_id: str) -> None:
        self._unless_missing("DELETE", path_of("connections", conn_id))

    def _change_or_create(self, kind: str, name: str, change: Json, new: Json) -> None:
        """Changing first keeps what the request does not name, such as a description."""
        if self._unless_missing("PATCH", path_of(kind, name), change) is None:
            try:
                self.request("POST", path_of(kind), body=new)
            except Rejected as problem:
                if problem.status != 409:
                    raise
                self.request("PATCH", path_of(kind, name), body=change)

    def _tasks(self, dag_id: str, run_id: str, params: Json) -> list[TaskInstance]:
        path = path_of("dags", dag_id, "dagRuns", run_id, "taskInstances")
        return [records.read(reply, TaskInstance) for reply in self.listing(path, "task_instances", params)]

    def _unless_missing(self, method: str, path: str, body: Json | None = None) -> Json | None:
        try:
            return self.request(method, path, body=body)
        except Missing:
            return None


def _unless_masked(value: str | None) -> str | None:
    return None if value is None or value == MASK or f'"{MASK}"' in value else value
