"""What a bucket's address names."""

import re
from pathlib import Path


def folder_of(address: str) -> Path | None:
    """For a path or a `file://` URL."""
    path = address.removeprefix("file://")
    return None if "://" in path else Path(path)


def takes_releases(address: str) -> bool:
    """Their lock needs a write that fails if the name is taken, which other kinds of bucket do not promise."""
    return address.startswith("gs://") or folder_of(address) is not None


def gcs_name(address: str) -> str | None:
    """None unless it is `gs://` and a bucket's name alone."""
    found = re.fullmatch(r"gs://([a-z0-9][a-z0-9._-]{1,220}[a-z0-9])/*", address)
    return found[1] if found else None
