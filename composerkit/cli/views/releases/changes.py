"""Lists of changes, folded so that a person can read them at a glance."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from composerkit.cli.output import MARKS, say
from composerkit.core.wording import counted
from composerkit.releases.planning.plan import Action, FileChange, FilePlan, RecordedDagChange

LONGEST_LIST = 25  # lines, for each action and reason

_TOTALS: dict[Action, str] = {
    "add": "to add",
    "change": "to change",
    "remove": "to remove",
    "adopt": "to adopt",
    "leave": "to stop managing",
    "mode": "with a new mode",
}


def folded(names: Sequence[str], *, verbose: bool = False) -> list[str]:
    """The deepest view of these names that fits the list."""
    lines = list(names)
    depth = max((name.count("/") for name in names), default=0)
    while not verbose and len(lines) > LONGEST_LIST and depth:
        folders: defaultdict[str, list[str]] = defaultdict(list)
        for name in names:
            folders["/".join(name.split("/")[:-1][:depth])].append(name)
        lines = [
            line
            for folder, inside in folders.items()
            for line in (inside if len(inside) < 3 else [f"{folder}/ ({counted(len(inside), 'file')})"])
        ]
        depth -= 1
    return lines


def show_changes(changes: Iterable[FileChange], *, verbose: bool = False, err: bool = False) -> None:
    groups: defaultdict[tuple[str, str | None], list[str]] = defaultdict(list)
    for change in changes:
        groups[change.action, change.reason].append(change.name)
    for (action, reason), names in sorted(groups.items(), key=lambda group: list(MARKS).index(group[0][0])):
        symbol, color = MARKS[action]
        for line in folded(names, verbose=verbose):
            say(f"  {symbol} {line}{_because(reason)}", color=color, err=err)


def show_dag_changes(changes: Sequence[RecordedDagChange], *, verbose: bool = False, err: bool = False) -> None:
    verbs = {"add": "appears", "change": "changes", "remove": "vanishes"}
    for action, verb in verbs.items():
        symbol, color = MARKS[action]
        dags = [change for change in changes if change.action == action]
        shown = dags if verbose or len(dags) <= LONGEST_LIST else dags[:5]
        for dag in shown:
            say(f"  {symbol} DAG {dag.dag_id} {verb}{_because(dag.reason)}", color=color, err=err)
        if len(shown) < len(dags):
            say(f"  {symbol} and {len(dags) - len(shown):,} more DAGs", color=color, err=err)


def show_unowned(names: Sequence[str], *, verbose: bool = False, err: bool = False) -> None:
    for line in folded(names, verbose=verbose):
        say(f"  ? {line}{_because('nobody owns it; left alone')}", err=err)


def totals_line(plan: FilePlan) -> str:
    totals = plan.totals()
    parts = [f"{totals[action]:,} {words}" for action, words in _TOTALS.items() if totals[action]]
    return ", ".join([*parts, f"{plan.unchanged:,} unchanged"])


def _because(reason: str | None) -> str:
    return f"  ({reason})" if reason else ""
