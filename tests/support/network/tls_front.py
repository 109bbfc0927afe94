"""Google's front door on loopback: a token service, and https with a check of bearer tokens before any local server.

    with TokenService(folder) as tokens, tokens.front(gcs_server.port) as front:
        environ = tokens.login("federation") | {"STORAGE_EMULATOR_HOST": front.endpoint}
        tokens.withdraw()

Both are a `Wan`, so `tokens.rule` and `front.rule` inject failures. The replies are those that Google documents for
OAuth 2.0's token endpoint, the Security Token Service and `generateAccessToken`.
"""

import json
import re
import ssl
from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import ip_address
from urllib.parse import parse_qsl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from google.auth import jwt

from composerkit.core.waiting import SYSTEM_CLOCK
from tests.support.network.wan import Wan, json_reply

LOGINS = ("key", "federation", "impersonation")
ACCOUNT = "deployer@acme.iam.gserviceaccount.com"
ID_TOKEN = "the-jobs-id-token"
SOURCE_TOKEN = "federated"  # it is good only for impersonating the account
PEM = serialization.Encoding.PEM
UNAUTHENTICATED = json_reply(
    401,
    {
        "error": {
            "code": 401,
            "message": "Invalid Credentials",
            "status": "UNAUTHENTICATED",
            "errors": [{"message": "Invalid Credentials", "domain": "global", "reason": "authError"}],
        }
    },
)


class TokenService(Wan):
    """`lifetime` is that of the tokens to come, in seconds. `issued` has those that were given to a client."""

    def __init__(self, folder, *, lifetime=3600, clock=SYSTEM_CLOCK, **options):
        super().__init__(None, **options)
        self.folder, self.lifetime, self.clock = folder, lifetime, clock
        self.issued, self.revoked = [], False
        self._ends = {}
        self.certificate = folder / "front.pem"
        self.certificate.write_bytes(_certificate())
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.certificate)

    def front(self, upstream, **options):
        return Front(self, upstream, **options)

    def login(self, kind):
        """The environment variables of a process that logs in this way and trusts the fronts."""
        if kind == "key":
            info = {"type": "service_account", "project_id": "acme", "client_email": ACCOUNT}
            info |= {"private_key": _private(_account_key()).decode(), "token_uri": f"{self.endpoint}/token"}
        else:
            (self.folder / "id-token").write_text(ID_TOKEN)
            info = {
                "type": "external_account",
                "audience": "gitlab",  # with a project's number in it, google-auth would ask Google for the project
                "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
                "token_url": f"{self.endpoint}/v1/token",
                "credential_source": {"file": str(self.folder / "id-token")},
            }
        if kind == "impersonation":
            account = f"{self.endpoint}/v1/projects/-/serviceAccounts/{ACCOUNT}"
            info["service_account_impersonation_url"] = f"{account}:generateAccessToken"
        file = self.folder / f"{kind}.json"
        file.write_text(json.dumps(info))
        return {"GOOGLE_APPLICATION_CREDENTIALS": str(file), "REQUESTS_CA_BUNDLE": str(self.certificate)}

    def withdraw(self):
        """Every token given so far stops working, and its holder is not told. `revoked` also refuses new ones."""
        self._ends = {}

    def accepts(self, request):
        return self.clock.steady() < self._ends.get(_bearer(request), float("-inf"))

    def _fate(self, request):
        if fault := super()._fate(request):
            return fault
        if request.path.endswith(":generateAccessToken"):
            if self.revoked or _bearer(request) != SOURCE_TOKEN:
                return UNAUTHENTICATED
            end = datetime.now(UTC) + timedelta(seconds=self.lifetime)
            return json_reply(200, {"accessToken": self._issue(), "expireTime": f"{end:%Y-%m-%dT%H:%M:%SZ}"})
        form = dict(parse_qsl(request.body.decode()))
        if self.revoked or not _proves_identity(request.path, form):
            return json_reply(400, {"error": "invalid_grant", "error_description": "The grant has been revoked."})
        reply = {"token_type": "Bearer", "expires_in": self.lifetime}
        if request.path == "/v1/token":
            reply["issued_token_type"] = "urn:ietf:params:oauth:token-type:access_token"
        token = SOURCE_TOKEN if form.get("scope", "").endswith("/iam") else self._issue()
        return json_reply(200, reply | {"access_token": token})

    def _issue(self):
        self.issued.append(token := f"token-{len(self.issued) + 1}")
        self._ends[token] = self.clock.steady() + self.lifetime
        return token


class Front(Wan):
    """Passes a request on only with a live token. `refused` counts the others."""

    def __init__(self, tokens, upstream, **options):
        super().__init__(upstream, **options)
        self.tokens, self.tls, self.refused = tokens, tokens.tls, 0

    def _fate(self, request):
        if request.method == "HEAD":
            return b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n"
        if fault := super()._fate(request):
            return fault
        if self.tokens.accepts(request):
            return None
        self.refused += 1
        return UNAUTHENTICATED


def _bearer(request):
    found = re.search(rb"(?i)\r\nauthorization: Bearer (\S+)", request.head)
    return found[1].decode() if found else None


def _proves_identity(path, form):
    if path == "/v1/token":
        exchange = "urn:ietf:params:oauth:grant-type:token-exchange"
        return (form.get("grant_type"), form.get("subject_token")) == (exchange, ID_TOKEN)
    public = _account_key().public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    signed_by = jwt.decode(form["assertion"], certs=public, clock_skew_in_seconds=60)["iss"]
    return (form.get("grant_type"), signed_by) == ("urn:ietf:params:oauth:grant-type:jwt-bearer", ACCOUNT)


@cache
def _account_key():
    return rsa.generate_private_key(65537, 2048)


@cache
def _certificate():
    """Self-signed for 127.0.0.1, followed by its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    return signed.public_bytes(PEM) + _private(key)


def _private(key):
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
