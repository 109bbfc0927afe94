"""From a commit to a verified deploy: the jobs of ci/composerkit.yml, one after another, as a runner would run them.

Each job gets a fresh clone and a bare Python, installs composerkit from this repository's HEAD, and has nothing of an
earlier job but the pipeline's cache, which travels as a zip file. The first commit finds no cache, and the second edits
one DAG. Composer and its Airflow are stand-ins that answer at once, so no figure holds a wait for either.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from benchmarks import harness
from benchmarks.dags import write
from benchmarks.harness import COMPOSERKIT, Timing, measure
from tests.ci.conftest import NAMES, Cloud
from tests.support.airflow import IMAGES
from tests.support.fakes.fake_composer import ACCOUNT
from tests.support.fakes.fake_logging import FakeLogging

REPOSITORY = Path(__file__).parents[1]
TO_DEV = ("ruff", "check", "check-deep", "unit-tests", "integration-tests", "deploy-dev")
TO_PROD = (*TO_DEV, "deploy-staging", "plan-prod", "promote-prod")
PARTS = ("Restoring the cache", "Installing composerkit", "The job itself", "Saving the cache")
DAG = """\
from datetime import datetime

from airflow import DAG
from airflow.operators.bash import BashOperator

with DAG('table_{number}', schedule="@daily", start_date=datetime(2026, 1, 1), catchup=False):
    load = BashOperator(task_id="load", bash_command="load --part {part} --day {{{{ ds }}}}")
    load >> BashOperator(task_id="report", bash_command="report --run {{{{ run_id }}}}")
"""


def make_project(root: Path, dags: int) -> None:
    write(root / "environments/base.yaml", f"owner: bench\nimage: {IMAGES['2.11']}\n")
    for name in NAMES:
        composer = f"{{project: acme, location: europe-west1, name: {name}, service_account: {ACCOUNT}}}"
        write(root / f"environments/{name}.yaml", f"composer: {composer}\nprotected: {name == 'prod'}\n")
    for number in range(dags):
        write(root / f"dags/table_{number}.py", DAG.format(number=number, part=0))
    harness.git(root, "init", "-q", "-b", "main")
    measure([*COMPOSERKIT, "init"], cwd=root)
    harness.commit(root)


def head_of(repository: Path) -> str:
    return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=repository, text=True).strip()


def read_jobs(template: Path, inputs: dict[str, str]) -> dict[str, dict]:
    """With the inputs filled in, and what each extends merged into it."""
    header, _, body = template.read_text(encoding="utf-8").partition("\n---\n")
    for name, declared in yaml.safe_load(header)["spec"]["inputs"].items():
        body = body.replace(f"$[[ inputs.{name} ]]", inputs.get(name, declared.get("default", "")))
    written = yaml.safe_load(body)

    def merged(name: str) -> dict:
        bases, job = written[name].get("extends", []), {}
        for layer in [*map(merged, [bases] if isinstance(bases, str) else bases), written[name]]:
            for key, value in layer.items():
                job[key] = job[key] | value if isinstance(value, dict) and isinstance(job.get(key), dict) else value
        return job

    return {name: merged(name) for name in TO_PROD}


@contextmanager
def services() -> Iterator[dict[str, str]]:
    """Gives the variables that lead to them."""
    with harness.remote() as remote, FakeLogging() as logging, ExitStack() as stack:
        os.environ.update(harness.OFFLINE | {"STORAGE_EMULATOR_HOST": remote.direct})  # for the stand-in for Airflow
        cloud = stack.enter_context(Cloud(remote.direct, stack))
        for name in NAMES:
            cloud.add(name, IMAGES["2.11"])
        yield {
            "STORAGE_EMULATOR_HOST": remote.wan.endpoint,
            "COMPOSERKIT_EMULATOR": remote.direct,
            "COMPOSERKIT_COMPOSER_ENDPOINT": cloud.endpoint,
            "COMPOSERKIT_LOGGING_ENDPOINT": logging.endpoint,
        }


def run_job(job: dict, project: Path, runner: Path, variables: dict[str, str]) -> dict[str, Timing]:
    """The time of each part. `runner` keeps the cache from job to job."""
    machine, archive = runner / "machine", runner / "cache.zip"
    build, mark = machine / "build", machine / "installed"
    shutil.rmtree(machine, ignore_errors=True)
    harness.git(project, "clone", "-q", project, build)
    environ = {name: value or "" for name, value in job["variables"].items()} | variables
    environ |= {
        "CI_COMMIT_SHA": head_of(build),
        "COMPOSERKIT_CACHE_DIR": "",
        "PATH": os.pathsep.join([str(Path(sys.base_prefix, "bin")), os.defpath]),
        "PIP_CACHE_DIR": str(machine / "pip"),
        "UV_CACHE_DIR": str(machine / "uv"),
    }
    timings, cache = {}, job["cache"]
    if cache and archive.exists():
        timings[PARTS[0]] = measure(["unzip", "-q", archive], cwd=build)
    note_time = f"date +%s.%N >> {mark}; times >> {mark}"
    script = "\n".join([note_time, *job["before_script"], note_time, job["script"]])
    whole = measure(["bash", "-eo", "pipefail", "-c", script], cwd=build, env=environ)
    start, _, _, end, _, children = mark.read_text().splitlines()
    cpu = sum(60 * float(each.partition("m")[0]) + float(each.partition("m")[2][:-1]) for each in children.split())
    timings[PARTS[1]] = install = Timing(float(end) - float(start), cpu)
    timings[PARTS[2]] = Timing(whole.seconds - install.seconds, whole.cpu - install.cpu)
    if cache and "push" in cache["policy"]:
        archive.unlink(missing_ok=True)
        timings[PARTS[3]] = measure(["zip", "-qry", archive, *cache["paths"]], cwd=build)
    return timings


def print_run(title: str, jobs: dict[str, dict[str, Timing]]) -> None:
    def cell(timings: list[Timing]) -> str:
        return (
            f"{sum(each.seconds for each in timings):.1f} ({sum(each.cpu for each in timings):.1f})" if timings else ""
        )

    print(f"\n{title}; seconds, and CPU seconds in brackets\n")
    print(f"| Job | {' | '.join(PARTS)} | In all |\n|---|{'--:|' * (len(PARTS) + 1)}")
    for name, chosen in [*((name, [job]) for name, job in jobs.items()), ("All jobs", list(jobs.values()))]:
        columns = [[job[part] for job in chosen if part in job] for part in PARTS]
        whole = [timing for column in columns for timing in column]
        print(f"| {name} | {' | '.join(map(cell, [*columns, whole]))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dags", type=int, default=100)
    parser.add_argument("--to-prod", action="store_true", help="go on from dev to staging and prod")
    parser.add_argument("--template", type=Path, default=REPOSITORY / "ci/composerkit.yml", help="another to time")
    options = parser.parse_args()
    jobs = read_jobs(options.template, {"composerkit": f"{REPOSITORY.resolve().as_uri()}@{head_of(REPOSITORY)}"})
    with tempfile.TemporaryDirectory() as scratch, services() as variables:
        project, runner = Path(scratch, "project"), Path(scratch)
        make_project(project, options.dags)
        variables |= {"GITLAB_CI": "true", "CI_COMMIT_BRANCH": "main", "CI_SERVER_URL": "http://127.0.0.1:9"}
        variables |= dict.fromkeys(("DEPLOY_FLAGS", "PROMOTE_FLAGS"), "--copy-delay 0")
        for part, title in enumerate(("With no cache", "With the cache, after an edit of one DAG")):
            write(project / "dags/table_0.py", DAG.format(number=0, part=part))
            harness.commit(project)
            names = TO_PROD if options.to_prod else TO_DEV
            timings = {name: run_job(jobs[name], project, runner, variables) for name in names}
            print_run(f"{title}, {options.dags} DAGs", timings)
            print(f"\nThe cache is {(runner / 'cache.zip').stat().st_size / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
