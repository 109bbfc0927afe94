"""The static check of four environments, beside `gcloud version`: the least that any gcloud command costs."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.harness import COMPOSERKIT, found, make_tree, measure, precompile, print_table

RUNS = 5
REPOSITORY = Path(__file__).parents[1]


def best(*commands):
    """The commands take turns, so that a busy moment does not fall on one of them alone."""
    rounds = [[measure(command) for command in commands] for _ in range(RUNS)]
    return [min(timings) for timings in zip(*rounds, strict=True)]


def main():
    precompile()
    peers = {"gcloud version": ["gcloud", "version"]} if found("gcloud") else {}
    with tempfile.TemporaryDirectory() as folder:
        projects = {"A fresh project": Path(folder, "fresh"), "This repository": REPOSITORY}
        projects |= {f"{files:,} files": Path(folder, str(files)) for files in (200, 2000)}
        cases = {}
        for case, root in projects.items():
            if not root.exists():
                root.mkdir()
                subprocess.run([*COMPOSERKIT, "init", "-C", root], check=True, capture_output=True)
            if root.name.isdigit():
                make_tree(root / "dags", int(root.name))
            commands = {"composerkit check": [*COMPOSERKIT, "check", "-C", root]} | peers
            cases[case] = dict(zip(commands, best(*commands.values()), strict=True))
    print_table(f"Static check of four environments, best of {RUNS}", cases)


if __name__ == "__main__":
    main()
