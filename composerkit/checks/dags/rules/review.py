"""Runs every static rule on an environment's tree."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from composerkit.airflow.settings import option_value
from composerkit.checks.analysis.declarations import may_hide_a_schedule
from composerkit.checks.analysis.imports import python_files
from composerkit.checks.analysis.parsing import parse
from composerkit.checks.dags.discovery import Files, airflow_version, loaded_files
from composerkit.checks.dags.program import FactCache, Program
from composerkit.checks.dags.ruff import air_findings
from composerkit.checks.dags.rules.ignore_lines import ignore_findings
from composerkit.checks.dags.rules.loading import parse_time_findings, plugin_findings
from composerkit.checks.dags.rules.portability import place_findings, variable_findings
from composerkit.checks.dags.rules.schedules import duplicate_findings, schedule_findings
from composerkit.checks.dags.rules.tasks import with_advice
from composerkit.checks.dags.rules.unloaded import unloaded_findings
from composerkit.checks.dags.syntax import syntax_findings
from composerkit.core.findings import Finding
from composerkit.definitions.model import Environment

# By target and object name, the SHA-256 of the last text in which neither Python nor Ruff found anything.
Passed = dict[object, dict[str, str]]


class Reviewer:
    """Environments that deploy the same files to the same Airflow share the costly part."""

    def __init__(
        self, peers: Sequence[Environment], facts: FactCache | None = None, passed: Passed | None = None
    ) -> None:
        self._peers, self._passed = peers, passed
        self._now = datetime.now(UTC)
        self._facts = {} if facts is None else facts
        self._shared: dict[object, tuple[Program, list[Finding]]] = {}

    def findings(self, files: Files, env: Environment) -> list[Finding]:
        syntax, safe_mode = (
            option_value(env, "core", "dag_ignore_file_syntax"),
            option_value(env, "core", "dag_discovery_safe_mode"),
        )
        key = env.sources, env.target, syntax, safe_mode
        if key not in self._shared:
            program = Program(files, loaded_files(files, env), self._facts)
            found = [*self._linted(program, env), *_of_the_files(program, env)]
            self._shared[key] = program, [*found, *unloaded_findings(program, env, self._facts)]
        program, shared = self._shared[key]
        return [
            *shared,
            *schedule_findings(program, env, self._now),
            *variable_findings(program, env, self._peers),
            *place_findings(program, env, self._peers),
        ]

    def _linted(self, program: Program, env: Environment) -> list[Finding]:
        files = program.files
        passed = {} if self._passed is None else self._passed.setdefault(env.target, {})
        names = [name for name in python_files(files) if passed.get(name) != files[name].content.sha256]
        modules = [name for name in names if name in program.modules]
        findings = [*syntax_findings(files, names, env), *_air_findings(program, modules, env)]
        flagged = {finding.location.file for finding in findings}
        for name in () if self._passed is None else modules:
            file = files[name]
            with suppress(OSError):  # Ruff reads from disk, where a save may have come in between
                if file.relative not in flagged and Path(file.path).read_bytes() == file.data:
                    passed[name] = file.content.sha256
        return findings


def _air_findings(program: Program, names: list[str], env: Environment) -> Iterator[Finding]:
    """Ruff cannot tell whether a line runs. A removed argument in a DAG that is always built is certain to fail."""
    always_run = {
        (program.files[name].relative, dag.schedule_line)
        for name in program.loaded
        for dag in program.modules[name].dags
        if dag.certain
    }
    sources = {program.files[name].relative: program.files[name] for name in names}
    for found in air_findings(program.files, names, airflow_version(env)):
        if found.rule == "AIR002" and _may_give_a_schedule(sources[found.location.file].read(), found.location.line):
            continue
        is_removed = found.rule == "AIR301" and found.message.startswith(("`schedule_interval`", "`timetable`"))
        is_certain = is_removed and (found.location.file, found.location.line) in always_run
        yield replace(found, severity="error") if is_certain else found


def _may_give_a_schedule(source: bytes, line: int) -> bool:
    """Ruff looks only for the keyword."""
    nodes = ast.walk(tree) if (tree := parse(source)) else ()
    calls = (node for node in nodes if isinstance(node, ast.Call) and node.lineno == line)
    named = (call for call in calls if ast.unparse(call.func).lower().endswith("dag"))
    return any(map(may_hide_a_schedule, named))


def _of_the_files(program: Program, env: Environment) -> list[Finding]:
    files = program.files
    return [
        *ignore_findings(files, env),
        *parse_time_findings(program),
        *plugin_findings(program, env),
        *duplicate_findings(program),
        *(
            replace(
                with_advice(finding, airflow_version(env)),
                location=replace(finding.location, file=files[name].relative),
            )
            for name, facts in program.modules.items()
            for finding in facts.findings
        ),
    ]
