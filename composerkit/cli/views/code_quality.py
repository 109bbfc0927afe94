"""Findings beside the lines of a merge request: as a Code Quality report in GitLab, and as annotations on GitHub."""

import hashlib
import posixpath
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from composerkit.cli.output import say
from composerkit.core.findings import Finding
from composerkit.sources import ci
from composerkit.sources.git.command import repository_prefix


def code_quality_report(findings: Iterable[Finding], root: Path) -> list[dict[str, object]]:
    prefix = repository_prefix(root)
    seen: Counter[str] = Counter()
    report: list[dict[str, object]] = []
    for finding in findings:
        path = posixpath.normpath(posixpath.join(prefix, finding.location.file))
        # Without the line, so that a finding that only moved is not shown as new.
        identity = f"{path} {finding.rule} {finding.message}"
        seen[identity] += 1
        report.append(
            {
                "description": finding.message,
                "check_name": finding.rule,
                "fingerprint": hashlib.sha256(f"{identity} {seen[identity]}".encode(errors="replace")).hexdigest(),
                "severity": "critical" if finding.severity == "error" else "minor",
                "location": {"path": path, "lines": {"begin": finding.location.line or 1}},
            }
        )
    return report


def show_annotations(findings: Iterable[Finding], root: Path) -> None:
    if not ci.current().annotates:
        return
    prefix = repository_prefix(root)
    for finding in findings:
        path = _escaped(posixpath.normpath(posixpath.join(prefix, finding.location.file)), ":,")
        place = f"file={path},line={finding.location.line or 1},title={finding.rule}"
        say(f"::{finding.severity} {place}::{_escaped(finding.message)}", wrap=False)


def _escaped(text: str, also: str = "") -> str:
    return text.translate({ord(character): f"%{ord(character):02X}" for character in f"%\r\n{also}"})
