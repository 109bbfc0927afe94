import pytest

from tests.support.network.wan import Wan
from tests.support.project import ProjectFolder
from tests.worker.support import Worker


@pytest.fixture
def worker(project, tmp_path):
    return Worker(project, tmp_path / "worker")


@pytest.fixture
def other(project, tmp_path):
    """A second owner of the same bucket."""
    return ProjectFolder(tmp_path / "other", owner="billing", bucket=project.bucket)


@pytest.fixture
def wan(project, gcs_server, gcs_bucket, monkeypatch):
    """Moves the project's bucket to the emulator, behind a proxy."""
    project.bucket = gcs_bucket.url
    project.write({"environments/local.yaml": f"bucket: {gcs_bucket.url}\n"})
    with Wan(gcs_server.port) as proxy:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", proxy.endpoint)
        yield proxy
