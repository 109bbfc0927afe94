"""From what is observed and what is wanted to a plan. Nothing here reads or writes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from composerkit.core.data.names import files_inside_files, folded
from composerkit.core.findings import did_you_mean
from composerkit.core.guards import Waivers
from composerkit.core.wording import some
from composerkit.releases.drift import is_work_of, lost_state_warning
from composerkit.releases.formats.manifest import File
from composerkit.releases.planning.clashes import with_other_content
from composerkit.releases.planning.plan import FileChange, FilePlan, WantedFiles, dag_changes
from composerkit.releases.view import BucketView, matches
from composerkit.sources.model import Content


def plan_files(view: BucketView, owner: str, wanted: WantedFiles, allow: Waivers) -> FilePlan:
    planner = _Planner(view, owner, wanted, allow)
    unowned = [name for name in view.unowned() if name.startswith(wanted.prefixes) and name not in planner.targets]
    pruned = [FileChange("remove", name, "nobody owns it (--prune)") for name in unowned if allow.prune]
    changes = [*planner.arrivals(), *planner.departures(), *pruned]
    if wanted.writes_nothing:
        changes = []
    markers = {f"{change.name}/" for change in changes if change.action == "add"} & view.objects.keys()
    changes += [
        FileChange("remove", name, "an empty folder of this name") for name in markers if not view.objects[name].size
    ]
    changes.sort(key=lambda change: change.name)
    makes_way, clash_warnings, in_the_way = planner.clashes(changes)
    taken = planner.taken()
    only_handed_over = {change.name for change in changes if change.action in ("adopt", "leave")}
    return FilePlan(
        source=wanted.source,
        changes=changes,
        unchanged=len(wanted.files.keys() - {change.name for change in changes}),
        unowned=[] if allow.prune else unowned,
        dags=[dag for dag in dag_changes(planner.live, wanted) if dag.file not in only_handed_over],
        also=list(planner.other_reasons(changes)),
        taken=taken,
        retired=planner.retiring,
        shared=planner.shared(changes),
        makes_way=makes_way,
        surprised=bool(pruned or in_the_way) or planner.disagrees(changes),
        warnings=[*clash_warnings, *planner.retire_warnings(), *filter(None, [lost_state_warning(view)])],
        conflicts=dict(planner.conflicts()),
        in_the_way=in_the_way,
    )


class _Planner:
    def __init__(self, view: BucketView, owner: str, wanted: WantedFiles, allow: Waivers) -> None:
        self.view, self.owner, self.wanted, self.allow = view, owner, wanted, allow
        self.live = view.live(owner)
        self.targets = wanted.unowned | wanted.files
        self.mine = _by_name(view.claims(owner))
        self.theirs = {other: _by_name(view.claims(other)) for other in view.state.owners if other != owner}
        self.retiring = tuple(name for name in allow.retire if name in self.theirs or self._forgotten(name))

    def holders(self, name: str) -> list[str]:
        return [other for other, claims in self.theirs.items() if name in claims]

    def taken(self) -> dict[str, list[str]]:
        taken = {
            other: sorted(claims.keys() if other in self.allow.retire else claims.keys() & self.targets.keys())
            for other, claims in self.theirs.items()
            if other in self.allow.yielding
        }
        return {other: names for other, names in taken.items() if names or other in self.allow.retire}

    def shared(self, changes: list[FileChange]) -> tuple[str, ...]:
        names = {name for other, claims in self.theirs.items() if other not in self.allow.yielding for name in claims}
        if self.view.unreadable():  # then what was shared may still be, and so may whatever is adopted
            names.update(self.view.maybe_shared(self.owner), (c.name for c in changes if c.action == "adopt"))
        return tuple(sorted(names & self.wanted.files.keys()))

    def arrivals(self) -> Iterator[FileChange]:
        for name, file in self.targets.items():
            if not matches(self.view.objects.get(name), file.content):
                yield FileChange("change" if name in self.view.objects else "add", name, self._surprise(name))
            elif name in self.wanted.files:
                yield from self._already_there(name, file)
            elif name in self.mine:
                yield FileChange("leave", name, "nobody owned it before")

    def departures(self) -> Iterator[FileChange]:
        reasons = {
            name: f"left over from {other}" for other in self.allow.retire for name in self.theirs.get(other, ())
        }
        gone = "no longer in the sources" if self.wanted.kind == "sync" else f"not in {self.wanted.source}"
        reasons |= {name: gone if name in self.live.files else "left by an unfinished deploy" for name in self.mine}
        doubtful = self.view.maybe_shared(self.owner) if self.wanted.kind == "rollback" else set()
        for name in reasons.keys() - self.targets.keys():
            if sharers := [other for other in self.holders(name) if other not in self.allow.retire]:
                yield FileChange("leave", name, f"{some(sharers)} still deploys it")
            elif name not in self.view.objects:
                yield FileChange("leave", name, "already gone")
            elif name in doubtful:
                yield FileChange("leave", name, f"{some(self.view.unreadable())} may deploy it")
            elif self._only_meant_to_adopt(name):
                yield FileChange("leave", name, "nobody owned it before")
            else:
                yield FileChange("remove", name, "; ".join(filter(None, (reasons[name], self._surprise(name)))))

    def disagrees(self, changes: list[FileChange]) -> bool:
        for change in changes:
            stored, old = self.view.objects.get(change.name), self.live.files.get(change.name)
            if not matches(stored, old.content) if old else stored is not None:
                return True
        return False

    def other_reasons(self, changes: list[FileChange]) -> Iterator[str]:
        owner = self.view.state.owner(self.owner)
        if owner.live and self.wanted.config != self.live.config:
            yield "the overrides or variables for workers differ"
        if owner.live and self.wanted.imported and self.wanted.dags != self.live.dags and not changes:
            yield "the record of its DAGs is brought up to date"
        if self.live.partial and not self.wanted.partial and not changes:
            yield "a whole release takes the place of a partial one"
        if owner.unfinished:
            yield f"release {owner.unfinished[-1].number} was left unfinished"
        if self.allow.repair:
            yield "it is stored again (--repair)"
        elif lost := self.view.lost_packs(self.owner):
            yield f"it is stored again, since a pack is missing or truncated: {some(lost)}"
        if self.wanted.kind == "rollback" and self.wanted.undoable != owner.undoable and not changes:
            yield f"the live release becomes {self.wanted.source}"
        yield from (f"{other} is retired" for other in self.retiring)

    def retire_warnings(self) -> Iterator[str]:
        for name in self.allow.retire:
            if name in self.view.state.retired and name not in self.view.state.owners:
                yield f"{name} is retired already, so --retire {name} does nothing and can be left out."
            elif name in self.retiring and name not in self.theirs:
                yield f"This history has no owner named {name}. Retiring it only tells workers to drop what they keep."

    def conflicts(self) -> Iterator[tuple[str, list[str]]]:
        for other in self.theirs:
            names = with_other_content(self.targets, self.view.claims(other))
            if names and other not in self.allow.yielding:
                yield other, names

    def clashes(self, changes: list[FileChange]) -> tuple[frozenset[str], list[str], list[tuple[str, str]]]:
        """No disk can hold a file and a folder of one name, so such a pair breaks the copy to every worker."""
        added = {change.name for change in changes if change.action == "add"}
        removed = {change.name for change in changes if change.action == "remove"}
        foreign = {name for other, claims in self.theirs.items() if other not in self.allow.retire for name in claims}
        names = self.view.objects.keys() | added | foreign
        # On a Mac's or Windows' disk, a name that changes only in case is in its own way too.
        taken = set(map(folded, added))
        makes_way = {name for name in removed if folded(name) in taken}
        old: dict[str, str] = {}
        new: dict[str, str] = {}
        for pair in files_inside_files(names):
            if removed.isdisjoint(pair):
                (old if added.isdisjoint(pair) else new).setdefault(*pair)
            elif not added.isdisjoint(pair):
                makes_way |= removed.intersection(pair)
        warnings = [
            f"{file} would be both a file and the folder of {inside} on workers, which breaks Composer's copy. "
            "Remove one."
            for file, inside in sorted(old.items())
        ]
        return frozenset(makes_way), warnings, sorted(new.items())

    def _forgotten(self, name: str) -> bool:
        """Whether a name that the journal lacks is taken for an owner from a lost history, rather than for a typo."""
        if name in (self.owner, *self.view.state.retired):
            return False
        # A lost history leaves its files behind, with nobody to own them.
        found_files = self.view.state.began_with_files or not self.view.state.releases
        return self.allow.repair or (
            found_files and bool(self.view.unowned()) and not did_you_mean(name, self.view.state.owners)
        )

    def _already_there(self, name: str, file: File) -> Iterator[FileChange]:
        old, holders = self.live.files.get(name), self.holders(name)
        if givers := [other for other in holders if other in self.allow.yielding]:
            yield FileChange("adopt", name, f"taken over from {some(givers)}")
        elif old is None or old.content != file.content:
            yield FileChange("adopt", name, f"shared with {some(holders)}" if holders else None)
        elif old.executable != file.executable:
            yield FileChange("mode", name, "now executable" if file.executable else "no longer executable")

    def _surprise(self, name: str) -> str | None:
        """Why the object is not as its owner left it."""
        stored = self.view.objects.get(name)
        if stored is None:
            if name not in self.live.files or is_work_of(self.view.attempts(self.owner), self.view, self.live, name):
                return None
            return "it was deleted by hand"
        if stored.encoding == "gzip":
            return "it is stored gzip-encoded, which Composer cannot copy"
        if any(matches(stored, content) for content in self.mine.get(name, ())):
            return None
        if holders := self.holders(name):
            return f"{some(holders)} holds it"
        return "it was edited by hand" if name in self.mine else "it replaces an object that nobody owns"

    def _only_meant_to_adopt(self, name: str) -> bool:
        found = (attempt.undo.unowned.get(name) for attempt in self.view.attempts(self.owner))
        return name not in self.live.files and any(
            file and matches(self.view.objects[name], file.content) for file in found
        )


def _by_name(claims: Iterable[tuple[str, Content]]) -> dict[str, set[Content]]:
    contents: defaultdict[str, set[Content]] = defaultdict(set)
    for name, content in claims:
        contents[name].add(content)
    return dict(contents)
