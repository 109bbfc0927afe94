import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.offline import OFFLINE
from tests.support.project import ProjectFolder

os.environ.update(OFFLINE)
# A developer's or a pipeline's own settings must not reach the commands under test.
for name in [name for name in os.environ if name.startswith(("CI_", "GITLAB_", "GITHUB_", "GIT_", "KIT_", "BUILD_ID"))]:
    del os.environ[name]
for name in ("NO_COLOR", "FORCE_COLOR"):
    os.environ.pop(name, None)
# A run that a shell put in the background ignores SIGINT, and so would the processes that it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)

pytest_plugins = ["composerkit.testing"]

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    return ProjectFolder(tmp_path / "project")
