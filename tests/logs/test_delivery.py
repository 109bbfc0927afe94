"""Shipping to a service that limits, refuses and fails."""

import signal

import pytest

from composerkit.logs.cloud.sink import CloudSink
from composerkit.logs.shipping import delivery, shipper, tail
from tests.support.log_files import at, eventually, json_line, text_line
from tests.support.network.wan import Wan


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(tail, "CHUNK_LINES", 10)
    monkeypatch.setattr(shipper, "CHUNK_LINES", 10)


@pytest.mark.parametrize("count", [1, 1500], ids=["mixed request", "own request"])
def test_entries_look_like_composers(cloud, fake, count):
    cloud.log(text_line("hello", 3, "WARNING") * count, attempt=2, index=0)
    cloud.ship("--worker", "node-1")
    entry = fake.entries[0]
    assert entry["logName"] == "projects/acme-prod/logs/airflow-worker"
    assert entry["resource"] == {
        "type": "generic_node",
        "labels": {"project_id": "acme-prod", "location": "global", "namespace": "hosted", "node_id": "node-1"},
    }
    assert entry["labels"] == {
        "workflow": "orders",
        "task-id": "load",
        "run-id": "r1",
        "try-number": "2",
        "map-index": "0",
        "environment": "hosted",
        "worker_id": "node-1",
        "process": "job.py:7",
    }
    assert (entry["timestamp"], entry["severity"]) == (f"{at(3):%Y-%m-%dT%H:%M:%SZ}", "WARNING")
    assert fake.authorizations == {None}


def test_a_machine_without_the_project_names_the_destination(cloud, fake):
    cloud.log(text_line("hello"))
    cloud.project.run("logs", "ship", "logging://acme-prod/hosted", cloud.folder)
    assert cloud.texts() == ["hello"]
    assert "PROJECT/ENVIRONMENT" in cloud.project.run("logs", "read", "logging://acme-prod", exit_code=2).stderr


def test_lost_replies_and_failed_writes_repeat_nothing(cloud, fake, monkeypatch, small_batches):
    cloud.log(*(text_line(f"line {number}") for number in range(400)))
    with Wan(fake.port, fault_rate=0.3) as wan:
        monkeypatch.setenv("COMPOSERKIT_LOGGING_ENDPOINT", wan.endpoint)
        assert cloud.ship()["entries"] == 400
    assert fake.received > 400
    assert fake.texts == [f"line {number}" for number in range(400)]


def test_an_unaccepted_batch_outlives_its_file(cloud, fake, clock):
    file = cloud.log(text_line("precious"))
    fake.fail_with = 503
    assert "503" in cloud.ship(exit_code=1)["error"]
    file.unlink()
    fake.fail_with = None
    cloud.ship()
    assert fake.texts == ["precious"]


def test_an_entry_that_grew_after_a_lost_reply_loses_no_line(cloud, fake, monkeypatch, clock):
    cloud.log(text_line("failed", level="ERROR"))
    with Wan(fake.port, rule=lambda _: "drop-after") as wan, monkeypatch.context() as patch:
        patch.setenv("COMPOSERKIT_LOGGING_ENDPOINT", wan.endpoint)
        cloud.ship(exit_code=1)
    cloud.log("Traceback\n  frame\n")
    cloud.ship()
    assert cloud.texts("--severity", "error") == ["failed", "Traceback\n  frame"]


def test_reading_stands_still_during_an_outage(cloud, fake, monkeypatch, small_batches):
    packed, attempts = [], []
    pack, send = CloudSink.pack, CloudSink.send
    monkeypatch.setattr(CloudSink, "pack", lambda sink, pieces: packed.append(1) or pack(sink, pieces))
    monkeypatch.setattr(CloudSink, "send", lambda sink, parcel: attempts.append(1) or send(sink, parcel))
    cloud.log(json_line("line") * 300)
    fake.fail_with = 503
    with cloud.following():
        eventually(lambda: len(attempts) > 3 * CloudSink.senders)
        assert len(packed) == CloudSink.senders + 1
        fake.fail_with = None
    assert fake.received == 300


def test_a_stop_during_an_outage_is_a_failure(cloud, fake, clock):
    cloud.log(json_line("line"))
    fake.fail_with = 503
    with pytest.raises(delivery.Failure, match="Nothing is lost"), cloud.following():
        pass


@pytest.mark.parametrize("good", [["a", "b"], []], ids=["among others", "alone"])
def test_a_refused_entry_is_counted_and_passed(cloud, fake, good):
    cloud.log(*map(text_line, good), text_line("from the future", 3 * 86400))
    report = cloud.ship(exit_code=1)
    assert (report["entries"], report["refused"], fake.texts) == (len(good), 1, good)
    assert cloud.ship()["entries"] == 0


@pytest.mark.parametrize(("status", "advice"), [(400, "400"), (403, "roles/logging.logWriter"), (404, "acme-prod")])
def test_a_fault_of_the_project_drops_nothing(cloud, fake, status, advice):
    cloud.log(text_line("one"), text_line("two"))
    fake.fail_with = status
    assert advice in cloud.ship(exit_code=1)["error"]
    fake.fail_with = None
    cloud.ship()
    assert fake.texts == ["one", "two"]


def test_requests_stay_inside_the_limit(cloud, fake):
    cloud.log(text_line("\x01" * 2_000_000))
    cloud.ship()
    assert sum(map(len, fake.texts)) == 2_000_000


def test_sigterm_ships_what_is_left(cloud, fake):
    cloud.log(json_line("first"))
    with cloud.project.spawn("logs", "ship", "hosted", cloud.folder, "--follow") as process:
        try:
            eventually(lambda: fake.texts)
            cloud.log(text_line("last", 1), text_line("no end", 2).rstrip(), task="quick")
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.communicate(timeout=60)[0] == "Shipped 3 entries to logging://acme-prod/hosted.\n"
    assert (process.returncode, fake.texts) == (0, ["first", "last", "no end"])


@pytest.mark.slow
def test_a_million_lines_arrive_once_through_failures_and_kills(cloud, fake, monkeypatch):
    """Half of them are written while the shipper runs, and one file is rotated meanwhile."""

    def write(tenth):
        numbers = range(tenth * 100_000, (tenth + 1) * 100_000)
        for part, line in enumerate((text_line, json_line)):
            template = line("@", tenth)
            cloud.log(*(template.replace("@", str(number)) for number in numbers[part::2]), path=f"worker-{part}.log")

    for tenth in range(5):
        write(tenth)
    with Wan(fake.port, fault_rate=0.2) as wan:
        monkeypatch.setenv("COMPOSERKIT_LOGGING_ENDPOINT", wan.endpoint)
        for kill in range(5):
            with cloud.project.spawn("logs", "ship", "hosted", cloud.folder, "--follow") as process:
                try:
                    goal = len(fake.stored) + 60_000
                    write(5 + kill)
                    eventually(lambda goal=goal: len(fake.stored) > goal, 180)
                finally:
                    process.kill()
            if kill == 2:
                (cloud.folder / "worker-0.log").rename(cloud.folder / "worker-0.log.1")
        with cloud.project.spawn("logs", "ship", "hosted", cloud.folder) as process:
            assert process.wait(600) == 0, process.stdout.read()
    assert fake.received > 1_000_000
    assert sorted(map(int, fake.texts)) == list(range(1_000_000))


def test_bulk_and_small_requests_give_the_same_entries(cloud, fake):
    cloud.log(text_line("größer") * 3000, task="bulk")
    cloud.ship()
    cloud.log(text_line("größer"), task="small")
    cloud.ship()
    kinds = {entry["labels"].pop("task-id"): entry for entry in fake.entries}
    for entry in kinds.values():
        del entry["insertId"], entry["receiveTimestamp"]
    assert (fake.received, kinds["bulk"]) == (3001, kinds["small"])
