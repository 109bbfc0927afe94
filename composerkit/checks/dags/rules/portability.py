"""What keeps one file from working in every environment."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from composerkit.airflow.settings import composer_environ, option_value, variable_variable
from composerkit.catalog.restrictions import reserved_variables
from composerkit.checks.analysis.lookups import Read, template_reads
from composerkit.checks.analysis.parsing import parse
from composerkit.checks.dags.discovery import TEMPLATE_ENDINGS
from composerkit.checks.dags.program import Program
from composerkit.core.findings import Finding, Location, warning
from composerkit.core.wording import some
from composerkit.definitions.model import Environment

_TEMPLATE_NAME = re.compile(rb"""[/'"]([\w.-]+(?:%b))['"]""" % "|".join(map(re.escape, TEMPLATE_ENDINGS)).encode())
_SET_BY_THE_PLATFORM = re.compile(
    r"(AIRFLOW|COMPOSER|KUBERNETES|GOOGLE|CLOUDSDK|SQL|PYTHON)\w*|HOME|HOSTNAME|LANG|PATH|PWD|USER"
)
_SET_BY_COMPOSER = composer_environ("").keys()
_PLACE = re.compile(r"gs://([a-z0-9][\w.-]+)")
_PLACE_NAME = re.compile(r"[a-z][a-z0-9_.-]{4,}[a-z0-9]")
_MOST_ALIKE = 5

_Gap = tuple[str, tuple[str, ...], tuple[str, ...]]  # `env` or `variables`; the environments with it, and without


def variable_findings(program: Program, env: Environment, peers: Sequence[Environment]) -> Iterator[Finding]:
    """`peers` are all the project's environments. One finding for each variable, at its first read."""
    gaps: defaultdict[_Gap, dict[str, Location]] = defaultdict(dict)
    for name, read in _reads(program):
        if _declares(env, read):
            continue
        having = tuple(peer.name for peer in peers if _sets(peer, read))
        from_a_backend = read.section == "variables" and option_value(env, "secrets", "backend")
        if having or (read.raises and not from_a_backend):
            lacking = tuple(peer.name for peer in peers if peer.sources == env.sources and not _declares(peer, read))
            gaps[read.section, having, lacking or (env.name,)].setdefault(
                read.key, program.at(name, read.line, read.column)
            )

    for (section, having, lacking), reads in gaps.items():
        kind = "Variable" if section == "variables" else "environment variable"
        state = f"set in {some(having)} but not in {some(lacking, 10)}" if having else "set in no environment"
        if having and len(reads) > _MOST_ALIKE:  # an environment that was never filled in is one fault, not many
            message = (
                f"{len(reads)} {kind}s that are read with no default are {state}: {some(sorted(reads))}. "
                f"`composerkit env diff {having[0]} {lacking[0]}` lists them. Declare them, or share a file."
            )
            yield warning("missing-variable", message, next((p for p in peers if p.name in lacking), env).where())
            continue
        elsewhere = ", name it under `stand_ins:` if a secrets backend holds it" if section == "variables" else ""
        advice = f"Declare it under `{section}:`{elsewhere}, or give a default."
        for key, where in reads.items():
            is_reserved = section == "env" and env.follows_composer and key in reserved_variables(None)
            way = "Composer reserves that name, so read another one or give a default." if is_reserved else advice
            message = f"The {kind} `{key}` is read with no default, and is {state}. {way}"
            yield warning("missing-variable", message, where)


def _reads(program: Program) -> Iterator[tuple[str, Read]]:
    for name, facts in program.modules.items():
        yield from ((name, read) for read in facts.reads)
    for name in _templates(program):
        if b"var." in (data := program.files[name].read()):
            yield from ((name, read) for read in template_reads(data.decode(errors="replace")))


def _templates(program: Program) -> list[str]:
    """SQL and shell files that a module names. The others may be for people to run by hand."""
    names = [name for name in program.files if name.startswith("dags/") and name.endswith(TEMPLATE_ENDINGS)]
    sources = (program.files[name].read() for name in program.modules if names)
    named = {found.decode() for source in sources for found in _TEMPLATE_NAME.findall(source)}
    return [name for name in names if name.rpartition("/")[2] in named]


def _sets(env: Environment, read: Read) -> bool:
    if read.section == "variables":
        return read.key in env.variables or variable_variable(read.key) in env.env
    may_be_composer = env.follows_composer or not env.airflow
    return read.key in env.env or (may_be_composer and read.key in _SET_BY_COMPOSER)


def _declares(env: Environment, read: Read) -> bool:
    if read.section == "variables":
        return _sets(env, read) or read.key in env.stand_ins.variables
    return _sets(env, read) or bool(_SET_BY_THE_PLATFORM.fullmatch(read.key))


def place_findings(program: Program, env: Environment, peers: Sequence[Environment]) -> Iterator[Finding]:
    """Another environment's project or bucket, in a file that this one deploys."""
    own = _places(env)
    foreign = {place: (kind, peer.name) for peer in peers for place, kind in _places(peer).items() if place not in own}
    if not foreign:
        return
    for name in (*program.modules, *_templates(program)):
        data = program.files[name].read()
        if not any(place.encode() in data for place in foreign):
            continue
        mentions = list(_mentions(name, data, {*foreign, *own}))
        users = {peer.name for peer in peers for place, _ in mentions if place in _places(peer)}
        always = {peer.name for peer in peers if all(place in _places(peer) for place, _ in mentions)}
        if users and not always:
            continue  # it names several environments' places, so it chooses among them
        for place, line in dict(sorted(mentions, reverse=True)).items():  # the first line of each
            if place in foreign:
                kind, owner = foreign[place]
                message = (
                    f"`{place}` is {owner}'s {kind}, and other environments that deploy this file would use it too. "
                    "Declare it under `env:` or `variables:` in each environment, and read it from there."
                )
                yield warning("environment-in-code", message, program.at(name, line))


def _places(env: Environment) -> dict[str, str]:
    values = env.env | env.variables
    places = {place: "bucket" for text in (env.bucket or "", *values.values()) for place in _PLACE.findall(text)}
    for key, value in values.items():
        if _PLACE_NAME.fullmatch(value) and (kind := re.search("project|bucket", key.lower())):
            places[value] = kind[0]
    return places | {block.project: "project" for block in (env.composer, env.logging) if block}


def _mentions(name: str, data: bytes, places: set[str]) -> Iterator[tuple[str, int]]:
    """Where a place is used: not in comments, prose or tests of a value. A plain word needs a telling line."""
    lines = data.decode(errors="replace").split("\n")
    if name.endswith(".py"):
        nodes = list(ast.walk(parse(data) or ast.Pass()))
        unused = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for test in (node for node in nodes if isinstance(node, ast.Compare | ast.Set | ast.Raise)):
            unused.update(part for part in ast.walk(test) if isinstance(part, ast.Constant))
        constants = (node for node in nodes if isinstance(node, ast.Constant) and node not in unused)
        texts = [(node.value, node.lineno, node.end_lineno) for node in constants if isinstance(node.value, str)]
    else:
        texts = [(re.sub(r"(^|\s)(--\s|#).*", "", line), number, number) for number, line in enumerate(lines, 1)]
    pattern = re.compile(rf"(?<![\w-])({'|'.join(map(re.escape, sorted(places)))})(?![\w-])")
    for text, first, last in texts:
        for found in pattern.finditer(text):
            line = min(first + text.count("\n", 0, found.start()), last or first, len(lines))
            in_prose = re.search(r"(?<![\w-])[a-zA-Z]+ $", text[max(found.start() - 30, 0) : found.start()])
            if in_prose and not re.match(r"[.:/]\w", text[found.end() : found.end() + 2]):
                continue
            if not found[1].isalpha() or re.search("project|bucket|gs://", lines[line - 1].lower()):
                yield found[1], line
