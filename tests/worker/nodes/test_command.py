"""`pull -- COMMAND`, with a small script in Airflow's place."""

import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from composerkit.airflow.venvs.uv import run_uv
from composerkit.storage import open_store
from composerkit.worker.nodes.reports import read_reports
from tests.support.log_files import eventually
from tests.worker.support import deploy
from tests.worker.test_install import make_wheel

# Like a Celery worker, it finishes its task after SIGTERM. The task lasts while the file `busy` is there.
COMPONENT = """
import os, pathlib, signal, sys, time
log, name = pathlib.Path(sys.argv[1]), sys.argv[2]
def say(*words):
    with log.open("a") as stream:
        print(name, *words, file=stream)
asked = []
signal.signal(signal.SIGTERM, lambda *_: asked.append(1))
signal.signal(signal.SIGUSR1, lambda *_: say("usr1"))
exec(pathlib.Path(os.environ["AIRFLOW__CORE__PLUGINS_FOLDER"], "p.py").read_text())
say("start", os.environ.get("AIRFLOW_VAR_TIER"), plugin())
while not asked:
    time.sleep(0.01)
say("draining")
while log.with_name("busy").exists():
    time.sleep(0.01)
say("end", plugin())
sys.exit(5)
"""


def release(tier="a", plugin="1", more=""):
    variables = f"variables: {{tier: {tier}}}\n" if tier else ""
    return {
        "environments/base.yaml": f"owner: analytics\n{variables}{more}",
        "plugins/p.py": f"plugin = lambda: {plugin}",
    }


class Fleet:
    def __init__(self, project, folder, stack):
        self.project, self.folder, self.stack, self.busy = project, folder, stack, folder / "busy"
        (folder / "log").touch()

    def start(self, name, *flags, python=sys.executable, settle=0.2):
        flags = ("--follow", "--interval", 0.05, "--settle", settle, "--name", name, *flags)
        command = (python, "-c", COMPONENT, self.folder / "log", name)
        process = self.project.spawn(
            "pull", self.project.bucket, self.folder / name, *flags, "--", *command, stdout=None
        )
        self.stack.callback(process.wait, 60)
        self.stack.callback(process.terminate)
        self.stack.callback(self.busy.unlink, missing_ok=True)
        return process

    @property
    def log(self):
        return (self.folder / "log").read_text().splitlines()

    @property
    def reports(self):
        return {heard.report.name: heard.report for heard in read_reports(open_store(str(self.project.bucket)))}

    def wait_until_at(self, number, *names):
        def is_there(report):
            return report and report.state == "running" and report.runs == {"analytics": number}

        eventually(lambda: all(is_there(self.reports.get(name)) for name in names))


@pytest.fixture
def fleet(project, tmp_path):
    deploy(project, {"dags/q.sql": "1"} | release())
    with ExitStack() as stack:
        yield Fleet(project, tmp_path, stack)


def test_it_restarts_for_settings_and_plugins_after_its_task_and_not_for_dags(project, fleet):
    node = fleet.start("n")
    eventually(lambda: fleet.log)
    deploy(project, {"dags/q.sql": "2"})
    fleet.wait_until_at(2, "n")
    assert fleet.log == ["n start a 1"]

    fleet.busy.touch()
    deploy(project, {"dags/q.sql": "3"} | release(tier=None))
    eventually(lambda: "n draining" in fleet.log)
    assert (fleet.folder / "n/current/dags/q.sql").read_text() == "2"
    assert (fleet.reports["n"].state, fleet.reports["n"].restart_for) == ("restarting", ["settings"])
    fleet.busy.unlink()
    eventually(lambda: "n start None 1" in fleet.log)
    deploy(project, release(tier=None, plugin="2"))
    eventually(lambda: "n start None 2" in fleet.log)

    node.send_signal(signal.SIGUSR1)
    eventually(lambda: "n usr1" in fleet.log)
    node.terminate()
    assert node.wait(60) == 5
    assert [line for line in fleet.log if " end" in line] == ["n end 1", "n end 1", "n end 2"]
    assert fleet.reports == {}


@pytest.mark.slow
def test_two_nodes_are_never_down_together(project, fleet):
    fleet.start("m"), fleet.start("n")
    eventually(lambda: len(fleet.log) == 2)
    fleet.wait_until_at(1, "m", "n")
    fleet.busy.touch()
    deploy(project, release(tier="b"))
    eventually(lambda: len(fleet.log) > 2 and all(report.restart_for for report in fleet.reports.values()))
    fleet.busy.unlink()
    eventually(lambda: len(fleet.log) == 8)
    names = [line[0] for line in fleet.log[2:] if "start" not in line]
    assert names in (list("mmnn"), list("nnmm"))


@pytest.mark.parametrize("delay", [0, 0.7], ids=["at once", "after settling"])
@pytest.mark.slow
def test_a_release_that_does_not_start_gives_way_to_the_old_one(project, fleet, delay):
    node = fleet.start("n", settle=0.5)
    eventually(lambda: fleet.log)
    deploy(project, {"dags/q.sql": "2"} | release(tier="b", plugin=f"time.sleep({delay}) or sys.exit(9)"))
    eventually(lambda: fleet.log.count("n start a 1") == 2 and fleet.reports["n"].error)
    report = fleet.reports["n"]
    assert "ended with status 9" in report.error
    assert report.serves == report.runs == {"analytics": 1}
    assert (fleet.folder / "n/current/dags/q.sql").read_text() == "1"
    deploy(project, release(tier="c"))
    fleet.wait_until_at(3, "n")
    assert (fleet.reports["n"].error, node.poll()) == (None, None)


def test_an_end_during_a_restart_starts_nothing(project, fleet):
    node = fleet.start("n")
    eventually(lambda: fleet.log)
    fleet.busy.touch()
    deploy(project, release(tier="b"))
    eventually(lambda: "n draining" in fleet.log)
    node.terminate()
    node.send_signal(signal.SIGUSR1)
    eventually(lambda: "n usr1" in fleet.log)
    fleet.busy.unlink()
    assert (node.wait(60), fleet.log[-1]) == (5, "n end 1")


def test_the_last_release_runs_through_an_outage_and_not_beyond_a_killed_poller(project, fleet):
    project.run("pull", project.bucket, fleet.folder / "n")
    project.bucket.rename(project.bucket.with_name("away"))
    node = fleet.start("n")
    eventually(lambda: fleet.log == ["n start a 1"])
    node.kill()
    eventually(lambda: "n end 1" in fleet.log)


@pytest.mark.parametrize(("script", "code"), [("exit 7", 7), ("kill -9 $$", 137)])
def test_a_command_that_fails_ends_the_node_and_stays_on_record(fleet, worker, script, code):
    with worker.spawn("--follow", "--name", "n", "--", "sh", "-c", script) as node:
        assert node.wait(60) == code
    assert (fleet.reports["n"].state, fleet.reports["n"].error) == ("stopped", f"sh ended with status {code}.")


def test_without_follow_it_becomes_the_command(fleet, worker):
    script = "echo $$ $AIRFLOW_VAR_TIER $(cat $AIRFLOW__CORE__DAGS_FOLDER/q.sql); exit 4"
    with worker.spawn("--", "sh", "-c", script) as node:
        assert (node.stdout.read().split(), node.wait(60)) == ([str(node.pid), "a", "1"], 4)
    assert fleet.reports == {}
    assert "is not a program" in worker.pull("--", "no-such-program", exit_code=2).stderr


def test_as_a_first_process_it_reaps_orphans_and_passes_signals_on(project, fleet):
    unshare = ["unshare", "--user", "--map-root-user", "--pid", "--kill-child"]
    if sys.platform != "linux" or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs a namespace of processes")
    script = "trap 'exit 6' TERM; (sleep 0.01 &); (sleep 0.01 &); echo up; while sleep 0.05; do :; done"
    pull = [sys.executable, "-m", "composerkit", "pull", project.bucket, fleet.folder / "n", "--follow"]
    with subprocess.Popen([*unshare, *pull, "--", "sh", "-c", script], stdout=subprocess.PIPE, text=True) as outer:
        try:
            assert "up\n" in outer.stdout
            (first,) = psutil.Process(outer.pid).children()
            eventually(lambda: len(first.children()) == 1)
            first.terminate()
            assert outer.wait(60) == 6
        finally:
            outer.kill()


@pytest.mark.slow
def test_packages_change_only_for_the_next_process(project, fleet, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_FIND_LINKS", str(wheels := tmp_path / "wheels"))
    wheels.mkdir()
    make_wheel(wheels, "apache_airflow", 2, files={"airflow/__init__.py": "", "airflow/core.py": ""})
    for version in (1, 2, 3):
        files = {"airflow/providers/tool/__init__.py": f"version = {version}"}
        make_wheel(wheels, "tool", version, "apache-airflow", files=files)
    python = tmp_path / "venv/bin/python"
    assert run_uv(["venv", "--python", sys.executable, tmp_path / "venv"]).returncode == 0
    assert run_uv(["pip", "install", "--python", python, "tool==1"]).returncode == 0
    next(wheels.glob("apache_airflow*")).unlink()  # what the image has is not fetched again

    # Read anew each time, as by a task that imports late.
    plugin = (
        "__import__('airflow.core') and open(__import__('airflow.providers.tool').providers.tool.__file__).read()[-1]"
    )
    deploy(project, release(plugin=plugin, more="requirements: r.txt") | {"r.txt": "tool==2"})
    fleet.start("n", python=python)
    eventually(lambda: fleet.log == ["n start a 2"])
    deploy(project, {"r.txt": "tool==9", "dags/q.sql": "9"})
    eventually(lambda: "could not be installed" in (fleet.reports["n"].error or ""))
    assert (fleet.log, fleet.reports["n"].serves) == (["n start a 2"], {"analytics": 2})
    deploy(project, {"r.txt": "tool==3"})
    eventually(lambda: len(fleet.log) == 4)
    assert fleet.log[2:] == ["n end 2", "n start a 3"]
    assert "tool==1" in run_uv(["pip", "freeze", "--python", python]).stdout


@pytest.mark.slow
def test_a_deploy_waits_for_the_restart_and_names_a_node_that_was_killed(project, fleet):
    killed, _ = fleet.start("m"), fleet.start("n")
    fleet.wait_until_at(1, "m", "n")
    flags = ("deploy", "local", "--skip-deep-check")
    assert len(project.write(release(tier="b")).json(*flags)["nodes"]["ready"]) == 2
    eventually(lambda: {"m start b 1", "n start b 1"} <= set(fleet.log))

    killed.kill()
    failed = project.write({"dags/q.sql": "2"}).run(*flags, "--timeout", 1, exit_code=1)
    assert f"The node m ({Path(sys.executable).name}) is behind: it has release 2" in failed.stderr
    assert len(project.json(*flags, "--forget-node", "m")["nodes"]["ready"]) == 1


@pytest.mark.slow
def test_one_owners_plugin_that_stops_the_start_does_not_hold_back_another(project, other, fleet):
    fleet.start("n", settle=0.5)
    eventually(lambda: fleet.log)
    deploy(project, release(plugin="sys.exit(9)"))
    eventually(lambda: fleet.reports["n"].error)
    deploy(other, {"dags/b.sql": ""})
    eventually(lambda: fleet.reports["n"].runs == {"analytics": 1, "billing": 3})
    assert "did not start" in fleet.reports["n"].waiting["analytics"]
    assert fleet.log.count("n draining") == 1
