"""Gets Google's client and its connections ready in the background, while the caller does other work."""

import os
from concurrent.futures import Future, wait
from threading import Lock
from typing import TYPE_CHECKING

from composerkit.core.http import credentials
from composerkit.core.threads import background

if TYPE_CHECKING:
    from google.cloud.storage import Bucket, Client

    from composerkit.core.http.pools import EndpointPool
    from composerkit.storage.gcs.session import StorageSession

SERVICE = "https://storage.googleapis.com"
TIMEOUT = 10  # seconds of silence; a request that hangs is repeated within a deploy's lease
WARM_UP_WAIT = 0.2  # seconds


class ClientLoader:
    def __init__(self, bucket: str, connections: int) -> None:
        self._name = bucket
        self._endpoint = credentials.endpoint("STORAGE_EMULATOR_HOST", SERVICE)
        self._lock = Lock()
        self._bucket: Bucket | None = None
        self._warming: list[Future[None]] = []
        # In this order, connections open and a token is fetched during the much longer import of the client.
        self._pool = background(self._make_pool, connections)
        self._session_class = background(self._import_session)
        self.client_class = background(self._import_client)
        background(lambda: self.bucket)

    @property
    def bucket(self) -> "Bucket":
        """A failure, such as a missing login, is not kept: a long-running caller gets a new try each time."""
        if self._bucket is None:
            with self._lock:
                self._bucket = self._bucket or self._open()
        return self._bucket

    def warm(self, connections: int) -> None:
        if connections > len(self._warming):
            self._warming = [
                background(lambda: self._pool.result().open_connection(TIMEOUT)) for _ in range(connections)
            ]
            wait([self._pool])  # whatever the caller did beside this import would only delay the connections

    def _make_pool(self, connections: int) -> "EndpointPool":
        from composerkit.core.http.pools import EndpointPool

        return EndpointPool(self._endpoint, connections)

    def _import_session(self) -> "type[StorageSession]":
        self._pool.result()
        import google.auth.compute_engine  # noqa: F401  # or the login and the client would import it at once

        from composerkit.storage.gcs.session import StorageSession

        return StorageSession

    def _import_client(self) -> "type[Client]":
        self._session_class.result()
        from google.cloud.storage import Client

        return Client  # type: ignore[no-any-return]

    def _open(self) -> "Bucket":
        session = self._session_class.result()(self._pool.result())
        # Or newer clients fetch the bucket's own metadata to label traces, which a deployer may have no right to.
        os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
        client = self.client_class.result()(
            project=None,
            credentials=session.credentials,
            client_options={"api_endpoint": self._endpoint},
            _http=session,
        )
        wait(self._warming, WARM_UP_WAIT)  # they are nearly open, and a new one would take longer
        return client.bucket(self._name)
