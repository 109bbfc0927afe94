"""What `run` shows of real Airflow on a terminal."""

import pytest

from tests.support import terminal
from tests.support.airflow import IMAGES, LIMIT
from tests.support.terminal import Terminal

pytestmark = pytest.mark.slow

DAGS = """
    import logging
    import time

    from airflow.decorators import dag, task
    from airflow.operators.bash import BashOperator

    def rate(region):
        return {}[region]

    @dag(schedule=None)
    def refunds():
        @task
        def convert():
            try:
                int("many")
            except ValueError:
                logging.exception("Handled by the task")
            return rate("south")

        convert()
        BashOperator(task_id="render", bash_command="echo {{ nope }}")

    @dag(schedule=None)
    def nap():
        @task
        def doze():
            print("Dozing")
            time.sleep(600)

        @task(trigger_rule="all_done")
        def wake():
            pass

        doze() >> wake()

    refunds(), nap()
"""


@pytest.fixture(autouse=True, params=["2.11", "3.3"])
def _dags(request, project, monkeypatch):
    monkeypatch.setattr(terminal, "PATIENCE", LIMIT)
    project.write({"environments/base.yaml": f"owner: a\nimage: {IMAGES[request.param]}\n", "dags/flows.py": DAGS})


def test_a_failure_shows_the_projects_frames_once_and_none_of_airflows_chatter(project, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    with Terminal(project, "run", "local", "refunds") as run:
        screen = run.until("failed in refunds.").screen
    log = screen.partition("--- convert ---")[2].partition("--- render ---")[0]
    assert (log.count(", in convert"), log.count(", in rate"), log.count("ValueError: invalid literal")) == (2, 1, 1)
    assert "--- render ---" in screen
    assert "dags/flows.py:9: return {}[region]" in screen
    for noise in ("site-packages/airflow", "::endgroup::", "Marking ", "AIRFLOW_CTX", "on_failure", "httpx", "\x1b"):
        assert noise not in screen


def test_ctrl_c_starts_no_further_task(project):
    with Terminal(project, "run", "local", "nap") as run:
        screen = run.until("Dozing").interrupt().until("Interrupted.").screen
    assert "--- wake ---" not in screen
    assert "site-packages/airflow/models" not in screen
