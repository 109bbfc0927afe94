"""`sync --watch` as a process."""

import json
import queue
import shutil
import signal
import threading
import time

import pytest

from tests.releases.support import dag, live
from tests.support.network.wan import Wan


class Watching:
    def __init__(self, project):
        self.process = project.spawn("sync", "local", "--watch", "--json")
        self._lines = queue.Queue()
        threading.Thread(target=lambda: [self._lines.put(line) for line in self.process.stdout], daemon=True).start()

    def until(self, text):
        while text not in (line := self._lines.get(timeout=90)):
            assert "Traceback" not in line
        return line

    def release(self):
        while not (result := json.loads(self.until('"release"')))["release"]:
            pass
        return result


@pytest.fixture
def watching(project):
    started = []
    yield lambda: (started.append(Watching(project)), started[-1])[1]
    for each in started:
        each.process.kill()
        each.process.wait()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_saves_are_synced_and_a_bad_one_is_survived(project, watching):
    project.write({"dags/a.py": dag("a"), "shared/rates.py": "", "r.txt": "humanize\n"})
    (project.root / "dags/common").symlink_to("../shared")
    watch = watching()
    assert watch.release()["release"] == 1

    project.write({"dags/a.py": dag("a") + "def broken(:\n"})
    watch.until("dags/a.py:4:")
    assert live(project.bucket)["dags/a.py"] == dag("a").encode()
    project.write({"dags/a.py": dag("a", "@hourly")})
    eventually(lambda: b"@hourly" in live(project.bucket)["dags/a.py"])

    project.write({"environments/base.yaml": "owner: analytics\nrequirements: r.txt"})
    eventually(lambda: "requirements/analytics.txt" in live(project.bucket))
    project.write({"shared/rates.py": "linked = True"})
    eventually(lambda: live(project.bucket)["dags/common/rates.py"] == b"linked = True")

    shutil.rmtree(project.root / "dags")
    project.write({"dags/a.py": dag("a"), "dags/b.txt": "1"})
    eventually(lambda: "dags/b.txt" in live(project.bucket))
    project.write({"dags/b.txt": "2"})
    eventually(lambda: live(project.bucket)["dags/b.txt"] == b"2")
    watch.process.send_signal(signal.SIGTERM)
    assert watch.process.wait(30) == 0


def test_files_that_the_definition_reads_are_watched_even_while_empty_or_missing(project, watching):
    base = "owner: analytics\nrequirements: r.txt\nenv_file: a.env"
    project.write({"environments/base.yaml": base, "dags/a.txt": "", "r.txt": "-r b.txt", "b.txt": "", "a.env": ""})
    watch = watching()
    watch.release()
    project.write({"b.txt": "-r c.txt"})
    watch.until("missing-file")
    project.write({"c.txt": "humanize"})
    eventually(lambda: live(project.bucket)["requirements/analytics.txt"] == b"humanize\n")
    project.write({"a.env": "no assignment"})
    watch.until("invalid-env-file")


def test_deleting_files_one_at_a_time_meets_the_mass_delete_guard(project, watching):
    project.write({f"dags/{number}.txt": "" for number in range(6)})
    watch = watching()
    watch.release()
    for number in range(3):
        project.write({f"dags/{number}.txt": None})
        watch.release()
    project.write({"dags/3.txt": None})
    assert "--allow-mass-delete" in watch.until("2 of the 6 files")
    assert "dags/3.txt" in live(project.bucket)

    project.run("sync", "local", "--allow-mass-delete")
    project.write({"dags/4.txt": "edited"})
    eventually(lambda: live(project.bucket)["dags/4.txt"] == b"edited")


def test_an_ignored_file_stays_home_until_the_ignore_file_changes(project, watching):
    project.commit({"dags/a.py": dag("a"), "dags/b.txt": "", ".gitignore": "b.txt"})
    watch = watching()
    assert watch.release()["left_out"] == [{"path": "dags/b.txt", "reason": "ignored"}]
    assert "dags/b.txt" not in live(project.bucket)
    project.write({".gitignore": ""})
    eventually(lambda: "dags/b.txt" in live(project.bucket))


def test_it_is_refused_on_a_protected_environment(project):
    project.write({"dags/a.txt": "", "environments/local.yaml": f"bucket: {project.bucket}\nprotected: true"})
    assert "--watch is not allowed" in project.run("sync", "local", "--watch", "--yes", exit_code=3).stderr


@pytest.mark.slow
def test_a_save_made_without_a_network_arrives_when_it_is_back(project, watching, gcs_server, gcs_bucket, monkeypatch):
    with Wan(gcs_server.port) as wan:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", wan.endpoint)
        project.write({"dags/a.txt": "1", "environments/local.yaml": f"bucket: {gcs_bucket.url}"})
        watch = watching()
        watch.release()
        wan.rule = lambda request: "drop-before"
        project.write({"dags/a.txt": "2"})
        watch.until("Error:")
        wan.rule = None
        watch.release()
        assert gcs_bucket.get("dags/a.txt") == b"2"
