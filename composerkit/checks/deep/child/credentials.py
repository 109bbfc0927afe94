"""Placeholder credentials: a Google client can be built with them, and its first call fails at once.

Only Secret Manager answers, with a placeholder, since files read a secret to hand it to their tasks.
"""

import os
import re
from collections.abc import Callable
from typing import Any, NoReturn

from .reads.events import MODULE_LOADER, listen

SECRET = "placeholder-secret"
_ACCESS = "SecretManagerService/AccessSecretVersion"

_CLOUD_PROGRAM = re.compile(r"(?<![\w.-])(gcloud|gsutil|bq|kubectl|aws|az|curl|wget)(?![\w./-])")

lacked: list[str] = []  # what the code asked of the cloud and went on without, in words


def offer_placeholders() -> None:
    """Google's libraries are slow to import, so each is changed only when something imports it."""
    run = MODULE_LOADER.exec_module

    def exec_module(self: object, module: Any) -> None:
        run(self, module)
        if replacement := _REPLACED.get(getattr(module, "__name__", "")):
            setattr(module, *replacement)

    MODULE_LOADER.exec_module = exec_module
    listen(("subprocess.Popen", "os.system"), _note_programs)


def _note_programs(_: str, arguments: tuple[Any, ...]) -> None:
    """A program that has no credentials only exits with a code, and the file may then fail in any way."""
    if found := _CLOUD_PROGRAM.search(str(arguments[:2])):
        lacked.append(f"what `{found[1]}` fetches")


def _refuse(*_: object, **__: object) -> NoReturn:
    from google.auth.exceptions import DefaultCredentialsError

    raise DefaultCredentialsError("this calls a Google service")


def _default(*_: object, **__: object) -> tuple[Any, str]:
    """Of the class that Composer's machines have. No client retries the error that they raise."""
    from google.auth.compute_engine import Credentials

    members = {"refresh": _refuse, "before_request": _refuse, "universe_domain": "googleapis.com"}
    return type("Placeholder", (Credentials,), members)(), os.environ.get("GOOGLE_CLOUD_PROJECT", "local")


class _Call:
    __call__ = with_call = future = _refuse


class _SecretAccess:
    def __init__(self, parse: Callable[[bytes], Any]) -> None:
        self._parse = parse

    def __call__(self, request: Any, *_: object, **__: object) -> Any:
        lacked.append(f"the real value of {request.name}")
        reply = self._parse(b"")
        reply.name, reply.payload = request.name, {"data": SECRET.encode()}
        return reply

    def with_call(self, request: Any, *_: object, **__: object) -> Any:
        return self(request), None


class _Channel:
    """A real gRPC channel would connect before it asks for a token, and then try again for minutes."""

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def _method(
        self, method: str, request_serializer: Any = None, response_deserializer: Any = None, *_: object, **__: object
    ) -> object:
        return _SecretAccess(response_deserializer) if method.endswith(_ACCESS) else _Call()

    unary_unary = unary_stream = stream_unary = stream_stream = _method

    def close(self) -> None:
        pass


_REPLACED: dict[str, tuple[str, Callable[..., object]]] = {
    "google.auth._default": ("default", _default),  # which `google.auth` then takes from it
    "google.api_core.grpc_helpers": ("create_channel", _Channel),
    "google.api_core.grpc_helpers_async": ("create_channel", _refuse),
}
