"""A task under `up`, read back from the terminal and through Airflow's own log endpoint."""

import pytest

from composerkit.operations.airflow.task_logs import records_of
from composerkit.platforms.local.home import Home
from tests.support.airflow import IMAGES, LIMIT, Up

DAG = """
from airflow.decorators import dag, task

@dag("orders", schedule=None)
def define():
    @task
    def load(part):
        print(f"größe of part {part}")
        if part:
            raise ValueError("no rows")

    load.expand(part=[0, 1])

define()
"""


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2.11", "3.3"])
def test_a_task_is_read_back(project, version):
    project.write({"environments/base.yaml": f"owner: analytics\nimage: {IMAGES[version]}\n", "dags/orders.py": DAG})

    def read(*flags):
        return project.json("logs", "read", "local", *flags)

    project.write({"dags/broken.py": "import airflow  # a DAG\nraise KeyError('no setting')\n"}).run("sync", "local")
    with Up(project, "--no-watch") as up:
        run = up.trigger("orders", "--wait", "--timeout", LIMIT, exit_code=1)
        task = ("--dag", "orders", "--task", "load", "--run", run["run_id"], "--try", 1)
        (printed,) = up.until(lambda: read(*task, "--map-index", 0, "--text", "größe of part 0"))
        assert (printed["text"], printed["severity"]) == ("größe of part 0", "INFO")
        assert printed["labels"]["release"]
        failed = up.until(lambda: read(*task, "--map-index", 1, "--severity", "error", "--text", "ValueError: no rows"))
        assert "Traceback (most recent call last):\n" in failed[0]["text"]
        assert "orders.py" in failed[0]["text"]
        for component in ("scheduler", "webserver", "dag-processor"):
            up.until(lambda component=component: read("--component", component, "--severity", "info", "-n", 1))
        up.until(lambda: read("--component", "dag-processor", "--severity", "error", "--text", "no setting"))
        assert not read("--text", "does not support individual trigger logging")

        broken = next(each for each in up.api.tasks_of(up.api.run("orders", run["run_id"])) if each.map_index == 1)
        assert "Read from" not in "\n".join(record.text_payload for record in records_of(up.api, broken))
        for file in Home(project.root, "local").logs.rglob("attempt=*"):
            file.unlink()
        shown = "\n".join(record.text_payload for record in records_of(up.api, broken))
        assert f"Read from {project.bucket}" in shown
        assert (shown.count("größe of part 1"), shown.count("größe of part 0")) == (1, 0)
        assert "ValueError: no rows" in shown
