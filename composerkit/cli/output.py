"""Results go to standard output; progress, questions and failures to standard error."""

import os
import re
import sys
from collections.abc import Iterable, Sequence

import click
import msgspec

from composerkit.cli.options import wants_json
from composerkit.core.errors import Failure, Refusal
from composerkit.core.findings import Finding

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


MARKS = {
    "add": ("+", "green"),
    "change": ("~", "yellow"),
    "mode": ("~", "yellow"),
    "remove": ("-", "red"),
    "adopt": ("=", "cyan"),
    "leave": ("<", "cyan"),
    "rewrite": ("?", None),
}  # of each kind of change, with its colour, in the order in which they are listed


def printable(text: str) -> str:
    """Names and messages come from other people; they must not steer the terminal."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def say(text: str = "", *, color: str | None = None, err: bool = False) -> None:
    click.echo(click.style(printable(text), fg=color) if color else printable(text), err=err)


def show_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value, enc_hook=os.fspath)))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never wrapped or cut, so that a row stays one line for grep."""
    lines = [[title.upper() for title in header], *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def show_findings(findings: Iterable[Finding], *, err: bool = False) -> None:
    for finding in findings:
        say(str(finding), color="red" if finding.severity == "error" else "yellow", err=err)


def show_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}", color="yellow", err=True)


def show_problem(failure: Failure) -> None:
    show_findings(failure.findings, err=True)
    say(f"{'Refused' if isinstance(failure, Refusal) else 'Error'}: {failure}", color="red", err=True)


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
    try:
        agreed = click.confirm(question, err=True)
    except click.Abort:
        click.echo(err=True)
        raise KeyboardInterrupt from None
    if not agreed:
        raise Refusal("not confirmed; nothing was changed.")
