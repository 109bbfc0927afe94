"""A kind of setting that maps names to text, each name with its owners."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import ClassVar

from composerkit.core.errors import Failure
from composerkit.core.findings import Finding, Location, error, warning
from composerkit.core.redacting import MASK
from composerkit.definitions.references import has_reference, resolve, unset_in
from composerkit.resources.base import H, Resource
from composerkit.resources.model import Owners, SettingChange, SettingsDifference, Step

Values = Mapping[str, str | None]


class MapResource(Resource[H]):
    noun: ClassVar[str]
    order: ClassVar[int]  # lower goes first
    interrupts_tasks: ClassVar[bool] = False
    prunable: ClassVar[bool] = False  # what nobody owns is listed, and --prune removes it

    def __init__(self, host: H, wanted: Mapping[str, str] | None = None) -> None:
        """`wanted` takes the place of what the definition declares."""
        super().__init__(host)
        self._given = wanted

    @abstractmethod
    def declared(self) -> Mapping[str, str]:
        """As written in the definition, with references not filled in."""

    @abstractmethod
    def observed(self, owners: Owners) -> Values:
        """None stands for a value that cannot be read back."""

    @abstractmethod
    def write(self, values: Values, label: str) -> None:
        """None removes a name."""

    def meaning(self, value: str) -> object:
        """Equal for spellings that make no difference."""
        return value

    def shown(self, name: str, written: str) -> str:
        return MASK

    def shown_live(self, name: str, value: str) -> str:
        return self.shown(name, value)

    def where(self, name: str) -> Location:
        return self.env.where(self.kind, name)

    def place(self, changes: list[SettingChange]) -> int:
        return self.order

    @cached_property
    def wanted(self) -> Mapping[str, str]:
        return self.declared() if self._given is None else self._given

    def names(self) -> Collection[str]:
        return self.wanted.keys()

    def value(self, name: str) -> str | None:
        """None if it takes a variable that is not set here."""
        written = self.wanted[name]
        return None if unset_in(written) else resolve(written)

    def wants_exactly(self, live: Mapping[str, str]) -> bool:
        """For values with no references."""
        ours, theirs = ({name: self.meaning(value) for name, value in one.items()} for one in (self.wanted, live))
        return ours == theirs

    def difference(self, owners: Owners, *, applying: bool = False) -> SettingsDifference:
        found = SettingsDifference()
        try:
            live = self.observed(owners) if self.host.exists else {}
        except Failure as problem:
            if not self.asks_airflow:
                raise
            # The other steps may be the very ones that bring Airflow back.
            found.unread.append(f"Airflow {self.noun}s were not compared: {problem}")
            live = dict.fromkeys(name for owner in owners.state.owners for name in owners.claimed(self.kind, owner))

        changes = []
        for name, written in sorted(self.wanted.items()):
            value, after, rivals = self.value(name), self.shown(name, written), owners.rivals(self.kind, name)
            if value is None:
                found.findings.append(self._unset_finding(name, exists=name in live, applying=applying))
            if name not in live:
                changes.append(SettingChange("add", name, after=after))
            elif (current := live[name]) is None:
                if value is not None and not rivals:
                    changes.append(SettingChange("rewrite", name, after=after))
            elif value is not None and self.meaning(current) != self.meaning(value):
                before = MASK if has_reference(written) else self.shown_live(name, current)
                changes.append(SettingChange("change", name, before, after))
                found.findings += [self._conflict(name, rival) for rival in rivals]
        for name in sorted(live.keys() - self.wanted.keys()):
            holders = owners.holders(self.kind, name)
            stray = self.prunable and not holders
            if holders == [owners.owner] or (stray and owners.waivers.prune):
                changes.append(SettingChange("remove", name, self.shown_live(name, live[name] or "")))
            elif stray:
                found.unowned[self.kind] = (*found.unowned.get(self.kind, ()), name)
        if changes:
            step = Step(self.kind, changes, self.interrupts_tasks and self.host.exists)
            found.steps.append((self.place(changes), step))
        return found

    def apply(self, step: Step, label: str) -> None:
        self.write({one.name: None if one.action == "remove" else self.value(one.name) for one in step.changes}, label)

    def _unset_finding(self, name: str, *, exists: bool, applying: bool) -> Finding:
        unset, where = unset_in(self.wanted[name]), self.where(name)
        lack = f"{name} takes its value from {', '.join(unset)}, which {'are' if unset[1:] else 'is'} not set here"
        if unset == [name]:
            lack = f"{name} is not set here"
        if exists:
            return warning("unset-reference", f"{lack}, so its live value is kept and not compared.", where)
        if applying:
            message = f"{lack}. Export it in this shell, put it in .env, or add it to the pipeline's variables."
            return error("unset-reference", message, where)
        return warning("unset-reference", f"{lack}, so it cannot be applied from here.", where)

    def _conflict(self, name: str, rival: str) -> Finding:
        message = (
            f"The owner `{rival}` has set the {self.noun} {name} to something else. "
            f"Agree on one value, or pass --take-over {rival}."
        )
        return error("setting-owned", message, self.where(name))
