"""What the shipper remembers: how far each file has been read, and the writes that are not yet accepted.

Both change in one transaction. After a crash the very same bytes are sent again, whatever became of the files.
"""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import zstandard
from msgspec import Struct

from composerkit.core.data.versioned import require_known
from composerkit.core.errors import Failure, Refusal
from composerkit.logs.records import Parcel
from composerkit.logs.shipping.parse import ParserState

FORMAT = 2  # version 1 differs only in that it names no compressed files
_SCHEMA = f"""
BEGIN;
CREATE TABLE logs (path BLOB PRIMARY KEY, seen TEXT, streams BLOB) WITHOUT ROWID;
CREATE TABLE outbox (number INTEGER PRIMARY KEY, name TEXT, entries INTEGER, body BLOB);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Stream(Struct, array_like=True):
    """The content of one file, under whatever name rotation gives it."""

    id: str
    head_size: int  # of the first line
    head: int  # its checksum
    repeat: int  # how many earlier files of this name began with the same line
    release: str | None
    suffix: str | None = ""  # what rotation added to the name, or a slash and a whole new name; None once it is gone
    inode: str = ""
    offset: int = 0
    tail: int = 0  # the checksum of the bytes just before the offset
    context: ParserState = ParserState()
    sealed: str = ""  # how its compressed file looked when read to the end, so that it is not unpacked again


class Log(Struct):
    """A log file with its rotated copies."""

    seen: str  # how the files looked when they were last read to the end
    streams: list[Stream]


class ShipperState:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._compress = zstandard.ZstdCompressor(level=-1).compress

    def seen(self, path: str) -> str | None:
        row = self._database.execute("SELECT seen FROM logs WHERE path = ?", (os.fsencode(path),)).fetchone()
        return row[0] if row else None

    def log(self, path: str) -> Log:
        row = self._database.execute("SELECT seen, streams FROM logs WHERE path = ?", (os.fsencode(path),)).fetchone()
        return Log(row[0], msgspec.json.decode(row[1], type=list[Stream])) if row else Log("", [])

    def paths(self) -> Iterator[str]:
        return (os.fsdecode(path) for (path,) in self._database.execute("SELECT path FROM logs"))

    def save(self, logs: Mapping[str, Log], parcels: list[Parcel]) -> list[tuple[int, Parcel]]:
        rows = [(os.fsencode(path), log.seen, msgspec.json.encode(log.streams)) for path, log in logs.items()]
        with self._database:
            self._database.executemany("REPLACE INTO logs VALUES (?, ?, ?)", rows)
            return [(self._enqueue(parcel), parcel) for parcel in parcels]

    def forget(self, paths: list[str]) -> None:
        with self._database:
            self._database.executemany("DELETE FROM logs WHERE path = ?", [(os.fsencode(path),) for path in paths])

    def unaccepted(self) -> list[tuple[int, Parcel]]:
        rows = self._database.execute("SELECT number, name, entries, body FROM outbox ORDER BY number")
        return [(number, Parcel(name, entries, zstandard.decompress(body))) for number, name, entries, body in rows]

    def accepted(self, number: int) -> None:
        with self._database:
            self._database.execute("DELETE FROM outbox WHERE number = ?", (number,))

    def _enqueue(self, parcel: Parcel) -> int:
        row = parcel.name, parcel.entries, self._compress(parcel.body)
        return self._database.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?)", row).lastrowid or 0


@contextmanager
def open_state(file: Path) -> Iterator[ShipperState]:
    """The database's own lock keeps a second shipper out, and ends with the process."""
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists():
            file.touch(0o600)  # it holds log text for a while
    except OSError as problem:
        raise Failure(f"Positions cannot be saved in {file.parent}: {problem.strerror}. Pass --state.") from problem
    try:
        with closing(sqlite3.connect(file, timeout=2)) as database:
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "PRAGMA secure_delete = OFF; BEGIN EXCLUSIVE; COMMIT;"
            )
            (version,) = database.execute("PRAGMA user_version").fetchone()
            require_known(file, version, FORMAT, Refusal)
            if not version:
                database.executescript(_SCHEMA)
            elif version < FORMAT:
                database.execute(f"PRAGMA user_version = {FORMAT}")
            yield ShipperState(database)
    except sqlite3.Error as problem:
        if problem.sqlite_errorname == "SQLITE_BUSY":
            raise Refusal(f"another shipper is running on this folder: it holds {file}.") from problem
        damaged = problem.sqlite_errorname in ("SQLITE_NOTADB", "SQLITE_CORRUPT")
        advice = " Delete it to ship the folder again from the start." if damaged else ""
        raise Failure(f"The shipper's state {file} cannot be used: {problem}.{advice}") from problem
