"""What `check --deep` says of each task, against what happens to that task under `up`.

Each `cases_*.py` gives `files(version)`, and `expected(version)`: by "dag.task", the severity, the rule and some text
of the line that is named. It may give `also_fail(version)` for warnings that come true, and `CONF` by the id
of each DAG to trigger.
"""

import json
from importlib import import_module
from pathlib import Path

import pytest

from tests.support.airflow import IMAGES, Up

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("version", ["2.11", "3.3"])]

CASES = [import_module(f"{__package__}.{path.stem}") for path in sorted(Path(__file__).parent.glob("cases_*.py"))]


def written(project, version):
    project.write({"environments/base.yaml": f"owner: analytics\nimage: {IMAGES[version]}\n"})
    for cases in CASES:
        project.write(cases.files(version))
    return {task: finding for cases in CASES for task, finding in cases.expected(version).items()}


def test_each_fault_is_found_once_at_the_users_line(project, version):
    expected = written(project, version)
    findings = [each for each in project.json("check", "--deep", exit_code=3)["findings"] if "affects" in each]
    found = [(f"{fault['dag']}.{fault['task']}", finding) for finding in findings for fault in finding["affects"]]
    assert sorted((task, each["severity"], each["rule"]) for task, each in found) == sorted(
        (task, severity, rule) for task, (severity, rule, _) in expected.items()
    ), "\n".join(each["message"] for each in findings)
    for task, finding in found:
        file, line = finding["location"]["file"], finding["location"]["line"]
        text = (project.root / file).read_text().splitlines()[line - 1] if line else ""
        assert expected[task][2] in text, finding
    assert len({(each["rule"], str(each["location"])) for each in findings}) == len(findings)


def test_exactly_the_tasks_with_an_error_fail_in_a_real_run(project, version):
    must_fail = {task for task, (severity, _, _) in written(project, version).items() if severity == "error"}
    must_fail |= {task for cases in CASES if hasattr(cases, "also_fail") for task in cases.also_fail(version)}
    conf = {dag_id: values for cases in CASES for dag_id, values in getattr(cases, "CONF", {}).items()}
    # On SQLite, Airflow 2 starts an interpreter for each task, one after the other. A Celery worker only forks.
    with Up(project, "--no-watch", *(("--workers", "1") if version == "2.11" else ())) as up:
        project.run("deploy", "local", "--skip-deep-check")
        up.until(lambda: up.api.dag("t_zip"))  # which the deploy could not know of
        dags = {dag["dag_id"]: dag for dag in up.api.listing("/dags", "dags", {})}
        for dag_id, dag in dags.items():
            if dag["is_paused"]:
                up.api.set_paused(dag_id, False)
            if dag["timetable_description"].startswith("Never") and dag_id in conf:
                up.trigger(dag_id, "--conf", json.dumps(conf.get(dag_id, {})))

        def ended():
            runs = up.api.listing("/dags/~/dagRuns", "dag_runs", {})
            return {run["dag_id"] for run in runs if run["state"] in ("success", "failed")} == dags.keys()

        up.until(ended)
        instances = list(up.api.listing("/dags/~/dagRuns/~/taskInstances", "task_instances", {}))
    states = {(f"{each['dag_id']}.{each['task_id']}", each["state"]) for each in instances}
    assert {state for _, state in states} == {"success", "failed", "skipped"}, states
    assert {task for task, state in states if state == "failed"} == must_fail
