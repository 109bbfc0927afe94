"""What the benchmarks share: a bucket at a distance, a tree to deploy, whole-process timing and a table of ratios.

Run a benchmark from the repository's root as a module, such as `python -m benchmarks.sync`.
"""

import compileall
import os
import platform
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import composerkit
from composerkit.testing import GcsBucket, run_emulator
from composerkit.testing.emulator import free_port
from tests.support.network.wan import Wan
from tests.support.offline import OFFLINE

COMPOSERKIT = [sys.executable, "-m", "composerkit"]
RCLONE_TRANSFERS = (32, 48, 64, 128)  # composerkit itself makes up to 128 calls at once

# A child inherits its parent's peak memory, so a bare interpreter stands between the benchmark and the command.
_STOPWATCH = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
figures = time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss
with open(sys.argv[1], "w") as report:
    print(*figures, file=report)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True, order=True)
class Timing:
    """Ordered by time, so that `min` gives the best of several runs."""

    seconds: float
    cpu: float = 0
    peak_mb: float = 0
    requests: int = 0


def measure(command: Sequence[object], *, cwd=None, env=None, exit_codes=(0,), wan: Wan | None = None) -> Timing:
    """Time one whole process. `env` is added to this process's environment; `wan` counts the requests."""
    environ = {**os.environ, **OFFLINE, **(env or {})}
    environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if wan:
        wan.take()
    with tempfile.NamedTemporaryFile("r") as report:
        stopwatch = [sys.executable, "-IS", "-c", _STOPWATCH, report.name, *map(str, command)]
        done = subprocess.run(stopwatch, cwd=cwd, env=environ, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode not in exit_codes:
            sys.exit(f"{' '.join(map(str, command))} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
        seconds, cpu, peak = map(float, report.read().split())
    peak_mb = peak / (1e6 if sys.platform == "darwin" else 1e3)
    return Timing(seconds, cpu, peak_mb, len(wan.take().requests) if wan else 0)


@dataclass(frozen=True)
class Remote:
    """An emulator behind the proxy."""

    wan: Wan
    direct: str  # the emulator's own address, for set-up and checks that need not wait

    def bucket(self) -> GcsBucket:
        return GcsBucket(self.direct)

    @property
    def environ(self) -> dict[str, str]:
        """Leads composerkit, gcloud and rclone (whose remote is `gcs:`) through the proxy."""
        api = f"{self.wan.endpoint}/storage/v1/"
        rclone = {"type": "gcs", "endpoint": api, "anonymous": "true"}
        rclone |= {"bucket_policy_only": "true", "no_check_bucket": "true"}
        return {
            "STORAGE_EMULATOR_HOST": self.wan.endpoint,
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE": api,
            "RCLONE_CONFIG": os.devnull,
            **{f"RCLONE_CONFIG_GCS_{key.upper()}": value for key, value in rclone.items()},
        }

    def measure(self, command: Sequence[object], *, env=None, **options) -> Timing:
        return measure(command, env=self.environ | (env or {}), wan=self.wan, **options)


@contextmanager
def remote(rtt_ms: float = 40) -> Iterator[Remote]:
    port = free_port()
    with run_emulator(way="process", public_port=port) as server, Wan(server.port, rtt_ms=rtt_ms, port=port) as wan:
        yield Remote(wan, server.endpoint)


def rclone_sync(source: object, target: object, transfers: int) -> list[object]:
    """rclone at its best settings. A bucket is written `gcs:NAME/PATH`."""
    return ["rclone", "sync", source, target, "--checksum", "--fast-list", "--transfers", transfers]


def gcloud_rsync(source: object, target: object) -> list[object]:
    flags = ["-r", "--checksums-only", "--delete-unmatched-destination-objects"]
    return ["gcloud", "storage", "rsync", source, target, *flags]


def make_tree(folder: Path, files: int, seed: int = 1) -> list[Path]:
    """A dags folder: ten files to a folder, of which one is a DAG, four are modules and five SQL. Median 2.4 kB."""
    dice, made = random.Random(seed), []
    for number in range(files):
        group, kind = divmod(number, 10)
        size = min(int(dice.lognormvariate(7.75, 0.8)), 200_000)
        words = [f"{dice.getrandbits(32):08x}" for _ in range(size // 60 + 1)]
        if kind == 0:
            name = f"dag_{group}.py"
            text = _DAG.format(dag_id=f"pipeline_{group}")
            text += "".join(f'    EmptyOperator(task_id="load_{word}", retries=3, pool="etl")\n' for word in words)
        elif kind < 5:
            name = f"module_{kind}.py"
            text = "".join(f'def rate_{word}(row):\n    return row["{word}"] * 100\n\n\n' for word in words)
        else:
            name = f"query_{kind}.sql"
            text = "".join(f"SELECT id, amount FROM sales.t_{word} WHERE day = @day;\n" for word in words)
        path = folder / f"domain_{group // 10:03}" / f"pipeline_{group:04}" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        made.append(path)
    return made


_DAG = """from datetime import datetime

from airflow import DAG
from airflow.operators.empty import EmptyOperator

with DAG("{dag_id}", schedule="@daily", start_date=datetime(2026, 1, 1), catchup=False):
"""


def make_project(root: Path, bucket: object, *, in_git: bool = True) -> None:
    """Make `root`, which has a dags folder, a project whose environment `bench` deploys to the bucket."""
    definitions = root / "environments"
    definitions.mkdir(exist_ok=True)
    (definitions / "base.yaml").write_text("owner: bench\nimage: composer-3-airflow-2.11.1-build.21\n")
    (definitions / "bench.yaml").write_text(f"bucket: {bucket}\n")
    if in_git:
        git(root, "init", "-q", "-b", "main")
        commit(root)


def precompile() -> None:
    """As an installer does, so that no timed run pays for it."""
    compileall.compile_dir(Path(composerkit.__file__).parent, quiet=1)


def git(root: Path, *args: object) -> None:
    settings = ["user.name=Bench", "user.email=bench@example.org", "commit.gpgsign=false", "gc.auto=0"]
    subprocess.run(["git", *(f for each in settings for f in ("-c", each)), *map(str, args)], cwd=root, check=True)


def commit(root: Path) -> None:
    git(root, "add", "-A", "-f")
    git(root, "commit", "-q", "--allow-empty", "-m", "Change")


def found(program: str) -> bool:
    if not shutil.which(program):
        print(f"{program} is not on PATH, so it is left out.", file=sys.stderr)
    return bool(shutil.which(program))


def print_table(title: str, cases: Mapping[str, Mapping[str, Timing]]) -> None:
    """Markdown. Each case maps tools to timings, with ours first; a ratio above 1 means that ours is faster."""
    print(f"\n{title}; {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}\n")
    print("| Case | Tool | Seconds | CPU seconds | Peak MB | Requests | Its time / ours |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for case, tools in cases.items():
        ours = next(iter(tools.values()))
        for tool, each in tools.items():
            ratio = "" if each is ours else f"{each.seconds / ours.seconds:.2f}"
            figures = f"{each.seconds:.2f} | {each.cpu:.2f} | {each.peak_mb:.0f} | {each.requests}"
            print(f"| {case if each is ours else ''} | {tool} | {figures} | {ratio} |", flush=True)
