"""The other tests mean something only while the fake refuses what the service refuses."""

import subprocess
import sys
from pathlib import Path

import pytest
import requests

from composerkit.definitions.model import Composer
from composerkit.platforms.composer.api import ApiError, ComposerApi
from composerkit.platforms.composer.live import plant
from tests.support.fakes.composer_rules import IMAGE, OVERRIDES, PACKAGES, VARIABLES
from tests.support.fakes.fake_composer import PARENT

DEV = Composer(project="acme", location="europe-west1", name="dev")


@pytest.mark.parametrize(
    ("mask", "path", "value", "refusal"),
    [
        (f"labels,{VARIABLES}", "labels", {"a": "b"}, "Only one update type"),
        ("labels,labels.a", "labels", {"a": "b"}, "cannot both be in the mask"),
        (f"{VARIABLES}.A", VARIABLES, {"A": "b"}, "Unsupported update mask"),
        ("", "labels", {"a": "b"}, "empty update_mask"),
        (VARIABLES, VARIABLES, {}, "No change in configuration"),
        (OVERRIDES, OVERRIDES, {"core-fernet_key": "x"}, "is not permitted"),
        (VARIABLES, VARIABLES, {"GCP_PROJECT": "x"}, "may not be overridden"),
        ("config.resilienceMode", "config.resilienceMode", "HIGH_RESILIENCE", "two of each"),
        ("config.environmentSize", "config.environmentSize", "LARGE", "Invalid value"),
        ("labels", "config.software", {}, 'Unknown name "software"'),
    ],
)
def test_patches(dev, mask, path, value, refusal):
    with pytest.raises(ApiError, match=refusal):
        ComposerApi(DEV).patch(mask, plant({}, path, value))


def test_packages_at_creation(fake):
    with pytest.raises(ApiError, match="pypi_packages"):
        ComposerApi(DEV).create(plant(plant({}, IMAGE, "composer-3-airflow-2"), PACKAGES, {"rich": ""}))


def test_a_busy_environment(fake, dev):
    fake.held = True
    fake.start(dev, "UPDATE")
    with pytest.raises(ApiError, match="in state UPDATING"):
        ComposerApi(DEV).delete()


@pytest.mark.slow
def test_it_runs_as_a_process():
    command = [sys.executable, "-m", "tests.support.fakes.fake_composer"]
    with subprocess.Popen(command, cwd=Path(__file__).parents[3], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert requests.get(f"{process.stdout.readline().strip()}/v1/{PARENT}/environments").json() == {}
        finally:
            process.kill()
