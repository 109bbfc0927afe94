"""google-auth's session, less the work of `requests` that Google's storage client has no use for.

The client passes finished addresses and headers. Parsing them again, and looking for cookies, defaults and redirects,
takes over a fifth of the CPU time of a first sync, as `benchmarks/transport.py` shows.
"""

from typing import Any

import msgspec
import requests
from google.auth.transport.requests import AuthorizedSession
from requests.utils import check_header_validity

from composerkit.core.http import credentials
from composerkit.core.http.pools import EndpointPool


class StorageSession(AuthorizedSession):
    """Signing a request, and sending it again after a 401, stay with google-auth."""

    def __init__(self, pool: EndpointPool) -> None:
        super().__init__(  # type: ignore[no-untyped-call]
            credentials.credentials(pool.endpoint), max_refresh_attempts=credentials.renewals(pool.endpoint)
        )
        self._pool = pool

    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        if token := request.headers.get("authorization"):
            check_header_validity(("authorization", token))  # the error of a lower layer would quote it
        prepared = requests.PreparedRequest()
        prepared.method, prepared.url, prepared.headers = request.method, request.url, request.headers
        prepared.body = request.data or None
        return prepared

    def merge_environment_settings(self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any) -> Any:
        return {"stream": stream}  # the pool has the proxy and the CA bundle

    def send(self, request: Any, **options: Any) -> requests.Response:
        raw = self._pool.send(request.method, request.url, options["timeout"], request.headers, request.body)
        request.body = None  # or the client would hold each chunk of an upload until it has sent the next
        response: Any = _Response()
        response.status_code, response.reason, response.headers = raw.status, raw.reason, raw.headers
        response.request, response.raw, response.encoding = request, raw, "utf-8"
        if not options["stream"] or raw.status >= 300:
            _ = response.content  # reading it frees the connection
        return response  # type: ignore[no-any-return]


class _Response(requests.Response):
    def json(self, **options: Any) -> Any:
        """Long listings are read twice as fast."""
        try:
            return msgspec.json.decode(self.content)
        except ValueError:
            return super().json(**options)  # which raises what the client expects
