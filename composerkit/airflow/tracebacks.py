"""Finds, in a task's log or an import error, the exception and the user's own line that led to it."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from composerkit.core.data.names import IMPORT_FOLDERS, name_in_bucket
from composerkit.core.wording import without_colours

_FRAME = re.compile(r'^  File "(.+)", line (\d+)(?:, in (.+))?$(?:\n    (.*))?', re.MULTILINE)
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception|Timeout)\w*:")
_TASK_FAILED = "Task failed with exception"  # Airflow 2 and 3 both head the fatal exception with it
_MESSAGE_LINES = 5
_LONGEST_LINE = 500


class Frame(Struct, frozen=True):
    file: str
    line: int
    function: str | None
    source: str | None  # Airflow 3 does not log it

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f" in {self.function}" if self.function else "")

    @property
    def with_source(self) -> str:
        return f"{self}: `{self.source}`" if self.source else str(self)


class Cause(Struct, frozen=True):
    error: str
    frame: Frame | None = None  # the innermost one in the user's files

    def lines(self) -> list[str]:
        place = [str(self.frame)] if self.frame else []
        source = [f"  {self.frame.source}"] if self.frame and self.frame.source else []
        return [*place, *source, *self.error.splitlines()]


def cause_among(entries: Sequence[tuple[str, str]], names: Collection[str] = ()) -> Cause | None:
    """For a log's entries, each a severity and a text. Some may be of handled exceptions, or a callback's."""
    fatal = [at for at, (_, text) in enumerate(entries) if _TASK_FAILED in text.partition("\n")[0]]
    if fatal:  # under a heading of an unknown form, the traceback is an entry of its own
        texts = [text for _, text in entries[fatal[-1] : fatal[-1] + 2]]
        return _cause_in(next(filter(_FRAME.search, texts), texts[0]), names)
    errors = [text for severity, text in entries if severity in ("ERROR", "CRITICAL")]
    chosen = errors or [text for severity, text in entries if severity == "DEFAULT" and _FRAME.search(text)]
    return _cause_in(chosen[-1], names) if chosen else None


def _cause_in(entry: str, names: Collection[str]) -> Cause:
    """A frame's file is an object name. `names` settle which, where a path has several folders called `dags`."""
    frames = list(_FRAME.finditer(entry))
    rest = entry[frames[-1].end() :] if frames else entry
    message = re.sub(r"\A(?:\n .*)*", "", rest).strip().partition("\n\n")[0]
    error = "\n".join(line[:_LONGEST_LINE] for line in message.splitlines()[:_MESSAGE_LINES])
    for found in reversed(frames):
        if name := _own_name(found[1], names):
            return Cause(error, Frame(name, int(found[2]), found[3], (found[4] or "").strip() or None))
    return Cause(error)


def import_cause(text: str, names: Collection[str] = ()) -> Cause:
    """Airflow gives no traceback for what it finds once the file has run, such as a cycle."""
    if _FRAME.search(text := without_colours(text).replace("\r\n", "\n")):
        return _cause_in(text, names)
    lines = text.strip().splitlines() or [""]
    return Cause(next(filter(_EXCEPTION.match, reversed(lines)), lines[-1]))


def _own_name(path: str, names: Collection[str]) -> str | None:
    if "/site-packages/" in path or "/dist-packages/" in path:
        return None
    return name_in_bucket(path, IMPORT_FOLDERS, names)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def take_traceback(fields: dict[str, Any]) -> str:
    """Takes the exceptions out of one of Airflow 3's JSON entries, and gives the lines to add to its text."""
    exceptions = fields.pop("error_detail", None) or fields.pop("exception", None)
    return f"\n{traceback_text(exceptions)}" if exceptions else ""


def traceback_text(exceptions: Any) -> str:
    """For Airflow 3's JSON. It lists an exception before its causes; Python prints it after them."""
    try:
        lines = []
        for raised in reversed(exceptions):
            lines.append("Traceback (most recent call last):")
            lines += [f'  File "{at["filename"]}", line {at["lineno"]}, in {at["name"]}' for at in raised["frames"]]
            if raised.get("syntax_error"):
                lines.append(f"  {as_text(raised['syntax_error'])}")
            lines += [f"{raised['exc_type']}: {raised['exc_value']}", *raised.get("exc_notes", ())]
            if raised.get("exceptions"):
                lines.append(traceback_text(raised["exceptions"]))
        return "\n".join(lines)
    except (KeyError, TypeError):
        return as_text(exceptions)
