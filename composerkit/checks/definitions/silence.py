"""Warnings that a team has decided to live with. An error can be silenced only if it breaks no more than tasks."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache

from composerkit.core.findings import Finding, TaskFinding
from composerkit.definitions import Environment
from composerkit.definitions.requirements.lines import decode

_COMMENT = r"(?:#|--)\s*composerkit:\s*ignore\[([^\]]*)\]"


def entries_of(env: Environment) -> list[tuple[str, str]]:
    """The rule and the path, which may be empty, of each entry under `silence`."""
    return [(rule.strip(), path.strip()) for rule, _, path in (entry.partition(":") for entry in env.silence)]


def silenced(env: Environment, findings: Iterable[Finding]) -> list[Finding]:
    """The findings that remain once the `silence` list and `# composerkit: ignore[RULE]` comments are applied."""
    entries = entries_of(env)

    @cache
    def lines_of(file: str) -> list[str]:
        try:
            return lines_in((env.root / file).read_bytes())
        except (OSError, ValueError):
            return []

    def is_silenced(finding: Finding) -> bool:
        file, number = finding.location.file, finding.location.line
        if any(rule == finding.rule and _covers(pattern, file) for rule, pattern in entries):
            return True
        if not number or number > len(lines := lines_of(file)):
            return False
        above = lines[number - 2].lstrip() if number > 1 else ""
        nearby = lines[number - 1] + (above if above.startswith(("#", "--")) else "")
        return finding.rule in names_in_comments(nearby)

    def may_be_silenced(finding: Finding) -> bool:
        return finding.severity != "error" or isinstance(finding, TaskFinding)

    return [finding for finding in findings if not (may_be_silenced(finding) and is_silenced(finding))]


def lines_in(data: bytes) -> list[str]:
    try:
        return re.split(r"\r\n?|\n", decode(data))
    except ValueError:
        return []


def names_in_comments(text: str) -> list[str]:
    """The rules that its ignore comments name."""
    return re.findall(r"[^\s,]+", ",".join(re.findall(_COMMENT, text)))


def _covers(pattern: str, file: str) -> bool:
    return not pattern or fnmatchcase(file, pattern) or fnmatchcase(file, f"{pattern.rstrip('/')}/*")
