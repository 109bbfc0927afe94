"""What the emulator never sees: TLS and proxies."""

import ssl
import threading
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from google.auth.credentials import Credentials

from composerkit.core.errors import Failure
from composerkit.core.http import credentials
from composerkit.storage import open_store
from composerkit.storage.base import StoreError
from composerkit.storage.gcs.filesystem import GcsfsStore
from composerkit.testing import GcsBucket, run_emulator
from tests.support.network.tls_front import TokenService


class Login(Credentials):
    def refresh(self, request):
        self.token = "token"


class EmptyBucket(BaseHTTPRequestHandler):
    """Asked for a tunnel, it plays both the proxy and the service behind it."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.asked.append((self.command, self.path, self.headers, self.client_address))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n")
        if self.command == "GET":
            self.wfile.write(b"{}")
        if self.command == "CONNECT":
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
            self.setup()
            self.close_connection = False

    do_HEAD = do_CONNECT = do_GET


@pytest.fixture
def certificate(tmp_path):
    return TokenService(tmp_path).certificate


@pytest.fixture(autouse=True)
def login(monkeypatch, certificate):
    for name in ("no_proxy", "http_proxy", "https_proxy", "all_proxy", "curl_ca_bundle"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    monkeypatch.setattr(credentials, "_default_credentials", lambda made=Login(): made)  # noqa: B008
    return credentials._default_credentials()


@contextmanager
def serving(certificate, *, tls):
    with ThreadingHTTPServer(("127.0.0.1", 0), EmptyBucket) as server:
        server.asked, server.tls = [], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(certificate)
        server.socket.listen(64)
        if tls:
            server.socket = server.tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def service(certificate, monkeypatch):
    with serving(certificate, tls=True) as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"https://127.0.0.1:{server.server_port}")
        yield server


def test_a_missing_login_is_looked_for_again(service, login, monkeypatch):
    def missing():
        raise Failure("No credentials")

    monkeypatch.setattr(credentials, "_default_credentials", missing)
    store = open_store("gs://bucket")
    with pytest.raises(Failure, match="No credentials"):
        store.list("")
    monkeypatch.setattr(credentials, "_default_credentials", lambda: login)
    assert store.list("") == []


def test_a_warm_connection_is_opened_without_credentials_and_then_used(service):
    store = open_store("gs://bucket")
    store.warm(1)
    store.warm(1)
    [warming] = store._client._warming
    warming.result()
    store.list("")
    (method, path, headers, connection), listing = service.asked
    assert (method, path, headers["Authorization"], connection) == ("HEAD", "/", None, listing[3])


def test_a_certificate_that_is_not_trusted_is_refused(service, monkeypatch):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    with pytest.raises(StoreError, match=r"CERTIFICATE_VERIFY_FAILED.*REQUESTS_CA_BUNDLE"):
        open_store("gs://bucket").list("")
    assert service.asked == []


def test_a_certificate_for_another_host_is_refused(service, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"https://localhost:{service.server_port}")
    with pytest.raises(StoreError, match="mismatch"):
        open_store("gs://bucket").list("")


def test_a_missing_ca_bundle_is_named(service, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "/no/such.pem")
    with pytest.raises(Failure, match=r"CA bundle /no/such\.pem"):
        open_store("gs://bucket").list("")


def test_https_is_tunnelled_through_the_proxy(certificate, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", "https://127.0.0.1:9")
    with serving(certificate, tls=False) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"me:word@127.0.0.1:{proxy.server_port}")
        assert open_store("gs://bucket").list("") == []
    tunnel, listing = proxy.asked
    assert tunnel[:2] == ("CONNECT", "127.0.0.1:9")
    assert tunnel[2]["Proxy-Authorization"] == f"Basic {b64encode(b'me:word').decode()}"
    assert listing[1].startswith("/storage/v1/b/bucket/o?")
    assert (tunnel[2]["Authorization"], listing[2]["Proxy-Authorization"]) == (None, None)


def test_plain_http_is_forwarded_by_the_proxy_and_never_signed(certificate, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", "127.0.0.1:9")
    with serving(certificate, tls=False) as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy.server_port}")
        assert open_store("gs://bucket").list("") == []
    [(_, path, headers, _)] = proxy.asked
    assert path.startswith("http://127.0.0.1:9/storage/v1/")
    assert (headers["Host"], headers["Authorization"]) == ("127.0.0.1:9", None)


def test_a_malformed_proxy_is_reported_without_its_password(service, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://me:s3cret@127.0.0.1:port")
    with pytest.raises(Failure, match="HTTPS_PROXY") as raised:
        open_store("gs://bucket").list("")
    assert "s3cret" not in str(raised.value)


def test_an_exempt_host_is_reached_directly(service, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert open_store("gs://bucket").list("") == []


def test_a_resumable_upload_stays_with_the_endpoint(monkeypatch):
    data = bytes(9 << 20)
    with run_emulator(way="process", public_port=9) as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.endpoint)
        assert open_store(GcsBucket(server.endpoint).url).write_bytes("big", data).size == len(data)


def test_an_emulator_may_give_its_times_in_any_zone(monkeypatch):
    monkeypatch.setenv("TZ", "Europe/Paris")
    with run_emulator(way="process") as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.endpoint)
        store = open_store(GcsBucket(server.endpoint).url)
        assert store.write_bytes("a", b"one").generation == store.list("")[0].generation


def test_gcsfs_takes_the_same_proxy_bundle_and_token(certificate, monkeypatch):
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", "https://127.0.0.1:9")
    with serving(certificate, tls=False) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"me:word@127.0.0.1:{proxy.server_port}")
        assert GcsfsStore("gs://bucket").read_bytes("a") == b"{}"
    tunnel, download = proxy.asked
    assert tunnel[:2] == ("CONNECT", "127.0.0.1:9")
    assert tunnel[2]["Proxy-Authorization"] == f"Basic {b64encode(b'me:word').decode()}"
    assert (tunnel[2]["Authorization"], download[2]["Authorization"]) == (None, "Bearer token")


def test_gcsfs_keeps_to_exemptions_and_trusts_no_other_certificate(service, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert GcsfsStore("gs://bucket").list("") == []
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    with pytest.raises(StoreError, match=r"CERTIFICATE_VERIFY_FAILED.*REQUESTS_CA_BUNDLE"):
        GcsfsStore("gs://bucket").list("")


def test_a_token_that_no_header_can_carry_is_not_shown(service, login, monkeypatch):
    monkeypatch.setattr(login, "refresh", lambda request: setattr(login, "token", "s3cret\nmore"))
    with pytest.raises(StoreError, match="the token holds characters") as raised:
        open_store("gs://bucket").list("")
    assert "s3cret" not in str(raised.value)
