"""Airflow's components as processes on this machine."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import requests

import composerkit
from composerkit.airflow.rest.client import AirflowApi, Login
from composerkit.airflow.settings import put_first
from composerkit.airflow.venvs.venv import Venv
from composerkit.catalog.files import version_of
from composerkit.checks.deep.child import bucket_mount
from composerkit.core.errors import Failure, shell_status
from composerkit.core.ports import LOOPBACK
from composerkit.core.waiting import SYSTEM_CLOCK, Clock
from composerkit.definitions.references import resolve
from composerkit.platforms.local.config import MOUNTED, Wiring
from composerkit.platforms.local.home import MAIN, USER, Home, Running
from composerkit.platforms.local.processes.supervisor import Supervisor

_SITECUSTOMIZE = f"""\
import os, runpy, sys

if os.environ.get({MOUNTED!r}) and sys.version_info >= (3, 10):
    runpy.run_path({bucket_mount.__file__!a})["mount"](os.environ[{MOUNTED!r}], writable=True)
"""


def worker_names(count: int) -> list[str]:
    return [f"worker-{number}" for number in range(1, count + 1)]


def local_api(home: Home, url: str, airflow: str, *, retry_seconds: float, clock: Clock = SYSTEM_CLOCK) -> AirflowApi:
    session = requests.Session()
    session.trust_env = False  # a proxy must never see the password
    login = Login(user=USER, password=home.secrets().password, advice="Was the admin's password changed in the UI?")
    # Airflow 3 logs each write from its event loop, so on SQLite a second write keeps the first from ever finishing.
    major = version_of(airflow)[0]
    return AirflowApi(url, session, login, major=major, retry_seconds=retry_seconds, clock=clock, writes_in_turn=True)


def process_environ(home: Home, venv: Venv, settings: Mapping[str, str]) -> dict[str, str]:
    """All the variables of a process: this shell's, the settings, and the ways to Airflow and to composerkit."""
    environ = put_first(venv.activated(venv.environ() | dict(settings)), "PYTHONPATH", home.airflow / "lib")
    bypass = [environ.get("no_proxy") or environ.get("NO_PROXY"), LOOPBACK]
    environ["no_proxy"] = environ["NO_PROXY"] = ",".join(filter(None, bypass))
    return environ


def run_command(home: Home, running: Running, args: Sequence[str], cwd: Path, on_line: Callable[[str], None]) -> int:
    """The command inherits the terminal, so `on_line` is not used."""
    venv = Venv(Path(running.venv))
    settings = {name: resolve(value) for name, value in running.environ.items()} | running.wiring
    code = subprocess.call([venv.bin / "airflow", *args], env=process_environ(home, venv, settings), cwd=cwd)
    return shell_status(code)


def prepare_home(home: Home) -> None:
    """Makes AIRFLOW_HOME ready for any Airflow."""
    home.make()
    # An empty file stops Airflow from writing out its defaults, which a later version would take for choices.
    home.write("airflow.cfg", "")
    home.write("passwords.json", {USER: home.secrets().password})
    # A link to the package alone: its neighbours in site-packages would hide the image's versions.
    link(home.airflow / "lib" / "composerkit", Path(composerkit.__file__).parent)
    home.write("lib/sitecustomize.py", _SITECUSTOMIZE)
    link(home.airflow / "logs", Path("..", home.logs.name))  # some of Airflow's logs ignore `base_log_folder`


def link(path: Path, target: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)


class Cluster:
    def __init__(self, supervisor: Supervisor, wiring: Wiring, airflow: str, workers: int) -> None:
        self._supervisor, self._wiring, self._airflow = supervisor, wiring, airflow
        self._web = "webserver" if wiring.major < 3 else "api-server"
        # The log servers would listen on every interface. All components share one log folder instead.
        self._commands = {
            self._web: [self._web],
            "scheduler": ["scheduler", "--skip-serve-logs"],
            "triggerer": ["triggerer", "--skip-serve-logs"],
        }
        if wiring.major >= 3 or not wiring.on_sqlite:
            self._commands["dag-processor"] = ["dag-processor"]
        self._workers = worker_names(workers)
        for name in self._workers:
            alone = ["--without-mingle", "--without-gossip"]
            self._commands[name] = ["celery", "worker", "--skip-serve-logs", "-H", f"{name}@127.0.0.1", *alone]

    def start(self, venv: Venv, environ_of: Callable[[str], dict[str, str]], fill: Callable[[], bool]) -> None:
        """Returns when Airflow answers and schedules. `environ_of` gives a node's variables.

        `fill` runs once the API answers, and before any DAG is parsed. It says whether the API must start again.
        """
        home = self._wiring.home
        api = local_api(home, self._wiring.url, self._airflow, retry_seconds=0)

        def launch(name: str) -> None:
            pid_file = home.airflow / f"{name}.pid"
            pid_file.unlink(missing_ok=True)
            command = [str(venv.bin / "airflow"), *self._commands[name], "--pid", str(pid_file)]
            environ = environ_of(name if name in self._workers else MAIN)
            self._supervisor.start(name, command, home.logs / f"{name}.log", env=environ, cwd=home.airflow)

        def health() -> dict[str, str]:
            try:
                return api.health()
            except Failure:
                return {}

        # The triggerer ends at once on a plugin that kills its process, where Airflow 2's web server takes minutes to.
        first = [self._web, "triggerer"]

        def serve() -> None:
            for name in first:
                launch(name)
            self._supervisor.wait_for(self._web, lambda: bool(health()))

        serve()
        if fill():
            self._supervisor.stop(first)
            serve()
        for name in self._commands:
            if name not in first:
                launch(name)
        self._supervisor.wait_for("scheduler", lambda: health().get("scheduler") == "healthy")

    def stop(self) -> None:
        self._supervisor.stop(list(self._commands))
