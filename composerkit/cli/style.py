"""How text looks where it is printed: its colours, and where its lines break.

There is no markup. Only a `Styled` value has a colour, so other people's text can never get one by what it says.
"""

import os
import re
from typing import Literal, TextIO

import click
from msgspec import Struct

Color = Literal["red", "green", "yellow", "cyan", "bold", "dim"]

WIDEST = 120  # longer lines of prose are hard to read, however wide the terminal is

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_WORD = re.compile(r"( *)((?:`[^`]*`|[^ ])+)")  # a command in backticks stays whole, so that it can be copied
_INDENT = re.compile(r" *(?:(?:[-+~=<?!*]|\d+\.) )?")

# Of Airflow's runs, tasks and components, of Composer's environments and workloads, and of findings and log entries.
_STATES: dict[Color, str] = {
    "green": "success healthy ok",
    "red": "failed upstream_failed unhealthy error critical alert emergency",
    "yellow": "up_for_retry paused warning",
    "cyan": "running queued scheduled deferred up_for_reschedule pending creating updating",
    "dim": "skipped removed none debug",
}
_STATE_COLORS = {name: color for color, names in _STATES.items() for name in names.split()}


class Styled(Struct, frozen=True):
    text: str
    color: Color | None


def state(name: str, text: str | None = None) -> Styled:
    """The name of a state, or this text about it, in that state's colour."""
    return Styled(name if text is None else text, _STATE_COLORS.get(name.lower()))


def printable(text: str) -> str:
    """Names and messages come from other people; they must not steer the terminal."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def has_color(stream: TextIO | None) -> bool:
    """NO_COLOR wins over FORCE_COLOR, which is for the logs of CI jobs."""
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR", "") not in ("", "0"):
        return True
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def width_of(stream: TextIO | None) -> int | None:
    """None for a pipe or a file, where a message stays one line for grep."""
    try:
        return os.get_terminal_size(stream.fileno()).columns or None if stream and stream.isatty() else None
    except OSError:
        return None


def painted(text: str, color: Color | None) -> str:
    """The text must be printable already."""
    if not (color and text):
        return text
    if color in ("bold", "dim"):
        return click.style(text, bold=color == "bold" or None, dim=color == "dim" or None)
    return click.style(text, fg=color)


def wrapped(text: str, width: int) -> str:
    """Breaks long lines between words. What follows a break is indented as far as the line's own text."""
    return "\n".join(_broken(line, width) for line in text.split("\n"))


def _broken(line: str, width: int) -> str:
    plain = click.unstyle(line)
    limit = min(width, WIDEST)
    if len(plain) <= limit:
        return line
    indent = found.end() if (found := _INDENT.match(plain)) else 0
    pieces, column = [], 0
    for gap, word in _WORD.findall(line):
        length = len(click.unstyle(word))
        if column > indent and column + len(gap) + length > limit:
            pieces.append("\n" + " " * indent + word)
            column = indent + length
        else:
            pieces.append(gap + word)
            column += len(gap) + length
        column = (column - 1) % width + 1  # the terminal itself breaks a word that is wider than it
    return "".join(pieces)
