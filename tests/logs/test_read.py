import gzip
import json
import os
import shutil
import subprocess
from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st

from composerkit.core import retrying
from composerkit.core.errors import Failure
from composerkit.core.http.credentials import HOW_TO_LOG_IN
from composerkit.logs.archive import reader as archive_reader
from composerkit.logs.cloud import reader as cloud_reader
from composerkit.logs.cloud.filter import filter_of
from composerkit.logs.place import ArchivePlace, CloudPlace
from composerkit.logs.query import Query
from composerkit.logs.reader import read_entries
from composerkit.operations.ship_logs import ship_logs
from tests.support.fakes.log_filter import compile_filter
from tests.support.log_files import at, json_line, text_line
from tests.support.network.wan import Wan, lacks

HOSTED = CloudPlace("acme-prod", "hosted")
SELECTIONS = {
    "": "abcdefg",
    "--dag orders": "abcde",
    "--dag Orders": "f",
    "--task load": "abcef",
    "--dag orders --run r2": "e",
    "--task load --try 2": "c",
    "--map-index 0": "d",
    "--component scheduler": "g",
    "--component worker --severity WARNING": "bc",
    "--text NEEDLE": "b",
    f"--since {at(3).isoformat()} --until {at(5):%Y-%m-%dT%H:%M:%S}": "cde",
    "--since 10m": "",
    "--limit 2": "fg",
    "--dag orders -n 9": "abcde",
}


def test_both_places_answer_the_same_flags(site):
    site.log(text_line("a", 1), text_line("b Needle", 2, "WARNING"))
    site.log(text_line("c", 3, "ERROR"), attempt=2)
    site.log(json_line("d", 4), task="fan", index=0)
    site.ship()
    site.log(json_line("e", 5), run="r2")
    site.log(json_line("f", 6), dag="Orders")
    site.log(text_line("g", 7), path="scheduler.log")
    site.ship()
    assert {flags: "".join(text[0] for text in site.texts(*flags.split())) for flags in SELECTIONS} == SELECTIONS


def test_text_output_cannot_steer_the_terminal(archive):
    archive.log(json_line("\x1b[31mred\x1b[0m \x1b]0;title\x07\r\x9b\nnext", level="error"), attempt=2, index=3)
    archive.ship()
    assert archive.project.run("logs", "read", "local").stdout == (
        f"{at():%Y-%m-%dT%H:%M:%S}.000Z ERROR    orders.load[3] r1 try 2  red \\x1b]0;title\\x07\\x0d\\x9b\n    next\n"
    )
    assert archive.project.run("logs", "read", "local", "--json").stdout.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--since yesterday", "is not a time"), ("--since 1h --until 2h", "later than"), ("-f --until 1h", "no end")],
)
def test_wrong_usage(project, flags, message):
    assert message in project.run("logs", "read", "local", *flags.split(), exit_code=2).stderr


def test_finding_nothing_says_where_it_looked(cloud):
    result = cloud.project.run("logs", "read", "hosted")
    assert (result.stdout, "logging://acme-prod/hosted" in result.stderr) == ("", True)
    assert "searched 1 day back" in result.stderr
    assert "searched 30 days back" in cloud.project.run("logs", "read", "hosted", "--dag", "a").stderr
    since = cloud.project.run("logs", "read", "hosted", "--since", "2027-01-01T10:00+02:00").stderr
    assert "since 2027-01-01 08:00:00 UTC." in since


@given(st.text(st.sampled_from('ab"\\ \n()=:OR'), min_size=1))
def test_users_text_stays_text_in_the_filter(text):
    matches = compile_filter(filter_of(HOSTED, Query(dag=text, text=text)))
    entry = {"resource": HOSTED.resource("w"), "labels": {"workflow": text}, "textPayload": f"x{text}x"}
    assert matches(entry)
    assert not matches(entry | {"textPayload": "x"})
    assert not matches(entry | {"labels": {"workflow": "x"}})


def test_empty_pages_are_followed_inside_the_quota(cloud, fake, clock):
    cloud.log(*(text_line(number) for number in range(60)))
    cloud.ship()
    fake.empty_pages, fake.page_size = 1, 1
    assert cloud.texts() == [str(number) for number in range(60)]
    times = [when for when, _ in fake.reads]
    assert all(later - first >= 60 for first, later in zip(times, times[cloud_reader.READS_A_MINUTE :], strict=False))


def test_a_quota_that_others_spent_is_waited_out(cloud, fake, clock):
    cloud.log(text_line("hello"))
    cloud.ship()
    began = clock.steady()
    fake.reads = [(began, None)] * 60
    assert cloud.texts() == ["hello"]
    assert clock.steady() - began >= 60


def test_a_missing_permission_names_the_role(cloud, fake):
    fake.fail_with = 403
    assert "roles/logging.viewer" in cloud.project.json("logs", "read", "hosted", exit_code=1)["error"]


@pytest.mark.parametrize("cause", ["SERVICE_DISABLED", "SECURITY_POLICY_VIOLATED"])
def test_another_cause_of_a_403_names_no_role(cloud, fake, cause):
    fake.fail_with, fake.cause = 403, cause
    error = cloud.project.json("logs", "read", "hosted", exit_code=1)["error"]
    assert ("403" in error, "roles/" in error) == (True, False)


def test_following_catches_late_entries_without_repeats(site, clock):
    site.log(text_line("cut off", 10), text_line("shown", 11))
    site.ship()
    place = HOSTED if site.env == "hosted" else ArchivePlace(str(site.project.bucket))
    polls = ([entry.text for entry in batch] for batch in read_entries(place, Query(limit=1), follow=True, clock=clock))
    assert (next(polls), next(polls)) == (["shown"], [])
    site.log(text_line("late", -1000), task="slow")
    site.log(text_line("shown", 11))
    site.ship()
    clock.advance(cloud_reader.SWEEP_SECONDS)
    assert (next(polls), next(polls)) == (["late", "shown"], [])
    clock.advance(cloud_reader.SWEEP_SECONDS)
    assert next(polls) == []


def test_an_idle_follower_stops_fetching_what_it_has_seen(cloud, fake, clock):
    cloud.log(text_line("one", (clock.now() - at()).total_seconds()))
    cloud.ship()
    polls = read_entries(HOSTED, Query(), follow=True, clock=clock)
    assert sum(len(list(next(polls))) for _ in range(30)) == 1
    assert not compile_filter(fake.reads[-1][1].filter)(fake.entries[0])


def test_composers_own_logs_are_read(project, fake):
    def entry(text, name="airflow-prod", log="airflow-worker", **labels):
        where = {"project_id": "acme-prod", "location": "europe-west1", "environment_name": name}
        return {
            "logName": f"projects/acme-prod/logs/{log}",
            "resource": {"type": "cloud_composer_environment", "labels": where},
            "timestamp": at().isoformat(),
            "insertId": text,
            "textPayload": text,
            "labels": {"workflow": "orders", "task-id": "load"} | labels,
        }

    date = "2027-01-02T00:00:00+00:00"
    fake.add(
        entry("airflow 2", **{"execution-date": date}),
        entry("airflow 3", log="airflow-k8s-worker", **{"run-id": f"scheduled__{date}"}),
        entry("another run", **{"run-id": "by-hand", "execution-date": date}),
        entry("another environment", name="airflow-dev", **{"execution-date": date}),
    )
    composer = "composer: {project: acme-prod, location: europe-west1, name: airflow-prod}"
    project.write({"environments/prod.yaml": f"image: composer-3-airflow-2.11.1-build.21\n{composer}\n"})
    found = project.json("logs", "read", "prod", "--component", "worker", "--run", f"scheduled__{date}")
    assert [entry["text"] for entry in found] == ["airflow 2", "airflow 3"]


def test_a_rehearsal_stays_on_this_machine(cloud, fake):
    from composerkit.definitions import Project
    from composerkit.operations.common.context import Context
    from composerkit.platforms.local.rehearsal import rehearsal_of

    cloud.log(text_line("rehearsed"))
    ship_logs(Context(rehearsal_of(Project.find(cloud.project.root).load("hosted"))), cloud.folder)
    assert (cloud.texts("--local"), cloud.texts(), fake.writes) == (["rehearsed"], [], 0)


def test_the_archive_opens_only_what_can_match(archive, monkeypatch):
    for number in range(4):
        archive.log(text_line(number, 100 * number), run=f"r{number}")
        archive.ship()
    opened, read = [], archive_reader.Archive.read
    monkeypatch.setattr(archive_reader.Archive, "read", lambda self, name: opened.append(name) or read(self, name))
    assert archive.texts("--run", "r2") + archive.texts("--since", at(250).isoformat()) == ["2", "3"]
    assert len(opened) == 2


@pytest.mark.parametrize(("content", "code", "message"), [(b'{"format":2}', 3, "newer"), (b"{", 1, "damaged")])
def test_an_archive_that_cannot_be_read_says_why(archive, content, code, message):
    archive.log(text_line("one"))
    archive.ship()
    next(archive.project.bucket.rglob("*.gz")).write_bytes(gzip.compress(content))
    assert message in archive.project.run("logs", "read", "local", exit_code=code).stderr


def test_the_archive_on_cloud_storage(archive, gcs_bucket):
    archive.project.write({"environments/local.yaml": f"bucket: {gcs_bucket.url}\n"})
    assert archive.texts() == []
    archive.log(text_line("task"), dag="größe 1")
    archive.log(text_line("scheduler", 1), path="scheduler.log")
    for _ in range(2):
        archive.ship()
        shutil.rmtree(archive.folder / ".composerkit")
    assert (archive.texts(), archive.texts("--dag", "größe 1")) == (["task", "scheduler"], ["task"])
    assert [blob.name[:5] for blob in gcs_bucket.client.list_blobs(gcs_bucket.name)] == ["logs/"] * 2
    for command in (["read", "gs://missing"], ["ship", "gs://missing", archive.folder]):
        assert "gs://missing does not exist" in archive.project.run("logs", *command, exit_code=1).stderr


@pytest.mark.parametrize("again", [None, lacks("delete")], ids=["412", "403"])
def test_a_shipper_that_may_only_create_objects_can_send_one_again(gcs_bucket, gcs_server, monkeypatch, again):
    uploads = iter([None, again, lacks("create")])
    with Wan(gcs_server.port, rule=lambda request: 403 if request.method == "GET" else next(uploads)) as wan:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", wan.endpoint)
        archive = archive_reader.Archive(gcs_bucket.url)
        for _ in range(2):
            archive.create("day/a.gz", b"entries")
        with pytest.raises(Failure, match="No permission to write"):
            archive.create("day/b.gz", b"entries")
    assert gcs_bucket.contents() == {"logs/day/a.gz": b"entries"}


def test_a_follower_outlasts_an_outage_of_cloud_storage(archive, gcs_bucket, gcs_server, monkeypatch):
    monkeypatch.setattr(retrying, "RETRY_SECONDS", 0)  # the store gives up at once, and leaves it to the shipper
    archive.log(text_line("hello"))
    faults, stop = iter([503, 503]), Event()
    stop.set()
    with Wan(gcs_server.port, rule=lambda _: next(faults, None)) as wan:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", wan.endpoint)
        assert ship_logs(ArchivePlace(gcs_bucket.url), archive.folder, follow=True, stop=stop).entries == 1
    assert len(gcs_bucket.names()) == 1


def test_sending_again_mends_a_file_that_was_cut_short(tmp_path):
    for data in (b"ent", b"entries"):
        archive_reader.Archive(str(tmp_path)).create("day/a.gz", data)
    assert (tmp_path / "logs/day/a.gz").read_bytes() == b"entries"


def test_the_archive_on_any_file_system(archive):
    archive.env = f"memory://{archive.folder.parent.name}"
    archive.log(text_line("hello"))
    archive.ship()
    assert archive.texts() == ["hello"]
    assert "cannot be opened" in archive.project.run("logs", "read", "nonsense://bucket", exit_code=1).stderr


def test_a_refusal_by_cloud_storage_is_one_sentence(archive, gcs_server, monkeypatch):
    with Wan(gcs_server.port, rule=lambda _: (401, "Who are you")) as wan:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", wan.endpoint)
        with archive.project.spawn("logs", "read", "gs://acme") as process:
            output = process.communicate()[0]
    assert process.returncode == 1
    said = "Could not list gs://acme: Cloud Storage did not accept the credentials (Who are you)."
    assert output == f"Error: {said} {HOW_TO_LOG_IN}\n"


def test_googles_client_reads_what_was_shipped(cloud, fake):
    from google.auth.credentials import AnonymousCredentials
    from google.cloud.logging_v2.client import Client

    cloud.log(text_line("hello", level="ERROR"))
    cloud.ship()
    options = {"credentials": AnonymousCredentials(), "client_options": {"api_endpoint": fake.endpoint}}
    (entry,) = Client(project="acme-prod", _use_grpc=False, **options).list_entries(filter_="severity>=ERROR")
    assert (entry.payload, entry.timestamp, entry.labels["task-id"]) == ("hello", at(), "load")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("gcloud"), reason="needs gcloud")
def test_gcloud_reads_what_was_shipped(cloud, fake, tmp_path):
    cloud.log(text_line("one", 1), text_line('say "two"', 2), text_line('say "three"', 3))
    cloud.ship()
    fake.empty_pages, fake.page_size = 1, 1
    settings = {
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_LOGGING": f"{fake.endpoint}/",
        "CLOUDSDK_CONFIG": str(tmp_path / "sdk"),
    }
    ours = filter_of(HOSTED, Query(dag="orders", task="load", text='say "', since=at()))
    command = ["gcloud", "logging", "read", ours, "--project=acme-prod", "--order=asc", "--format=json"]
    found = json.loads(subprocess.check_output(command, env=os.environ | settings))
    assert [entry["textPayload"] for entry in found] == ['say "two"', 'say "three"']


def test_follow_prints_each_entry_as_it_arrives(archive):
    archive.log(text_line("one"))
    archive.ship()
    with archive.project.spawn("logs", "read", "local", "--follow", "--json") as process:
        try:
            assert json.loads(process.stdout.readline())["text"] == "one"
            archive.log(text_line("two"))
            archive.ship()
            assert json.loads(process.stdout.readline())["text"] == "two"
        finally:
            process.terminate()


def test_a_resent_entry_on_the_next_page_shows_once(cloud, fake, monkeypatch):
    cloud.log(text_line("a"), text_line("a"), text_line("b", 1))
    cloud.ship()
    search, fake.page_size = fake._search, 1
    monkeypatch.setattr(fake, "_search", lambda request: [same for entry in search(request) for same in (entry, entry)])
    assert cloud.texts() == ["a", "a", "b"]


def test_a_follower_polls_less_while_nothing_comes(cloud, fake, clock):
    batches = read_entries(HOSTED, Query(), follow=True, clock=clock)
    assert [list(next(batches)) for _ in range(42)] == [[]] * 42
    cloud.log(text_line("a", (clock.now() - at()).total_seconds()))
    cloud.ship()
    assert [len(list(next(batches))) for _ in range(2)] == [1, 0]
    assert clock.sleeps == [3] * 10 + [6] * 10 + [9] * 10 + [12] * 12 + [3]
