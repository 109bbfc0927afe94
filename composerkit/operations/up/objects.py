"""The definition's pools and connections in the database of `up`, and where its Variables are read from."""

from msgspec.structs import asdict

from composerkit.airflow.connections import as_stored
from composerkit.airflow.losses import losses
from composerkit.core.errors import Refusal
from composerkit.core.progress import Progress
from composerkit.core.wording import some
from composerkit.definitions import Environment, Project
from composerkit.platforms import kind_of
from composerkit.platforms.local.database.schema import Schema
from composerkit.resources.airflow.connections import filled_connection


class AirflowObjects:
    """No release holds them, so they follow `env`, which is the definition as it was last read."""

    def __init__(self, env: Environment, progress: Progress, *, with_connections: bool) -> None:
        self.env, self._progress, self._with_connections = env, progress, with_connections
        self._has_workers = _runs_on_workers(env)
        self._set: object = None

    def keep_in(self, schema: Schema) -> None:
        env, connections = self.env, {}
        if (wanted := (env.pools, env.connections)) == self._set:
            return
        self._set = wanted
        if env.connections and not self._with_connections:
            self._progress.note(
                f"Not applied on this machine: the connections {some(sorted(env.connections))}. "
                "--real-connections lets tasks here use them."
            )
        for name in env.connections if self._with_connections else ():
            try:
                connections[name] = as_stored(filled_connection(env, name))
            except Refusal as problem:
                self._progress.warn(f"The connection {name} is left out: {problem}")
        schema.set_objects({name: asdict(pool) for name, pool in env.pools.items()}, connections)

    def in_environment(self, variables: dict[str, str]) -> dict[str, str]:
        """The Variables that production has as AIRFLOW_VAR_*, which hides what a task or the UI stores."""
        if not self._has_workers:
            return {}
        lost = {loss.keys[-1] for loss in losses({}, {}, variables)}
        return {key: value for key, value in variables.items() if key not in lost}


def _runs_on_workers(env: Environment) -> bool:
    """Rather than on Composer. A local environment stands for the project's other ones."""
    real = [env]
    if kind_of(env).is_local:
        project = Project(env.root)
        others = filter(None, (project.read(name)[0] for name in project.names if name != env.name))
        real = [other for other in others if not kind_of(other).is_local]
    return bool(real) and all(kind_of(one).pulls_releases for one in real)
