"""Connections to Google, by the proxy and the CA bundle that the environment names, which are read once.

Only a proxy needs `requests` here, so connections can open before that is imported.
"""

import os
import ssl
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.request import getproxies

import urllib3

from composerkit.core.errors import Failure


class EndpointPool:
    """Connections to one endpoint. Whatever host a URL names, only the endpoint is contacted."""

    def __init__(self, endpoint: str, size: int = 10) -> None:
        self.endpoint, self.proxy = endpoint, proxy_for(endpoint)
        try:
            self.connections = self._manager(size).connection_from_url(endpoint)
        except ValueError:  # its text may hold the proxy's password
            raise Failure(f"{endpoint} is not a valid address, or HTTPS_PROXY or HTTP_PROXY is not.") from None
        # Plain HTTP is not tunnelled, so a proxy has to be told the whole address.
        forwarded = self.connections.proxy and endpoint.startswith("http://")
        self._origin = "/".join(endpoint.split("/")[:3]) if forwarded else ""

    def send(
        self, method: str, url: str, timeout: float, headers: Any = None, body: Any = None
    ) -> urllib3.BaseHTTPResponse:
        """The connection is free again once the answer has been read."""
        return self.connections.urlopen(
            method,
            f"{self._origin}/{url.split('/', 3)[3]}",
            body,
            headers,
            retries=False,
            redirect=False,
            assert_same_host=False,
            timeout=timeout,
            preload_content=False,
            decode_content=False,
        )

    def open_connection(self, timeout: float) -> None:
        """Leaves one in the pool. It asks for nothing and carries no credentials, and any answer will do."""
        with suppress(urllib3.exceptions.HTTPError):
            self.send("HEAD", f"{self.endpoint}/", timeout).drain_conn()

    def _manager(self, size: int) -> urllib3.PoolManager:
        options: dict[str, Any] = {"ssl_context": tls_context()} if self.endpoint.startswith("https://") else {}
        if not self.proxy:
            return urllib3.PoolManager(maxsize=size, **options)
        from requests.adapters import HTTPAdapter

        if self.proxy.startswith("https://"):
            options["proxy_ssl_context"] = tls_context()
        manager: urllib3.PoolManager = HTTPAdapter(pool_maxsize=size).proxy_manager_for(self.proxy, **options)
        return manager


def proxy_for(url: str) -> str | None:
    if not getproxies():
        return None
    from requests.utils import get_environ_proxies, select_proxy

    if not (proxy := select_proxy(url, get_environ_proxies(url))):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def tls_context() -> ssl.SSLContext:
    """One for all connections, where `requests` would parse the CA bundle anew for each."""
    return _trusting(os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE"))


@cache
def _trusting(bundle: str | None) -> ssl.SSLContext:
    import certifi

    bundle = bundle or certifi.where()
    context = urllib3.util.create_urllib3_context()
    try:
        if os.path.isdir(bundle):
            context.load_verify_locations(capath=bundle)
        else:
            context.load_verify_locations(cafile=bundle)
    except OSError as problem:
        raise Failure(f"The CA bundle {bundle} cannot be read ({problem}). Check REQUESTS_CA_BUNDLE.") from problem
    return context
