"""One side under its Airflow."""

import re
from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from composerkit.checks.deep.records import Description, Part
from composerkit.checks.deep.verdict import Probe
from composerkit.checks.diff.masking import Masker
from composerkit.core.errors import Failure
from composerkit.core.progress import Progress
from composerkit.operations.check.imports import probe
from composerkit.operations.check.other_owners import Neighbours
from composerkit.operations.diff.contents import text_of
from composerkit.operations.diff.sides import Side

_VARIABLE = re.compile("\u27e8var\\.value\\.([\\w.-]+)\u27e9")


class Load(Struct, frozen=True):
    side: Side
    found: Probe  # with descriptions


def load(side: Side, beside: Neighbours, progress: Progress) -> Load:
    if not side.files:
        return Load(side, Probe(findings=[]))
    # In one order, since some file systems list a folder as it was filled.
    found = probe(side.env, dict(sorted(side.files.items())), progress, beside=beside, describe=True)
    for finding in found.findings:
        if finding.rule == "airflow-does-not-start":
            raise Failure(f"Nothing was compared, since {side.name} cannot be loaded. {finding.message}")
    return Load(side, found)


def not_loaded(loaded: Load) -> list[str]:
    found, side = loaded.found, loaded.side.name
    why = {name: finding.message for name, finding in found.stopped_by.items()}
    return [
        *(f"`{name}` does not load in {side}. {why[name]}" for name in found.failed),
        *(f"`{name}` of {side} loads only in the real environment. {why[name]}" for name in found.unchecked),
    ]


def described(loaded: Load, edited: Collection[str], unknown: Collection[str], mask: Masker) -> dict[str, Description]:
    """With the side's Variables filled in, and the text of each edited file that a task names, such as a script."""
    side, found = loaded.side, loaded.found
    dag_files = {dag.file for dag in found.dags.values()}
    named = [name for name in edited if name in side.files and name not in dag_files and "__init__" not in name]
    patterns = {name: re.compile(rf"(?<![\w.-]){re.escape(name.rpartition('/')[2])}\b") for name in named}

    def completed(part: Part, dag: Description) -> Part:
        templates = {
            name: _VARIABLE.sub(lambda found: side.env.variables.get(found[1], found[0]), text)
            for name, text in part.templates.items()
        }
        text = "\n".join(
            [*templates.values(), *part.arguments.values(), *map(dag.sources.__getitem__, part.code.values())]
        )
        for name in (
            name for name, pattern in patterns.items() if name.rpartition("/")[2] in text and pattern.search(text)
        ):
            templates[f"file {name}"] = text_of(side, name) or f"sha256 {side.files[name].content.sha256}"
        return replace(part, templates=templates)

    dags = {}
    for dag_id in found.dags.keys() - set(unknown):
        dag = found.descriptions.get(dag_id) or Description(file=found.dags[dag_id].file)
        for text in dag.sources.values():
            mask.learn(text)
        dags[dag_id] = replace(dag, tasks={key: completed(part, dag) for key, part in dag.tasks.items()})
    return dags
