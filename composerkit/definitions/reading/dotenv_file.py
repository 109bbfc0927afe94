"""The `.env` at a project's root, which fills references on a laptop."""

import os
from collections.abc import Collection
from pathlib import Path

from composerkit.core.errors import Failure
from composerkit.core.findings import Location
from composerkit.definitions.reading.nodes import FindingLog, read_text
from composerkit.definitions.reading.value_files import parse_dotenv
from composerkit.sources import ci
from composerkit.sources.git.checkout import is_ignored
from composerkit.sources.git.command import in_repository

DOTENV = ".env"


def read_dotenv(root: Path, referenced: Collection[str], report: FindingLog) -> dict[str, str]:
    """Other tools keep a `.env` too, so what is wrong with it is only a warning, and only if a value is lacking."""
    lacking, where, own = {name for name in referenced if name not in os.environ}, Location(DOTENV), FindingLog()
    if not (root / DOTENV).is_file():
        return {}
    text = read_text(root / DOTENV, DOTENV, (), where, own)
    values = {name: str(node.value) for name, node in parse_dotenv(text or "", DOTENV, own).entries.items()}
    for finding in own.findings if lacking else ():
        if finding.severity == "error":
            report.warn((), "dotenv-not-used", finding.message, finding.location)
    if values and not _is_private(root):
        if lacking & values.keys():
            message = (
                "This file is used for ${env:NAME} references only if git ignores it. "
                "Add it to .gitignore, and do not commit it."
            )
            report.warn((), "dotenv-not-used", message, where)
        return {}
    return values


def _is_private(root: Path) -> bool:
    if not in_repository(root):
        # A pipeline's copy of a commit may lack .git.
        return not (ci.current().system or os.environ.keys() & {"CI", "COMMIT_SHA"})
    try:
        return is_ignored(root, DOTENV)
    except Failure:
        return False
