"""Airflow's connections. One that nobody owns is never pruned, and a plan shows only their ids."""

import json
from collections.abc import Mapping

from composerkit.airflow.connections import BadConnection, Fields, as_stored, connection_fields
from composerkit.core.errors import Refusal
from composerkit.core.redacting import MASK
from composerkit.definitions import Environment
from composerkit.definitions.references import resolve
from composerkit.resources.base import Host
from composerkit.resources.maps import MapResource, Values
from composerkit.resources.model import Owners


class Connections(MapResource[Host]):
    kind = "connections"
    noun = "connection"
    order = 920
    asks_airflow = True

    def declared(self) -> Mapping[str, str]:
        return self.env.connections

    def value(self, name: str) -> str | None:
        return None if super().value(name) is None else json.dumps(filled_connection(self.env, name, self.wanted[name]))

    def observed(self, owners: Owners) -> Values:
        ids = self.host.airflow.connection_ids() if self.wanted or owners.claimed(self.kind) else []
        return {name: self._live(name) if name in self.wanted else None for name in ids}

    def _live(self, name: str) -> str | None:
        """None if it may be as declared, and only what Airflow hides could tell."""
        if (value := self.value(name)) is None:
            return None
        wanted, live = json.loads(value), self.host.airflow.connection(name)
        live.pop("password", None)
        if not _may_equal(live, {field: value for field, value in wanted.items() if field != "password"}):
            return json.dumps(live)
        return value if live == wanted else None

    def write(self, values: Values, label: str) -> None:
        for name, value in values.items():
            if value is None:
                self.host.airflow.delete_connection(name)
            else:
                self.host.airflow.set_connection(name, as_stored(json.loads(value)))


def filled_connection(env: Environment, name: str, written: str) -> Fields:
    """With its secrets, so it must never be printed or stored."""
    try:
        return connection_fields(resolve(written))
    except BadConnection as problem:
        where = env.where("connections", name)
        raise Refusal(f"{where}: with its references filled in, the connection {name} {problem}.") from None


def _may_equal(live: object, wanted: object) -> bool:
    if isinstance(live, dict) and isinstance(wanted, dict):
        return live.keys() == wanted.keys() and all(_may_equal(live[key], wanted[key]) for key in live)
    return live == wanted or MASK in json.dumps(live)
