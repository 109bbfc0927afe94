"""What `run` and `test` decide before any Airflow starts."""

import pytest

from composerkit.definitions import Project
from composerkit.operations.develop.workspace import task_settings
from tests.support.airflow import IMAGES, dag_file


@pytest.fixture
def prod(project):
    definition = f"""
        image: {IMAGES["3.3"]}
        protected: true
        composer: {{project: real-project, location: europe-west1, name: prod}}
        overrides: {{secrets: {{backend: some.Backend}}, core: {{parallelism: 3, hostname_callable: corp.host}}}}
        variables: {{token: "${{env:NOT_SET_ANYWHERE}}"}}
        connections: {{warehouse: "postgres://localhost/sales"}}
    """
    return project.write({"environments/prod.yaml": definition, "dags/a.py": dag_file("a", "1")})


def test_run_asks_before_it_uses_protected_connections(prod):
    said = prod.run("run", "prod", "a", exit_code=3).output
    assert "warehouse" in said
    assert "NOT_SET_ANYWHERE" in said


def test_nothing_leads_to_the_real_environment(prod):
    env = Project(prod.root).load("prod")
    values = task_settings(env, {}, placeholders=False).values
    assert values["AIRFLOW__CORE__PARALLELISM"] == "3"
    assert not values.keys() & {"AIRFLOW__SECRETS__BACKEND", "AIRFLOW_CONN_WAREHOUSE", "AIRFLOW_VAR_TOKEN"}
    assert "real-project" not in str(values)
    assert "corp.host" not in str(values)
    assert "AIRFLOW_VAR_TOKEN" in task_settings(env, {}, placeholders=True).values


@pytest.mark.parametrize("option", [("--date", "yesterday"), ("--conf", "[1]")])
def test_a_bad_option_is_named(prod, option):
    assert option[0] in prod.run("run", "prod", "a", *option, exit_code=2).output
