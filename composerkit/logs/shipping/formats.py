"""The lines that begin an entry, in the formats that Airflow and its servers write."""

import json
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec

from composerkit.airflow.tracebacks import as_text, take_traceback

TextHeading = tuple[datetime, str, dict[str, str], bytes]  # time, severity, labels and text

SEVERITY_OF = {
    **{name: name for name in ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")},
    "WARN": "WARNING",
    "EXCEPTION": "ERROR",
    "FATAL": "CRITICAL",
}
LONGEST_LABEL = 200

_TIME = rb"([12]\d{3}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d)?)"
_LEVEL = rb"((?i:%s))" % "|".join(SEVERITY_OF).encode()
AIRFLOW_2 = re.compile(rb"(?s)\[([12][^\]]{18,40})\] \{([^}]{1,%d}\} [A-Z]+) -(?: |$)(.*)" % LONGEST_LABEL)
# Airflow 3's console, Celery and gunicorn; then any `log_format` that starts with the time.
_SERVER = re.compile(rb"\[?%s\]?:? (?:\[\d+\] )?\[?%s(?:/[\w-]+)? *\] " % (_TIME, _LEVEL))
_TIME_FIRST = re.compile(rb"\[?%s\]? ?(?=(?:.{0,120}?\b%s\b)?)" % (_TIME, _LEVEL))
_ACCESS = re.compile(rb"\S+ \S+ \S+ \[(\d\d/\w{3}/[12]\d{3}:\d\d:\d\d:\d\d [+-]\d{4})\] ")
_COLOUR = re.compile(rb"\x1b\[[\d;]*m")
_UNDECODED = re.compile("[\udc80-\udcff]")
_IN_LABELS = ("dag_id", "task_id", "run_id", "try_number", "map_index", "ti_id")
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


@lru_cache(maxsize=4096)
def airflow_2_source(found: bytes) -> tuple[str, dict[str, str]]:
    """The severity and the labels for `file.py:7} INFO`, the second group of AIRFLOW_2."""
    process, level = found.decode(errors="backslashreplace").split("} ")
    return SEVERITY_OF.get(level, "DEFAULT"), {"process": process}


def other_text(line: bytes) -> TextHeading | None:
    line = _COLOUR.sub(b"", line)
    try:
        if found := _SERVER.match(line) or _TIME_FIRST.match(line):
            time = datetime.fromisoformat(found[1].decode().replace(" +", "+").replace(" -", "-")).astimezone(UTC)
            return time, SEVERITY_OF.get((found[2] or b"").decode().upper(), "DEFAULT"), {}, line[found.end() :]
        if found := _ACCESS.match(line):
            return datetime.strptime(found[1].decode(), "%d/%b/%Y:%H:%M:%S %z"), "INFO", {}, line
    except ValueError:
        pass  # it only looked like a time
    return None


def airflow_3(line: bytes, of_task: bool) -> tuple[datetime, str, dict[str, str], str] | None:
    """A JSON line. Fields that have no place of their own follow the text as `name=value`."""
    try:
        try:
            fields = _decode_object(line)
        except ValueError:  # stray bytes, half a surrogate pair or NaN
            fields = json.loads(_UNDECODED.sub(_escape, line.decode(errors="surrogateescape")))
            fields = json.loads(json.dumps(fields, ensure_ascii=False).encode(errors="replace"))
        time = datetime.fromisoformat(fields.pop("timestamp"))
        severity = SEVERITY_OF.get(fields.pop("level").upper(), "DEFAULT")
        text = as_text(fields.pop("event", ""))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return None
    if not 1000 <= time.year < 3000:  # as in the other formats
        return None
    labels = {}
    if "logger" in fields:
        labels["logger"] = str(fields.pop("logger"))[:LONGEST_LABEL]
    if "filename" in fields and "lineno" in fields:
        labels["process"] = f"{fields.pop('filename')}:{fields.pop('lineno')}"[:LONGEST_LABEL]
    if fields:
        raised = take_traceback(fields)
        for name, value in fields.items():
            if not (of_task and name in _IN_LABELS):
                text += f" {name}={as_text(value)}"
        text += raised
    return time if time.tzinfo else time.replace(tzinfo=UTC), severity, labels, text


def _escape(found: re.Match[str]) -> str:
    return f"\\\\x{ord(found[0]) - 0xDC00:02x}"
