"""Where an environment runs: on Composer, on a team's own machines, or on this one."""

from composerkit.core.progress import SILENT, Progress
from composerkit.core.waiting import SYSTEM_CLOCK, Clock
from composerkit.definitions import Environment
from composerkit.platforms.base import Platform
from composerkit.platforms.local.platform import LocalPlatform

__all__ = ["Platform", "kind_of", "platform_for"]


def platform_for(
    env: Environment, progress: Progress = SILENT, clock: Clock = SYSTEM_CLOCK, *, local: bool = False
) -> Platform:
    """With `local` it is what `up` runs, whose `env` may be a rehearsal."""
    if local:
        from composerkit.platforms.local.rehearsal import on_this_machine

        return LocalPlatform(on_this_machine(env), progress, clock)
    return kind_of(env)(env, progress, clock)


def kind_of(env: Environment) -> type[Platform]:
    """Only the one that is needed is imported."""
    if env.composer:
        from composerkit.platforms.composer.platform import ComposerPlatform

        return ComposerPlatform
    if not env.is_local:
        from composerkit.platforms.self_hosted.platform import SelfHostedPlatform

        return SelfHostedPlatform
    return LocalPlatform
