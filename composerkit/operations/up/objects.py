"""The Variables, pools and connections of `up`, written over REST by the resources that write production's."""

import json
from collections.abc import Callable, Collection, Mapping

from composerkit.airflow.settings import GOOGLE_CONNECTION, GOOGLE_WITHOUT_KEY
from composerkit.core.errors import Refusal
from composerkit.core.progress import Progress
from composerkit.core.wording import some
from composerkit.definitions import Environment
from composerkit.definitions.references import resolve
from composerkit.platforms import platform_for
from composerkit.platforms.local.database.schema import Schema
from composerkit.resources.airflow.connections import Connections, filled_connection
from composerkit.resources.airflow.pools import Pools
from composerkit.resources.airflow.variables import Variables


class AirflowObjects:
    """No release holds pools, connections or stand-ins, so they follow `env`, the definition as it was last read."""

    def __init__(self, env: Environment, progress: Progress, *, with_connections: bool) -> None:
        self.env, self._progress, self._with_connections = env, progress, with_connections
        self._set: object = None

    def keep_in(self, schema: Schema, variables: Mapping[str, str]) -> bool:
        """Removes what an earlier call set and this one lacks; what people added stays. Says whether any is new."""
        env, had = self.env, schema.contents()
        if (declared := (variables, env.pools, env.connections, env.stand_ins)) == self._set:
            return False
        host = platform_for(env, local=True)
        airflow, stand_ins = host.airflow, env.stand_ins
        connections = _with_stand_ins(
            self._connections(env), stand_ins.connections, had.connections, airflow.connection_ids
        )
        variables = _with_stand_ins(variables, stand_ins.variables, had.variables, airflow.variables)
        is_new = False
        for resource, values in (
            (Variables(host), self._filled("Variable", variables, lambda name: resolve(variables[name]))),
            (Pools(host), Pools(host).declared()),
            (Connections(host), self._filled("connection", connections, lambda name: _fields(env, name, connections))),
        ):
            before: tuple[str, ...] = getattr(had, resource.kind)
            changes = {**dict.fromkeys(before), **values}
            is_new |= len(changes) > len(before)
            schema.record(**{resource.kind: tuple(changes)})  # first, so that a crash leaves none unaccounted for
            resource.write(changes, "")
            schema.record(**{resource.kind: tuple(values)})
        if env.image and not had.had_google_connection:  # once, so that people can edit, replace or delete it
            if GOOGLE_CONNECTION not in airflow.connection_ids():
                Connections(host).write({GOOGLE_CONNECTION: GOOGLE_WITHOUT_KEY}, "")
            schema.record(had_google_connection=True)
        self._set = declared
        return is_new

    def _connections(self, env: Environment) -> Mapping[str, str]:
        if env.connections and not self._with_connections:
            self._progress.note(
                f"Not applied on this machine: the connections {some(sorted(env.connections))}. "
                "--real-connections lets tasks here use them."
            )
        return env.connections if self._with_connections else {}

    def _filled(self, noun: str, names: Collection[str], value_of: Callable[[str], str]) -> dict[str, str]:
        values = {}
        for name in names:
            try:
                values[name] = value_of(name)
            except Refusal as problem:
                self._progress.warn(f"The {noun} {name} is left out: {problem}")
        return values


def _fields(env: Environment, name: str, connections: Mapping[str, str]) -> str:
    return json.dumps(filled_connection(env, name, connections[name]))


def _with_stand_ins(
    declared: Mapping[str, str],
    stand_ins: Mapping[str, str],
    ours: Collection[str],
    live: Callable[[], Collection[str]],
) -> dict[str, str]:
    """A stand-in wins over what is declared, but not over what somebody has made in the UI."""
    by_hand = set(live()) - set(ours) - declared.keys() if stand_ins else set()
    return {**declared, **{name: value for name, value in stand_ins.items() if name not in by_hand}}
