"""Cloud Storage over a network that fails, and the requests themselves where the emulator would accept anything."""

import os
import random
import tracemalloc
from io import BytesIO

import pytest
from msgspec.structs import replace

from composerkit.core.threads import run_all
from composerkit.sources.content import content_of
from composerkit.storage import open_store
from composerkit.storage.base import Changed, StoreError
from composerkit.storage.gcs import store as gcs
from composerkit.storage.gcs import transfer as gcs_transfer
from composerkit.storage.gcs.filesystem import GcsfsStore
from composerkit.testing.emulator import free_port
from tests.support.clock import FastClock
from tests.support.network.wan import FAULTS, Wan, forbidden, json_reply

CHUNK = 256 << 10


@pytest.fixture
def wan(gcs_server, gcs_bucket, monkeypatch):
    with Wan(gcs_server.port) as wan:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", wan.endpoint)
        yield wan


@pytest.fixture
def store(wan, gcs_bucket):
    return open_store(gcs_bucket.url, clock=FastClock())


@pytest.fixture
def chunked(monkeypatch):
    """Bytes that go up in three chunks."""
    monkeypatch.setattr(gcs_transfer, "LARGEST_SINGLE_REQUEST", CHUNK)
    monkeypatch.setattr(gcs_transfer, "CHUNK", CHUNK)
    monkeypatch.setattr("google.cloud.storage.blob._MAX_MULTIPART_SIZE", CHUNK)
    return random.Random(1).randbytes(2 * CHUNK + 10)


def undated(listed):
    """As a write returns them."""
    return [replace(stored, created="") for stored in listed]


def in_turn(*faults):
    waiting = iter(faults)
    return lambda request: next(waiting, None)


def test_an_upload_declares_its_precondition_hashes_and_type(store, wan):
    stored = store.write_bytes("dags/a.sql", b"select 1", metadata={"kind": "commit"})
    [request] = wan.take().requests
    content = content_of(b"select 1")
    assert request.query["ifGenerationMatch"] == "0"
    assert f'"md5Hash": "{content.md5}"'.encode() in request.body
    assert f'"crc32c": "{content.crc32c}"'.encode() in request.body
    assert b"content-type: text/plain; charset=utf-8" in request.body
    assert store.list("dags/")[0].metadata == stored.metadata == {"kind": "commit"}


def test_a_chunked_upload_declares_them_too(store, wan, chunked):
    store.write_bytes("big", chunked)
    opening, *chunks = wan.take().requests
    assert opening.query["ifGenerationMatch"] == "0"
    assert content_of(chunked).crc32c.encode() in opening.body
    assert len(chunks) == 3


def test_a_delete_sends_its_precondition_and_heeds_the_refusal(store, wan):
    stored = store.write_bytes("a", b"one")
    wan.rule = in_turn(412)
    with pytest.raises(Changed):
        store.delete("a", stored.generation)
    assert wan.take().requests[-1].query["ifGenerationMatch"] == stored.generation


def test_reading_touches_only_objects(store, wan, gcs_bucket):
    gcs_bucket.put("a", b"one")
    store.list("", limit=1)
    store.read_bytes("a")
    listing, download = wan.take().requests
    assert (listing.method, listing.path) == ("GET", f"/storage/v1/b/{gcs_bucket.name}/o")
    assert (listing.query["maxResults"], listing.query["fields"]) == ("1", gcs.FIELDS)
    assert (download.method, download.path) == ("GET", f"/download/storage/v1/b/{gcs_bucket.name}/o/a")
    assert b"authorization" not in (listing.head + download.head).lower()


@pytest.mark.parametrize("expected", [[], ["a", "z"], [f"d/{n:02}" for n in range(5, 40, 2)], ["d/07"] * 9])
def test_pages_and_ranges_give_each_object_once_whatever_was_expected(store, wan, expected, monkeypatch):
    monkeypatch.setattr("tests.support.network.wan.PAGE", 4)
    monkeypatch.setattr(gcs, "NAMES_PER_RANGE", 3)
    names = [f"d/{number:02}" for number in range(14)]
    run_all(lambda name: store.write_bytes(name, b""), [*names, "c", "e"], 4)
    wan.fault_rate = 0.3
    assert [stored.name for stored in store.list("d/", expected=expected)] == names
    assert [stored.name for stored in store.list("d/", expected=expected, limit=6)] == names[:6]


@pytest.mark.parametrize("fault", [*FAULTS, 408, 500, "cut"])
def test_every_call_outlasts_a_fault(store, wan, gcs_bucket, fault):
    def despite(call, *args, **options):
        wan.rule = in_turn(fault)
        return call(*args, **options)

    first = despite(store.write_bytes, "a", b"one")
    second = despite(store.write, "a", BytesIO(b"other"), 5, replaces=first.generation)
    assert undated(despite(store.list, "")) == [second]
    assert despite(store.read_bytes, "a") == b"other"
    assert despite(store.read_bytes, "a", span=(1, 5)) == b"ther"
    despite(store.delete, "a", second.generation)
    assert gcs_bucket.names() == []
    assert wan.take().faults == 6


def test_a_broken_download_goes_on_where_it_stopped(store, wan, gcs_bucket, chunked):
    gcs_bucket.put("big", chunked)
    wan.rule = in_turn("cut", 503, "cut")
    assert store.read_bytes("big") == chunked
    last = wan.take().requests[-1]
    assert b"range: bytes=" in last.head.lower()
    assert last.query["generation"] == store.list("big")[0].generation


def test_a_damaged_download_is_refused(store, wan, gcs_bucket):
    gcs_bucket.put("a", b"one")
    wan.rule = in_turn("garble")
    with pytest.raises(StoreError, match="arrived damaged"):
        store.read_bytes("a")


def test_a_chunked_upload_sends_only_the_failed_chunk_again(store, wan, gcs_bucket, chunked):
    wan.rule = in_turn(429, None, None, "drop-before", 503)
    store.write_bytes("big", chunked)
    assert gcs_bucket.get("big") == chunked
    assert len(wan.take().requests) == 4 + 3


@pytest.mark.parametrize("faults", [(None, 410), (None, "drop-after"), (None, None, None, "drop-after")], ids=str)
def test_a_chunked_upload_outlasts_an_expired_session_and_lost_replies(store, wan, gcs_bucket, chunked, faults):
    wan.rule = in_turn(*faults)
    assert [store.write_bytes("big", chunked)] == undated(store.list(""))
    assert gcs_bucket.get("big") == chunked


@pytest.mark.parametrize("action", ["write", "chunked", "delete"])
def test_the_guard_is_asked_again_before_a_retry(store, wan, gcs_bucket, chunked, action):
    stored = store.write_bytes("a", b"one")
    failed = []

    def guard():
        if failed:
            raise LookupError

    wan.take()
    wan.rule = lambda request: failed.append(request) or 503
    data = chunked if action == "chunked" else b"two"
    with pytest.raises(LookupError):  # noqa: PT012
        if action == "delete":
            store.delete("a", stored.generation, guard=guard)
        else:
            store.write("a", BytesIO(data), len(data), replaces=stored.generation, guard=guard)
    assert len(wan.take().requests) == 1


def test_a_guard_stops_a_chunked_upload_before_its_last_chunk(store, wan, gcs_bucket, chunked):
    seen = []
    wan.rule = seen.append

    def guard():
        if len(seen) == 3:
            raise LookupError

    with pytest.raises(LookupError):
        store.write("big", BytesIO(chunked), len(chunked), guard=guard)
    assert gcs_bucket.names() == []


def test_many_writes_all_land_with_a_tenth_of_requests_failing(store, wan, gcs_bucket):
    wan.fault_rate = 0.1
    names = [f"dags/{number:03}" for number in range(150)]
    written = run_all(lambda name: store.write_bytes(name, name.encode()), names, store.workers)
    assert undated(store.list("dags/")) == written
    assert [stored.md5 for stored in written] == [content_of(name.encode()).md5 for name in names]
    assert wan.take().faults > 5


def test_a_request_that_hangs_is_given_up_and_repeated(store, wan, monkeypatch):
    monkeypatch.setattr(gcs, "TIMEOUT", 0.1)
    wan.rtt_ms = 150

    def recover(request):
        wan.rtt_ms = 0

    wan.rule = recover
    assert store.list("") == []
    assert wan.take().connections > 1


@pytest.mark.parametrize(
    ("status", "use", "advice"),
    [
        (403, lambda store: store.list("dags/"), "No permission to list .* roles/storage.objectViewer"),
        (403, lambda store: store.read_bytes("a"), "No permission to read .* roles/storage.objectViewer"),
        (403, lambda store: store.write_bytes("a", b""), "No permission to write .* roles/storage.objectUser"),
        (403, lambda store: store.delete("a", "1"), "No permission to delete .* roles/storage.objectUser"),
        (401, lambda store: store.list("dags/"), "gcloud auth application-default login"),
        (400, lambda store: store.write_bytes("a", b""), "answered 400"),
    ],
)
def test_a_refusal_names_the_way_out_and_is_not_repeated(store, wan, status, use, advice):
    wan.rule = lambda request: (status, "the service's own words on storage.objects.get")
    with pytest.raises(StoreError, match=advice) as raised:
        use(store)
    assert "the service's own words" in str(raised.value)
    assert len(wan.take().requests) == 1


@pytest.mark.parametrize("use", [lambda s: s.list(""), lambda s: s.read_bytes("a"), lambda s: s.write_bytes("a", b"")])
def test_a_redirect_is_a_failure_and_is_not_followed(store, wan, use):
    wan.rule = lambda request: b"HTTP/1.1 302 Found\r\nLocation: /login\r\nContent-Length: 0\r\n\r\n"
    with pytest.raises(StoreError, match="answered 302"):
        use(store)
    assert len(wan.take().requests) == 1


@pytest.mark.parametrize("use", [lambda s: s.list(""), lambda s: s.read_bytes("a"), lambda s: s.write_bytes("a", b"")])
def test_a_dead_endpoint_fails_after_twenty_seconds(use, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"127.0.0.1:{free_port()}")
    clock = FastClock()
    with pytest.raises(StoreError, match=r"cannot be reached \(.*refused"):
        use(open_store("gs://anything", clock=clock))
    assert len(clock.sleeps) > 5
    assert clock.skipped < 25


def test_a_reply_that_is_not_from_cloud_storage_is_explained(store, wan):
    wan.rule = in_turn("garble")
    with pytest.raises(StoreError, match="did not come from Cloud Storage"):
        store.list("")


@pytest.mark.parametrize("url", ["gs://", "gs://bucket/dags", "gs://Bucket", "gs://bucket-"])
def test_only_the_root_of_a_bucket_is_a_store(url):
    with pytest.raises(StoreError, match="is not a bucket"):
        open_store(url)


@pytest.mark.slow
def test_large_files_stream_within_a_memory_budget(gcs_bucket, tmp_path):
    store, sizes = open_store(gcs_bucket.url), [120 << 20] + [7 << 20] * 24

    def there_and_back(number):
        with (tmp_path / str(number)).open("w+b") as file, open(os.devnull, "wb") as nowhere:
            file.truncate(sizes[number])
            store.write(str(number), file, sizes[number])
            store.read(str(number), nowhere)

    tracemalloc.start()
    try:
        run_all(there_and_back, range(len(sizes)), store.workers)
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", [gcs.GcsStore, GcsfsStore])
@pytest.mark.parametrize(
    ("reason", "said", "role"),
    [
        ("forbidden", "me@acme.example does not have storage.objects.list access to the bucket.", True),
        ("vpcServiceControls", "Request is prohibited by organization's policy.", False),
        ("objectUnderActiveHold", "Object 'a' is under active Temporary hold.", False),
        ("accountDisabled", "The billing account for the owning project is disabled.", False),
        ("forbidden", "This service is not available from your region.", False),
    ],
)
def test_a_role_is_named_only_for_a_missing_permission(wan, gcs_bucket, kind, reason, said, role):
    wan.rule = lambda request: forbidden(reason, said)
    with pytest.raises(StoreError, match=said) as raised:
        kind(gcs_bucket.url).list("")
    assert ("roles/" in str(raised.value)) == role


def test_a_copy_sends_its_preconditions_with_every_call_and_follows_the_token(store, wan):
    source, old, guarded = store.write_bytes("pack", b"a,b"), store.write_bytes("data/a.csv", b"old"), []
    unfinished = json_reply(200, {"done": False, "rewriteToken": "on", "totalBytesRewritten": "1", "objectSize": "3"})
    wan.take()
    wan.rule = in_turn(unfinished, 503)
    store.copy(source, old.name, replaces=old.generation, guard=lambda: guarded.append(1))
    calls = wan.take().requests
    conditions = {"sourceGeneration": source.generation, "ifGenerationMatch": old.generation}
    assert [call.query.get("rewriteToken") for call in calls] == [None, "on", "on"]
    assert all(conditions.items() <= call.query.items() and b"text/csv" in call.body for call in calls)
    assert (len(guarded), store.read_bytes(old.name)) == (3, b"a,b")


def test_a_refused_copy_is_a_success_only_if_its_bytes_are_there(store, wan):
    source = store.write_bytes("pack", b"bytes")
    wan.rule = in_turn("drop-after", 412)
    assert store.copy(source, "landed").md5 == source.md5
    wan.rule = in_turn("drop-after", 410)  # the token of a rewrite that has ended
    assert store.copy(source, "landed too").md5 == source.md5
    wan.rule = in_turn(410)
    with pytest.raises(StoreError, match="410"):
        store.copy(source, "expired")
    store.write_bytes("taken", b"theirs")
    wan.rule = in_turn(412)
    with pytest.raises(Changed, match="taken"):
        store.copy(source, "taken")
