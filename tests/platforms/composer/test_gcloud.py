"""The real gcloud makes each change on one environment of the fake, and we make it on a twin."""

import json
import os
import shlex
import subprocess
from copy import deepcopy

import pytest

from tests.support.fakes.fake_composer import ACCOUNT

pytestmark = pytest.mark.slow

SUBNETWORK = "projects/acme/regions/europe-west1/subnetworks/airflow"
SNAPSHOTS = {"location": "gs://backups/dev", "schedule": "0 4 * * *", "time_zone": "UTC+01"}
# gcloud's flags, and the definition that asks for the same.
CHANGES = [
    ("--update-airflow-configs core-max_active_runs_per_dag=4", {"overrides": {"core-max_active_runs_per_dag": 4}}),
    ("--update-env-variables TEAM=analytics", {"env": {"TEAM": "analytics"}}),
    ("--update-pypi-package requests[socks]>=2", {"packages": "requests[socks]>=2"}),
    ("--update-labels team_1=a", {"composer": {"labels": {"team_1": "a"}}}),
    ("--environment-size large", {"composer": {"size": "large"}}),
    ("--enable-cloud-data-lineage-integration", {"composer": {"lineage": True}}),
    ("--airflow-database-retention-days 90", {"composer": {"database_retention_days": 90}}),
    ("--airflow-database-retention-days 0", {"composer": {"database_retention_days": 0}}),
    ("--enable-private-environment", {"composer": {"network": {"private_ip": True}}}),
    ("--enable-private-builds-only", {"composer": {"network": {"private_builds": True}}}),
    (
        "--update-web-server-allow-ip ip_range=192.0.2.0/24",
        {"composer": {"network": {"allowed_ips": ["192.0.2.0/24"]}}},
    ),
    (
        f"--network projects/acme/global/networks/main --subnetwork {SUBNETWORK}",
        {"composer": {"network": {"network": "main", "subnetwork": "airflow"}}},
    ),
    (
        "--maintenance-window-start 2024-01-01T22:00:00Z --maintenance-window-end 2024-01-02T02:00:00Z"
        " --maintenance-window-recurrence FREQ=WEEKLY;BYDAY=FR,SA,SU",
        {"composer": {"maintenance": {"start": "22:00", "hours": 4, "days": ["FR", "SA", "SU"]}}},
    ),
    (
        "--enable-scheduled-snapshot-creation --snapshot-location gs://backups/dev"
        " --snapshot-creation-schedule '0 4 * * *' --snapshot-schedule-timezone UTC+01",
        {"composer": {"snapshots": SNAPSHOTS}},
    ),
]


@pytest.fixture
def gcloud(fake, tmp_path):
    def run(words):
        settings = {"CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPOSER": f"{fake.endpoint}/", "CLOUDSDK_CORE_PROJECT": "acme"}
        settings |= {"CLOUDSDK_CONFIG": str(tmp_path / "gcloud"), "CLOUDSDK_COMPOSER_LOCATION": "europe-west1"}
        command = ["gcloud", "--quiet", "composer", "environments", *shlex.split(words)]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def settings_of(environment):
    config = {key: value for key, value in environment["config"].items() if key != "dagGcsPrefix"}
    return deepcopy((config, environment.get("labels")))


@pytest.mark.parametrize(("flags", "definition"), CHANGES, ids=[flags.split()[0] for flags, _ in CHANGES])
def test_the_same_change_is_the_same_request(team, fake, dev, gcloud, flags, definition):
    fake.add("twin")
    gcloud(f"update twin --async {flags}")
    team.define(**definition).apply("--skip-package-check")
    theirs, ours = fake.changes
    if "enable_private_environment" not in theirs.mask:  # the older spelling of `networking_type`
        assert (ours.mask, ours.body) == (
            theirs.mask,
            json.loads(json.dumps(theirs.body).replace(':00+00:00"', ':00Z"')),
        )
    assert settings_of(dev) == settings_of(fake.environments["twin"])


def test_creating_scaling_removing_and_deleting(team, fake, gcloud):
    """gcloud sends only the workloads that change, and we send them all, so here the outcomes are compared."""

    def both(flags, block, **keys):
        gcloud(flags)
        team.define(block, image="composer-3-airflow-2", **keys).apply("--prune")
        theirs, ours = fake.changes[-2:]
        assert (ours.action, ours.mask) == (theirs.action, theirs.mask)
        assert settings_of(fake.environments["dev"]) == settings_of(fake.environments["twin"])

    create = f"create twin --image-version composer-3-airflow-2 --service-account {ACCOUNT} --enable-high-resilience"
    both(create, {"resilience": "high"})
    both(
        "update twin --max-workers 6 --worker-memory 3.75GB",
        {"workloads": {"worker": {"max_count": 6, "memory_gb": 3.75}}},
    )
    both("update twin --disable-high-resilience", {"resilience": "standard"})
    for name in fake.environments:
        fake.edit(name, overrides={"core-parallelism": "8"})
    both("update twin --remove-airflow-configs core-parallelism", {})
    gcloud("delete twin")
    team.run("env", "destroy", "dev", "--confirm", "dev")
    assert fake.environments == {}


def test_snapshots_and_airflow_commands(team, fake, dev, gcloud):
    gcloud("snapshots save dev --snapshot-location gs://backups/dev")
    snapshot = team.json("env", "snapshot", "dev", "--location", "gs://backups/dev")["snapshot"]
    gcloud(f"snapshots load dev --snapshot-path {snapshot} --skip-gcs-data-copying")
    team.run("env", "restore", "dev", snapshot, "--yes", "--no-backup", "--skip", "files")
    assert (
        gcloud("run dev dags list -- -o json") == team.run("airflow", "dev", "--", "dags", "list", "-o", "json").stdout
    )

    sent = fake.changes + [made for made in fake.requests if made.action == "executeAirflowCommand"]
    said = [(made.action, {key: value for key, value in made.body.items() if value}) for made in sent]
    assert len(said) == 6
    assert said[::2] == said[1::2]
