import pytest
import yaml

from tests.support.clock import FastClock
from tests.support.fakes.fake_composer import ACCOUNT, FakeComposer
from tests.support.fakes.fake_logging import FakeLogging
from tests.support.project import ProjectFolder

IMAGE = "composer-3-airflow-2.11.1-build.21"


class Team(ProjectFolder):
    """A project whose environment `dev` is the fake's `dev`."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.clock = FastClock()

    def define(self, composer=None, packages=None, name="dev", **keys):
        block = {"project": "acme", "location": "europe-west1", "name": name, "service_account": ACCOUNT}
        if packages is not None:
            self.write({"requirements.txt": packages})
            keys["requirements"] = "requirements.txt"
        definition = {"image": IMAGE, "composer": block | (composer or {})} | keys
        return self.write({f"environments/{name}.yaml": yaml.safe_dump(definition).encode()})

    def apply(self, *flags, exit_code=0):
        return self.run("env", "apply", "dev", "--yes", *flags, exit_code=exit_code)

    def plan(self, *flags, exit_code=0):
        return self.json("env", "plan", "dev", *flags, exit_code=exit_code)

    def steps(self, *flags):
        return [step["kind"] for step in self.plan(*flags)["steps"]]


@pytest.fixture
def audit_log(monkeypatch):
    with FakeLogging() as logging:
        monkeypatch.setenv("COMPOSERKIT_LOGGING_ENDPOINT", logging.endpoint)
        yield logging


@pytest.fixture
def fake(gcs_server, audit_log, monkeypatch, tmp_path):
    with FakeComposer(gcs_server.endpoint) as fake:
        monkeypatch.setenv("COMPOSERKIT_COMPOSER_ENDPOINT", fake.endpoint)
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", gcs_server.endpoint)
        monkeypatch.setenv("UV_OFFLINE", "1")
        monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
        yield fake


@pytest.fixture
def dev(fake):
    return fake.add("dev")


@pytest.fixture
def team(fake, tmp_path):
    return Team(tmp_path / "analytics").define()


@pytest.fixture
def other(fake, tmp_path):
    return Team(tmp_path / "finance", owner="finance").define()
