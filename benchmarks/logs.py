"""Shipping logs at a 40 ms round trip, beside google-cloud-logging used directly; reading; and following at rest.

    python -m benchmarks.logs [--lines N] [--finished N]

The service only counts entries here, so that the clients are what is measured.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.harness import COMPOSERKIT, measure, precompile, print_table, remote
from tests.support.fakes.fake_logging import FakeLogging
from tests.support.log_files import append, eventually, json_line, task_path, text_line
from tests.support.network.wan import Wan
from tests.support.offline import OFFLINE

PLACE = "logging://bench/bench"
SMALL_FILES = 20_000
HANDLER_LINES = 2000
IDLE_SECONDS = 30

CLIENT = """
import logging, os, pathlib, sys
from google.auth.credentials import AnonymousCredentials
from google.cloud.logging import Client, Resource
from google.cloud.logging.handlers import CloudLoggingHandler
options = {"api_endpoint": os.environ["COMPOSERKIT_LOGGING_ENDPOINT"]}
client = Client(project="bench", credentials=AnonymousCredentials(), client_options=options, _use_grpc=False)
lines = (line for file in pathlib.Path(sys.argv[1]).rglob("*.log") for line in file.open())
"""
PEERS = {
    "bare loop, Logger.batch": """
from itertools import islice
while texts := list(islice(lines, 5000)):
    with client.logger("bench", resource=Resource("global", {})).batch() as batch:
        for text in texts:
            batch.log_text(text)
""",
    "bare loop, write_entries": """
from itertools import islice
while entries := [{"textPayload": text} for text in islice(lines, 5000)]:
    client.logging_api.write_entries(entries, logger_name="projects/bench/logs/bench", resource={"type": "global"})
""",
}
HANDLER = """
handler = CloudLoggingHandler(client, resource=Resource("global", {}))
for text in lines:
    handler.handle(logging.makeLogRecord({"msg": text, "levelno": 20, "levelname": "INFO"}))
handler.transport.flush()
"""


class Counter(FakeLogging):
    def write(self, body):
        count = body.count(b'"textPayload"')
        with self._mutex:
            self.received += count
        return {}


def write_logs(folder: Path, files: int, lines: int, line) -> Path:
    dice = random.Random(1)
    for number in range(files):
        texts = (f"Loaded {dice.randrange(10**6)} rows into sales.t_{dice.getrandbits(64):x}" for _ in range(lines))
        path = task_path(f"dag_{number // 400}", f"run_{number // 10}", f"task_{number % 10}")
        append(folder / path, *(line(text, (number + row) / 1000) for row, text in enumerate(texts)))
    return folder


def shipping(scratch: Path, lines: int, service: Counter, wan: Wan) -> dict[str, Path]:
    def delivered(expected, command):
        service.received = 0
        timing = measure(command, wan=wan, env={"COMPOSERKIT_LOGGING_ENDPOINT": wan.endpoint})
        assert service.received >= expected, f"{service.received} of {expected} lines arrived"
        return timing

    each = lines // SMALL_FILES
    folders = {
        f"{lines:,} text lines, one file": write_logs(scratch / "text", 1, lines, text_line),
        f"{lines:,} JSON lines, one file": write_logs(scratch / "json", 1, lines, json_line),
        f"{SMALL_FILES:,} files of {each} lines": write_logs(scratch / "small", SMALL_FILES, each, text_line),
    }
    cases = {}
    for case, folder in folders.items():
        commands = {"composerkit": [*COMPOSERKIT, "logs", "ship", PLACE, folder]}
        commands |= {peer: [sys.executable, "-c", CLIENT + code, folder] for peer, code in PEERS.items()}
        cases[case] = {tool: delivered(each * SMALL_FILES, command) for tool, command in commands.items()}
    few = write_logs(scratch / "few", 1, HANDLER_LINES, text_line)
    cases[f"{HANDLER_LINES:,} text lines"] = {
        "composerkit": delivered(HANDLER_LINES, [*COMPOSERKIT, "logs", "ship", PLACE, few]),
        "CloudLoggingHandler": delivered(HANDLER_LINES, [sys.executable, "-c", CLIENT + HANDLER, few]),
    }
    print_table("Shipping to Cloud Logging, 40 ms round trip", cases)
    return folders


def archiving(folders: dict[str, Path]) -> None:
    cases = {}
    with remote() as far:
        for case, folder in folders.items():
            url = far.bucket().url
            commands = {
                "ship": ["ship", url, folder],
                "read all": ["read", url],
                "read the newest 100": ["read", url, "--dag", "dag_0", "--run", "run_0", "--task", "task_0", "-n", 100],
            }
            for name, command in commands.items():
                cases[f"{case}: {name}"] = {"composerkit": far.measure([*COMPOSERKIT, "logs", *command])}
    print_table("The archive on Cloud Storage, 40 ms round trip", cases)


def following(folder: Path, files: int, service: Counter, wan: Wan) -> None:
    write_logs(folder, files, 1, json_line)
    service.received = 0
    environ = os.environ | OFFLINE | {"COMPOSERKIT_LOGGING_ENDPOINT": wan.endpoint}
    with psutil.Popen([*COMPOSERKIT, "logs", "ship", PLACE, folder, "-f"], env=environ, stdout=subprocess.PIPE) as run:
        try:
            eventually(lambda: service.received == files, 600)
            time.sleep(3)
            before = sum(run.cpu_times()[:2])
            time.sleep(IDLE_SECONDS)
            share, memory = (sum(run.cpu_times()[:2]) - before) / IDLE_SECONDS, run.memory_info().rss / 1e6
            began = time.monotonic()
            append(folder / task_path("dag_0", "run_0", "task_0"), json_line("one more"))
            eventually(lambda: service.received > files, 600)
            delay = time.monotonic() - began
        finally:
            run.terminate()
            run.communicate()
    print(f"\nFollowing {files:,} finished logs: {share:.1%} of a core, {memory:.0f} MB; a new line took {delay:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--finished", type=int, default=100_000)
    options = parser.parse_args()
    precompile()
    with tempfile.TemporaryDirectory() as scratch, Counter() as service, Wan(service.port, rtt_ms=40) as wan:
        archiving(shipping(Path(scratch), options.lines, service, wan))
        following(Path(scratch, "finished"), options.finished, service, wan)


if __name__ == "__main__":
    main()
