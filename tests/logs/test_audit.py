import subprocess
import sys
from pathlib import Path
from threading import Event

import pytest

from composerkit.core.progress import Progress
from composerkit.definitions import Project
from composerkit.operations.common import audit as workflow
from composerkit.operations.common.audit import audit
from composerkit.operations.common.context import Context
from tests.support.network.wan import Wan


class Warnings(Progress, list):
    warn = list.append


@pytest.fixture
def env(cloud):
    return Project.find(cloud.project.root).load("hosted")


def test_one_entry_is_written_even_if_a_reply_is_lost(cloud, env, fake, monkeypatch):
    monkeypatch.setenv("GITLAB_USER_LOGIN", "deployer")
    fates, warnings = ["drop-after"], Warnings()
    with Wan(fake.port, rule=lambda _: (fates and fates.pop()) or None) as wan, monkeypatch.context() as patch:
        patch.setenv("COMPOSERKIT_LOGGING_ENDPOINT", wan.endpoint)
        audit(Context(env, warnings), "deploy", {"release": 7, "from": Path("dags")})
    (entry,) = cloud.read("--component", "audit", "--text", "deploy")
    assert (fake.received, warnings, entry["text"]) == (2, [], "deploy of hosted by deployer for analytics")
    assert (entry["payload"]["release"], entry["payload"]["from"]) == (7, "dags")


def test_a_refusal_only_warns(env, fake):
    fake.fail_with = 403
    audit(Context(env, warnings := Warnings()), "lock", {})
    assert "roles/logging.logWriter" in warnings[0]


def test_a_service_that_hangs_does_not_hold_the_deploy_up(env, fake, monkeypatch):
    released = Event()
    fake.refuse = lambda _: not released.wait(60)
    monkeypatch.setattr(workflow, "DEADLINE", 0.1)
    audit(Context(env, warnings := Warnings()), "deploy", {})
    released.set()
    assert "in time" in warnings[0]


def test_without_cloud_logging_nothing_is_imported(project):
    code = """if True:
        import pathlib, sys
        from composerkit.definitions import Project
        from composerkit.operations.common.audit import audit
        from composerkit.operations.common.context import Context
        audit(Context(Project.find(pathlib.Path()).load("local")), "deploy", {})
        print([name for name in sys.modules if name.startswith(("google.cloud.logging", "composerkit.logs"))])
    """
    assert subprocess.check_output([sys.executable, "-c", code], cwd=project.root, text=True) == "[]\n"


def test_each_change_writes_one_entry_that_reads_as_one_line(cloud, fake, monkeypatch):
    monkeypatch.setenv("GITLAB_USER_LOGIN", "deployer")
    hosted = f"bucket: {cloud.project.bucket}\nairflow: 3.3.1\nlogging: {{project: acme-prod}}\n"
    commits = []
    for version in (1, 2, 2):
        commit = cloud.project.commit({"environments/hosted.yaml": hosted, "dags/a.py": f"VERSION = {version}\n"})
        commits.append(commit[:8])
        cloud.project.run("sync", "hosted")
    for command in (["rollback"], ["lock", "--message", "Freeze"], ["unlock"]):
        cloud.project.run(*command, "hosted")
    assert [entry["labels"]["action"] for entry in fake.entries] == ["sync", "sync", "rollback", "lock", "unlock"]
    lines = cloud.project.run("logs", "read", "hosted", "--component", "audit").stdout.splitlines()
    assert lines[1].endswith(f"  sync of hosted by deployer for analytics: release 2, commit {commits[1]}")
    assert lines[3].endswith('  lock of hosted by deployer for analytics: "Freeze"')
