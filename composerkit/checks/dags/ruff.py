"""Runs Ruff, with none of the project's own settings, and chooses its rules for Airflow by the target's version."""

import os
import subprocess
from collections.abc import Collection, Iterable

import msgspec
from msgspec import Struct
from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped,attr-defined,unused-ignore]

from composerkit.catalog.files import Version
from composerkit.checks.dags.discovery import Files
from composerkit.core.data.files import scratch_folder, write_lines
from composerkit.core.errors import Failure
from composerkit.core.findings import Finding, Location, warning

_FOR_ANY_VERSION = ("AIR002",)  # AIR001 is about naming style, which Airflow's own examples do not follow
_FOR_AIRFLOW_3 = ("AIR30", "AIR31")
NOT_REMOVED = "airflow.operators.python.get_current_context"  # although Ruff says so


class Position(Struct):
    row: int
    column: int  # in characters, from 1


class _Edit(Struct):
    content: str
    location: Position
    end_location: Position


class _Fix(Struct):
    message: str | None = None
    edits: list[_Edit] = []


class Diagnostic(Struct):
    filename: str
    message: str
    code: str | None = None
    location: Position | None = None
    fix: _Fix | None = None

    @property
    def place(self) -> tuple[int, int]:
        return (self.location.row, self.location.column) if self.location else (0, 0)


def run_ruff(files: Files, names: Iterable[str], *options: str) -> list[tuple[str, Diagnostic]]:
    """Each diagnostic with its object name. Ruff reads the files from disk, on all cores."""
    names_at: dict[str, list[str]] = {}
    for name in names:
        names_at.setdefault(os.path.abspath(files[name].path), []).append(name)
    diagnostics = diagnose(names_at, *options)
    return [(name, found) for found in diagnostics for name in names_at.get(found.filename, [])]


def diagnose(paths: Collection[str], *options: str) -> list[Diagnostic]:
    if not paths:
        return []
    command = [find_ruff_bin(), "check", "--isolated", "--no-cache", "--no-fix", "--exit-zero", "--output-format=json"]
    environ = {key: value for key, value in os.environ.items() if not key.startswith("RUFF_")}
    with scratch_folder() as folder:
        arguments = write_lines(folder / "files", paths)  # thousands of paths do not fit on a command line
        done = subprocess.run([*command, *options, f"@{arguments}"], capture_output=True, env=environ, check=False)
    if done.returncode:
        raise Failure(f"Ruff could not check the Python files: {done.stderr.decode(errors='replace').strip()}")
    return msgspec.json.decode(done.stdout, type=list[Diagnostic])


def air_findings(files: Files, names: Iterable[str], airflow: Version | None) -> list[Finding]:
    """For the named Python files, which must be on disk. Only stable rules run."""
    if airflow and airflow < (2, 4):  # AIR002 asks for `schedule=`, which came with that release
        return []
    selected = _FOR_ANY_VERSION + (_FOR_AIRFLOW_3 if airflow and airflow >= (3,) else ())
    findings = []
    for name, found in run_ruff(files, names, f"--select={','.join(selected)}", "--target-version=py313"):
        if found.code and found.code.startswith("AIR"):
            # Ruff says "removed" also of what still works.
            said = found.message.replace("is removed in Airflow 3.0; It still works", "is deprecated. It still works")
            said = said.replace(f"`{NOT_REMOVED}` is removed in Airflow 3.0", f"`{NOT_REMOVED}` is deprecated")
            sentences = said.replace("; It ", ". It "), found.fix and found.fix.message
            message = " ".join(f"{sentence.rstrip('.;')}." for sentence in sentences if sentence)
            findings.append(warning(found.code, message, Location(files[name].relative, *found.place)))
    return findings
