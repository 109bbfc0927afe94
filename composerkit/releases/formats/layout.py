"""Where things are in a bucket."""

import re

from composerkit.core.data.names import IMPORT_ROOTS, REQUIREMENTS
from composerkit.storage.base import STATE

JOURNAL = f"{STATE}journal/"
OWNERS = f"{STATE}owners/"
PLAIN_PACK = ".plain.pack"
DATA = "data/"
LIVE = (*IMPORT_ROOTS, REQUIREMENTS)

_LAST_NUMBER = 10**12 - 1
_ENTRY = re.compile(rf"{re.escape(JOURNAL)}([0-9]{{12}})\.json")
_KEPT = re.compile(rf"{re.escape(OWNERS)}[^/]+/([0-9]+)-[0-9a-f]+\.(manifest|[0-9]+(?:\.plain)?\.pack)")


def entry_name(number: int) -> str:
    """Names count down, so that a listing starts with the newest."""
    return f"{JOURNAL}{_LAST_NUMBER - number:012}.json"


def entry_number(name: str) -> int | None:
    found = _ENTRY.fullmatch(name)
    return _LAST_NUMBER - int(found[1]) if found else None


def owner_prefix(owner: str) -> str:
    return f"{OWNERS}{owner}/"


def stem(owner: str, entry: int, token: str) -> str:
    """The start of the names of the manifest and packs that a journal entry brings. No name is used twice."""
    return f"{owner_prefix(owner)}{entry}-{token}"


def entry_that_brought(name: str) -> int | None:
    found = _KEPT.fullmatch(name)
    return int(found[1]) if found else None


def requirements_name(owner: str) -> str:
    return f"{REQUIREMENTS}{owner}.txt"
