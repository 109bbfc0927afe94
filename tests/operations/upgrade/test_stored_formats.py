"""What an interrupted upgrade has stored opens, whichever release stored it."""

import json

import pytest

from composerkit.core.errors import Refusal
from composerkit.platforms.local.database.schema import Database
from composerkit.platforms.local.home import Home
from composerkit.releases.upgrade_record import UNFINISHED
from tests.operations.upgrade.support import AIRFLOW_3, NEW, OLD

RECORD_OF_0_1 = {"format": 1, "owner": "analytics", "actor": {"who": "ci"}, "started": "2027-01-01T10:00:00Z"}


@pytest.mark.parametrize(
    "marked", [{"airflow": "3.3.1, in an upgrade that was cut short"}, {"airflow": "3.3.1", "migrating": True}]
)
def test_a_half_migrated_database_is_refused_until_its_backup_is_put_back(project, marked):
    home, backup = Home(project.root, "local"), "airflow-2.11.1-20270101T100000.000000Z"
    files = {
        "airflow.db": "half migrated",
        "database-sqlite.json": json.dumps({"format": 1, **marked}),
        "upgrade.json": json.dumps({"format": 1, "backup": backup, "airflow": "2.11.1"}),
        f"backups/{backup}/airflow.db": "intact",
        f"backups/{backup}/database-sqlite.json": json.dumps({"format": 1, "airflow": "2.11.1"}),
    }
    project.write({"environments/base.yaml": "owner: analytics\nairflow: 2.11.1\n"})
    project.write({f".composerkit/local/airflow/{name}": text for name, text in files.items()})
    for version in ("2.11.1", "3.3.1"):
        with pytest.raises(Refusal, match="interrupted upgrade"):
            Database.choose(home).require_version(version)

    project.run("env", "upgrade", "local", "--abandon", "--dry-run")
    assert (home.airflow / "airflow.db").read_text() == "half migrated"
    assert "back at Airflow 2.11.1" in project.run("env", "upgrade", "local", "--abandon").stdout
    assert (home.airflow / "airflow.db").read_text() == "intact"
    Database.choose(home).require_version("2.11.1")


def store(world, **fields):
    world.fake.buckets.put(world.fake.bucket_of("dev"), UNFINISHED, json.dumps(RECORD_OF_0_1 | fields).encode())


def test_an_upgrade_in_place_that_0_1_began_goes_on(world, team):
    team.start_on(world, OLD, packages="libx<2\n").define(image=NEW, packages="libx>=2\n")
    steps = ["snapshot", "pause", "drain", "bridge", "image", "pins", "verify", "unpause"]
    store(world, current=OLD, to=NEW, steps=steps, done=steps[:1], packages={"libx": "<2"}, bridges=[{"libx": ""}])
    assert team.json("status", "dev")["upgrading_to"] == NEW
    team.upgrade(NEW)
    assert world.changes == ["packages", "image", "packages"]
    assert world.fake.entries("dev", "packages") == {"libx": ">=2"}


def test_an_upgrade_side_by_side_that_0_1_began_goes_on(world, team):
    team.start_on(world, NEW)
    resource = "projects/acme/locations/europe-west1/environments/dev-af3"
    new = {"name": "next", "resource": resource, "skip": [], "existed": False, "cut_over": True}
    steps = ["define", "create", "pause", "drain", "snapshot", "load", "verify", "cut_over"]
    store(world, current=NEW, to=AIRFLOW_3, steps=steps, twin=new)
    assert "moved to next" in team.upgrade("3.3").stdout
    assert {"sales", "weekly"} <= world.airflows["dev-af3"].active
