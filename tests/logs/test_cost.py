"""What shipping, reading and following ask of the services."""

import re
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest
from msgspec.structs import replace

from composerkit.core.errors import Failure
from composerkit.core.progress import Progress
from composerkit.logs.archive.sink import ArchiveSink
from composerkit.logs.archive.store import Archive
from composerkit.logs.place import ArchivePlace, CloudPlace
from composerkit.logs.query import Query
from composerkit.logs.reader import read_entries
from composerkit.logs.records import LogRecord, Piece
from composerkit.logs.shipping.folder import Watcher
from composerkit.operations.ship_logs import ship_logs
from tests.support.clock import StoppedClock
from tests.support.log_files import at, json_line, task_path, text_line
from tests.support.network.wan import Wan

HOSTED = CloudPlace("acme-prod", "hosted")
NOON = datetime(2027, 1, 2, 12, tzinfo=UTC)


class Calendar(StoppedClock):
    def __init__(self, start=NOON):
        super().__init__()
        self.start = start

    def now(self):
        return self.start + timedelta(seconds=self.skipped)


@pytest.fixture
def wan(gcs_server, gcs_bucket, monkeypatch):
    with Wan(gcs_server.port) as wan:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", wan.endpoint)
        yield wan


def put(bucket, text, time, severity="INFO", day=None):
    sink = ArchiveSink(Archive(bucket), {})
    (parcel,) = sink.pack([Piece("airflow", {}, [LogRecord(text, time, severity, text)])])
    sink.send(replace(parcel, name=f"{day or time.date()}{parcel.name[10:]}"))


def texts(entries):
    return [entry.text for entry in entries]


@pytest.mark.parametrize(("path", "uploads"), [("scheduler.log", 2), (task_path(), 24)], ids=["component", "task"])
def test_two_minutes_of_steady_logging_make_few_objects(archive, gcs_bucket, wan, monkeypatch, path, uploads):
    clock, stop = StoppedClock(), Event()

    def half_a_second(_):
        clock.advance(0.5)
        if clock.steady() >= 120:
            stop.set()
        archive.log(json_line("line", clock.steady()), path=path)
        return {path}

    monkeypatch.setattr(Watcher, "wait", half_a_second)
    report = ship_logs(ArchivePlace(gcs_bucket.url), archive.folder, follow=True, stop=stop, clock=clock)
    assert report.entries == 241
    assert [request.method for request in wan.take().requests] == ["POST"] * (uploads + 1)  # and one at the stop


@pytest.mark.parametrize("objects", [0, 1, 20_000])
def test_an_idle_follower_lists_at_most_ten_times_a_minute(gcs_bucket, wan, monkeypatch, objects):
    pages, find = [], Archive.find
    if objects:
        put(gcs_bucket.url, "one", NOON)
    if objects > 1:  # too many for the emulator: the further pages are counted here
        more = [f"2027-01-02/components/1_1_any_{number:016x}1.jsonl.gz" for number in range(objects - 1)]
        monkeypatch.setattr(Archive, "find", lambda *ids, folder: pages.append(19) or find(*ids, folder) + more)
    clock = Calendar()
    polls = read_entries(ArchivePlace(gcs_bucket.url), Query(severity="ERROR"), follow=True, clock=clock)
    while clock.steady() < 300:
        assert texts(next(polls)) == []
    wan.take()
    pages.clear()
    began = clock.steady()
    while clock.steady() - began < 1200:
        assert texts(next(polls)) == []
    a_minute = (len(wan.take().requests) + sum(pages)) * 60 / (clock.steady() - began)
    assert 3 < a_minute <= (10.5 if objects != 1 else 4.5)  # a poll's pause comes after it, so the count may be one off


def test_a_follower_crosses_midnight_wakes_up_and_finds_a_late_batch(gcs_bucket):
    clock = Calendar(NOON + timedelta(hours=11, minutes=59))
    put(gcs_bucket.url, "before", clock.now())
    polls = read_entries(ArchivePlace(gcs_bucket.url), Query(), follow=True, clock=clock)
    assert texts(next(polls)) == ["before"]
    while clock.steady() < 400:
        assert texts(next(polls)) == []
    put(gcs_bucket.url, "after", clock.now())
    put(gcs_bucket.url, "held up", NOON)
    assert (texts(next(polls)), texts(next(polls)), clock.sleeps[-2:]) == (["after"], [], [15, 2])
    clock.advance(900)
    assert (texts(next(polls)), texts(next(polls))) == (["held up"], [])


def test_reading_the_archive_stops_early_and_skips_lesser_severities(tmp_path, monkeypatch):
    for age in range(30):
        put(str(tmp_path), str(age), NOON - timedelta(days=age), "ERROR" if age == 20 else "INFO")
    put(str(tmp_path), "shipped late", NOON - timedelta(days=9, hours=1), day=NOON.date())
    listed, opened, find, read = [], [], Archive.find, Archive.read
    monkeypatch.setattr(Archive, "find", lambda self, day, folder: listed.append(day) or find(self, day, folder))
    monkeypatch.setattr(Archive, "read", lambda self, name: opened.append(name) or read(self, name))

    def found(**query):
        return texts(next(read_entries(ArchivePlace(str(tmp_path)), Query(**query), clock=Calendar())))

    assert (found(severity="ERROR"), len(opened)) == (["20"], 1)
    listed.clear()
    assert (found(limit=3), len(listed)) == (["2", "1", "0"], 2 + 4)
    assert found(limit=11)[:2] == ["shipped late", "9"]


def searched_from(request):
    return datetime.fromisoformat(re.search(r' timestamp>="(.*?)"', request.filter)[1])


def test_a_follower_of_cloud_logging_seldom_searches_the_whole_day(fake, clock):
    polls, spans = read_entries(HOSTED, Query(), follow=True, clock=clock), []
    list(next(polls))
    while clock.steady() < 1000:
        list(next(polls))
        spans.append(round((clock.now() - searched_from(fake.reads[-1][1])) / timedelta(minutes=10)))
    assert (spans.count(144), spans.count(1)) == (3, len(spans) - 3)


def test_a_run_is_searched_from_the_date_in_its_id(cloud, fake):
    run, misdated = f"manual__{at().isoformat()}", f"manual__{at(-60).isoformat()}"
    cloud.log(text_line("on time"), run=run)
    cloud.log(text_line("before its date", -86400), run=misdated)
    cloud.ship()
    assert cloud.texts("--run", run) == ["on time"]
    assert [searched_from(request) for _, request in fake.reads] == [at(-3600)]
    assert cloud.texts("--run", misdated) == ["before its date"]


def test_the_ui_is_given_what_was_found_when_its_reads_run_out(cloud, fake, clock):
    cloud.log(*(text_line(number, number) for number in range(60)))
    cloud.ship()
    fake.page_size, progress, warnings = 1, Progress(), []
    progress.warn = warnings.append
    found = texts(next(read_entries(HOSTED, Query(limit=100), progress, hurry=True, clock=clock)))
    assert (found, "Earlier entries may be missing" in warnings[0]) == ([str(n) for n in range(10, 60)], True)
    clock.advance(60)
    fake.empty_pages = 60
    with pytest.raises(Failure, match="quota"):
        list(next(read_entries(HOSTED, Query(limit=100), hurry=True, clock=clock)))
