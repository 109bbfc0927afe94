"""The Variables, pools and connections of `up`, compared and written by the same resources as production's."""

from collections.abc import Callable, Collection, Mapping
from functools import partial

from composerkit.airflow.settings import GOOGLE_CONNECTION, GOOGLE_WITHOUT_KEY
from composerkit.core.errors import Refusal
from composerkit.core.progress import Progress
from composerkit.core.wording import some
from composerkit.definitions import Environment
from composerkit.definitions.references import resolve
from composerkit.platforms import platform_for
from composerkit.platforms.local.database.schema import Schema
from composerkit.releases.formats.state import State
from composerkit.resources.airflow.connections import Connections, filled_connection
from composerkit.resources.airflow.pools import Pools
from composerkit.resources.airflow.variables import Variables
from composerkit.resources.model import Owners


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
        variables = self._usable("Variable", variables, lambda _, written: resolve(written))
        connections = self._usable("connection", connections, partial(filled_connection, env))
        is_new = False
        for resource in Variables(host, variables), Pools(host), Connections(host, connections):
            kind, names = resource.kind, tuple(resource.wanted)
            before: tuple[str, ...] = getattr(had, kind)
            is_new |= not set(names) <= set(before)
            schema.record(**{kind: tuple({*before, *names})})  # first, so that a crash leaves none unaccounted for
            owners = Owners(Owners(State(), env.owner).with_claims({kind: before}), env.owner)
            for step in resource.difference(owners).ordered_steps:
                resource.apply(step, "")
            schema.record(**{kind: names})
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

    def _usable(self, noun: str, written: Mapping[str, str], fill: Callable[[str, str], object]) -> dict[str, str]:
        """Those whose references this machine can fill in."""
        usable = {}
        for name, value in written.items():
            try:
                fill(name, value)
            except Refusal as problem:
                self._progress.warn(f"The {noun} {name} is left out: {problem}")
            else:
                usable[name] = value
        return usable


def _with_stand_ins(
    declared: Mapping[str, str],
    stand_ins: Mapping[str, str],
    ours: Collection[str],
    live: Callable[[], Collection[str]],
) -> dict[str, str]:
    """A stand-in wins over what is declared, but not over what somebody has made in the UI."""
    by_hand = set(live()) - set(ours) - declared.keys() if stand_ins else set()
    return {**declared, **{name: value for name, value in stand_ins.items() if name not in by_hand}}
