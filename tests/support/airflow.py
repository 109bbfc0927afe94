"""Real Airflow for slow tests: `composerkit up` on a test project.

with Up(project, "--no-watch") as up:
    project.run("sync", "local")
    assert up.result_of("answer") == "1"
"""

import json
import signal
import subprocess
import time
from contextlib import suppress

import psutil

from composerkit.airflow.rest.client import Rejected
from composerkit.airflow.rest.records import Run, read
from composerkit.definitions import Project
from composerkit.platforms import platform_for
from composerkit.platforms.local.processes.reaper import is_alive
from tests.support.network.json_server import JsonServer

# Projects that name these, and require nothing, share their cached environments.
IMAGES = {
    "2.10": "composer-3-airflow-2.10.5-build.52",
    "2.11": "composer-3-airflow-2.11.1-build.21",
    "3.3": "composer-3-airflow-3.3.1-build.4",
}
LIMIT = 600  # seconds; the first start installs Airflow


def dag_file(dag_id, expression, imports=""):
    """A DAG for Airflow 2 and 3 whose one task, `result`, returns the expression."""
    return (
        f"from airflow.decorators import dag, task\n{imports}\n\n"
        f"@dag({dag_id!r}, schedule=None)\ndef define():\n"
        f"    @task\n    def result():\n        return {expression}\n\n"
        "    result()\n\ndefine()\n"
    )


class LoggedIn(JsonServer):
    """Stands where Composer's proxy does: callers need no Airflow login."""

    def __init__(self, api):
        super().__init__()
        self.api = api

    def answer(self, verb, path, query, body):
        prefix = f"/api/v{self.api.major - 1}"
        if not path.startswith(prefix):
            return 404, {}
        try:
            return 200, self.api.request(verb, path.removeprefix(prefix), query, body or None)
        except Rejected as problem:
            return problem.status, {"detail": str(problem)}


class Up:
    """Has `ready` (what `up --json` prints), `url` and `api`. Leaving it checks that no process is left."""

    def __init__(self, project, *args, env="local", **options):
        self.project, self.env = project, env
        self._command, self._options = ("up", env, "--port", "0", "--json", *args), options
        self._out, self._err = (project.root.parent / f"up-{env}.{stream}" for stream in ("out", "err"))
        self._seen = set()

    def runs(self, dag_id="~"):
        """Those that have started, oldest first; of every DAG unless one is named."""
        listed = self.api.listing(f"/dags/{dag_id}/dagRuns", "dag_runs", {"order_by": "id"})
        return [run for run in (read(reply, Run) for reply in listed) if run.started]

    def __enter__(self):
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = self.project.spawn(*self._command, stdout=out, stderr=err, **self._options)
        try:
            self.until(lambda: self._out.read_text().endswith("\n"))
            self.ready = json.loads(self._out.read_text())
            assert "url" in self.ready, self.output
        except BaseException:
            self.stop()
            raise
        self.url = self.ready["url"]
        self.api = platform_for(Project(self.project.root).load(self.env), local=True).airflow
        return self

    def __exit__(self, _, problem, __):
        was_running = self.process.poll() is None
        code = self.stop()
        if problem:
            problem.add_note(f"The output of up:\n{self.output}")
        else:
            assert code == 0 or not was_running, self.output
            assert not self.processes()

    @property
    def output(self):
        return self._err.read_text()

    def processes(self):
        """Those that it has started and that still run."""
        with suppress(psutil.Error):
            if self.process.poll() is None:
                self._seen |= set(psutil.Process(self.process.pid).children(recursive=True))
        return list(filter(is_alive, self._seen))

    def stop(self, how=signal.SIGTERM):
        self.processes()
        self.process.send_signal(how)
        try:
            return self.process.wait(120)
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise

    def until(self, condition):
        deadline = time.monotonic() + LIMIT
        while not (result := condition()):
            assert self.process.poll() is None, self.output
            assert time.monotonic() < deadline, self.output
            time.sleep(0.25)
        return result

    def trigger(self, dag_id, *args, exit_code=0):
        return self.project.json("trigger", self.env, dag_id, "--local", *args, exit_code=exit_code)["run"]

    def returned(self, run, task_id="result"):
        """What a task returned, as text."""
        path = f"/dags/{run['dag_id']}/dagRuns/{run['run_id']}/taskInstances/{task_id}/xcomEntries/return_value"
        return str(self.api.request("GET", path)["value"])

    def result_of(self, dag_id, *args):
        """Runs a `dag_file` to success."""
        return self.returned(self.trigger(dag_id, "--timeout", LIMIT, *args))
