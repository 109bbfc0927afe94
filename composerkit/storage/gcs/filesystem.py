"""A Cloud Storage bucket through gcsfs, by the proxy, the CA bundle and the token of all other traffic."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from io import BytesIO
from typing import IO, TypeVar

import aiohttp
import requests
from fsspec.asyn import get_loop, sync
from gcsfs.core import GCSFileSystem  # the default class first asks another API, over gRPC, about the bucket
from google.api_core.exceptions import Forbidden, from_http_response
from google.auth.exceptions import GoogleAuthError
from urllib3.exceptions import ProtocolError, SSLError

from composerkit.core import retrying
from composerkit.core.http import credentials
from composerkit.core.http.errors import root_cause
from composerkit.core.http.pools import EndpointPool, tls_context
from composerkit.storage.base import ABSENT, BeforeWrite, Changed, Stored
from composerkit.storage.filesystem import FilesystemStore, Objects
from composerkit.storage.gcs.connection import SERVICE
from composerkit.storage.gcs.errors import Action, bucket_name, explained, refuses_overwrite

T = TypeVar("T")
TIMEOUT = 60  # seconds for a whole request


class GcsfsStore(FilesystemStore):
    """Listing, reading and creating each take one request, and creating needs no right to read."""

    def __init__(self, url: str) -> None:
        bucket_name(url)
        super().__init__(url, _file_system())

    def list(
        self, prefix: str, *, limit: int | None = None, expected: Sequence[str] = (), hashes: bool = True
    ) -> Objects:
        return self._tried("list", "", partial(super().list, prefix, limit=limit, hashes=hashes))

    def folders(self, prefix: str) -> Sequence[str]:
        return self._tried("list", "", partial(super().folders, prefix))

    def read(
        self, name: str, into: IO[bytes], *, span: tuple[int, int] | None = None, generation: str | None = None
    ) -> None:
        if not (span or generation):
            with suppress(FileNotFoundError):  # the long way tells a missing object from a missing bucket
                into.write(self._tried("read", name, lambda: self._fs.cat_file(self._path(name))))
                return
        with explained(self.url, "read", name):
            super().read(name, into, span=span, generation=generation)

    def write(
        self,
        name: str,
        data: IO[bytes],
        size: int,
        *,
        replaces: str = ABSENT,
        hashes: tuple[str, str] | None = None,
        metadata: Mapping[str, str] | None = None,
        guard: BeforeWrite | None = None,
    ) -> Stored:
        write = super().write

        def attempt() -> Stored:
            data.seek(0)
            try:
                return write(name, data, size, replaces=replaces, hashes=hashes, guard=guard)
            except Forbidden as problem:
                # Only a name that is taken is read, to compare. A log shipper may do neither that nor overwrite it.
                if replaces == ABSENT and (problem.response.request.method == "GET" or refuses_overwrite(problem)):
                    raise Changed.at(self.url, name) from problem
                raise

        return self._tried("write", name, attempt)

    def delete(self, name: str, generation: str, *, guard: BeforeWrite | None = None) -> None:
        self._tried("delete", name, partial(super().delete, name, generation, guard=guard))

    def _put(self, name: str, data: IO[bytes], size: int, replaces: str, guard: BeforeWrite) -> Stored | None:
        if replaces != ABSENT:
            return super()._put(name, data, size, replaces, guard)
        guard()
        with suppress(FileExistsError):
            created = self._fs.pipe_file(self._path(name), data.read(), mode="create")
            if isinstance(created, dict):  # not from every gcsfs; without it, the caller looks the object up
                return self._stored(name, created | {"size": size})
        return None

    def _require_bucket(self) -> None:
        """The listing that came before has raised if it is missing."""

    def _tried(self, action: Action, name: str, call: Callable[[], T]) -> T:
        with explained(self.url, action, name):
            return retrying.retry(call)


def _file_system() -> GCSFileSystem:
    os.environ.setdefault("GCSFS_NO_TELEMETRY", "true")  # or it probes the metadata address to describe this machine
    endpoint = credentials.endpoint("STORAGE_EMULATOR_HOST", SERVICE)
    proxy, context = EndpointPool(endpoint).proxy, tls_context()

    async def connector() -> aiohttp.TCPConnector:  # it can only be made inside its event loop
        return aiohttp.TCPConnector(ssl=context)

    return GCSFileSystem(
        token="anon",  # `_exchange` signs
        endpoint_url=endpoint,
        session_kwargs={
            "connector": sync(get_loop(), connector),
            "proxy": proxy,
            "middlewares": [partial(_exchange, endpoint)],
        },
        use_listings_cache=False,
        requests_timeout=TIMEOUT,
        skip_instance_cache=True,
    )


async def _exchange(
    endpoint: str, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Signs a request, and raises a failure as Google's client would.

    gcsfs would resend a refused token, drop the reason for a 403, and retry for half a minute on a clock of its own.
    """
    login = credentials.credentials(endpoint)
    signs = endpoint.startswith("https://") and f"{request.url}".startswith(f"{endpoint.removesuffix(':443')}/")
    for renewals_left in range(credentials.renewals(endpoint), -1, -1):
        try:
            if signs:
                login.before_request(None, request.method, str(request.url), request.headers)
            token = login.token
            reply, body = await _sent(request, send)
            if reply.status != 401 or not (signs and renewals_left):
                break
            if login.token == token:
                login.refresh(None)
        except GoogleAuthError as problem:
            raise credentials.login_failure(problem) from problem
    about_an_object = reply.status == 404 and not request.url.raw_path.rstrip("/").endswith("/o")
    if reply.ok or about_an_object or reply.status in (412, 416):
        return reply
    response = requests.Response()
    response.status_code, response.reason, response.raw = reply.status, reply.reason or "", BytesIO(body)
    response.request = requests.Request(request.method, str(request.url)).prepare()
    raise from_http_response(response)


async def _sent(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> tuple[aiohttp.ClientResponse, bytes]:
    lost: Exception
    try:
        reply = await send(request)
        return reply, await reply.read()
    except aiohttp.ClientHttpProxyError as problem:  # its own text may hold the proxy's password
        lost = ProtocolError(f"the proxy answered {problem.status}")
    except (aiohttp.ClientError, TimeoutError) as problem:
        lost = (SSLError if isinstance(problem, aiohttp.ClientSSLError) else ProtocolError)(root_cause(problem))
    raise lost
