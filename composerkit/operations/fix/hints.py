"""Tells which findings `check --fix` would mend, by working out its edits."""

import re
from difflib import SequenceMatcher

from msgspec.structs import replace

from composerkit.core.errors import Failure
from composerkit.core.findings import Finding
from composerkit.definitions import Project
from composerkit.operations.check.operation import CheckResult

_MENDABLE = re.compile(r"AIR3\d\d|moved-option|template-undefined")
_MOST_FILES = 200  # with more, this would take longer than the check itself


def with_hints(project: Project, result: CheckResult) -> CheckResult:
    if not 0 < len({each.location.file for each in result.findings if _MENDABLE.fullmatch(each.rule)}) <= _MOST_FILES:
        return result
    from composerkit.operations.fix.operation import present_draft  # most checks have no use for all that

    try:
        files = present_draft(project, result.environments).files.values()
    except Failure:
        return result
    lines = {file.file: _changed_lines(file.before or b"", file.after) for file in files}
    names = {file.file: set(re.findall(r"`[^`]+`", " ".join(file.edits))) for file in files}

    def hinted(finding: Finding) -> Finding:
        file, message = finding.location.file, finding.message
        # An import is mended on its own line, and Ruff reports each use of it.
        is_reached = finding.location.line in lines.get(file, ()) or message.startswith("`airflow.")
        if _MENDABLE.fullmatch(finding.rule) and is_reached and any(name in message for name in names.get(file, ())):
            return replace(finding, message=f"{message} `check --fix` fixes this.")
        return finding

    return replace(result, findings=list(map(hinted, result.findings)))


def _changed_lines(before: bytes, after: bytes) -> set[int]:
    steps = SequenceMatcher(None, before.splitlines(), after.splitlines()).get_opcodes()
    return {line + 1 for step, first, end, _, _ in steps if step != "equal" for line in range(first, end)}
