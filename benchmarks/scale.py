"""How CPU time and memory grow with the tree, on a local bucket so that no emulator's cost is mixed in."""

import tempfile
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import COMPOSERKIT, Timing

SIZES = (200, 2_000, 20_000)


def commands(scratch: Path, count: int) -> dict[str, Timing]:
    project, bucket = scratch / "project", scratch / "bucket"
    files = harness.make_tree(project / "dags", count)
    harness.make_project(project, bucket)

    def run(*args: object) -> Timing:
        return harness.measure([*COMPOSERKIT, *args], cwd=project)

    timings = {"`sync`, first": run("sync", "bench"), "`sync`, unchanged": run("sync", "bench")}
    for path in files[:10]:
        path.write_text(path.read_text() + "\n")
    harness.commit(project)
    timings["`sync`, ten files"] = run("sync", "bench")
    (project / "environments/next.yaml").write_text(f"bucket: {scratch / 'next'}\n")
    timings["`promote`, first"] = run("promote", "bench", "next")
    timings["`pull`, empty worker"] = run("pull", bucket, scratch / "worker")
    timings |= {f"`{name}`": run(name, "bench") for name in ("rollback", "status", "history")}
    timings["`check`"] = run("check")
    timings["`check --fix`, dry run"] = run("check", "--fix", "--dry-run")
    timings["`diff --files`"] = run("diff", "bench", "--files")
    timings["`deploy --skip-deep-check`"] = run("deploy", "bench", "--skip-deep-check", "--redeploy")
    files[1].write_text(files[1].read_text() + "\n")
    timings["`sync PATH`"] = run("sync", "bench", files[1])
    timings["`purge`"] = run("purge", "bench", files[1].relative_to(project), "--keep-live", "--yes")
    return timings


def main() -> None:
    harness.precompile()
    columns = []
    for count in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            columns.append(commands(Path(scratch), count))
    print(f"| CPU seconds, peak MB | {' | '.join(f'{count:,} files' for count in SIZES)} |")
    print(f"|---|{'--:|' * len(SIZES)}")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{each[name].cpu:.2f}, {each[name].peak_mb:.0f}' for each in columns)} |")


if __name__ == "__main__":
    main()
