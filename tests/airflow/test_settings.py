import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from composerkit.airflow.settings import airflow_environ, option_variable
from composerkit.airflow.venvs.venv import Venv
from composerkit.checks.deep.settings import dag_environ, declared_settings, sandbox
from composerkit.definitions.model import Composer
from composerkit.platforms.local.cluster import prepare_home, process_environ
from composerkit.platforms.local.config import Wiring, set_aside
from composerkit.platforms.local.home import Home
from tests.checks.dags.helpers import environment
from tests.support.airflow import IMAGES


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    made = Home(tmp_path_factory.mktemp("project"), "local")
    prepare_home(made)
    return made


def test_names_as_airflow_reads_them():
    assert airflow_environ({"common.io": {"xcom_path": "x"}}, {"Team": "a"}, {"batch_size": "007"}) == {
        "AIRFLOW__COMMON_IO__XCOM_PATH": "x",
        "Team": "a",
        "AIRFLOW_VAR_BATCH_SIZE": "007",
    }


@pytest.mark.parametrize("major", [2, 3])
@pytest.mark.parametrize(
    ("name", "locally", "in_rehearsal"),
    [
        ("AIRFLOW__CORE__PARALLELISM", True, True),
        ("AIRFLOW__CELERY__WORKER_CONCURRENCY", True, True),
        ("TEAM", True, True),
        ("AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION", True, False),
        ("AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE", True, False),
        ("AIRFLOW__SECRETS__BACKEND", True, False),
        ("AIRFLOW__CORE__XCOM_BACKEND", True, False),
        ("AIRFLOW__SMTP__SMTP_HOST", True, False),
        ("AIRFLOW_CONN_WAREHOUSE", True, False),
        ("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", False, False),
        ("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_ASYNC", False, False),
        ("AIRFLOW__CORE__SQL_ALCHEMY_CONN_CMD", False, False),
        ("AIRFLOW__CELERY__BROKER_URL_SECRET", False, False),
        ("AIRFLOW__LOGGING__REMOTE_BASE_LOG_FOLDER", False, False),
        ("AIRFLOW__SCHEDULER__ENABLE_HEALTH_CHECK", False, False),
        ("AIRFLOW_HOME", False, False),
    ],
)
def test_what_a_definition_may_set(home, major, name, locally, in_rehearsal):
    for rehearsal, applied in ((False, locally), (True, in_rehearsal)):
        wiring = Wiring(home=home, major=major, port=8080, database_url="sqlite:///x", rehearsal=rehearsal)
        assert set_aside({name: "0"}, wiring.fixed(), rehearsal=rehearsal) == ([] if applied else [name])


def test_another_airflow_in_the_shell_does_not_leak_in(home, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "postgresql://real")
    monkeypatch.setenv("PYTHONPATH", "/elsewhere")
    environ = process_environ(home, Venv(tmp_path), {"PATH": "/usr/bin"})
    assert "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN" not in environ
    assert environ["PATH"] == f"{tmp_path}/bin:/usr/bin"
    assert sorted(path.name for path in (home.airflow / "lib").glob("[!_]*")) == ["composerkit", "sitecustomize.py"]
    assert environ["PYTHONPATH"] == str(home.airflow / "lib")


@settings(max_examples=25, deadline=None)
@given(url=st.text("a'\"\\$`\n é(#", min_size=1))
def test_settings_for_other_machines_stay_text(home, url):
    wiring = Wiring(home=home, major=3, port=8080, database_url="postgresql://db", broker_url=url)
    script = wiring.for_other_machines() + 'printf %s "$AIRFLOW__CELERY__BROKER_URL"'
    assert subprocess.check_output(["sh", "-c", script]).decode() == url


def under_up(home, env):
    wiring = Wiring(home=home, major=3, port=8080, database_url="sqlite:///x", composer_image=env.image is not None)
    settings = dag_environ(env, runs_tasks=True, with_connections=False)
    return wiring.defaults() | settings | wiring.fixed(settings=settings)


def in_the_check(env, folder):
    declared = declared_settings(env)
    return declared | sandbox(folder / "python", folder / "gcs", folder, declared)


@pytest.mark.parametrize("airflow", [{"image": IMAGES["3.3"]}, {"image": None, "airflow": "3.3.1"}])
def test_a_dag_sees_the_same_of_composer_under_up_and_in_the_check(home, tmp_path, monkeypatch, airflow):
    monkeypatch.delenv("GOOGLE_CLOUD_PROJECT", raising=False)
    env = replace(environment(), name=home.name, **airflow)
    seen = []
    for environ in (under_up(home, env), in_the_check(env, tmp_path)):
        dags = environ["AIRFLOW__CORE__DAGS_FOLDER"]
        ours = {name: value for name, value in environ.items() if re.match("GC[PS]_|GOOGLE_|COMPOSER_|DAGS_", name)}
        seen.append({name: value.replace(dags, "DAGS") for name, value in ours.items()})
    assert seen[0] == seen[1]
    assert len(seen[0]) == (6 if env.image else 0)


def test_a_rehearsal_names_no_real_project_unless_the_shell_does(home, monkeypatch):
    monkeypatch.delenv("GOOGLE_CLOUD_PROJECT", raising=False)
    real = Composer(project="acme-prod", location="europe-west1", name="prod")
    env = replace(environment(), image=IMAGES["3.3"], composer=real)
    assert "acme-prod" not in str(under_up(home, env))
    assert under_up(home, env).items() >= {"COMPOSER_ENVIRONMENT": "prod", "COMPOSER_LOCATION": "europe-west1"}.items()
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "my-sandbox")
    assert under_up(home, env)["GOOGLE_CLOUD_PROJECT"] == "my-sandbox"


@pytest.mark.parametrize("option", ["secrets.backend", "smtp.smtp_host", "core.xcom_backend", "kerberos.keytab_cmd"])
def test_neither_a_rehearsal_nor_the_check_applies_what_reaches_out(option):
    section, key = option.split(".")
    name = option_variable(section, key)
    assert set_aside({name: "x"}, {}, rehearsal=True) == [name]
    assert name not in declared_settings(environment(overrides={section: {key: "x"}}))
