"""What `up` keeps for one environment, under .composerkit/NAME in the project."""

import base64
import os
import secrets
from datetime import datetime
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct, field

from composerkit.core.data import versioned
from composerkit.core.data.files import OWN_FOLDER, PRIVATE, hide_from_git, write_atomically
from composerkit.core.errors import Failure

FORMAT = 1
USER = "admin"
MAIN = "main"  # the node of everything but the Celery workers


class HomeFile(Struct, frozen=True, kw_only=True):
    format: int = FORMAT


R = TypeVar("R", bound=HomeFile)


def _token() -> str:
    return secrets.token_hex(32)


class Secrets(HomeFile, frozen=True, kw_only=True):
    password: str = field(default_factory=lambda: secrets.token_hex(10))
    fernet_key: str = field(default_factory=lambda: base64.urlsafe_b64encode(os.urandom(32)).decode())
    signing_key: str = field(default_factory=_token)
    server_password: str = field(default_factory=_token)  # of PostgreSQL and Redis


class Running(HomeFile, frozen=True, kw_only=True):
    """How other commands find a running `up`."""

    pid: int
    started: float  # tells the process from a later one with the same id
    url: str
    airflow: str
    bucket: str
    venv: str = ""
    environ: dict[str, str] = {}  # the definition's variables, with `${env:NAME}` references left as they are
    wiring: dict[str, str] = {}
    journal: int = 0  # the bucket's entry that Airflow's folders are at
    version: str = ""  # what Airflow 3 knows that release as
    switched: datetime  # when Airflow was given it
    settled: datetime  # when Airflow was then ready to parse it
    ready: bool = False
    refused: int | None = None  # a later entry, whose release could not be taken
    problem: str = ""  # why


class Home:
    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self.path = root / OWN_FOLDER / name
        self.rehearsal_bucket = self.path / "rehearsal"
        self.airflow = self.path / "airflow"  # AIRFLOW_HOME; holds all that is secret
        self.logs = self.path / "logs"

    def releases(self, node: str) -> Path:
        """The folder that one node's poller keeps."""
        return self.path / "nodes" / node

    def make(self) -> None:
        self.logs.mkdir(parents=True, exist_ok=True)
        self.airflow.mkdir(mode=0o700, exist_ok=True)
        hide_from_git(self.path)

    def secrets(self) -> Secrets:
        if (kept := self.read("secrets.json", Secrets)) is None:
            kept = Secrets()
            self.write("secrets.json", kept)
        return kept

    def running(self) -> Running | None:
        if (found := self.read("running.json", Running)) is None:
            return None
        import psutil

        from composerkit.platforms.local.processes.reaper import is_alive

        try:
            process = psutil.Process(found.pid)
            # A process's start time is derived from the boot time, which moves a little when the clock is set.
            alive = abs(process.create_time() - found.started) < 30 and is_alive(process)
        except psutil.Error:
            return None
        return found if alive else None

    def announce(self, running: Running | None) -> None:
        if running:
            self.write("running.json", running)
        else:
            (self.airflow / "running.json").unlink(missing_ok=True)

    def read(self, name: str, kind: type[R]) -> R | None:
        path = self.airflow / name
        try:
            return versioned.decode(path.read_bytes(), kind, path, FORMAT)
        except FileNotFoundError:
            return None
        except ValueError as problem:
            raise Failure(f"{path} is damaged ({problem}). Delete {self.path} to start afresh.") from problem

    def write(self, name: str, content: object) -> Path:
        """Whole or not at all, and for this user's eyes only. Text is written as it is, anything else as JSON."""
        data = content.encode() if isinstance(content, str) else msgspec.json.format(msgspec.json.encode(content))
        write_atomically(self.airflow / name, data, mode=PRIVATE)
        return self.airflow / name
