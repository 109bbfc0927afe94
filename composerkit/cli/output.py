"""Results go to standard output; progress, questions and failures to standard error."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Sequence

import click
import msgspec

from composerkit.cli.options import wants_json
from composerkit.cli.style import Color, Styled, has_color, painted, printable, state, width_of, wrapped
from composerkit.core.errors import Failure, Refusal
from composerkit.core.findings import Finding

MARKS: dict[str, tuple[str, Color | None]] = {
    "add": ("+", "green"),
    "change": ("~", "yellow"),
    "mode": ("~", "yellow"),
    "remove": ("-", "red"),
    "adopt": ("=", "cyan"),
    "leave": ("<", "cyan"),
    "rewrite": ("?", None),
}  # of each kind of change, with its colour, in the order in which they are listed
_SHOWN_OF_A_RULE = 5
_ROOM_TO_ANSWER = len(" [y/N]: yes")


def say(*parts: str | Styled, color: Color | None = None, err: bool = False, wrap: bool = True) -> None:
    """Prints the parts as one line. `color` is for those that have none of their own.

    On a terminal a long line breaks between words. Turn `wrap` off for code, and for whatever is laid out in columns.
    """
    stream = sys.stderr if err else sys.stdout
    colored = has_color(stream)
    styled = (part if isinstance(part, Styled) else Styled(part, color) for part in parts)
    text = "".join(painted(printable(part.text), part.color if colored else None) for part in styled)
    width = width_of(stream) if wrap else None
    click.echo(wrapped(text, width) if width else text, err=err, color=colored)


def show_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value, enc_hook=os.fspath)))


def show_json_line(value: object) -> None:
    """For a command that keeps running, and prints one document after another."""
    click.echo(msgspec.json.encode(value, enc_hook=os.fspath))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """In a pipe a row is always one line, for grep. What a terminal has no room for goes below its row, with its title.

    A cell may be `Styled`.
    """
    titles, cells = [Styled(title.upper(), "bold") for title in header], [list(map(_cell, row)) for row in rows]
    room = width_of(sys.stdout) or sys.maxsize
    short = [row for row in cells if sum(len(cell.text) + 2 for cell in row) - 2 <= room]
    measured = short if len(short) * 2 > len(cells) else cells  # a few long rows must not push all the others down
    widths = [max(len(cell.text) for cell in column) + 2 for column in zip(titles, *measured, strict=True)]
    for line in (titles, *cells):
        cut = _cells_that_fit(line, widths, room)
        below = [(title, cell) for title, cell in zip(header[cut:], line[cut:], strict=True) if cell.text]
        while cut > 1 and not line[cut - 1].text:
            cut -= 1
        padded = (Styled(line[at].text.ljust(widths[at]), line[at].color) for at in range(cut - 1))
        say(*padded, line[cut - 1], wrap=False)
        for title, cell in below if line is not titles else ():
            say("    ", Styled(f"{title}:", "dim"), " ", cell)


def _cells_that_fit(line: Sequence[Styled], widths: Sequence[int], room: int) -> int:
    for at in range(1, len(line)):
        if len(line[at - 1].text) + 2 > widths[at - 1] or sum(widths[:at]) + len(line[at].text) > room:
            return at
    return len(line)


def _cell(value: object) -> Styled:
    cell = value if isinstance(value, Styled) else Styled(str(value), None)
    return Styled(printable(cell.text), cell.color)


def show_findings(findings: Iterable[Finding], *, err: bool = False) -> None:
    """On a terminal the message has lines of its own. Anywhere else a finding is one line, as a compiler's is."""
    between = "\n    " if width_of(sys.stderr if err else sys.stdout) else ": "
    for finding in findings:
        place, kind = Styled(f"{finding.location}:", "bold"), f"{finding.severity} {finding.rule}"
        say(place, " ", state(finding.severity, kind), between, finding.message, err=err)


def show_folded(findings: Iterable[Finding], *, verbose: bool, err: bool = False) -> list[Finding]:
    """One habit repeated in every file must not bury the rest. Errors are never folded. Gives those that it shows."""
    warnings: Counter[str] = Counter()
    shown = []
    for finding in findings:
        warnings[finding.rule] += finding.severity == "warning"
        if verbose or finding.severity == "error" or warnings[finding.rule] <= _SHOWN_OF_A_RULE:
            shown.append(finding)
    show_findings(shown, err=err)
    if max(warnings.values(), default=0) > _SHOWN_OF_A_RULE:
        by_rule = ", ".join(f"{count:,} {rule}" for rule, count in warnings.most_common() if count)
        folded = "" if verbose else f" The first {_SHOWN_OF_A_RULE} of each are shown; --verbose lists all."
        say(f"Warnings by rule: {by_rule}.{folded}", err=err)
    return shown


def show_warnings(warnings: Iterable[str], *, err: bool = True) -> None:
    for warning in warnings:
        say(Styled("Warning:", "yellow"), f" {warning}", err=err)


def show_error(message: str, *, label: str = "Error") -> None:
    say(Styled(f"{label}:", "red"), f" {message}", err=True)


def show_problem(failure: Failure) -> None:
    show_findings(failure.findings, err=True)
    show_error(str(failure), label="Refused" if isinstance(failure, Refusal) else "Error")


def show_failure(failure: Failure) -> None:
    """The end of a command: with --json, a program gets a document too."""
    show_problem(failure)
    if wants_json():
        show_json(
            {
                "error": str(failure),
                "exit_code": failure.exit_code,
                "findings": failure.findings,
                "refused_by": failure.objections,
            }
        )


def has_terminal() -> bool:
    """Python has no standard input at all where it was closed."""
    return sys.stdin is not None and sys.stdin.isatty()


def confirm(question: str) -> None:
    if not has_terminal():
        raise Refusal(f"{question} There is no terminal to ask on: pass --yes to go ahead.")
    question, width = printable(question), width_of(sys.stderr)
    try:
        agreed = click.confirm(wrapped(question, max(width - _ROOM_TO_ANSWER, 1)) if width else question, err=True)
    except click.Abort:
        click.echo(err=True)
        raise KeyboardInterrupt from None
    if not agreed:
        raise Refusal("not confirmed, so this plan was not carried out.")
