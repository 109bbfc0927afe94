"""One side under its Airflow."""

import ast
import re
from collections.abc import Callable, Collection, Iterator
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from composerkit.checks.analysis.imports import top_level_names
from composerkit.checks.analysis.parsing import parse
from composerkit.checks.deep.loader import Loader
from composerkit.checks.deep.records import Description
from composerkit.checks.deep.verdict import Probe
from composerkit.checks.diff.comparison import AS_IT_LOADS
from composerkit.checks.diff.effects import effects_of
from composerkit.checks.diff.masking import Masker
from composerkit.checks.diff.mentions import Completer, Mentionable
from composerkit.core.errors import Failure
from composerkit.core.progress import Progress
from composerkit.core.wording import some
from composerkit.definitions.requirements.reader import parse_requirements
from composerkit.operations.check.imports import Prober
from composerkit.operations.check.other_owners import Neighbours
from composerkit.operations.common.context import Context
from composerkit.operations.diff.contents import text_of
from composerkit.operations.diff.sides import Side
from composerkit.releases.formats.layout import requirements_name

_FEW_FILES = 2
_COMPUTED_IMPORT = re.compile(r"\b(?:import_module|import_string|__import__)\((?!'[\w.]+'[,)])")
_NO_EFFECT = (".md", ".rst", "/.airflowignore", "/.gitkeep", "/.gitignore")  # but what the DAGs show


class Load(Struct, frozen=True):
    side: Side
    found: Probe  # with descriptions


def load(side: Side, beside: Neighbours, progress: Progress, prober: Prober | None = None) -> Load:
    """A `prober` remembers its loads."""
    if not side.files:
        return Load(side, Probe(findings=[]))
    prober = prober or Prober(progress, tells_timing=False, describe=True)
    # In one order, since some file systems list a folder as it was filled.
    found = prober.probe(side.env, dict(sorted(side.files.items())), beside, side=side.name)
    if failure := found.failure_to_start:
        raise Failure(f"Nothing was compared, since {side.name} cannot be loaded. {failure.message}")
    return Load(side, found)


def load_both(old: Callable[[], Side], new: Side, beside: Neighbours, context: Context) -> tuple[Load, Load]:
    """The old side is fetched while Airflow starts. If much is to load, it waits to share the results."""
    loader, progress = Loader(), context.progress
    prober = Prober(progress, tells_timing=False, describe=True, loader=loader)
    prober.scanned[context.env.root, context.env.sources] = context.tree.files

    @cache
    def before() -> Load:
        theirs = {name: file for name, file in beside.files.items() if name not in old().files}
        return load(old(), replace(beside, files=theirs), progress, prober)

    with loader.meanwhile(lambda: before() if loader.not_kept <= _FEW_FILES else old()):
        after = load(new, beside, progress, prober)
    return before(), after


def not_loaded(loaded: Load) -> list[str]:
    found, side = loaded.found, loaded.side.name
    why = {name: finding.message for name, finding in found.stopped_by.items()}
    return [
        *(f"`{name}` does not load in {side}. {why[name]}" for name in found.failed),
        *(f"`{name}` of {side} loads only in the real environment. {why[name]}" for name in found.unchecked),
    ]


def described(
    loaded: Load, other: Side, edited: Collection[str], unknown: Collection[str]
) -> tuple[dict[str, Description], set[str]]:
    """With the side's Variables filled in, and the text of each edited file that a task names. Also gives those."""
    side, found, env = loaded.side, loaded.found, loaded.side.env
    dag_files = {dag.file for dag in found.dags.values()}
    files = {
        name: text_of(side, name) or f"sha256 {side.files[name].content.sha256}"
        for name in edited
        if name in side.files and name not in dag_files and "__init__" not in name
    }
    variables, environ = (
        {name: value for name, value in ours.items() if theirs.get(name) != value}
        for ours, theirs in ((env.variables, other.env.variables), (env.env, other.env.env))
    )
    completer = Completer(env.variables, Mentionable(variables, environ, files))
    dags = {
        dag_id: completer.completed(found.descriptions.get(dag_id) or Description(file=dag.file))
        for dag_id, dag in found.dags.items()
        if dag_id not in unknown
    }
    return _with_code_beyond_tasks(dags, side, edited, files), completer.named


def _with_code_beyond_tasks(
    dags: dict[str, Description], side: Side, edited: Collection[str], helpers: Collection[str]
) -> dict[str, Description]:
    """Adds what the edited modules set as they load, and a gap for each task that may import any of them."""
    own = top_level_names(side.files)
    effects = {name: effects_of(name, text_of(side, name) or "", own) for name in edited if name.endswith(".py")}
    modules = [f"`{name}`" for name in sorted(helpers) if name.endswith(".py")]
    gap = f"it imports by a computed name, and so may run {some(modules)}"
    for dag_id, dag in dags.items():
        if lines := [line for name in sorted(effects.keys() & {dag.file, *dag.read}) for line in effects[name]]:
            dag = replace(dag, own=replace(dag.own, arguments=dag.own.arguments | {AS_IT_LOADS: "\n".join(lines)}))
        if open_ended := {key for key, code in dag.sources.items() if modules and _COMPUTED_IMPORT.search(code)}:
            tasks = {key: task for key, task in dag.tasks.items() if open_ended.intersection(task.code.values())}
            dag = replace(dag, tasks=dag.tasks | {key: replace(t, gaps=[*t.gaps, gap]) for key, t in tasks.items()})
        dags[dag_id] = dag
    return dags


def learn_secrets(mask: Masker, loaded: Load, dags: Collection[Description]) -> None:
    """From all that these DAGs were made of."""
    for name in {name for dag in dags for name in dag.read}:
        mask.learn(text_of(loaded.side, name) or "", name)
    parts = (part for dag in dags for part in (dag.own, *dag.tasks.values()))
    for text in {text for part in parts for text in (*part.arguments.values(), *part.templates.values())}:
        mask.learn(text)


def unexplained(before: Load, after: Load, edited: Collection[str]) -> Iterator[str]:
    """The edits whose effect no description can show. `edited` lacks the files that a task names."""
    sides = before.side, after.side
    read = {name for each in (before, after) for dag in each.found.descriptions.values() for name in dag.read}
    read |= {*before.found.stopped_by, *after.found.stopped_by}  # which are named already
    read |= {name for name in edited if name.startswith("plugins/") and name.endswith(".py")}  # as Airflow starts
    comes_or_goes = before.side.files.keys() ^ after.side.files.keys()
    read |= {name for name in comes_or_goes if f"{name.rpartition('/')[0]}/" in read}
    plugins, unread = [], []
    for name in sorted(name for name in edited if not name.endswith(_NO_EFFECT)):
        if name == requirements_name(after.side.env.owner):
            old, new = (parse_requirements(text_of(side, name) or "") for side in sides)
            if not old.same_as(new):
                yield "the code of packages, although the requirements differ."
        elif name.startswith("plugins/") and any(_is_a_plugin(text_of(side, name) or "") for side in sides):
            plugins += [] if _is_the_same_code(name, *sides) else [f"`{name}`"]
        elif name not in read and not _is_the_same_code(name, *sides):
            unread.append(f"`{name}`")
    if plugins:
        yield f"what the plugins in {some(plugins)} do outside the DAGs, as listeners and views do."
    if unread:
        yield f"{some(unread)}, which no DAG reads as it loads and no task names. `--files` shows the edits."


def _is_a_plugin(text: str) -> bool:
    return "AirflowPlugin" in text or "hookimpl" in text


def _is_the_same_code(name: str, old: Side, new: Side) -> bool:
    before, after = text_of(old, name), text_of(new, name)
    if not name.endswith(".py") or before is None or after is None:
        return False
    was, now = parse(before.encode()), parse(after.encode())
    try:
        return was is not None and now is not None and ast.dump(was) == ast.dump(now)
    except RecursionError:
        return False
