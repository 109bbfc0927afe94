"""The files that a project's generators ask for."""

import os
import re
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from unicodedata import normalize

import jinja2
from msgspec import Struct

from composerkit.checks.analysis.parsing import compile_error
from composerkit.checks.dags.inventory import read_declarations
from composerkit.checks.dags.rules.schedules import duplicate_id
from composerkit.core.findings import Location, did_you_mean
from composerkit.definitions.model import Environment, Generator
from composerkit.definitions.reading.layers import project_path
from composerkit.definitions.reading.nodes import FindingLog, read_text, relative_name
from composerkit.operations.generate.parameters import Parameters, parameter_sets
from composerkit.operations.generate.rendering import Template, UnsafeValue, path_template
from composerkit.sources.generated import header

_PORTABLE_PATH = re.compile(r"(?:[\w.@+ /-]*/)?\w[\w.@+ -]*\.py")


class Output(Struct, frozen=True):
    text: str
    parameters: Parameters


def wanted_outputs(envs: Sequence[Environment], report: FindingLog) -> dict[str, Output]:
    """By path in the project."""
    outputs: dict[str, Output] = {}
    done: dict[tuple[Generator, str], Environment] = {}
    for env in envs:
        for generator in env.generate:
            per_environment = re.search(r"\{\{[^}]*\benvironment\b", generator.to)
            first = done.setdefault((generator, env.name if per_environment else ""), env)
            if first is env:
                _add(outputs, _outputs(generator, env, report), report)
            elif (key := generator.variable) and env.variables.get(key) != first.variables.get(key):
                message = (
                    f"`{key}` differs between {first.name} and {env.name}, which would share the generated files. "
                    "Put {{ environment }} in `to`, and give each environment a source for its own folder."
                )
                report.error((), "invalid-parameters", message, env.where("variables", key))
    return outputs


def _add(outputs: dict[str, Output], new: Iterator[tuple[str, Output]], report: FindingLog) -> None:
    paths = {path.casefold(): output for path, output in outputs.items()}
    ids: dict[str, Output] = {}
    for path, output in new:
        where = output.parameters.location
        if (other := paths.setdefault(path.casefold(), output)) is not output and other != output:
            message = f"This and {other.parameters.location} would both be written to {path}. Give one another name."
            report.error((), "invalid-parameters", message, where)
            continue
        outputs[path] = output
        for dag in read_declarations(path, output.text.encode()):
            if dag.certain and dag.dag_id and (first := ids.setdefault(dag.dag_id, output)) is not output:
                report.entries.append(((), duplicate_id(dag.dag_id, str(first.parameters.location), where)))


def _outputs(generator: Generator, env: Environment, report: FindingLog) -> Iterator[tuple[str, Output]]:
    source = project_path(env.root, generator.template)
    name = relative_name(source, env.root)
    sets = parameter_sets(generator, env, report)
    if read_text(source, name, (), generator.location, report) is None:
        return
    try:
        template, to = Template(source), path_template(generator.to)
    except jinja2.TemplateSyntaxError as problem:
        where = Location(name, problem.lineno) if problem.filename else generator.location
        report.error((), "invalid-template", f"Jinja: {(problem.message or '').rstrip('.')}.", where)
        return
    for parameters in sets:
        try:
            path = _inside(env.root, to.render({**parameters.values, "environment": env.name}), generator.to)
            text = header(path, name, parameters.origin) + template.render(parameters.values)
        except Exception as problem:  # a template's expressions can raise anything
            report.error((), "invalid-parameters", _explained(problem, source, name, parameters), parameters.location)
            continue
        if broken := compile_error(text.encode()):
            message = f"With these parameters, {name} is not valid Python: {broken.msg}, near `{_line(text, broken)}`."
            report.error((), "invalid-template", message, parameters.location)
        else:
            yield path, Output(text, parameters)


def output_folder(root: Path, to: str) -> Path:
    """The part of `to` that no parameter decides."""
    return root / to.partition("{")[0].rpartition("/")[0]


def _inside(root: Path, path: str, to: str) -> str:
    path = normalize("NFC", path)
    if not _PORTABLE_PATH.fullmatch(path):
        raise UnsafeValue(f"{path!r} is not a plain path that ends in .py")
    target = Path(os.path.normpath(root / path))
    for folder in (root, Path(os.path.normpath(output_folder(root, to)))):
        if not target.is_relative_to(folder) or not target.resolve().is_relative_to(root.resolve()):
            raise UnsafeValue(
                f"{path!r} is outside {'the project' if folder == root else 'the folder that `to` names'}"
            )
    return relative_name(target, root)


def _explained(problem: Exception, source: Path, name: str, parameters: Parameters) -> str:
    frames = [frame for frame in traceback.extract_tb(problem.__traceback__) if Path(frame.filename) == source]
    text = f"{name}:{frames[-1].lineno}" if frames else name
    text += f" cannot be filled in: {str(problem).rstrip('.')}."
    if missing := re.fullmatch(r"'(\w+)' is undefined", str(problem)):
        text += did_you_mean(missing[1], parameters.values) or " Add it here."
        text += " Airflow's own templates go between {% raw %} and {% endraw %}."
    return text


def _line(text: str, problem: SyntaxError) -> str:
    return "".join(text.split("\n")[(problem.lineno or 1) - 1 :][:1]).strip()[:80]
