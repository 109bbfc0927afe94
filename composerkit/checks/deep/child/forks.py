"""One fork for each piece of work, so that a crash or a hang ends only that piece."""

import faulthandler
import json
import os
import re
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .reads.recorder import Recorder
from .watching import ImportWatcher

Result = dict[str, Any]
MOST_FORKS = 8
_STARTED_BY = os.getppid()


def in_forks(
    work: Callable[[str], Result],
    paths: list[str],
    scratch: Path,
    seconds: float,
    watcher: ImportWatcher,
    recorder: Recorder,
    learn: Callable[[list[str]], None] | None = None,
) -> list[Result]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    waiting = list(enumerate(paths))[::-1]
    running: dict[int, int] = {}
    results: dict[int, Result] = {}
    while waiting or running:
        if os.getppid() != _STARTED_BY:
            os.killpg(0, signal.SIGKILL)  # the command was killed, and we lead a session of our own
        if waiting and len(running) < min(cores, MOST_FORKS):
            index, path = waiting.pop()
            if (pid := os.fork()) == 0:
                _work_and_exit(work, path, scratch / str(index), seconds, watcher, recorder)
            running[pid] = index
            continue
        pid, status = os.wait()
        if pid in running:
            index = running.pop(pid)
            result = _collect(scratch / str(index), os.waitstatus_to_exitcode(status), watcher)
            imported = result.pop("imported", [])
            if learn and len(waiting) > 1:
                learn(imported)
            results[index] = {"path": paths[index], **result}
    return [results[index] for index in range(len(paths))]


def _work_and_exit(
    work: Callable[[str], Result], path: str, out: Path, seconds: float, watcher: ImportWatcher, recorder: Recorder
) -> None:
    def write(result: Result) -> None:
        text = json.dumps({**result, "read": watcher.variables_read(), "inputs": recorder.inputs()})
        out.write_text(text, encoding="utf-8")

    try:
        pid = os.getpid()
        watcher.forget()
        recorder.forget()
        watcher.stack_file = os.open(out.with_suffix(".stack"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        # This watchdog needs no lock of Python's, so it also ends a loop in C.
        faulthandler.dump_traceback_later(seconds, exit=True, file=watcher.stack_file)
        try:
            result = work(path)
        except BaseException as problem:
            result = {"problems": [watcher.describe(problem)]}
        if os.getpid() == pid:  # the file may have forked
            # `then` gives more of the result. If it ends the process, what was known before it stands.
            then = result.pop("then", None)
            write({**result, "unfinished": bool(then)})
            if then and (more := then()) and os.getpid() == pid:
                write({**result, **more})
    finally:
        os._exit(0)


def _collect(out: Path, exit_code: int, watcher: ImportWatcher) -> Result:
    if out.exists():
        result: Result = json.loads(out.read_text(encoding="utf-8"))
        out.unlink()
        if result.pop("unfinished", False) or result.get("rehearsal", {}).get("ran_out_of_time"):
            result["inputs"]["whole"] = False
        return result
    stack = out.with_suffix(".stack").read_text(encoding="utf-8", errors="replace")
    frames = [(path, int(line)) for path, line in re.findall(r'File "(.*)", line (\d+)', stack)]
    if stack.startswith("Timeout"):
        kind, text = "Timeout", ""
    else:
        kind, text = "Crash", (signal.strsignal(-exit_code) or "") if exit_code < 0 else f"exit code {exit_code}"
    problem = {"kinds": [kind], "text": text, "frame": watcher.first_own(frames)}
    return {"died": True, "problems": [problem], "read": None, "inputs": {"read": [], "wrote": [], "whole": False}}
