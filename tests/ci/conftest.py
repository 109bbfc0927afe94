from contextlib import ExitStack

import pytest

from composerkit.storage import open_store
from tests.ci.gitlab.runner import PROVIDER, Pipeline
from tests.operations.deploy.parsing_airflow import ParsingAirflow
from tests.support.airflow import IMAGES
from tests.support.fakes.fake_composer import ACCOUNT, FakeComposer
from tests.support.fakes.fake_logging import FakeLogging

NAMES = ("dev", "staging", "prod")


def dag(description):
    return (
        "from airflow import DAG\nfrom airflow.operators.empty import EmptyOperator\n\n"
        f"dag = DAG('sales', schedule=None, description={description!r})\nEmptyOperator(task_id='load', dag=dag)\n"
    )


class Cloud(FakeComposer):
    """Each environment has a stand-in for Airflow, which parses its bucket."""

    def __init__(self, storage, stack):
        super().__init__(storage)
        self._stack, self.airflow_uri = stack, {}

    def _airflow_uri_of(self, name):
        if name not in self.airflow_uri:
            self.airflow_uri[name] = self._stack.enter_context(ParsingAirflow(lambda: self.dags(name))).endpoint
        return self.airflow_uri[name]

    def dags(self, name):
        store = open_store(f"gs://{self.bucket_of(name)}")
        return {stored.name: store.read_bytes(stored.name) for stored in store.list("dags/")}


@pytest.fixture
def cloud(gcs_server, monkeypatch):
    with ExitStack() as stack:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", gcs_server.endpoint)
        monkeypatch.setenv("COMPOSERKIT_LOGGING_ENDPOINT", stack.enter_context(FakeLogging()).endpoint)
        fake = stack.enter_context(Cloud(gcs_server.endpoint, stack))
        monkeypatch.setenv("COMPOSERKIT_COMPOSER_ENDPOINT", fake.endpoint)
        for name in NAMES:
            fake.add(name, IMAGES["2.11"])
        yield fake


@pytest.fixture
def repository(project, cloud):
    """One DAG and three Composer environments, before `init`."""
    project.write({"environments/base.yaml": f"owner: analytics\nimage: {IMAGES['2.11']}\n"})
    project.write({"dags/sales.py": dag("first"), "dags/query.sql": "select 1"})
    for name in NAMES:
        composer = f"{{project: acme, location: europe-west1, name: {name}, service_account: {ACCOUNT}}}"
        project.write({f"environments/{name}.yaml": f"composer: {composer}\nprotected: {name == 'prod'}\n"})
    return project


@pytest.fixture
def pipeline(repository, project, gcs_server):
    """GitLab's, after the edits that the manual asks for."""
    project.run("init")
    pipeline = Pipeline(project, gcs_server.endpoint)
    accounts = {f"{name}_account": f"{name}@acme.iam.gserviceaccount.com" for name in (*NAMES, "plan", "review")}
    pipeline.configure(composerkit="", identity_provider=PROVIDER, **accounts)
    pipeline.variables |= dict.fromkeys(("DEPLOY_FLAGS", "PROMOTE_FLAGS"), "--copy-delay 0")
    return pipeline
