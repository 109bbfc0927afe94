"""An empty worker, an idle poll and an update, beside tuned rclone: `python -m benchmarks.pull`."""

import argparse
import os
import random
import shutil
import tempfile
from pathlib import Path

from click.testing import CliRunner

from benchmarks import harness
from benchmarks.harness import COMPOSERKIT, Remote, Timing
from composerkit.cli.main import cli

RCLONE_TRANSFERS = (64, 128, 256)  # a download costs it little memory, so more pay than in a sync


class Bench:
    def __init__(self, remote: Remote, scratch: Path, files: int, runs: int) -> None:
        self.remote, self.scratch, self.runs = remote, scratch, runs
        self.bucket, self.project = remote.bucket(), scratch / "project"
        self.files = harness.make_tree(self.project / "dags", files)
        self.dice = random.Random(1)
        harness.make_project(self.project, self.bucket.url)
        self.tools = {"composerkit": [*COMPOSERKIT, "pull", self.bucket.url, scratch / "composerkit"]}
        for transfers in RCLONE_TRANSFERS if harness.found("rclone") else ():
            name = f"rclone, {transfers} transfers"
            self.tools[name] = harness.rclone_sync(f"gcs:{self.bucket.name}/dags", scratch / name, transfers)

    def release(self, edits: int) -> None:
        for path in self.dice.sample(self.files, edits):
            path.write_text(f"{path.read_text()}# {self.dice.random()}\n")
        environ = {"STORAGE_EMULATOR_HOST": self.remote.direct}
        result = CliRunner().invoke(cli, ["-C", str(self.project), "sync", "bench"], env=environ)
        assert result.exit_code == 0, result.output

    def empty(self) -> None:
        for name in self.tools:
            shutil.rmtree(self.scratch / name, ignore_errors=True)

    def case(self, prepare) -> dict[str, Timing]:
        """Ours, and rclone at whichever setting was fastest."""
        timings = {name: [] for name in self.tools}
        for _ in range(self.runs):
            prepare()
            for name, command in self.tools.items():
                timings[name].append(self.remote.measure(command))
        pulled = self.scratch / "composerkit/current"
        assert all((pulled / path.relative_to(self.project)).read_bytes() == path.read_bytes() for path in self.files)
        ours, *peers = ((min(each), name) for name, each in timings.items())
        return {name: timing for timing, name in (ours, *sorted(peers)[:1])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--releases", type=int, default=200)
    parser.add_argument("--rtt-ms", type=float, default=40)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    os.environ.update(harness.OFFLINE)
    harness.precompile()
    with harness.remote(args.rtt_ms) as remote, tempfile.TemporaryDirectory() as scratch:
        bench = Bench(remote, Path(scratch), args.files, args.runs)
        bench.release(0)
        cases = {
            "Empty worker": bench.case(bench.empty),
            "Nothing changed": bench.case(lambda: None),
            "One file changed": bench.case(lambda: bench.release(1)),
        }
        for _ in range(args.releases):
            bench.release(3)
        cases[f"Empty worker, after {args.releases} releases"] = bench.case(bench.empty)
    harness.print_table(f"pull of {args.files:,} files, {args.rtt_ms:g} ms round trip, best of {args.runs}", cases)


if __name__ == "__main__":
    main()
