import os
import time

from composerkit.platforms.local import log_limits
from composerkit.platforms.local.processes.supervisor import Supervisor
from tests.support.log_files import eventually


def test_old_logs_go_with_their_folders(tmp_path):
    kept = {
        "scheduler.log": 99,
        ".composerkit/ship.db": 99,
        "dag_id=a/run_id=new/task_id=t/attempt=1.log": 29,
        "own/a/t/1.log": 29,
        "scheduler/today/a.py.log": 2,
        "day/dag_id=a/1.jsonl.gz": 29,
    }
    gone = {"dag_id=b/run_id=old/task_id=t/attempt=1.log": 31, "scheduler/old/a.py.log": 4, "day/components/1.gz": 4}
    for name, days in (kept | gone).items():
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, (time.time() - days * 86400,) * 2)
    (tmp_path / "dag_id=a/run_id=starting").mkdir()
    log_limits.sweep(tmp_path, "own/{{ ti.dag_id }}/{{ ti.task_id }}/{{ try_number }}.log")
    leaves = {path for path in tmp_path.rglob("*") if path.is_file() or not any(path.iterdir())}
    assert leaves == {tmp_path / name for name in (*kept, "dag_id=a/run_id=starting")}


def test_a_program_writes_on_at_the_start_of_its_rotated_log(tmp_path, monkeypatch):
    monkeypatch.setattr(log_limits, "LARGEST_LOG", 10)
    log = tmp_path / "scheduler.log"
    script = "echo more than ten bytes; while [ -s $0 ]; do sleep 0.05; done; echo next; exec sleep 99"
    with Supervisor() as supervisor:
        supervisor.start("scheduler", ["sh", "-c", script, log], log)
        eventually(log.read_text)
        supervisor.wait_for("scheduler", lambda: log.read_text() == "next\n")
    assert (tmp_path / "scheduler.log.1").read_text() == "more than ten bytes\n"
