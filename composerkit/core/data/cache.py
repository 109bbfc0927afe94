"""Results that are kept between runs. One that is missing, damaged or cannot be written only costs time."""

import hashlib
import os
import pickle
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from composerkit.core.data.files import PRIVATE, write_atomically

FORMAT = 1
MOST_BYTES = 100_000_000  # the least recently used go first


def cache_folder() -> Path:
    if chosen := os.environ.get("COMPOSERKIT_CACHE_DIR"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "composerkit"


def recall(key: str) -> Any:
    """None if nothing is kept. Unpickling trusts the folder, which also holds the Python that runs Airflow."""
    path = _path(key)
    try:
        checksum, _, data = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)
    return pickle.loads(data) if checksum == _checksum(path, data) else None


def keep(key: str, value: object) -> None:
    """Of two runs at once, the later one's stays."""
    path, data = _path(key), pickle.dumps(value)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _checksum(path, data) + b"\n" + data, mode=PRIVATE)
        room = MOST_BYTES
        for _, size, each in sorted((f.stat().st_mtime, f.stat().st_size, f) for f in path.parent.iterdir())[::-1]:
            room -= size
            if room < 0:
                each.unlink()


def _path(key: str) -> Path:
    return cache_folder() / "results" / f"v{FORMAT}-{hashlib.sha256(f'{_own_code()} {key}'.encode()).hexdigest()}"


def _checksum(path: Path, data: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + data).hexdigest().encode()


@cache
def _own_code() -> str:
    """The version would miss an install from a branch."""
    digest = hashlib.sha256(sys.version.encode())
    for path in sorted(map(str, Path(__file__).parents[2].rglob("*.py"))):
        digest.update(Path(path).read_bytes())
    return digest.hexdigest()
