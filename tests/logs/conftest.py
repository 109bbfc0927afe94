from contextlib import contextmanager
from threading import Event

import pytest

from composerkit.core.threads import background
from composerkit.core.waiting import SYSTEM_CLOCK
from composerkit.logs.archive.sink import ArchiveSink
from composerkit.logs.shipping import folder, shipper
from composerkit.operations.common.context import Context
from composerkit.operations.ship_logs import ship_logs
from tests.support.clock import StoppedClock
from tests.support.fakes.fake_logging import FakeLogging
from tests.support.log_files import append, task_path


@pytest.fixture
def fake(monkeypatch):
    with FakeLogging() as fake:
        monkeypatch.setenv("COMPOSERKIT_LOGGING_ENDPOINT", fake.endpoint)
        yield fake


@pytest.fixture
def clock(project, fake):
    """Waiting takes no time."""
    project.clock = fake.clock = StoppedClock()
    return project.clock


class LogFolder:
    """A log folder, and the environment that it is shipped to."""

    def __init__(self, project, env):
        self.project, self.env = project, env
        self.folder = project.root.parent / "logs"
        self.folder.mkdir()

    def log(self, *lines, path=None, **task):
        return append(self.folder / (path or task_path(**task)), *lines)

    def ship(self, *args, exit_code=0):
        return self.project.json("logs", "ship", self.env, self.folder, *args, exit_code=exit_code)

    def read(self, *args):
        return self.project.json("logs", "read", self.env, *args)

    def texts(self, *args):
        return [entry["text"] for entry in self.read(*args)]

    @contextmanager
    def following(self):
        from composerkit.definitions import Project

        stop, env = Event(), Project.find(self.project.root).load(self.env)
        clock = self.project.clock or SYSTEM_CLOCK
        running = background(ship_logs, Context(env), self.folder, follow=True, stop=stop, clock=clock)
        try:
            yield running
        finally:
            stop.set()
            running.exception(60)
        running.result()


@pytest.fixture
def cloud(project, fake):
    project.write({"environments/hosted.yaml": "bucket: gs://acme-airflow\nlogging: {project: acme-prod}\n"})
    return LogFolder(project, "hosted")


@pytest.fixture
def archive(project):
    return LogFolder(project, "local")


@pytest.fixture(params=["cloud", "archive"])
def site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def quick_ticks(monkeypatch):
    monkeypatch.setattr(folder, "TICK_MS", 20)
    monkeypatch.setattr(shipper, "TICK_MS", 20)
    monkeypatch.setattr(ArchiveSink, "component_interval", 0.05)
