"""A JSON server on loopback, in a thread. It answers one request at a time, so its state needs no locks."""

import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


class JsonServer:
    def __init__(self, port=0):
        self._server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
        self._server.owner = self
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"
        self.thread = threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True)
        self.mutex, self.crashes, self.tokens = threading.RLock(), [], []

    def answer(self, verb, path, query, body):
        """Gives a status and a reply. A status of None drops the connection instead."""
        raise NotImplementedError

    def now(self):
        """The server's own clock, which its Date header shows."""
        return datetime.now(UTC)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        if self.crashes:
            raise self.crashes[0]


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        owner, url = self.server.owner, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        with owner.mutex:
            owner.tokens.append(self.headers.get("Authorization"))
            try:
                status, reply = owner.answer(self.command, unquote(url.path), dict(parse_qsl(url.query)), body)
            except Exception as crash:
                owner.crashes.append(crash)
                status, reply = 501, {}
            data = reply if isinstance(reply, bytes) else b"" if reply is None else json.dumps(reply).encode()
        if status is not None:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = respond

    def date_time_string(self, timestamp=None):
        return super().date_time_string(self.server.owner.now().timestamp())

    def log_message(self, *_):
        pass
