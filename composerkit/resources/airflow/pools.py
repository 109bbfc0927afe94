"""Airflow's pools. One that nobody owns is never pruned."""

import json
from collections.abc import Mapping

from msgspec.structs import asdict

from composerkit.airflow.rest.records import DEFAULT_POOL, Pool
from composerkit.core.errors import Refusal
from composerkit.core.wording import counted, some
from composerkit.resources.base import Host
from composerkit.resources.maps import MapResource, Values
from composerkit.resources.model import Owners


class Pools(MapResource[Host]):
    kind = "pools"
    noun = "pool"
    order = 910
    asks_airflow = True

    def declared(self) -> Mapping[str, str]:
        return {name: self._text(Pool(name=name, **asdict(pool))) for name, pool in self.env.pools.items()}

    def observed(self, owners: Owners) -> Values:
        pools = self.host.pools() if self.wanted or owners.claimed(self.kind) else []
        # The default pool cannot be deleted, so it keeps its slots once it is no longer declared.
        return {pool.name: self._text(pool) for pool in pools if pool.name != DEFAULT_POOL or pool.name in self.wanted}

    def _text(self, pool: Pool) -> str:
        """A description that the definition does not give is left as it is."""
        declared = self.env.pools.get(pool.name)
        is_described = declared is not None and declared.description is not None and pool.name != DEFAULT_POOL
        return json.dumps(asdict(pool) | {"description": (pool.description or "") if is_described else None})

    def shown(self, name: str, written: str) -> str:
        pool = Pool(**json.loads(written))
        slots = "no limit" if pool.slots == -1 else counted(pool.slots, "slot")
        deferred = "deferred tasks included" if pool.include_deferred else None
        return ", ".join(filter(None, [slots, deferred, pool.description and json.dumps(pool.description)]))

    def write(self, values: Values, label: str) -> None:
        unlimited = [name for name, value in values.items() if value and self.env.pools[name].slots == -1]
        if unlimited and self.host.airflow.major < 3:  # `check` can tell only if the definition names a version
            raise Refusal(f"Airflow 2's REST API fails on a pool with no limit. Give {some(unlimited)} a large number.")
        for name, value in values.items():
            if value is not None:
                self.host.airflow.set_pool(Pool(**json.loads(value)))
            elif name != DEFAULT_POOL:
                self.host.airflow.delete_pool(name)
