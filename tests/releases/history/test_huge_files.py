"""A huge file crosses the network once, and is copied inside the bucket from then on."""

import json
import random

import pytest

from composerkit.releases.formats import codec
from composerkit.releases.packs import packing
from tests.support.network.wan import Wan
from tests.support.project import ProjectFolder

MODEL = "dags/model.bin"
ONE, TWO, BY_HAND = (random.Random(seed).randbytes(2000) for seed in range(3))


@pytest.fixture
def wan(gcs_server, gcs_bucket, monkeypatch):
    with Wan(gcs_server.port) as proxy:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", proxy.endpoint)
        yield proxy


@pytest.fixture
def project(tmp_path, gcs_bucket, wan, monkeypatch):
    monkeypatch.setattr(packing, "LARGE", 1000)
    monkeypatch.setattr(packing, "HUGE", 1000)
    return ProjectFolder(tmp_path / "project", bucket=gcs_bucket.url).write({"dags/a.sql": "select 1"})


def moved(wan):
    """How often a huge file has gone up, and how often one has come down."""
    requests = wan.take().requests
    sent = [each for each in requests if any(data[:100] in each.body for data in (ONE, TWO, BY_HAND))]
    read = [each for each in requests if each.query.get("alt") == "media" and each.path.endswith((".pack", ".bin"))]
    return len(sent), len(read)


def manifests_in(bucket):
    manifests = (data for name, data in bucket.contents(".composerkit/owners/").items() if name.endswith(".manifest"))
    return [json.loads(codec.decompress(data)) for data in manifests]


def test_it_is_sent_once_and_comes_back_without_a_transfer(project, wan, gcs_bucket, tmp_path):
    for data in (ONE, TWO):
        project.write({MODEL: data}).run("sync", "local")
        assert (moved(wan), gcs_bucket.get(MODEL)) == ((1, 0), data)
    project.run("rollback", "local")
    assert (moved(wan), gcs_bucket.get(MODEL)) == ((0, 0), ONE)
    project.write({MODEL: None, "dags/renamed.bin": ONE}).run("sync", "local")
    assert (moved(wan), gcs_bucket.get("dags/renamed.bin")) == ((0, 0), ONE)
    project.run("status", "local", "--exit-code")
    project.run("pull", gcs_bucket.url, tmp_path / "worker")
    assert (tmp_path / "worker/current/dags/renamed.bin").read_bytes() == ONE


def test_only_a_manifest_that_names_a_plain_pack_has_format_2(project, gcs_bucket):
    project.run("sync", "local")
    for data in (ONE, None):
        project.write({MODEL: data}).run("sync", "local")
    manifests = manifests_in(gcs_bucket)
    assert [manifest["format"] for manifest in manifests] == [1, 2, 1]
    assert {len(manifest["files"]["dags/a.sql"][3]) for manifest in manifests} == {3}


def test_one_that_is_in_the_bucket_already_is_not_sent(project, wan, gcs_bucket):
    gcs_bucket.put(MODEL, ONE)
    wan.take()
    project.write({MODEL: ONE}).run("sync", "local")
    assert moved(wan) == (0, 0)
    assert ONE in gcs_bucket.contents(".composerkit/").values()


def test_one_that_was_put_there_by_hand_can_be_brought_back(project, wan, gcs_bucket):
    gcs_bucket.put(MODEL, BY_HAND)
    wan.take()
    project.write({MODEL: ONE}).run("sync", "local")
    assert moved(wan) == (1, 1)  # the manifest needs the SHA-256 of what is overwritten
    project.run("rollback", "local", "--yes")
    assert gcs_bucket.get(MODEL) == BY_HAND


def test_a_damaged_pack_never_goes_live(project, gcs_bucket):
    project.write({MODEL: ONE}).run("sync", "local")
    [pack] = (name for name, data in gcs_bucket.contents(".composerkit/").items() if data == ONE)
    gcs_bucket.put(pack, BY_HAND)
    gcs_bucket.remove(MODEL)
    project.run("sync", "local")
    assert gcs_bucket.get(MODEL) == ONE
    project.write({MODEL: TWO}).run("sync", "local")
    assert "is damaged" in project.run("rollback", "local", "1", "--yes", exit_code=1).output
    assert gcs_bucket.get(MODEL) == TWO


def test_a_purge_takes_it_out_of_the_bucket(project, gcs_bucket):
    for data in (ONE, None):
        project.write({MODEL: data}).run("sync", "local")
    project.run("purge", "local", MODEL, "--yes")
    assert ONE not in gcs_bucket.contents().values()
    assert {manifest["format"] for manifest in manifests_in(gcs_bucket)} == {1}
