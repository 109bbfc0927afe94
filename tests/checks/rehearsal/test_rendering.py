"""The fields that rendering gives for a fixed moment."""

import json
import subprocess
from pathlib import Path

import pytest

from composerkit.checks import deep
from composerkit.definitions import Project
from composerkit.operations.check.venv import venv_for
from tests.checks.rehearsal.cases_templates import HEAD
from tests.support.airflow import IMAGES

SCRIPT = """
import json, sys, types
sys.path.append(sys.argv[1])
from child.loading import _as_scheduled
from child.rehearsal.templates.rendering import render
from child.rehearsal.templates.runs import runs_of

job = types.SimpleNamespace(template_fields=["query"], query="{{ task.task_id }}")
with DAG("d", schedule="30 5 * * *", start_date=datetime(2026, 1, 1), params={"size": 2}) as dag:
    Show(task_id="a", text=["{{ ts }} {{ params.size * 2 }}", "{{ var.value.bucket }}/{{ macros.uuid.uuid4() }}"])
    Show.partial(task_id="b").expand(text=["{{ ds_nodash }}", "{{ typo }}"])
    Show(task_id="c", text=job), Show(task_id="e", text=job)
run = runs_of(_as_scheduled(dag))[0]
keep = lambda value: {"query": value.query} if value is job else value
print(json.dumps({task.task_id: render(task, run, keep).fields for task in dag.tasks}))
"""


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2.11", "3.3"])
def test_fields_are_rendered_for_the_first_run_from_a_moment_and_leave_shared_objects_alone(project, version):
    project.write({"environments/base.yaml": f"owner: analytics\nimage: {IMAGES[version]}", "dags/d.py": HEAD + SCRIPT})
    command = [venv_for(Project(project.root).load("local")).python, "dags/d.py", Path(deep.__file__).parent]
    environ = {"AIRFLOW_HOME": str(project.root / "home")}
    done = subprocess.run(command, cwd=project.root, env=environ, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "a": [{"text": ["2027-01-15T05:30:00+00:00 4", "⟨var.value.bucket⟩/⟨uuid4()⟩"]}],
        "b": [{"text": "20270115"}, {"text": "{{ typo }}"}],
        "c": [{"text": {"query": "c"}}],
        "e": [{"text": {"query": "e"}}],
    }
