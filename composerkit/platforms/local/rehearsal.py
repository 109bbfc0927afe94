"""Which environments `up` runs as they are, and which as a copy that is cut off from the real one."""

from pathlib import Path

from msgspec.structs import replace

from composerkit.airflow.losses import losses
from composerkit.airflow.settings import airflow_environ, option_variable
from composerkit.definitions import Environment, Project
from composerkit.platforms import kind_of
from composerkit.platforms.local.config import set_aside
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


def as_applied(env: Environment, *, rehearsal: bool) -> Environment:
    """Less the options and variables that this machine sets aside."""
    aside = set_aside(airflow_environ(env.overrides, env.env, {}), {}, rehearsal=rehearsal)
    overrides = {
        section: {option: value for option, value in options.items() if option_variable(section, option) not in aside}
        for section, options in env.overrides.items()
    }
    return replace(env, overrides=overrides, env={name: value for name, value in env.env.items() if name not in aside})


def in_environment(env: Environment, variables: dict[str, str]) -> dict[str, str]:
    """The Variables that production has as AIRFLOW_VAR_*, which hides what a task or the UI stores.

    Self-hosted workers have them so, and Composer does not. A local environment stands for the project's other ones.
    """
    real = [env]
    if variables and kind_of(env).is_local:
        real = [other for other in Project(env.root).readable(but=[env.name]) if not kind_of(other).is_local]
    if not (real and all(kind_of(one).pulls_releases for one in real)):
        return {}
    lost = {loss.keys[-1] for loss in losses({}, {}, variables)}
    return {key: value for key, value in variables.items() if key not in lost}


def _cut_off(env: Environment) -> Environment:
    bucket = str(Home(env.root, env.name).rehearsal_bucket)
    return replace(env, bucket=bucket, composer=None, airflow_url=None, logging=None, protected=False)
