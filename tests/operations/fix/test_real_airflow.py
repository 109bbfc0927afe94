"""DAGs with Airflow 2's names for dates print the same dates on Airflow 3 once they are fixed."""

import shutil

import msgspec
import pytest

from tests.support.airflow import IMAGES, Up

pytestmark = pytest.mark.slow

DAGS = """
    from datetime import datetime, timedelta
    from airflow import DAG
    from airflow.operators.bash_operator import BashOperator
    from airflow.operators.python_operator import PythonOperator

    def dates(execution_date, next_ds, **context):
        others = context["prev_ds"], context.get("tomorrow_ds_nodash"), context["prev_execution_date"].isoformat()
        return " ".join(map(str, [execution_date.isoformat(), next_ds, *others]))  # Airflow 2 gives proxies

    start = datetime(2026, 1, 1)
    end = datetime(2026, 1, 6)
    weekly = DAG("weekly", schedule_interval="30 6 * * 1", start_date=start, end_date=end)
    implied = DAG("implied", start_date=datetime(2026, 3, 1), end_date=datetime(2026, 3, 1, 12))
    for dag in (weekly, implied):
        BashOperator(task_id="shell", bash_command="dates.sh", dag=dag)
        PythonOperator(task_id="python", python_callable=dates, provide_context=True, dag=dag)
"""
SCRIPT = """\
echo {{ ds }} {{ execution_date }} {{ next_execution_date.hour }} {{ next_ds }} {{ next_ds_nodash[:6] }} \
{{ prev_execution_date }} {{ prev_ds }} {{ prev_ds_nodash }} {{ yesterday_ds }} \
{{ yesterday_ds_nodash }} {{ tomorrow_ds }}
"""


def printed(project):
    """By each DAG's one scheduled run, and by a run that is triggered between two scheduled times."""
    project.run("sync", "local")
    with Up(project, "--no-watch") as up:
        for dag_id in ("weekly", "implied"):
            up.until(lambda: up.api.dag(dag_id))  # noqa: B023
            up.api.set_paused(dag_id, False)
        up.api.request("POST", "/dags/weekly/dagRuns", body={"logical_date": "2026-01-03T10:00:00Z"})
        up.until(lambda: [run.state in ("success", "failed") for run in up.runs()] == [True] * 3)
        runs = msgspec.to_builtins(up.runs())
        return sorted(up.returned(run, task) for run in runs for task in ("shell", "python"))


def test_old_date_names_give_the_same_dates_after_the_fix(project):
    base = "owner: analytics\nimage: {}\n"
    files = {".gitignore": ".composerkit/\n", "dags/old.py": DAGS, "dags/dates.sh": SCRIPT}
    project.commit({"environments/base.yaml": base.format(IMAGES["2.11"]), **files})
    on_2 = printed(project)
    assert "2026-01-05T06:30:00+00:00 2026-01-12 2025-12-29 20260106 2025-12-29T06:30:00+00:00" in on_2

    result = project.json("env", "upgrade", "local", "--to", "3.3", "--fix")
    assert result["left"] == []
    assert [dag["status"] for dag in result["diff"]["outcomes"]] == ["differs"] * 2
    assert {change["kind"] for change in result["diff"]["changes"]} == {"code"}

    project.write({"environments/base.yaml": base.format(IMAGES["3.3"])})
    shutil.rmtree(project.root / ".composerkit")  # so that the same runs are made again
    assert printed(project) == on_2
