"""Syntax errors, judged by the Python that the environment runs."""

import re
import sys
from collections.abc import Collection

from composerkit.catalog.files import version_of
from composerkit.checks.analysis.imports import python_files
from composerkit.checks.analysis.parsing import compile_error
from composerkit.checks.dags.discovery import Files, loaded_files
from composerkit.checks.dags.ruff import run_ruff
from composerkit.core.findings import Finding, Location, error, warning
from composerkit.definitions.model import Environment

_BYTES_WORTH_RUFF = 100_000  # below this, compiling takes less time than starting Ruff
# What Python refuses after parsing, such as `return` outside a function, and Ruff reports as rules.
_COMPILER_RULES = "E902,F404,F406,F407,F621,F622,F701,F702,F704,F706,F707,PLE0115,PLE0117,PLE0118,PLE1142,PLE1700"
_OTHER_ENCODING = re.compile(rb"coding[:=] *(?!utf-?8)[\w-]", re.IGNORECASE)

_Problem = tuple[str, int, int]


def syntax_findings(files: Files, changed: Collection[str], env: Environment) -> list[Finding]:
    """An error for a changed file that Airflow would load, directly or by import; a warning for the others."""
    problems = _problems(files, [name for name in python_files(changed) if name in files], _python_of(env))
    if not problems:
        return []
    from composerkit.checks.dags.program import Program  # most syncs have no use for it

    program = Program(files, loaded_files(files, env), {})
    findings = []
    for name, (cause, line, column) in problems.items():
        if name in program.loaded:
            report, effect = error, "Airflow could not load this file."
        elif importer := program.loaded_importer(name):
            report, effect = error, f"Airflow could not load {files[importer].relative}, which depends on it."
        else:
            report, effect = warning, "No DAG or plugin imports this file; fix it, or exclude it from the source."
        findings.append(report("syntax-error", f"{cause}. {effect}", Location(files[name].relative, line, column)))
    return findings


def _python_of(env: Environment) -> tuple[int, ...]:
    """Only a Composer image fixes the version of Python."""
    if env.target and env.target.composer:
        return version_of(env.target.python)[:2]
    return sys.version_info[:2]


def _is_odd(source: bytes) -> bool:
    """Ruff lets null bytes pass, and reads every file as UTF-8."""
    return b"\0" in source or _OTHER_ENCODING.search(source, 0, 300) is not None


def _problems(files: Files, names: list[str], python: tuple[int, ...]) -> dict[str, _Problem]:
    running = sys.version_info[:2]
    too_new: dict[str, _Problem] = {}
    if python != running or sum(files[name].content.size for name in names) > _BYTES_WORTH_RUFF:
        options = f"--select={_COMPILER_RULES}", "--ignore-noqa", "--target-version=py{}{}".format(*python)
        diagnostics = run_ruff(files, names, *options)
        flagged = {name for name, _ in diagnostics}
        names = [name for name in names if name in flagged or _is_odd(files[name].read())]
        if python < running:
            too_new = {n: (found.message, *found.place) for n, found in diagnostics if "on Python 3" in found.message}
    # Ruff only picks the suspects: Python has the last word, on the very bytes that would be sent.
    errors = {name: problem for name in names if (problem := compile_error(files[name].read()))}
    return too_new | {name: (e.msg.rstrip("."), e.lineno or 0, max(e.offset or 0, 0)) for name, e in errors.items()}
