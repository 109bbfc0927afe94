"""What `check --deep` says of references, pools, plugins and files, against what Airflow does with them under `up`."""

import json
import re
from functools import partial
from io import BytesIO
from pathlib import Path
from subprocess import PIPE
from zipfile import ZipFile

import pytest

from tests.support.airflow import IMAGES, LIMIT, Up
from tests.support.project import ProjectFolder

pytestmark = pytest.mark.slow

HEAD = """\
from datetime import datetime, timedelta
from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.trigger_dagrun import TriggerDagRunOperator as Trigger
from airflow.sensors.external_task import ExternalTaskSensor as Wait
from airflow.utils.task_group import TaskGroup
ONE_DAY = {"start_date": datetime(2025, 1, 1), "end_date": datetime(2025, 1, 1, 23), "catchup": True}
"""
TARGET = """
with DAG("{0}", schedule="0 5 * * *", start_date=datetime(2025, 1, 1), end_date=datetime(2025, 1, 1, 23), catchup=True):
    EmptyOperator(task_id="{1}")
    with TaskGroup("stage"):
        EmptyOperator(task_id="{1}")
"""
TASKS = """
with DAG("waits", schedule="0 6 * * *", **ONE_DAY):
    # The target's run is over before this one starts, so one look is enough.
    once = {"timeout": 0, "execution_delta": timedelta(hours=1)}
    Wait(task_id="sensor_right", external_dag_id="target", external_task_id="load", **once)
    Wait(task_id="sensor_dag", external_dag_id="tagret", external_task_id="load", **once)
    Wait(task_id="sensor_task", external_dag_id="target", external_task_id="laod", **once)
    Wait(task_id="sensor_time", external_dag_id="target", external_task_id="load", timeout=0)
    Wait(task_id="group_right", external_dag_id="target", external_task_group_id="stage", **once)
    Wait(task_id="group", external_dag_id="target", external_task_group_id="stgae", **once)
    Wait(task_id="theirs_right", external_dag_id="ledger", external_task_id="stage.book", **once)
    Wait(task_id="theirs_task", external_dag_id="ledger", external_task_id="boko", **once)
    Wait(task_id="theirs_time", external_dag_id="ledger", external_task_id="book", timeout=0)
    Trigger(task_id="trigger_and_pool_right", trigger_dag_id="with_words", pool="pair", pool_slots=2)
    Trigger(task_id="trigger_dag", trigger_dag_id="with_wrods")

with DAG("pooled", schedule="0 6 * * *", **ONE_DAY):
    BashOperator(task_id="pool_small", bash_command="true", pool="pair", pool_slots=3)
    BashOperator(task_id="pool_missing", bash_command="true", pool="piar")
"""
OWNED = 'with DAG("{}", schedule=None):\n    EmptyOperator(task_id="only", owner={!r})\n'
# A column's name, what fills it with `n` characters, and how many it holds.
COLUMNS = [
    ("owners", "", 'owner="o" * n', 2000),
    ("display", 'dag_display_name="d" * n', "", 2000),
    ("link", 'owner_links={"ann": "https://" + "l" * (n - 8)}', 'owner="ann"', 500),
]
FILLED = 'n = {}\nwith DAG("{}", schedule=None, {}):\n    EmptyOperator(task_id="only", {})\n'
IGNORE = "*_draft.py\n.*_old\\.py\ntest\n"
MAYBE_IGNORED = {"2.11": {"a_draft"}, "3.3": {"a_old", "latest"}}  # what each version loads all the same
HOUSE = "from airflow import DAG\ndef make(name):\n    return DAG(name, schedule=None)\n"
PLUGIN = """\
import {0}
from airflow.plugins_manager import AirflowPlugin
class Plugin(AirflowPlugin):
    name = "uses_{0}"
"""

# By task: the finding, the state that the task is left in, and why, in its own log or the scheduler's.
WRONG_TASKS = {
    "sensor_dag": ("warning", "missing-dag", "failed", "Sensor has timed out"),
    "sensor_task": ("warning", "missing-task", "failed", "Sensor has timed out"),
    "sensor_time": ("warning", "sensor-never-meets", "failed", "Sensor has timed out"),
    "group": ("warning", "missing-task", "failed", "stgae"),  # Airflow 2 times out, and Airflow 3 gets a 404
    "theirs_task": ("warning", "missing-task", "failed", "Sensor has timed out"),
    "theirs_time": ("warning", "sensor-never-meets", "failed", "Sensor has timed out"),
    "trigger_dag": ("warning", "missing-dag", "failed", "not found"),
    "pool_small": ("error", "pool-too-small", "scheduled", "Requested pool slots (3) are greater than total"),
    "pool_missing": ("error", "missing-pool", "scheduled", "non-existent pool 'piar' will not be scheduled"),
}
WRONG_FILES = [
    ("dags/.airflowignore", "warning", "airflowignore-syntax"),
    *((f"dags/{name}_over.py", "error", "dag-not-stored") for name, *_ in COLUMNS),
    ("dags/listed_owners.py", "error", "dag-not-stored"),
    ("dags/packed.zip", "warning", "dag-not-loaded"),
    ("dags/without_words.py", "warning", "dag-not-loaded"),
]
TARGET_TASKS = ("load", "stage.load", "book", "stage.book")
RIGHT_TASKS = (*TARGET_TASKS, "sensor_right", "group_right", "theirs_right", "trigger_and_pool_right")
RIGHT_DAGS = {"target", "waits", "pooled", "with_words", "top_of_zip", "one_owner", "ledger"}
RIGHT_DAGS |= {f"{name}_fits" for name, *_ in COLUMNS}


def filled(columns, size, extra):
    return {
        f"dags/{name}_{size}.py": HEAD + FILLED.format(limit + extra, f"{name}_{size}", of_dag, of_task)
        for name, of_dag, of_task, limit in columns
    }


def files(version):
    with ZipFile(packed := BytesIO(), "w") as archive:
        archive.writestr("top.py", HEAD + OWNED.format("top_of_zip", "ann"))
        archive.writestr("sub/__init__.py", "")
        archive.writestr("sub/lost.py", HEAD + OWNED.format("down_in_zip", "ann"))
    return {
        "environments/base.yaml": f"owner: analytics\nimage: {IMAGES[version]}\npools: {{pair: 2}}\n",
        "dags/tasks.py": HEAD + TARGET.format("target", "load") + TASKS,
        "dags/.airflowignore": IGNORE,
        **{f"dags/{name}.py": HEAD + OWNED.format(name, "ann") for name in ("a_draft", "a_old", "latest")},
        **filled(COLUMNS, "fits", 0),
        "dags/packed.zip": packed.getvalue(),
        "dags/house.py": HOUSE,
        "dags/with_words.py": "# Airflow DAG\nimport house\nmade = house.make('with_words')\n",
        "dags/without_words.py": "import house\nmade = house.make('without_words')\n",
        "dags/one_owner.py": HEAD + OWNED.format("one_owner", "ann"),
        "dags/listed_owners.py": HEAD + OWNED.format("listed_owners", ["ann", "bob"]),
        "dags/in_dags.py": "",
        "plugins/in_plugins.py": "",
        "plugins/near.py": PLUGIN.format("in_plugins"),
        "plugins/far.py": PLUGIN.format("in_dags"),
    }


def verdict(project):
    """Of tasks and of files, without Ruff's notes on imports that Airflow 3 has moved."""
    of_tasks, of_files = [], []
    for each in project.json("check", "--deep", exit_code=3)["findings"]:
        if "affects" in each:
            of_tasks += [(fault["task"], each["severity"], each["rule"]) for fault in each["affects"]]
        elif each["rule"] not in ("AIR311", "AIR312"):
            of_files.append((each["location"]["file"], each["severity"], each["rule"]))
    return sorted(of_tasks), sorted(of_files)


def plugins(project):
    command = project.spawn("airflow", "local", "--", "plugins", "-o", "json", stderr=PIPE)
    out, err = command.communicate(timeout=LIMIT)
    assert command.returncode == 0, err
    return {plugin["name"] for plugin in json.loads(out.splitlines()[-1])}


def dag_ids(up):
    return {dag.dag_id for dag in up.api.dags()}


def states(up):
    listed = up.api.listing("/dags/~/dagRuns/~/taskInstances", "task_instances", {})
    return {each["task_id"]: each["state"] for each in listed}


def wait_for_log(up, pattern, text):
    logs = Path(up.ready["logs"])
    up.until(lambda: any(text.encode() in log.read_bytes() for log in logs.glob(pattern)))


def was_refused(up, dag_id, limit):
    pattern = rf"too long for type character varying\({limit}\).{{0,3000}}?{dag_id}".encode()
    return any(re.search(pattern, log.read_bytes(), re.DOTALL) for log in Path(up.ready["logs"]).rglob("*.log"))


@pytest.mark.parametrize("version", ["2.11", "3.3"])
def test_airflow_fails_at_what_the_check_names_and_at_nothing_else(project, tmp_path, version):
    other = ProjectFolder(tmp_path / "other", owner="billing", bucket=project.bucket)
    other.write({"dags/ledger.py": HEAD + TARGET.format("ledger", "book")}).run("sync", "local")
    project.write(files(version)).run("sync", "local")
    loaded = RIGHT_DAGS | MAYBE_IGNORED[version]
    with Up(project, "--no-watch", "--workers", "1") as up:  # on PostgreSQL, since SQLite ignores a column's length
        up.until(lambda: dag_ids(up) >= loaded)
        up.api.set_paused("target", False)
        up.api.set_paused("ledger", False)
        up.until(lambda: states(up) == dict.fromkeys(TARGET_TASKS, "success"))
        up.api.set_paused("waits", False)
        up.api.set_paused("pooled", False)

        project.write(filled(COLUMNS, "over", 1))  # for the check; Airflow gets them last
        of_tasks, of_files = verdict(project)  # only a running Airflow tells that a pool is missing
        assert of_tasks == sorted((task, severity, rule) for task, (severity, rule, _, _) in WRONG_TASKS.items())
        if version == "2.11":
            assert of_files == sorted([*WRONG_FILES, ("dags/.airflowignore", "warning", "airflowignore-hides-dag")])
            assert plugins(project) == {"uses_in_plugins", "uses_in_dags"}
        else:
            assert of_files == sorted([*WRONG_FILES, ("plugins/far.py", "error", "import-error")])
            assert plugins(project) == {"uses_in_plugins"}
            wait_for_log(up, "*/*/task_id=sensor_right/*.log", "No module named 'in_dags'")

        up.until(lambda: any(run.finished for run in up.runs("waits")))
        for task, (_, _, state, reason) in WRONG_TASKS.items():
            wait_for_log(up, f"*/*/task_id={task}/*.log" if state == "failed" else "scheduler.log", reason)
        wrong = {task: state for task, (_, _, state, _) in WRONG_TASKS.items()}
        assert states(up) == wrong | dict.fromkeys(RIGHT_TASKS, "success")

        # Airflow shows no import error for the DAGs that it lacks. Only its logs tell what became of their files.
        wait_for_log(up, "*.log", "unhashable type: 'list'")
        parsed = {log.name for log in Path(up.ready["logs"]).rglob("with*_words.py.log")}
        assert parsed == {"with_words.py.log"}
        assert dag_ids(up) == loaded
        assert up.api.import_errors() == []

        if version == "2.11":
            project.run("sync", "local")
            for name, *_, limit in COLUMNS:
                up.until(partial(was_refused, up, f"{name}_over", limit))
            assert dag_ids(up) == loaded
        else:  # whose DAG processor ends at the first such DAG
            project.write(dict.fromkeys(filled(COLUMNS[1:], "over", 1))).run("sync", "local")
            assert up.process.wait(LIMIT) == 1
            assert was_refused(up, "owners_over", 2000)
