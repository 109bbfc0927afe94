"""What a rule found, and where."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning"]


class Location(Struct, frozen=True, order=True):
    """A path relative to the project, with forward slashes. Line and column count from 1; 0 means unknown."""

    file: str
    line: int = 0
    column: int = 0

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.file, self.line, self.column) if part)


class Finding(Struct, frozen=True):
    """An error would certainly fail or do harm; a habit or a doubt is a warning. The message says how to fix it."""

    severity: Severity
    rule: str
    message: str
    location: Location

    def __str__(self) -> str:
        return f"{self.location}: {self.severity} {self.rule}: {self.message}"


class TaskFault(Struct, frozen=True, order=True):
    """Stays the same when lines move."""

    dag: str
    task: str  # empty for the DAG as a whole
    cause: str


class TaskFinding(Finding, frozen=True):
    """It breaks tasks and not the deploy, so even an error can be silenced."""

    affects: tuple[TaskFault, ...]


def error(rule: str, message: str, location: Location) -> Finding:
    return Finding("error", rule, message, location)


def warning(rule: str, message: str, location: Location) -> Finding:
    return Finding("warning", rule, message, location)


def count_errors(findings: Iterable[Finding]) -> int:
    return sum(finding.severity == "error" for finding in findings)


def has_errors(findings: Iterable[Finding]) -> bool:
    return count_errors(findings) > 0


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """By place, each once: environments that share a line would repeat what is found there."""
    return sorted(set(findings), key=lambda finding: (finding.location, finding.rule, finding.message))


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing."""
    from difflib import get_close_matches

    spellings = {name.lower(): name for name in known}
    near = get_close_matches(word.lower(), spellings, n=1, cutoff=0.7)
    return f" Did you mean `{spellings[near[0]]}`?" if near else ""
