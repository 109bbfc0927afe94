"""A diff for the terminal, and the wording that Markdown shares."""

from collections.abc import Iterable, Iterator, Sequence

from composerkit.checks.diff.comparison import Change, DagChange
from composerkit.checks.diff.outcomes import Outcome
from composerkit.cli.output import say, show_warnings
from composerkit.cli.style import Color
from composerkit.core.wording import counted, some
from composerkit.operations.diff.operation import Diff

SIGNS = {"added": "+", "removed": "-", "changed": "~"}
_COLORS: dict[str, Color] = {"+": "green", "-": "red", "~": "yellow", "@": "cyan"}
_OUTCOMES: dict[str, tuple[str, Color | None]] = {
    "fails": ("would fail", "red"),
    "differs": ("would differ", "yellow"),
    "not_compared": ("not compared", "yellow"),
    "as_before": ("as before", None),
}
# The date is `MOMENT` of the rehearsal.
_THE_RUN = "Templates are shown as they render for each DAG's first run on or after 2027-01-15."
_MOST_LINES, _MOST_IN_A_PLAN, _MOST_REASONS, _MOST_TASKS, _MOST_DAGS = 40, 20, 5, 4, 20


def show_diff(found: Diff, *, verbose: bool) -> None:
    most = None if verbose else _MOST_LINES
    say(f"{found.environment}: {found.new} against {found.old}", color="bold")
    for title, dags in sections(found):
        say(f"\n{title}", color="bold")
        for dag in (listed := dags if verbose else worth_listing(dags)):
            say(f"  {SIGNS[dag.status]} {dag.dag_id} ({dag.file})", color=_COLORS[SIGNS[dag.status]])
            show_lines(list(outline(dag, every=verbose)), most)
        if rest := len(dags) - len(listed):
            say(f"  and {counted(rest, 'more DAG')} with the edits below; --verbose lists all")
    show_changes(found.changes, verbose=verbose)
    for file in found.files:
        if file.lines is not None:
            say(f"\n{SIGNS[file.status]} {file.name}", color=_COLORS[SIGNS[file.status]])
            show_lines(file.lines, None)
    say()
    for note in notes(found):
        say(note)
    for gap in found.not_compared:
        say(f"Not compared: {gap}", color="yellow")
    show_warnings((warning.message for warning in found.warnings), err=False)
    say(found.summary)


def show_changes(changes: Iterable[Change], *, verbose: bool, err: bool = False) -> None:
    for change in changes:
        say(f"\n{heading(change, every=verbose)}", color="cyan", err=err)
        show_lines(change.lines, None if verbose else _MOST_LINES, err=err)


def show_outcomes(outcomes: Sequence[Outcome], *, verbose: bool = False, err: bool = False) -> None:
    """Names each DAG that is not as before, with its reasons."""
    counts = []
    for status, (words, color) in _OUTCOMES.items():
        these = [each for each in outcomes if each.status == status]
        if status != "as_before":
            for names, reasons in _shared_reasons(these).items():
                say(f"{words.capitalize()}: {', '.join(names)}", color=color, err=err)
                show_lines(reasons, None if verbose else _MOST_REASONS, err=err)
        if these or status == "as_before":
            counts.append(f"{len(these):,} {words}")
    say(f"DAGs: {', '.join(counts)}.", err=err)


def _shared_reasons(outcomes: Iterable[Outcome]) -> dict[tuple[str, ...], list[str]]:
    """Each reason once, under the DAGs that have it. The widest comes first, since mending it helps most."""
    holders: dict[str, list[str]] = {}
    for each in outcomes:
        for reason in dict.fromkeys(each.reasons or ["No reason is known."]):
            holders.setdefault(reason, []).append(each.dag_id or each.file)
    groups: dict[tuple[str, ...], list[str]] = {}
    for reason, names in sorted(holders.items(), key=lambda pair: -len(pair[1])):
        groups.setdefault(tuple(names), []).append(reason)
    return groups


def show_lines(lines: list[str], most: int | None, *, err: bool = False) -> None:
    for line in folded(lines, most):
        say(f"    {line}", color=_COLORS.get(line[:1]), err=err, wrap=False)


def show_summary(found: Diff, *, err: bool) -> None:
    """For a deploy's plan."""
    say(f"Compared with {found.old}. {found.summary}", err=err)
    lines = [f"{SIGNS[dag.status]} {dag.dag_id}" for dag in found.dags] + list(map(heading, found.changes))
    for line in lines[:_MOST_IN_A_PLAN]:
        say(f"  {line}", color=_COLORS.get(line[0]), err=err)
    if len(lines) > _MOST_IN_A_PLAN:
        say(f"  and {len(lines) - _MOST_IN_A_PLAN:,} more", err=err)
    if lines or found.not_compared:
        say(f"  `composerkit diff {found.environment}` shows the details.", err=err)
    show_warnings(warning.message for warning in found.warnings)


def sections(found: Diff) -> Iterator[tuple[str, list[DagChange]]]:
    for title, indirect in (("DAGs whose file changed", False), ("DAGs whose own file did not change", True)):
        if dags := [dag for dag in found.dags if dag.indirect == indirect]:
            yield title, dags


def worth_listing(dags: Sequence[DagChange]) -> list[DagChange]:
    """An edit of shared code reaches hundreds of DAGs, whose list would bury it."""
    return [dag for number, dag in enumerate(dags) if number < _MOST_DAGS or dag.is_reshaped or dag.next_runs]


def notes(found: Diff) -> list[str]:
    settings = f"Settings that change: {some([f'`{name}`' for name in found.settings])}."
    is_rendered = any(change.kind == "template" for change in found.changes)
    return [*([_THE_RUN] if is_rendered else []), *([settings] if found.settings else []), *found.notes]


def outline(dag: DagChange, *, every: bool = True) -> Iterator[str]:
    if dag.next_runs:
        yield f"  next runs: {', '.join(f'{at:%Y-%m-%d %H:%M}' for at in dag.next_runs)} UTC"
    for sign, tasks in (("+", dag.tasks_added), ("-", dag.tasks_removed)):
        yield from (f"{sign} task {task}" for task in tasks)
    if every or len(dag.tasks_changed) <= _MOST_TASKS:
        yield from (f"~ task {task}" for task in dag.tasks_changed)
    else:
        yield f"~ {counted(len(dag.tasks_changed), 'task')}: {some(dag.tasks_changed)}"
    for sign, edges in (("+", dag.dependencies_added), ("-", dag.dependencies_removed)):
        yield from (f"{sign} {first} >> {then}" for first, then in edges)


def heading(change: Change, *, every: bool = False) -> str:
    names = [f"`{each.dag}.{each.task}`" if each.task else f"`{each.dag}`" for each in change.affects]
    what, kind = change.label, "task" if change.affects[0].task else "DAG"
    if len(names) == 1:
        return f"{what} of {kind} {names[0]}"
    return f"{what}, the same edit in {counted(len(names), kind)}: {', '.join(names) if every else some(names)}"


def folded(lines: list[str], most: int | None) -> list[str]:
    if most is None or len(lines) <= most:
        return lines
    return [*lines[:most], f"@@ {counted(len(lines) - most, 'more line')}; --verbose shows all"]
