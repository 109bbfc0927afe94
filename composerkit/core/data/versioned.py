"""Stored documents. Each format has a version number of its own, and a newer one is refused."""

from typing import TypeVar

import msgspec

from composerkit.core.errors import Failure

Document = TypeVar("Document")


class _Header(msgspec.Struct):
    format: int


def decode(data: bytes, kind: type[Document], where: object, newest: int) -> Document:
    """Reads JSON up to format `newest`. Raises ValueError for damage, since the caller knows the way out."""
    try:
        require_known(where, msgspec.json.decode(data, type=_Header).format, newest)
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as problem:
        raise ValueError(str(problem)) from problem


def require_known(where: object, version: int, newest: int, failure: type[Failure] = Failure) -> None:
    if version > newest:
        raise failure(f"{where} was written by a newer composerkit, in format {version}. Upgrade this one.")
