"""Which environments `up` runs as they are, and which as a copy that is cut off from the real one."""

from pathlib import Path

from msgspec.structs import replace

from composerkit.definitions import Environment
from composerkit.platforms import kind_of
from composerkit.platforms.local.home import Home


def rehearsal_of(env: Environment, *, watch: bool = True) -> Environment:
    """The environment as `up` would run it: itself if it belongs to this machine."""
    if kind_of(env).is_local:
        # Any other folder may be a share that real workers read, where a saved file must not arrive.
        private = not env.protected and (env.name == "local" or Path(env.bucket or "").is_relative_to(env.root))
        if private or not (watch or env.logging):
            return env
    return _cut_off(env)


def on_this_machine(env: Environment) -> Environment:
    """The environment as `up` runs it now, or else as it would."""
    running = Home(env.root, env.name).running()
    if running is None:
        return rehearsal_of(env)
    return env if running.bucket == env.bucket else _cut_off(env)


def _cut_off(env: Environment) -> Environment:
    bucket = str(Home(env.root, env.name).rehearsal_bucket)
    return replace(env, bucket=bucket, composer=None, airflow_url=None, logging=None, protected=False)
