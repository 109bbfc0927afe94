"""A loopback proxy that makes a local HTTP server feel like a remote, imperfect service.

Every request waits one round trip, and a new connection takes two more (TCP and TLS). Listings are cut into pages
of 1,000, as Cloud Storage cuts them.

    with Wan(gcs_server.port, rtt_ms=40, fault_rate=0.1) as wan:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", wan.endpoint)
        ...
        traffic = wan.take()

`wan.rule` decides the fate of each request: it is given the Request, and returns None, one of FAULTS, "cut" (half
of the reply's body arrives), "garble" (its last byte is wrong), a status, a status with a message, or the
bytes of a whole reply.
"""

import asyncio
import json
import random
import threading
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

FAULTS = (429, 503, "drop-before", "drop-after")
PAGE = 1000


@dataclass
class Request:
    method: str
    target: str
    head: bytes
    body: bytes  # its first 4 kB
    fault: object = None

    @property
    def path(self):
        return unquote(self.target.partition("?")[0])

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2]))


@dataclass
class Traffic:
    requests: list[Request] = field(default_factory=list)
    connections: int = 0

    @property
    def writes(self):
        """The requests that reached the server and may have changed something."""
        passed = (None, "drop-after", "cut", "garble")
        return [each for each in self.requests if each.method not in ("GET", "HEAD") and each.fault in passed]

    @property
    def faults(self):
        return sum(each.fault is not None for each in self.requests)


class Wan:
    tls = None

    def __init__(self, upstream: int, *, rtt_ms=0.0, fault_rate=0.0, seed=1, rule=None, port=0):
        self.upstream, self.port = upstream, port
        self.rtt_ms, self.fault_rate, self.rule = rtt_ms, fault_rate, rule
        self._dice = random.Random(seed)
        self._traffic = Traffic()

    @property
    def endpoint(self):
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"

    def take(self) -> Traffic:
        """What has passed since the last call."""
        traffic, self._traffic = self._traffic, Traffic()
        return traffic

    def __enter__(self):
        listening = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(listening)], daemon=True)
        self._thread.start()
        assert listening.wait(30), "the proxy did not start"
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _serve(self, listening):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._connect, "127.0.0.1", self.port, backlog=1024, ssl=self.tls)
        self.port = server.sockets[0].getsockname()[1]
        listening.set()
        await self._stop.wait()
        server.close()

    async def _connect(self, reader, writer):
        self._traffic.connections += 1
        answers = upstream = None
        try:
            await asyncio.sleep(2 * self.rtt_ms / 1000)
            if self.upstream:
                answers, upstream = await asyncio.open_connection("127.0.0.1", self.upstream)
            while await self._relay(reader, writer, answers, upstream):
                await writer.drain()
        except (asyncio.IncompleteReadError, OSError, asyncio.CancelledError):
            pass  # either side hung up, or the proxy is stopping
        finally:
            writer.close()
            if upstream:
                upstream.close()

    async def _relay(self, reader, writer, answers, upstream) -> bool:
        """Pass one request on, and tell whether the connection stays open."""
        head = await reader.readuntil(b"\r\n\r\n")
        body = await _read_body(reader, head)
        method, target, rest = head.split(b" ", 2)
        request = Request(method.decode(), target.decode(), head, body[:4096])
        self._traffic.requests.append(request)
        await asyncio.sleep(self.rtt_ms / 1000)
        fault = request.fault = self._fate(request)
        if fault == "drop-before":
            return False
        if isinstance(fault, bytes):
            writer.write(fault)
            return True
        if fault == 403:
            writer.write(lacks(_permission(request)))
            return True
        if isinstance(fault, int | tuple):
            writer.write(_refusal(*fault) if isinstance(fault, tuple) else _refusal(fault))
            return True
        upstream.write(b" ".join([method, _paged(target) if method == b"GET" else target, rest]) + body)
        head = await answers.readuntil(b"\r\n\r\n")
        closing = head.startswith(b"HTTP/1.0") or b"\r\nconnection: close" in head.lower()
        body = b"" if method == b"HEAD" else await _read_body(answers, head, until_closed=closing)
        if fault == "drop-after":
            return False
        if fault == "cut":
            body = body[: len(body) // 2]
        if fault == "garble":
            body = body[:-1] + bytes([body[-1] ^ 1])
        # An address that the server hands out, such as a resumable upload's, must lead through the proxy too.
        writer.write(head.replace(b"http://127.0.0.1:%d/" % self.upstream, f"{self.endpoint}/".encode()) + body)
        return not closing and fault != "cut"

    def _fate(self, request):
        if self.rule and (fault := self.rule(request)):
            return fault
        return self._dice.choice(FAULTS) if self._dice.random() < self.fault_rate else None


async def _read_body(reader, head, *, until_closed=False):
    lowered = head.lower()
    if b"\r\ntransfer-encoding: chunked" in lowered:
        parts, size = [], 1
        while size:
            line = await reader.readuntil(b"\r\n")
            size = int(line.split(b";")[0], 16)
            parts += [line, await reader.readexactly(size + 2)]
        return b"".join(parts)
    _, found, rest = lowered.partition(b"\r\ncontent-length:")
    if found:
        return await reader.readexactly(int(rest.split(b"\r\n")[0]))
    return await reader.read() if until_closed else b""


def _refusal(status, message="injected fault"):
    return json_reply(status, {"error": {"code": status, "message": message}})


def _permission(request):
    if request.method == "GET":
        return "list" if request.path.rstrip("/").endswith("/o") else "get"
    return "delete" if request.method == "DELETE" else "create"


def lacks(permission):
    return forbidden("forbidden", f"me@acme.example does not have storage.objects.{permission} access to the object.")


def forbidden(reason, message):
    """Cloud Storage's 403."""
    errors = [{"domain": "global", "reason": reason, "message": message}]
    return json_reply(403, {"error": {"code": 403, "message": message, "errors": errors}})


def json_reply(status, content):
    body = json.dumps(content).encode()
    return b"HTTP/1.1 %d -\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (
        status,
        len(body),
        body,
    )


def _paged(target):
    path, _, query = target.partition(b"?")
    if not path.rstrip(b"/").endswith(b"/o"):
        return target
    pairs = [pair for pair in query.split(b"&") if pair]
    asked = [int(pair[11:]) for pair in pairs if pair.startswith(b"maxResults=")]
    kept = [pair for pair in pairs if not pair.startswith(b"maxResults=")]
    return path + b"?" + b"&".join([*kept, b"maxResults=%d" % min([*asked, PAGE])])
