"""Airflow Variables. DAGs keep their state in them too, so those that nobody owns are never pruned."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress

from composerkit.airflow.rest.records import REQUESTS_AT_ONCE
from composerkit.core.threads import run_all
from composerkit.resources.base import Host
from composerkit.resources.maps import MapResource, Values
from composerkit.resources.model import Owners, SettingsDifference


class Variables(MapResource[Host]):
    kind = "variables"
    noun = "Variable"
    order = 900  # after whatever restarts Airflow
    asks_airflow = True
    _not_set: Collection[str] = ()  # and so not claimed: a Variable of that name may have been made by hand

    def names(self) -> Collection[str]:
        return self.wanted.keys() - set(self._not_set)

    def declared(self) -> Mapping[str, str]:
        return self.env.variables

    def difference(self, owners: Owners, *, applying: bool = False) -> SettingsDifference:
        """Off Composer, a reference may be meant for the workers, which fill it in from their own environment."""
        if not self.host.pulls_releases:
            return super().difference(owners, applying=applying)
        found, known = super().difference(owners), {name for name in self.wanted if self.value(name) is not None}
        self._not_set = self.wanted.keys() - set(owners.claimed(self.kind)) - (set() if found.unread else known)
        for _, step in found.steps:
            step.changes[:] = [change for change in step.changes if change.action != "add" or change.name in known]
        found.steps = [(place, step) for place, step in found.steps if step.changes]
        found.findings = [finding for finding in found.findings if finding.rule != "unset-reference"]
        return found

    def observed(self, owners: Owners) -> Values:
        return self.host.airflow.variables() if self.wanted or owners.claimed(self.kind) else {}

    def meaning(self, value: str) -> object:
        if value.lstrip().startswith(("{", "[")):
            with suppress(ValueError):
                return json.dumps(json.loads(value))
        return value

    def write(self, values: Values, label: str) -> None:
        airflow = self.host.airflow

        def write_one(name: str) -> None:
            if (value := values[name]) is None:
                airflow.delete_variable(name)
            else:
                airflow.set_variable(name, value)

        run_all(write_one, list(values), REQUESTS_AT_ONCE)
