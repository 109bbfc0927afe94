"""A diff that fits a merge request's comment. Whatever comes from the project stays text."""

import re
from collections.abc import Iterator

from composerkit.checks.diff.comparison import DagChange
from composerkit.cli.style import printable
from composerkit.cli.views.diff.text import SIGNS, folded, heading, notes, outline, sections, worth_listing
from composerkit.core.wording import counted
from composerkit.operations.diff.operation import Diff

LONGEST = 55_000  # bytes; GitHub takes 65,536 characters
_MOST_LINES, _WIDEST, _MOST_ITEMS = 40, 400, 15
_MOST_NODES, _MOST_EDGES, _MOST_GRAPHS = 40, 120, 20
_STYLES = {
    "added": "fill:#dafbe1,stroke:#1a7f37,color:#000",
    "removed": "fill:#ffebe9,stroke:#cf222e,color:#000,stroke-dasharray:4",
    "changed": "fill:#fff8c5,stroke:#9a6700,color:#000",
}


def as_markdown(found: Diff) -> str:
    blocks = [
        f"### {prose(f'`{found.environment}`: {found.new} against {found.old}')}",
        f"**{prose(found.summary)}**",
        *_listed("**Warning:** ", [warning.message for warning in found.warnings]),
        *_listed("**Not compared:** ", found.not_compared),
        *_listed("", notes(found)),
    ]
    kept, room = [], LONGEST
    for block in (every := [*blocks, *_details(found)]):
        if (size := len(block.encode(errors="replace")) + 2) <= room:
            kept.append(block)
            room -= size
    if left_out := len(every) - len(kept):
        kept.append(f"{counted(left_out, 'more part')} did not fit. `composerkit diff` shows all.")
    return "\n\n".join(kept)


def prose(sentence: str) -> str:
    """What stands in backticks becomes code. The rest can start no markup, link or mention."""
    parts = printable(sentence[: _WIDEST * 2]).replace("\n", " ").split("`")
    return "".join(
        f"<code>{_escaped(part)}</code>" if index % 2 else _escaped(part, "\u2060") for index, part in enumerate(parts)
    )


def _escaped(text: str, joiner: str = "") -> str:
    """References such as `@all` are found after entities are read, so outside code an unseen character follows."""
    return re.sub(
        r"[^\w ,.()'=;?/+-]|_|(?<=www)\.",
        lambda found: f"&#{ord(found[0])};{joiner if found[0] in '@#!~%$&' else ''}",
        text,
    )


def _listed(label: str, sentences: list[str]) -> Iterator[str]:
    more = [f"- and {len(sentences) - _MOST_ITEMS} more"] if len(sentences) > _MOST_ITEMS else []
    if sentences:
        yield "\n".join([*(f"- {label}{prose(sentence)}" for sentence in sentences[:_MOST_ITEMS]), *more])


def _details(found: Diff) -> Iterator[str]:
    """The changes come before the graphs, so that they are the last to be left out."""
    for title, dags in sections(found):
        yield f"#### {title}\n\n{_fenced([f'{SIGNS[dag.status]} {dag.dag_id}' for dag in dags])}"
    for change in found.changes:
        yield _folded(prose(heading(change)), _fenced(change.lines), is_open=len(found.changes) <= 3)
    for file in found.files:
        if file.lines is not None:
            yield _folded(prose(f"`{file.name}`, {file.status}"), _fenced(file.lines))
    for number, dag in enumerate(worth_listing([dag for dag in found.dags if any(outline(dag))])):
        graph = _graph(dag) if number < _MOST_GRAPHS else ""
        yield _folded(prose(f"Tasks of `{dag.dag_id}`, {dag.status}"), f"{graph}{_fenced(list(outline(dag)))}")


def _folded(title: str, body: str, *, is_open: bool = False) -> str:
    return f"<details{' open' if is_open else ''}><summary>{title}</summary>\n\n{body}\n\n</details>"


def _fenced(lines: list[str]) -> str:
    cut = (line if len(line) <= _WIDEST else f"{line[:_WIDEST]}..." for line in folded(lines, _MOST_LINES))
    text = "\n".join(printable(line).replace("\n", " ") for line in cut)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}diff\n{text}\n{fence}"


def _graph(dag: DagChange) -> str:
    """The tasks that the change touches, and their neighbours as far as there is room."""
    marked = {"added": dag.tasks_added, "removed": dag.tasks_removed, "changed": dag.tasks_changed}
    status = {task: name for name, tasks in marked.items() for task in tasks}
    arrows = {"==>": dag.dependencies_added, "-.-x": dag.dependencies_removed, "-->": dag.dependencies_kept}
    touched = dict.fromkeys([*status, *(task for edge in (*arrows["==>"], *arrows["-.-x"]) for task in edge)])
    near = (task for edge in dag.dependencies_kept if touched.keys() & edge for task in edge)
    tasks = list(dict.fromkeys([*touched, *near]))
    nodes = {task: f"n{number}" for number, task in enumerate(tasks[:_MOST_NODES])}
    if not nodes:
        return ""
    lines = ["flowchart LR"]
    for task, node in nodes.items():
        label = re.sub(r"[^A-Za-z0-9]", lambda found: f"#{ord(found[0])};", printable(task[:80]))
        lines.append(f'{node}["{label}"]' + (f":::{status[task]}" if task in status else ""))
    edges = [
        f"{nodes[a]} {arrow} {nodes[b]}"
        for arrow, pairs in arrows.items()
        for a, b in pairs
        if a in nodes and b in nodes
    ]
    lines += edges[:_MOST_EDGES]
    if len(tasks) > _MOST_NODES or len(edges) > _MOST_EDGES:
        lines.append('more["and more"]')
    lines += [f"classDef {name} {style}" for name, style in _STYLES.items() if marked[name]]
    return "```mermaid\n" + "\n".join(lines) + "\n```\n\n"
