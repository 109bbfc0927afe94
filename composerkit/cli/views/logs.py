"""Log entries as text or JSON, printed as they come."""

import re
import sys
from collections.abc import Iterable, Iterator
from functools import partial

import msgspec

from composerkit.airflow.tracebacks import as_text
from composerkit.cli.style import has_color, painted, printable, state
from composerkit.core.wording import without_colours
from composerkit.logs.paths import AUDIT_LOG
from composerkit.logs.query import LogEntry, Query

_RAW_IN_JSON = re.compile(r"[\x7f-\x9f]")  # control characters that JSON lets pass


def show_entries(batches: Iterable[Iterator[LogEntry]], query: Query, as_json: bool, follow: bool) -> int:
    """JSON is one array, or an object on each line when following. Gives the number of entries."""
    colored, write = has_color(sys.stdout), sys.stdout.write
    render = _json if as_json else partial(_text, query.labels, colored)
    array, count = as_json and not follow, 0
    try:
        for batch in batches:
            for entry in batch:
                write((",\n" if count else "[\n") + render(entry) if array else render(entry) + "\n")
                count += 1
            sys.stdout.flush()
    finally:
        if array and count:
            write("\n]\n")
    if array and not count:
        write("[]\n")
    return count


def _json(entry: LogEntry) -> str:
    line = msgspec.json.encode(entry).decode()
    return line if line.isascii() and "\x7f" not in line else _RAW_IN_JSON.sub(lambda c: f"\\u{ord(c[0]):04x}", line)


def _text(asked: dict[str, str], colored: bool, entry: LogEntry) -> str:
    """Further lines are indented, so that none can pass for an entry."""
    text = entry.text.rstrip("\n")
    # An audit entry's message is its summary, and a payload without a message is the text already.
    if entry.payload and entry.payload.get("message") and entry.log != AUDIT_LOG:
        text += "".join(f" {name}={as_text(value)}" for name, value in entry.payload.items() if name != "message")
    time = entry.timestamp.isoformat(timespec="milliseconds")[:23]
    line = f"{time}Z {entry.severity:<8} {_source(entry, asked)}  {text}"
    if not line.isprintable():
        line = printable(without_colours(line)).replace("\n", "\n    ")
    return painted(line, state(entry.severity).color) if colored else line


def _source(entry: LogEntry, asked: dict[str, str]) -> str:
    labels = entry.labels
    if "task-id" not in labels:
        return entry.log
    index, attempt = labels.get("map-index", "-1"), labels.get("try-number", "1")
    source = f"{labels.get('workflow', '')}.{labels['task-id']}{'' if index == '-1' else f'[{index}]'}"
    if "run-id" not in asked:
        source += f" {labels.get('run-id') or labels.get('execution-date', '')}"
    return source if attempt == "1" else f"{source} try {attempt}"
