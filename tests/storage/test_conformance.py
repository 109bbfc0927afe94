"""What every Store promises, run against each of them.

COMPOSERKIT_TESTBENCH=http://127.0.0.1:9000 runs it on Google's storage-testbench in place of fake-gcs-server.
"""

import gzip
import os
import random
from datetime import UTC, datetime, timedelta
from io import BytesIO

import pytest
from msgspec.structs import replace

from composerkit.core.threads import run_all
from composerkit.sources.content import content_of
from composerkit.storage import open_store
from composerkit.storage.base import Changed, NoSuchBucket, NotFound, StoreError
from composerkit.storage.gcs.filesystem import GcsfsStore
from composerkit.testing import GcsBucket

TESTBENCH = os.environ.get("COMPOSERKIT_TESTBENCH")
ODD_NAMES = ["q[eu] 1.sql", "100%.sql", "a%2Fb", "#1 & 2+3.sql", "why?.sql", "a*.sql", "報告/отчёт.py", "a=b;c", "x::y"]


def undated(*objects):
    """Only a listing has to give the time."""
    return [replace(stored, created="") for stored in objects]


def open_kind(kind, bucket_name, folder):
    if kind == "gcsfs":
        return GcsfsStore(f"gs://{bucket_name}")
    return open_store(f"gs://{bucket_name}" if kind == "gcs" else str(folder))


@pytest.fixture(params=["gcs", "folder", "gcsfs"])
def kind(request):
    if TESTBENCH and request.param == "gcsfs":
        pytest.skip("the testbench wants CRLF between the parts of an upload, and gcsfs sends LF")
    return request.param


@pytest.fixture
def gcs_bucket(request, monkeypatch):
    endpoint = TESTBENCH or request.getfixturevalue("gcs_server").endpoint
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", endpoint)
    bucket = GcsBucket(endpoint)
    yield bucket
    bucket.client.close()


@pytest.fixture
def store(kind, gcs_bucket, tmp_path):
    return open_kind(kind, gcs_bucket.name, tmp_path)


def put(store, name, data, **options):
    return store.write(name, BytesIO(data), len(data), **options)


def names(store, prefix="", **options):
    return [stored.name for stored in store.list(prefix, **options)]


@pytest.mark.parametrize("data", [b"", b"text\r\n", bytes(range(256)) * 100], ids=len)
def test_an_object_is_listed_and_read_as_written(store, data):
    written = store.write_bytes("dags/a.py", data)
    content = content_of(data)
    assert (written.size, written.md5, written.crc32c) == (content.size, content.md5, content.crc32c)
    [listed] = store.list("dags/")
    assert abs(datetime.fromisoformat(listed.created) - datetime.now(UTC)) < timedelta(minutes=5)
    assert undated(listed) == undated(written)
    assert store.read_bytes("dags/a.py") == data


def test_folders_are_those_directly_under_a_prefix(store):
    assert store.folders("logs/") == []
    for name in ("logs/b/deep/x", "logs/a/x", "logs/a/y", "logs/file", "other/c/x"):
        store.write_bytes(name, b"x")
    assert store.folders("logs/") == ["a", "b"]


def test_a_listing_is_in_name_order_and_keeps_to_its_prefix(store):
    all_names = ["dags-old/x", "dags/a-b", "dags/a.py", "dags/a/z", "dags/a0", "dags/b/c/d", "data/x"]
    for name in random.Random(1).sample(all_names, len(all_names)):
        store.write_bytes(name, b"x")
    assert names(store) == all_names
    assert names(store, "dags/") == all_names[1:6]
    assert names(store, "dags/", limit=3, hashes=False) == all_names[1:4]
    assert names(store, "dags/a") == all_names[1:5]
    assert names(store, "data/x") == ["data/x"]
    assert names(store, "data/x/") == names(store, "plugins/") == []


def test_names_are_literal(store):
    odd = sorted(f"dags/{name}" for name in [*ODD_NAMES, "qe 1.sql", "ab.sql"])
    for name in odd:
        store.write_bytes(name, name.encode())
    assert names(store, "dags/") == odd
    assert names(store, "dags/q[") == ["dags/q[eu] 1.sql"]
    for left, stored in enumerate(store.list("dags/"), 1):
        assert store.read_bytes(stored.name) == stored.name.encode()
        store.delete(stored.name, stored.generation)
        assert names(store, "dags/") == odd[left:]


@pytest.mark.parametrize("span", [(0, 1), (2, 5), (5, 10), (3, 3), (8, 99), (10, 12)])
def test_a_span_reads_like_a_slice(store, span):
    store.write_bytes("pack", b"0123456789")
    assert store.read_bytes("pack", span=span) == b"0123456789"[slice(*span)]


def test_a_missing_object_is_not_found(store):
    store.write_bytes("dags/folder/file", b"x")
    for name in ("dags/none", "dags/folder", "dags/folder/file/below"):
        with pytest.raises(NotFound, match=name):
            store.read_bytes(name)


def test_a_create_never_overwrites(store):
    first = store.write_bytes("a", b"one")
    with pytest.raises(Changed):
        store.write_bytes("a", b"two")
    assert store.write_bytes("a", b"one") == first
    assert store.read_bytes("a") == b"one"


def test_a_replace_needs_the_current_generation(store):
    first = store.write_bytes("a", b"one")
    second = put(store, "a", b"two", replaces=first.generation)
    assert undated(*store.list("")) == undated(second)
    with pytest.raises(Changed):
        put(store, "a", b"six", replaces=first.generation)
    assert put(store, "a", b"two", replaces=first.generation) == second
    store.delete("a", second.generation)
    with pytest.raises(Changed):
        put(store, "a", b"ten", replaces=second.generation)
    assert names(store) == []


def test_a_generation_is_never_used_twice(store):
    seen = [store.write_bytes("a", b"0").generation]
    for turn in range(1, 20):
        seen.append(put(store, "a", b"%d" % (turn % 2), replaces=seen[-1]).generation)
    assert len(set(seen)) == 20


def test_a_read_can_insist_on_a_generation(store, kind):
    first = store.write_bytes("a", b"one")
    store.read("a", into := BytesIO(), generation=first.generation)
    assert into.getvalue() == b"one"
    second = put(store, "a", b"two", replaces=first.generation)
    if TESTBENCH and kind == "gcs":  # it keeps what is replaced, as a bucket with versioning does
        store.read("a", into := BytesIO(), generation=first.generation)
        assert into.getvalue() == b"one"
    else:
        with pytest.raises(Changed):
            store.read("a", BytesIO(), generation=first.generation)
    store.delete("a", second.generation)
    with pytest.raises(Changed):
        store.read("a", BytesIO(), generation=second.generation)


def test_a_delete_needs_the_current_generation(store, kind):
    if kind == "gcs" and not TESTBENCH:
        pytest.skip("the emulator ignores this precondition; test_gcs.py checks the request")
    first = store.write_bytes("a", b"one")
    put(store, "a", b"two", replaces=first.generation)
    with pytest.raises(Changed):
        store.delete("a", first.generation)
    assert store.read_bytes("a") == b"two"


def test_deleting_twice_succeeds(store):
    stored = store.write_bytes("a", b"one")
    store.delete("a", stored.generation)
    store.delete("a", stored.generation)
    assert names(store) == []


def test_a_folder_can_become_a_file_and_back(store):
    for name in ("dags/x/deep/y.py", "dags/x", "dags/x/y.py"):
        stored = store.write_bytes(name, b"x")
        assert names(store) == [name]
        store.delete(name, stored.generation)


@pytest.mark.parametrize("existing", [False, True])
def test_one_of_many_racing_writers_wins(store, existing):
    options = {"replaces": store.write_bytes("a", b"old").generation} if existing else {}

    def attempt(number):
        try:
            return put(store, "a", b"%d" % number, **options) and number
        except Changed:
            return None

    [winner] = filter(None, run_all(attempt, range(1, 9), 8))
    assert store.read_bytes("a") == b"%d" % winner


def test_a_guard_stops_a_write_and_a_delete(store):
    def lost_lease():
        raise LookupError

    stored = store.write_bytes("a", b"one")
    with pytest.raises(LookupError):
        put(store, "b", b"two", guard=lost_lease)
    with pytest.raises(LookupError):
        put(store, "a", b"two", replaces=stored.generation, guard=lost_lease)
    with pytest.raises(LookupError):
        store.delete("a", stored.generation, guard=lost_lease)
    assert undated(*store.list("")) == undated(stored)


def test_a_large_object_arrives_whole(store):
    data = random.Random(1).randbytes(9 << 20)
    assert store.write_bytes("big.jar", data).md5 == content_of(data).md5
    assert store.read_bytes("big.jar") == data


def test_a_gzip_encoded_object_is_marked_and_decoded(store, kind, gcs_bucket):
    if kind == "folder":
        pytest.skip("a file has no encoding")
    blob = gcs_bucket.client.bucket(gcs_bucket.name).blob("dags/a.py")
    blob.content_encoding = "gzip"
    blob.upload_from_string(gzip.compress(b"text " * 100))
    [stored] = store.list("dags/")
    assert stored.encoding == "gzip"
    into = BytesIO()
    into.write(b"before ")
    store.read("dags/a.py", into)
    assert into.getvalue() == b"before " + b"text " * 100
    assert put(store, "dags/a.py", b"text " * 100, replaces=stored.generation).encoding is None


@pytest.mark.parametrize(
    "use",
    [
        lambda s: s.list("dags/"),
        lambda s: s.read_bytes("a"),
        lambda s: s.write_bytes("a", b"x"),
        lambda s: s.delete("a", "1"),
    ],
    ids=["list", "read", "write", "delete"],
)
def test_a_missing_bucket_is_never_taken_for_an_empty_one(kind, use, gcs_bucket, tmp_path):
    with pytest.raises(StoreError, match=r"The bucket \S+nowhere does not exist") as raised:
        use(open_kind(kind, "nowhere", tmp_path / "nowhere"))
    assert type(raised.value) is NoSuchBucket
    assert not (tmp_path / "nowhere").exists()


def test_a_copy_creates_or_replaces_an_object(store):
    source = store.write_bytes("packs/q[eu] 1.pack", b"bytes")
    first = store.copy(source, "dags/100%.bin")
    assert undated(first) == undated(*store.list("dags/"))
    store.copy(store.write_bytes("packs/other", b"other bytes"), first.name, replaces=first.generation)
    assert (store.read_bytes(first.name), store.read_bytes(source.name)) == (b"other bytes", b"bytes")


def test_a_copy_is_never_of_other_bytes_than_were_seen(store):
    seen = store.write_bytes("source", b"seen")
    put(store, "source", b"written since", replaces=seen.generation)
    with pytest.raises(Changed):
        store.copy(seen, "copy")
    assert names(store) == ["source"]
