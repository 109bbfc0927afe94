"""Cloud Logging's `entries:write` and `entries:list` on loopback, with the documented limits and refusals.

with FakeLogging() as fake:
    os.environ["COMPOSERKIT_LOGGING_ENDPOINT"] = fake.endpoint
"""

import re
import threading
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated, Any, Literal

import msgspec

from composerkit.core.waiting import SYSTEM_CLOCK
from tests.support.fakes.log_filter import SEVERITIES, compile_filter

LARGEST_ENTRY, LARGEST_REQUEST, LONGEST_FILTER, MOST_LABELS = 256 * 1024, 10_000_000, 20_000, 64
RESOURCE_LABELS = {
    "generic_node": {"project_id", "location", "namespace", "node_id"},
    "cloud_composer_environment": {"project_id", "location", "environment_name"},
    "global": {"project_id"},
}
STATUS = {400: "INVALID_ARGUMENT", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}
LOG_NAME = re.compile(r"projects/([a-z0-9:.-]+)/logs/[\w%./-]{1,511}")


class Message(msgspec.Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True, gc=False):
    pass


class Split(Message):
    uid: str = ""
    index: int = 0
    total_splits: int = 0


class LogEntry(Message):
    log_name: str = ""
    resource: dict[str, Any] | None = None
    labels: dict[str, str] = {}
    timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    receive_timestamp: datetime | None = None
    insert_id: str = ""
    severity: Literal[tuple(SEVERITIES)] = "DEFAULT"
    text_payload: str | None = None
    json_payload: dict[str, Any] | None = None
    split: Split | None = None


class WriteRequest(Message):
    entries: list[LogEntry]
    log_name: str = ""
    resource: dict[str, Any] | None = None
    labels: dict[str, str] = {}
    partial_success: bool = False
    dry_run: bool = msgspec.field(default=False, name="dry_run")  # Google's client spells it so, which the API allows


class ListRequest(Message):
    resource_names: list[str]
    filter: str = ""
    order_by: Literal["timestamp asc", "timestamp desc"] = "timestamp asc"
    page_size: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 50
    page_token: str = ""


class Rejected(Exception):
    def __init__(self, code, message, details=()):
        self.code = code
        self.body = {"code": code, "message": message, "status": STATUS.get(code, "UNAVAILABLE"), "details": details}


class FakeLogging:
    def __init__(self):
        self.stored = {}  # by project, time and id, which is what makes a duplicate
        self.received = 0  # duplicates included
        self.writes = 0
        self.clock = SYSTEM_CLOCK  # for the quota and the times of arrival
        self.reads = []  # (when, request)
        self.authorizations = set()
        self.reads_a_minute = 60
        self.empty_pages = 0  # before each page that holds entries
        self.page_size = 1000  # the service may give fewer than were asked for
        self.fail_with = None  # a status for every call
        self.cause = "IAM_PERMISSION_DENIED"  # of a 403
        self.refuse = lambda entry: False
        self._pages = {}
        self._mutex = threading.Lock()

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.fake = self
        self.port = self._server.server_port
        self.endpoint = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def entries(self):
        """As the API gives them, in order."""
        with self._mutex:
            return [msgspec.to_builtins(self.stored[key]) for key in sorted(self.stored)]

    @property
    def texts(self):
        with self._mutex:
            return [self.stored[key].text_payload for key in sorted(self.stored)]

    def add(self, *entries):
        self.write(msgspec.json.encode({"entries": entries}))

    def write(self, body):
        if len(body) > LARGEST_REQUEST:
            raise Rejected(400, f"Request payload size exceeds the limit: {LARGEST_REQUEST} bytes.")
        request, now = msgspec.json.decode(body, type=WriteRequest), self.clock.now()
        errors, valid = {}, {}
        for index, entry in enumerate(request.entries):
            entry.log_name = entry.log_name or request.log_name
            entry.resource = entry.resource or request.resource
            entry.labels = request.labels | entry.labels
            entry.timestamp = (entry.timestamp or now).astimezone(UTC)
            entry.insert_id = entry.insert_id or uuid.uuid4().hex
            entry.receive_timestamp = now
            if fault := self._fault(entry, now):
                errors[str(index)] = {"code": 3, "message": fault}
            else:
                valid[entry.log_name.split("/")[1], entry.timestamp, entry.insert_id] = entry
        first_error = next(iter(errors.values()), {}).get("message")
        if errors and not (valid and request.partial_success):
            raise Rejected(400, first_error)  # with nothing written, no entry is named
        if not request.dry_run:
            with self._mutex:
                self.writes += 1
                self.received += len(request.entries) - len(errors)
                for key, entry in valid.items():
                    self.stored.setdefault(key, entry)
        if errors:
            kind = "type.googleapis.com/google.logging.v2.WriteLogEntriesPartialErrors"
            raise Rejected(400, first_error, [{"@type": kind, "logEntryErrors": errors}])
        return {}

    def _fault(self, entry, now):
        resource = entry.resource or {}
        if not LOG_NAME.fullmatch(entry.log_name):
            return "Received unexpected value parsing name"
        if resource.get("type") not in RESOURCE_LABELS or resource["labels"].keys() - RESOURCE_LABELS[resource["type"]]:
            return "Unrecognized resource type or label"
        if len(entry.labels) > MOST_LABELS:
            return "Log entry has too many labels"
        if len(msgspec.json.encode(entry)) > LARGEST_ENTRY:
            return "Log entry exceeds maximum size of 256.0K"
        if entry.timestamp > now + timedelta(days=1):
            return "Timestamp is over a day in the future"
        return "Log entry is not valid" if self.refuse(entry) else None

    def list(self, body):
        request, now = msgspec.json.decode(body, type=ListRequest), self.clock.steady()
        if sum(now - when < 60 for when, _ in self.reads) >= self.reads_a_minute:
            raise Rejected(429, "Quota exceeded for quota metric 'Read requests' and limit 'Read requests per minute'")
        self.reads.append((now, request))
        if len(request.filter) > LONGEST_FILTER:
            raise Rejected(400, "The filter is too long")
        search = (request.resource_names, request.filter, request.order_by)
        if request.page_token and self._pages.get(request.page_token, [None])[0] != search:
            raise Rejected(400, "page_token doesn't match arguments from the request")
        _, found, empty = self._pages.get(request.page_token) or (search, self._search(request), self.empty_pages)
        size = 0 if empty else min(request.page_size or 50, self.page_size)
        reply = {"entries": found[:size]} if found[:size] else {}
        if empty or found[size:]:
            reply["nextPageToken"] = token = uuid.uuid4().hex
            self._pages[token] = search, found[size:], empty - 1 if empty else self.empty_pages
        return reply

    def _search(self, request):
        test, kept_since = compile_filter(request.filter), datetime.now(UTC) - timedelta(days=30)
        with self._mutex:
            keys = [key for key in self.stored if f"projects/{key[0]}" in request.resource_names]
        keys.sort(key=lambda key: key[1:], reverse=request.order_by.endswith("desc"))
        return list(filter(test, (msgspec.to_builtins(self.stored[key]) for key in keys if key[1] > kept_since)))


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # the client was killed
            super().handle()

    def do_POST(self):
        fake = self.server.fake
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fake.authorizations.add(self.headers.get("Authorization"))
        method = {"/v2/entries:write": fake.write, "/v2/entries:list": fake.list}.get(self.path.partition("?")[0])
        try:
            if fake.fail_with or not method:
                info = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": fake.cause}
                raise Rejected(fake.fail_with or 404, "The call was turned down", [info] * (fake.fail_with == 403))
            status, reply = 200, method(body)
        except ValueError as problem:
            status, reply = 400, {"error": Rejected(400, str(problem)).body}
        except Rejected as problem:
            status, reply = problem.code, {"error": problem.body}
        data = msgspec.json.encode(reply)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
