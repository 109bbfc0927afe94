"""Compares two sets of DAG descriptions. It reads nothing and runs nothing."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import datetime
from difflib import SequenceMatcher, unified_diff
from functools import cache
from typing import Literal

from msgspec import Struct

from composerkit.checks.deep.child.rehearsal.names import FAILS, SLA
from composerkit.checks.deep.records import Description, Part
from composerkit.core.wording import some

Kind = Literal["operator", "argument", "template", "code"]
Edge = tuple[str, str]
Mask = Callable[[str, str], str]  # from a value and its name to what may be shown

AS_IT_LOADS = "code that runs as it loads"  # among a DAG's arguments

_RENAMED = {"DummyOperator": "EmptyOperator"}
_MOST_WORDS = 1_000  # comparing them is quadratic
_LONG_LINE = re.compile(r"^( *).{160,}", re.MULTILINE)
_HIDDEN = "(the change is in a hidden value, or in line ends)"


class Holder(Struct, frozen=True, order=True):
    dag: str
    task: str | None  # None for the DAG itself


class Change(Struct, frozen=True):
    """One edit, with all that it reaches. The lines are those of the first of them."""

    kind: Kind
    name: str
    lines: list[str]  # each starts with -, +, a space or @@
    affects: list[Holder]

    @property
    def label(self) -> str:
        if named := re.fullmatch("(file|Variable|environment variable) (.+)", self.name):  # see `mentions.py`
            return f"{named[1].capitalize()} `{named[2]}`"
        if self.name == AS_IT_LOADS:
            return "Top-level code"
        return "Operator" if self.kind == "operator" else f"{self.kind.capitalize()} `{self.name}`"


class DagChange(Struct, kw_only=True):
    dag_id: str
    file: str
    status: Literal["added", "removed", "changed"]
    indirect: bool  # its own file is as it was
    tasks_added: list[str]
    tasks_removed: list[str]
    tasks_changed: list[str]
    dependencies_added: list[Edge]
    dependencies_removed: list[Edge]
    dependencies_kept: list[Edge]
    next_runs: list[datetime] = []  # where the schedule is new

    @property
    def is_reshaped(self) -> bool:
        """Whether the DAG itself, a task or a dependency comes or goes."""
        parts = self.tasks_added, self.tasks_removed, self.dependencies_added, self.dependencies_removed
        return self.status != "changed" or any(parts)


class Comparison(Struct, frozen=True):
    dags: list[DagChange] = []
    changes: list[Change] = []
    unchanged: list[str] = []  # ids of the DAGs that were compared whole
    lose_slas: set[str] = set()  # ids of DAGs. Their tasks do what they did, so this is no change of theirs
    gaps: dict[str, list[str]] = {}  # what could not be compared, by DAG id


def compare(
    old: Mapping[str, Description],
    new: Mapping[str, Description],
    mask: Mask,
    edited: Collection[str] = (),
    *,
    across_airflows: bool = False,
    across_majors: bool = False,
) -> Comparison:
    """Both are by DAG id, and `edited` names the objects whose content differs.

    `across_airflows` passes over what differs only because the operators are of two versions. `across_majors`
    also passes over how a template spells its dates, since Airflow 2 and 3 need the same ones written in two ways.
    """
    found, groups = Comparison(), dict[object, Change]()
    for dag_id in sorted({*old, *new}):
        before, after = old.get(dag_id), new.get(dag_id)
        if before and after and before.today and after.today and before.today != after.today:
            found.gaps[dag_id] = [
                f"`{dag_id}`: it reads today's date, which changed while the two sides were loading. Run this again."
            ]
            continue
        changed: set[str | None] = set()
        gaps: dict[str, list[str]] = {}
        if before and after:
            pairs: list[tuple[str | None, Part, Part]] = [(None, before.own, after.own)]
            pairs += [
                (task, before.tasks[task], after.tasks[task]) for task in sorted({*before.tasks} & {*after.tasks})
            ]
            for task, was, now in pairs:
                if not (was.described and now.described) or was.gaps or now.gaps:
                    why = next(iter(now.gaps + was.gaps), "it could not be described")
                    gaps.setdefault(mask(why, ""), []).append(f"`{dag_id}.{task}`" if task else f"`{dag_id}`")
                if was.described and now.described and was != now:
                    differences = _differences(before, was, after, now, across_airflows, across_majors)
                    for kind, name, left, right in differences:
                        if across_airflows and not right and _is_of_an_sla(name, now):
                            found.lose_slas.add(dag_id)
                            continue
                        changed.add(task)
                        if (key := (kind, name, task is None, _edit(left, right))) not in groups:
                            texts = [mask(left, name), mask(right, name)]
                            lines = line_diff(*map(_one_argument_a_line, texts) if kind == "code" else texts)
                            groups[key] = Change(kind, name, lines, [])
                        groups[key].affects.append(Holder(dag_id, task))
        if gaps:
            found.gaps[dag_id] = [f"{some(names)}: {why}." for why, names in gaps.items()]
        dag = _dag_change(dag_id, before, after, sorted(filter(None, changed)), edited)
        if changed or dag.is_reshaped:
            found.dags.append(dag)
        elif dag_id not in found.gaps:
            found.unchanged.append(dag_id)
    found.changes.extend(groups.values())
    return found


def line_diff(before: str, after: str) -> list[str]:
    """For two texts that are known to differ, or to have differed before they were masked."""
    lines = list(unified_diff(before.splitlines(), after.splitlines(), n=2, lineterm=""))[3:]
    return ["@@" if line.startswith("@@") else line for line in lines] or [f" {_HIDDEN}"]


def _one_argument_a_line(code: str) -> str:
    """Code is compared without its layout, and a long line would hide the word that changed."""
    return _LONG_LINE.sub(lambda line: line[0].replace(", ", f",\n{line[1]}    "), code)


def _dag_change(
    dag_id: str, before: Description | None, after: Description | None, changed: list[str], edited: Collection[str]
) -> DagChange:
    was, now = (dag.tasks if dag else {} for dag in (before, after))
    had, has = ({(up, task) for task, part in tasks.items() for up in part.upstream} for tasks in (was, now))
    files = [dag.file for dag in (after, before) if dag]
    return DagChange(
        dag_id=dag_id,
        file=files[0],
        status="changed" if before and after else "added" if after else "removed",
        indirect=not any(file in edited for file in files),
        tasks_added=sorted(now.keys() - was.keys()),
        tasks_removed=sorted(was.keys() - now.keys()),
        tasks_changed=changed,
        dependencies_added=sorted(has - had),
        dependencies_removed=sorted(had - has),
        dependencies_kept=sorted(had & has),
    )


def _differences(
    before: Description, was: Part, after: Description, now: Part, across_airflows: bool, across_majors: bool
) -> Iterator[tuple[Kind, str, str, str]]:
    def differing(left: dict[str, str], right: dict[str, str]) -> list[tuple[str, str, str]]:
        names = (name for name in sorted({*left, *right}) if left.get(name, "") != right.get(name, ""))
        return [(name, left.get(name, ""), right.get(name, "")) for name in names]

    if was.operator != now.operator and not (across_airflows and _RENAMED.get(was.operator) == now.operator):
        yield "operator", "operator", was.operator, now.operator
    values = differing(was.arguments | was.templates, now.arguments | now.templates)
    for name, left, right in values:
        if " " not in name and f"{_field(name)}{FAILS}" in now.templates.keys() - was.templates.keys():
            continue  # it was not rendered
        if not (across_airflows and _is_airflows_own(name, was, now, is_on_both_sides=bool(left and right))):
            yield "template" if name in was.templates or name in now.templates else "argument", name, left, right
    for name, left, right in differing(was.written, now.written):
        is_respelt = across_majors and _outside_tags(left) == _outside_tags(right)
        if not is_respelt and name not in (_field(each[0]) for each in values):
            yield "template", f"{name} (for other dates or params)", left, right
    if was.shape != now.shape:
        old, new = (
            {name: dag.sources[key] for name, key in part.code.items()} for dag, part in ((before, was), (after, now))
        )
        changed = differing(old, new)
        if across_airflows:
            changed = [each for each in changed if _in_any_airflow(each[1]) != _in_any_airflow(each[2])]
        elif not changed:
            changed = [("order of calls", "\n".join(was.code), "\n".join(now.code))]
        if any(name.endswith(FAILS) and right for name, _, right in values):
            changed = [each for each in changed if each[2]]  # the macros of a template that fails were not read
        yield from (("code", *each) for each in changed)


def _field(name: str) -> str:
    """Without the path of a text inside it, or a remark."""
    return re.split(r"[ .\[]", name)[0]


def _outside_tags(template: str) -> list[str]:
    return sorted(re.sub(r"(?s)\{\{.*?\}\}|\{%.*?%\}", " ", template).split())


def _is_of_an_sla(name: str, now: Part) -> bool:
    return (name == "sla" and name in now.given) or name.startswith(f"{SLA} ")


def _in_any_airflow(code: str) -> str:
    """Without what must be written in two ways for the same effect."""
    return re.sub(r"\bexecution_date\b", "logical_date", re.sub(r"(?m)^ *from airflow\b.*\n?", "", code))


def _is_airflows_own(name: str, was: Part, now: Part, *, is_on_both_sides: bool) -> bool:
    """A field that only one version of an operator has, or fills in, and that the project never named."""
    if not was.operator or " " in name or _field(name).lstrip("_") in (*was.given, *now.given):
        return False
    return name.startswith("_") or not is_on_both_sides


@cache
def _edit(before: str, after: str) -> object:
    """The words that go and come, so that one edit in forty different queries is one change."""
    lines = [line for line in line_diff(before, after) if line[0] in "-+"]
    was, now = (re.findall(r"[^\W_]+|\W|_", "\n".join(each[1:] for each in lines if each[0] == sign)) for sign in "-+")
    if not lines or max(len(was), len(now)) > _MOST_WORDS:
        return tuple(lines)
    steps = SequenceMatcher(None, was, now, autojunk=False).get_opcodes()
    return frozenset(("".join(was[a:b]), "".join(now[c:d])) for step, a, b, c, d in steps if step != "equal")
