"""Work is done in forks, so that a crash or a hang ends only one piece of it."""

import faulthandler
import json
import os
import re
import signal
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from .reads.recorder import Recorder
from .watching import ImportWatcher

if TYPE_CHECKING:  # it imports Airflow
    from .ahead.sharing import Sharing

Result = dict[str, Any]
MOST_FORKS = 8
MOST_IN_A_FORK = 250  # each file leaves some memory behind
_ID = struct.Struct("q")
_STARTED_BY = os.getppid()


@dataclass(frozen=True)
class Forks:
    scratch: Path
    watcher: ImportWatcher
    recorder: Recorder
    seconds: float
    sharing: "Sharing | None" = None  # without it, each piece gets a fork of its own
    learn: Callable[[dict[str, Any]], None] | None = None  # is told what a fork had to do for itself

    def run(self, work: Callable[[str], Result], paths: list[str]) -> list[Result]:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        # A fork takes the next piece by adding its process id to this file.
        (taken := self.scratch / "taken").write_bytes(b"")
        running: set[int] = set()
        results: dict[int, Result] = {}
        while len(results) < len(paths) or running:
            waiting = len(paths) - taken.stat().st_size // _ID.size
            if waiting > 0 and len(running) < min(cores, MOST_FORKS, len(paths) - len(results)):
                if (pid := os.fork()) == 0:
                    self._work_and_exit(work, paths)
                running.add(pid)
                continue
            pid, status = os.wait()
            if os.getppid() != _STARTED_BY:
                os.killpg(0, signal.SIGKILL)  # the command was killed, and we lead a session of our own
            running.discard(pid)
            takers = list(_ID.iter_unpack(taken.read_bytes()))
            indexes = [index for index, (taker,) in enumerate(takers[: len(paths)]) if taker == pid]
            written = _written(self.scratch / f"{pid}.results")
            for index in (index for index in indexes if index not in results):
                result = written.get(index) or self._death(pid, os.waitstatus_to_exitcode(status))
                missed = result.pop("missed", None)
                if missed and self.learn and len(paths) - len(takers) > 1:
                    self.learn(missed)
                results[index] = {"path": paths[index], **result}
        return [results[index] for index in range(len(paths))]

    def _work_and_exit(self, work: Callable[[str], Result], paths: list[str]) -> None:
        try:
            pid, taken = os.getpid(), os.open(self.scratch / "taken", os.O_WRONLY | os.O_APPEND)
            self.watcher.stack_file = os.open(self.scratch / f"{pid}.stack", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            out = (self.scratch / f"{pid}.results").open("wb")
            self.recorder.forget()
            if self.sharing:
                self.sharing.begin()
            for _ in range(MOST_IN_A_FORK):
                os.write(taken, _ID.pack(pid))
                if (index := os.lseek(taken, 0, os.SEEK_CUR) // _ID.size - 1) >= len(paths):
                    break
                result = self._one(work, paths[index], index, out)
                with self.recorder.paused():
                    if not (self.sharing and index + 1 < len(paths) and self.sharing.tidy_up(result)):
                        break
                self.recorder.forget_the_file()
        finally:
            os._exit(0)

    def _one(self, work: Callable[[str], Result], path: str, index: int, out: BinaryIO) -> Result:
        def write() -> None:
            if os.getpid() != pid:  # the file has forked
                os._exit(0)
            result.update(self.recorder.report(), path=path)
            out.write(json.dumps([index, {**result, "unfinished": bool(then)}]).encode() + b"\n")
            out.flush()

        pid = os.getpid()
        # This watchdog needs no lock of Python's, so it also ends a loop in C.
        faulthandler.dump_traceback_later(self.seconds, exit=True, file=self.watcher.stack_file or 2)
        try:
            result = work(path)
        except BaseException as problem:
            result = {"problems": [self.watcher.describe(problem)]}
        # `then` gives more of the result. If it ends the process, what was known before it stands.
        then = result.pop("then", None)
        write()
        if then:
            result |= then()
            then = None
            write()
        return result

    def _death(self, pid: int, exit_code: int) -> Result:
        stack = (self.scratch / f"{pid}.stack").read_text(encoding="utf-8", errors="replace")
        frames = [(path, int(line)) for path, line in re.findall(r'File "(.*)", line (\d+)', stack)]
        if stack.startswith("Timeout"):
            kind, text = "Timeout", ""
        else:
            kind, text = "Crash", (signal.strsignal(-exit_code) or "") if exit_code < 0 else f"exit code {exit_code}"
        problem = {"kinds": [kind], "text": text, "frame": self.watcher.first_own(frames)}
        return {"died": True, "problems": [problem], "read": None, "inputs": {"read": [], "wrote": [], "whole": False}}


def _written(path: Path) -> dict[int, Result]:
    """A fork's last whole word on each piece."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    path.unlink(missing_ok=True)
    results: dict[int, Result] = dict(map(json.loads, lines))
    for result in results.values():
        if result.pop("unfinished") or result.get("rehearsal", {}).get("ran_out_of_time"):
            result["inputs"]["whole"] = False
    return results
