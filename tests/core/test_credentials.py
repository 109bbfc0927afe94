import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests
from google.api_core import exceptions
from google.auth.exceptions import RefreshError, TransportError

from composerkit.core import retrying
from composerkit.core.errors import Failure
from composerkit.core.http import credentials
from tests.support.network.tls_front import TokenService

SECURE = "https://127.0.0.1:9"


@pytest.fixture(autouse=True)
def no_login(tmp_path, monkeypatch):
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    for name in ("GOOGLE_APPLICATION_CREDENTIALS", "no_proxy", "NO_PROXY", "http_proxy", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    credentials._default_credentials.cache_clear()
    yield
    credentials._default_credentials.cache_clear()


@pytest.fixture
def server():
    """Answers every request with `server.reply`, and notes what was asked."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.asked.append(self.path)
            self.send_response(server.reply[0])
            self.end_headers()
            self.wfile.write(json.dumps(server.reply[1]).encode())

        do_POST = do_GET

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.reply, server.url = [], (200, {}), f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def federation(server, tmp_path, monkeypatch):
    """Workload Identity Federation as a GitLab job sets it up, with `server` as the token service."""
    (tmp_path / "token").write_text("job-token")
    configuration = {
        "type": "external_account",
        "audience": "test",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "token_url": f"{server.url}/token",
        "credential_source": {"file": str(tmp_path / "token")},
    }
    (tmp_path / "login.json").write_text(json.dumps(configuration))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "login.json"))
    server.reply = 200, {"access_token": "granted", "expires_in": 3600}


@pytest.mark.parametrize(
    ("value", "address"),
    [("", SECURE), ("localhost:4443", "http://localhost:4443"), (" http://localhost:1/ ", "http://localhost:1")],
)
def test_a_variable_redirects_a_service(value, address, monkeypatch):
    monkeypatch.setenv("SOME_ENDPOINT", value)
    assert credentials.endpoint("SOME_ENDPOINT", SECURE) == address


def test_no_credentials_are_looked_up_for_plain_http(server, federation):
    assert "authorization" not in credentials.session(server.url).get(f"{server.url}/x").request.headers
    assert server.asked == ["/x"]


def test_one_token_serves_every_session(server, federation):
    assert [credentials.session(SECURE).credentials.token for _ in range(2)] == ["granted", "granted"]
    assert server.asked == ["/token"]


def test_missing_credentials_name_the_login():
    with pytest.raises(Failure, match=r"No Google Cloud credentials .* `gcloud auth application-default login"):
        credentials.credentials(SECURE)


def test_a_missing_credentials_file_is_named(monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "/no/such/key.json")
    with pytest.raises(Failure, match=r"/no/such/key\.json was not found"):
        credentials.credentials(SECURE)


def test_refused_credentials_name_the_cause_and_the_login(server, federation):
    server.reply = 400, {"error": "invalid_grant", "error_description": "The token has expired"}
    with pytest.raises(Failure, match=r"The token has expired.* `gcloud auth application-default login"):
        credentials.credentials(SECURE)


def test_a_proxy_is_used_unless_the_host_is_exempt(server, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url)
    credentials.session("http://127.0.0.1:9").get("http://127.0.0.1:9/x")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    credentials.session(server.url).get(f"{server.url}/y")
    assert server.asked == ["http://127.0.0.1:9/x", "/y"]


def test_the_https_proxy_and_ca_bundle_are_taken_over(federation, tmp_path, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:3128")
    bundle = str(TokenService(tmp_path).certificate)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", bundle)
    session = credentials.session(SECURE)
    pool = session.get_adapter(f"{SECURE}/").get_connection_with_tls_context(None, True)
    assert pool.proxy.url == "http://127.0.0.1:3128"
    assert pool.conn_kw["ssl_context"].cert_store_stats()["x509"] == 1


@pytest.mark.parametrize(
    ("problem", "transient"),
    [
        (exceptions.TooManyRequests(""), True),
        (exceptions.BadGateway(""), True),
        (exceptions.from_http_status(408, ""), True),
        (requests.ReadTimeout(), True),
        (ConnectionResetError(), True),
        (TransportError("no route"), True),
        (exceptions.PreconditionFailed(""), False),
        (exceptions.MethodNotImplemented(""), False),
        (RefreshError("invalid_grant"), False),
        (requests.exceptions.SSLError("[SSL: CERTIFICATE_VERIFY_FAILED]"), False),
        (ValueError(), False),
    ],
)
def test_which_failures_may_pass(problem, transient):
    assert retrying.is_transient(problem) is transient


def test_a_refusing_response_is_repeated_and_then_returned(server):
    server.reply = 503, {}
    assert retrying.retry(lambda: requests.get(server.url), timeout=0).status_code == 503
    statuses = iter([429, 503, 404, 200])

    def call():
        server.reply = next(statuses), {}
        return requests.get(server.url)

    assert retrying.retry(call).status_code == 404
