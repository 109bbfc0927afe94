"""A JSON record that a long command keeps in the bucket. Each write names the generation that was read."""

from typing import TypeVar

import msgspec

from composerkit.core.data import versioned
from composerkit.releases.formats.codec import Damaged
from composerkit.storage.base import ABSENT, NotFound, Store

Record = TypeVar("Record")


def read_record(store: Store, name: str, kind: type[Record], newest: int, advice: str) -> tuple[Record | None, str]:
    """With its generation. `advice` says what to do by hand before a damaged one is deleted."""
    if (stored := store.find(name)) is None:
        return None, ABSENT
    url = f"{store.url}/{name}"
    try:
        return versioned.decode(store.read_bytes(name), kind, url, newest), stored.generation
    except NotFound:
        return None, ABSENT
    except ValueError as problem:
        raise Damaged(f"{url} is damaged ({problem}). {advice}, and delete that one object.") from problem


def write_record(store: Store, name: str, record: msgspec.Struct, generation: str = ABSENT) -> str:
    data = msgspec.json.format(msgspec.json.encode(record))
    return store.write_bytes(name, data, replaces=generation).generation
