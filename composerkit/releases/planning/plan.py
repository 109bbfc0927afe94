"""A plan: what must happen for one owner's part of a bucket to become what is wanted."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct, field

from composerkit.core.findings import Finding
from composerkit.releases.formats.manifest import Config, Dag, File, Lineage, Manifest
from composerkit.releases.formats.state import Origin, ReleaseKind, UndoStep
from composerkit.releases.packs.spool import Spool
from composerkit.sources.git.commit import Difference
from composerkit.sources.model import LeftOut

# The last three write no live object: they change who holds it, or the mode that workers give it.
Action = Literal["add", "change", "remove", "adopt", "leave", "mode"]
WRITES: tuple[Action, ...] = ("add", "change")

Supply = Callable[[dict[str, File], Spool], None]


class WantedFiles(Struct, frozen=True, kw_only=True):
    """The tree to arrive at. Sync, rollback and promote differ only in where it comes from."""

    kind: ReleaseKind
    files: dict[str, File]
    supply: Supply  # puts the bytes of the files it is given into the spool
    dags: dict[str, Dag]
    config: Config
    origin: Origin | None
    source: str | None = None
    findings: tuple[Finding, ...] = ()
    warnings: tuple[str, ...] = ()
    prefixes: tuple[str, ...] = ()  # under these, objects that nobody owns are listed, or pruned
    imported: bool = False  # `dags` comes from importing the files, so it is complete
    difference: Difference = field(default_factory=Difference)  # from `origin`
    lineage: Lineage | None = None
    left_out: tuple[LeftOut, ...] = ()
    partial: bool = False
    # A rollback's own:
    unowned: dict[str, File] = {}  # put back, and claimed by nobody
    undoable: UndoStep | None = None
    rolled_back: tuple[str, ...] = ()
    ran: tuple[str, ...] = ()  # every commit that these files were deployed from
    writes_nothing: bool = False  # the deploy being undone changed no object, so even hand edits stay


class FileChange(Struct, frozen=True, omit_defaults=True, gc=False):
    action: Action
    name: str
    reason: str | None = None


class RecordedDagChange(Struct, frozen=True, omit_defaults=True):
    action: Literal["add", "change", "remove"]
    dag_id: str
    file: str
    reason: str | None = None


class FilePlan(Struct, frozen=True, kw_only=True):
    source: str | None  # the same changes towards another release are another plan
    changes: list[FileChange]
    unchanged: int
    unowned: list[str]  # listed, and left
    dags: list[RecordedDagChange]
    also: list[str]  # why there is a release, whatever happens to files
    taken: dict[str, list[str]]  # by the owner that gives them up
    retired: tuple[str, ...]
    shared: tuple[str, ...]  # wanted objects that another owner holds too
    makes_way: frozenset[str]  # removed first, since a file becomes a folder or the reverse
    surprised: bool  # the listing disagrees with the manifests about an object that matters here
    warnings: list[str]
    conflicts: dict[str, list[str]]  # the names to which each other owner deploys other content
    in_the_way: list[tuple[str, str]]  # a name that would become both a file and a folder, and one inside it

    @property
    def is_release(self) -> bool:
        return bool(self.changes or self.also)

    def totals(self) -> Counter[Action]:
        return Counter(change.action for change in self.changes)

    def named(self, *actions: Action) -> list[str]:
        return [change.name for change in self.changes if change.action in actions]


def dag_changes(before: Manifest, after: Manifest | WantedFiles) -> list[RecordedDagChange]:
    """What a release does to DAGs, as far as the manifests record them."""

    def surely_lacks(side: Manifest | WantedFiles, dag: Dag) -> bool:
        """A sync imports no file, so its record does not show the ids that the files compute."""
        if not dag.generated or dag.file not in side.files or (isinstance(side, WantedFiles) and side.imported):
            return True
        return any(other.generated for other in side.dags.values())

    changes = []
    for dag_id in sorted(before.dags.keys() | after.dags.keys()):
        old, new = before.dags.get(dag_id), after.dags.get(dag_id)
        if old and new and (differences := list(_differences(old, new))):
            changes.append(RecordedDagChange("change", dag_id, new.file, "; ".join(differences)))
        elif old and not new and surely_lacks(after, old):
            changes.append(RecordedDagChange("remove", dag_id, old.file))
        elif new and not old and surely_lacks(before, new):
            changes.append(RecordedDagChange("add", dag_id, new.file))
    return changes


def _differences(old: Dag, new: Dag) -> Iterator[str]:
    fields = ("schedule", old.schedule, new.schedule), ("start date", old.start_date, new.start_date)
    known = [
        (label, was, now)
        for label, was, now in (*fields, ("catchup", old.catchup, new.catchup))
        if None not in (was, now)
    ]
    yield from (f"{label} {was} -> {now}" for label, was, now in known if was != now)
    if new.catchup is not False and None not in (old.schedule, new.schedule) and old.schedule != new.schedule:
        yield "with catchup on, runs stop if the next one is dated like an earlier one; a new id avoids that"
