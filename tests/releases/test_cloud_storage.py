"""Releases on fake-gcs-server, through Google's client; the races and crashes are real processes."""

import gzip
import signal
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from composerkit.releases import apply, data_listing, journal
from composerkit.storage.base import Changed
from composerkit.storage.gcs import store as gcs
from composerkit.storage.gcs.store import GcsStore
from tests.releases.support import actions, dag
from tests.support.network.wan import Wan
from tests.support.project import ProjectFolder


@pytest.fixture
def wan(gcs_server, gcs_bucket, monkeypatch):
    with Wan(gcs_server.port) as proxy:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", proxy.endpoint)
        yield proxy


@pytest.fixture
def project(tmp_path, gcs_bucket, wan):
    return ProjectFolder(tmp_path / "project", bucket=gcs_bucket.url)


def tree(count, text):
    return {f"dags/{number % 20}/{number}.sql": f"{text} {number}".encode() for number in range(count)}


def live_writes(traffic):
    return [request for request in traffic.writes if b".composerkit" not in request.body + request.target.encode()]


def signal_in_mid_flight(project, wan, number):
    """Start a sync, and signal it once it is writing live objects."""
    seen, writing = [], threading.Event()

    def rule(request):
        if request.method == "POST" and b'"dags/' in request.body:
            seen.append(request)
            if len(seen) == 20:
                process.send_signal(number)
                writing.set()

    wan.rule, wan.rtt_ms = rule, 50
    process = project.spawn("sync", "local")
    assert writing.wait(120)
    wan.rtt_ms = 0
    return process


def test_a_fresh_clone_of_the_same_files_only_reads(project, wan, tmp_path, gcs_bucket):
    files = tree(30, "select") | {"dags/q[eu] 1%20#?ü.sql": b"odd"}
    project.write(files).run("sync", "local")
    assert gcs_bucket.contents("dags/") == files
    wan.take()
    ProjectFolder(tmp_path / "clone", bucket=gcs_bucket.url).write(files).run("sync", "local")
    assert wan.take().writes == []


def test_reading_commands_and_dry_runs_need_no_right_to_write(project, wan):
    project.write({"dags/a.txt": "1"}).run("sync", "local")
    wan.rule = lambda request: 403 if request.method != "GET" else None
    project.write({"dags/a.txt": "2"})
    for command in (["status"], ["history"], ["sync", "--dry-run"], ["rollback", "--dry-run"]):
        project.run(*command, "local")
    assert "roles/storage" in project.run("sync", "local", exit_code=1).stderr


def test_a_missing_bucket_is_named(project, wan):
    project.write({"dags/a.txt": "", "environments/local.yaml": "bucket: gs://no-such-bucket"})
    assert "gs://no-such-bucket" in project.run("sync", "local", exit_code=1).stderr
    assert wan.take().writes == []


def test_adopting_what_gsutil_filled_uploads_only_what_differs(project, wan, gcs_bucket):
    for name, data in tree(10, "same").items():
        gcs_bucket.put(name, data)
    result = project.write(tree(10, "same") | {"dags/0/0.sql": "new"}).json("sync", "local")
    assert (result["totals"]["adopt"], result["totals"]["change"]) == (9, 1)
    assert len(live_writes(wan.take())) == 1


def test_a_gzip_encoded_object_is_replaced_by_a_plain_one(project, gcs_bucket):
    blob = gcs_bucket.client.bucket(gcs_bucket.name).blob("dags/a.py")
    blob.content_encoding = "gzip"
    blob.upload_from_string(gzip.compress(dag("a").encode()))
    assert "stored gzip-encoded" in project.write({"dags/a.py": dag("a")}).run("sync", "local").stdout
    assert not project.json("sync", "local")["changed"]
    project.run("rollback", "local")
    assert gcs_bucket.get("dags/a.py") == dag("a").encode()


def test_odd_objects_never_break_a_sync(project, gcs_bucket):
    odd = {"dags/": b"", "dags/sub/": b"", "dags/x": b"1", "dags/x/y.py": b"2", "dags/\x1b[2J.py": b"3"}
    for name, data in odd.items():
        gcs_bucket.put(name, data)
    result = project.write({"dags/sub/a.txt": "1"}).run("sync", "local")
    assert "dags/x would be both a file and the folder of dags/x/y.py" in result.stderr
    assert "? dags/\\x1b[2J.py" in result.stdout
    assert len(actions(project.json("sync", "local", "--prune"))) == 3


def test_a_file_replaces_an_empty_folder_marker(project, gcs_bucket):
    gcs_bucket.put("dags/x/", b"")
    project.write({"dags/x": "1"}).run("sync", "local")
    assert gcs_bucket.contents("dags/") == {"dags/x": b"1"}


def test_hashes_that_a_listing_leaves_out_under_a_customer_managed_key_are_asked_for(project, monkeypatch):
    project.write(tree(5, "secret")).run("sync", "local")
    listed = GcsStore._list_range
    monkeypatch.setattr(
        GcsStore, "_list_range", lambda *args: [replace(each, md5=None, crc32c=None) for each in listed(*args)]
    )
    assert not project.json("sync", "local")["changed"]


@pytest.mark.parametrize("file", [".env", "environments/all.env"])
def test_a_secret_in_a_dotenv_file_is_not_stored_in_the_bucket(project, wan, file):
    base = f"owner: a\nenv_file: {file}"
    project.write({"dags/a.txt": "", file: "DB_PASSWORD=hunter2hunter2", "environments/base.yaml": base})
    assert "error secret-in-clear" in project.run("sync", "local", exit_code=3).stderr
    assert wan.take().writes == []
    project.write({file: "DB_PASSWORD=${env:DB_PASSWORD}"}).run("sync", "local")


def test_a_deploy_costs_the_same_requests_whatever_came_before(project, wan):
    project.write({"environments/base.yaml": "owner: analytics\nretention: {releases: 100}"})
    costs = []
    for number in range(12):
        project.write({"dags/a.txt": str(number)}).run("sync", "local")
        costs.append(len([request for request in wan.take().requests if request.method != "HEAD"]))
    assert max(costs[2:]) <= costs[1] + 1
    project.run("rollback", "local")
    assert len([request for request in wan.take().requests if request.method != "HEAD"]) <= costs[1] + 2


def test_a_clock_that_is_an_hour_off_decides_nothing(project, monkeypatch, gcs_bucket):
    project.write({"environments/base.yaml": "owner: analytics\nretention: {releases: 1, days: 0}"})
    for hours in (1, -1, 0):
        for module in (apply, journal):
            monkeypatch.setattr(module, "now", lambda hours=hours: datetime.now(UTC) + timedelta(hours=hours))
        project.write({"dags/a.txt": str(hours)}).run("sync", "local")
    assert len(gcs_bucket.names(".composerkit/journal/")) == 9
    project.run("rollback", "local")
    assert gcs_bucket.get("dags/a.txt") == b"-1"


@pytest.mark.slow
def test_eight_racing_deploys_land_in_turn_and_the_bucket_equals_one(project, wan, tmp_path, gcs_bucket):
    wan.rtt_ms = 20
    trees = [tree(30, f"job {job}") | {f"dags/lib_{job}.sql": b""} for job in range(8)]
    jobs = [ProjectFolder(tmp_path / str(job), bucket=gcs_bucket.url).write(files) for job, files in enumerate(trees)]
    processes = [job.spawn("sync", "local") for job in jobs]
    for process in processes:
        output = process.communicate(timeout=300)[0]
        assert process.returncode == 0, output
    assert gcs_bucket.contents("dags/") in trees
    events = project.json("history", "local")["events"]
    assert [(event["release"]["number"], event["finished"]) for event in events] == [(n, True) for n in range(8, 0, -1)]


@pytest.mark.slow
@pytest.mark.parametrize("clock", [None, "+1h"])
def test_after_kill_9_the_next_deploy_takes_over_and_leaves_no_orphan(project, wan, gcs_bucket, monkeypatch, clock):
    killed = signal_in_mid_flight(project.write(tree(600, "killed")), wan, signal.SIGKILL)
    killed.communicate()
    project.run("status", "local", "--exit-code", exit_code=4)
    if clock:
        monkeypatch.setattr(time, "time", lambda real=time.time: real() + 3600)
    project.write(dict.fromkeys(tree(600, "")) | tree(5, "next"))
    assert "still running" in project.run("sync", "local", "--wait", 3, exit_code=3).stderr
    assert "this deploy takes over" in project.run("sync", "local", "--wait", 30).stderr
    assert gcs_bucket.contents("dags/") == tree(5, "next")


@pytest.mark.slow
def test_after_ctrl_c_the_next_deploy_need_not_wait(project, wan, gcs_bucket):
    interrupted = signal_in_mid_flight(project.write(tree(600, "first")), wan, signal.SIGINT)
    output = interrupted.communicate(timeout=120)[0]
    assert (interrupted.returncode, "Traceback" in output) == (130, False)
    assert "Release 1 is only partly written" in output
    assert 0 < len(gcs_bucket.names("dags/")) < 600
    project.run("rollback", "local", "--wait", 0)
    assert gcs_bucket.names("dags/") == []


def test_a_holder_whose_late_write_is_refused_does_not_plan_again(project, monkeypatch):
    write = GcsStore.write

    def too_late(store, name, *args, **options):
        if name.startswith("dags/"):
            monkeypatch.setattr(journal.Moment, "age", lambda _: 60)
            raise Changed.at(store.url, name)
        return write(store, name, *args, **options)

    monkeypatch.setattr(GcsStore, "write", too_late)
    said = project.write(tree(1, "late")).run("sync", "local", "--wait", 0, exit_code=1).stderr
    assert ("may have taken over" in said, "Planning again" in said) == (True, False)


@pytest.mark.slow
def test_a_holder_paused_past_its_lease_writes_no_more_and_commits_nothing(
    project, wan, gcs_server, tmp_path, monkeypatch
):
    paused = signal_in_mid_flight(project.write(tree(600, "paused")), wan, signal.SIGSTOP)
    try:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", gcs_server.endpoint)
        successor = ProjectFolder(tmp_path / "successor", bucket=project.bucket).write(tree(600, "successor"))
        successor.run("sync", "local")
        wan.take()
    finally:
        paused.send_signal(signal.SIGCONT)
    output = paused.communicate(timeout=120)[0]
    assert (paused.returncode, "may have taken over" in output) == (1, True)
    # Only requests that its threads were already sending may follow, and their preconditions fail.
    late = wan.take().writes
    assert len(late) <= 128
    assert all(b'"commit"' not in request.body for request in late)
    assert successor.json("status", "local", "--exit-code")["owners"][0]["live"]["number"] == 2


@pytest.mark.slow
def test_2000_files_arrive_although_a_tenth_of_the_requests_fail(project, wan, gcs_bucket):
    wan.fault_rate = 0.1
    project.write(tree(2000, "first")).run("sync", "local")
    project.write(dict.fromkeys(tree(2000, "")) | tree(1800, "first") | tree(200, "second")).run("sync", "local")
    assert wan.take().faults > 150
    assert gcs_bucket.contents("dags/") == tree(1800, "first") | tree(200, "second")
    project.run("status", "local", "--exit-code")


@pytest.mark.parametrize("corners", [64, 1], ids=["few entries", "many entries"])
def test_what_tasks_write_under_data_adds_nothing_to_a_sync(project, gcs_bucket, wan, monkeypatch, corners):
    listed, parse = [], gcs._from_listing

    def under_a_key(resource):
        """With a customer-managed key, a listing has no hashes."""
        listed.append(resource["name"])
        return replace(parse(resource), md5=None, crc32c=None)

    def cost(outputs):
        for number in outputs:
            for folder in ("ref_output", "ref/out", "a"):
                gcs_bucket.put(f"data/{folder}/{number}", b"")
        listed.clear()
        wan.take()
        assert not project.json("sync", "local")["changed"]
        paths = [request.path for request in wan.take().requests]
        return len(paths), len(listed), sorted(path.partition("/o/")[2] for path in paths if "/o/data/" in path)

    monkeypatch.setattr(gcs, "_from_listing", under_a_key)
    monkeypatch.setattr(data_listing, "SPARE", 3)
    monkeypatch.setattr(data_listing, "MOST_CORNERS", corners)
    project.write({"environments/local.yaml": f"bucket: {gcs_bucket.url}\nsources: [{{from: seed, to: data}}]\n"})
    project.write({"seed/ref/seed.csv": "1", "seed/top.csv": "2"}).run("sync", "local")
    few, many = cost(range(6)), cost(range(6, 30))
    assert few[1:] == many[1:]
    assert many[2] == ["data/ref/seed.csv", "data/top.csv"]
