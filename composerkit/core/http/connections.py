"""Adapters that give `requests` the shared TLS context and an endpoint's connections."""

from typing import Any

from requests.adapters import HTTPAdapter

from composerkit.core.http.pools import EndpointPool, tls_context


class SharedTlsAdapter(HTTPAdapter):
    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, options = super().build_connection_pool_key_attributes(request, verify, cert)
        if cert or host["scheme"] != "https":  # a client certificate would be loaded into the shared context
            return host, options
        return host, {"ssl_context": tls_context()}

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        if cert:  # otherwise the context verifies
            super().cert_verify(conn, url, verify, cert)  # type: ignore[no-untyped-call]

    def proxy_manager_for(self, proxy: str, **proxy_kwargs: Any) -> Any:
        if proxy.startswith("https://"):
            proxy_kwargs["proxy_ssl_context"] = tls_context()
        return super().proxy_manager_for(proxy, **proxy_kwargs)


class EndpointAdapter(SharedTlsAdapter):
    def __init__(self, pool: EndpointPool) -> None:
        super().__init__()
        self._pool = pool

    def get_connection_with_tls_context(self, request: Any, verify: Any, proxies: Any = None, cert: Any = None) -> Any:
        return self._pool.connections
