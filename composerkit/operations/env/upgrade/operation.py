"""Where `env upgrade` starts: on Composer, or with the Airflow that `up` or a team's own machines run."""

from composerkit.operations.common.context import Context
from composerkit.operations.common.operation import Operation
from composerkit.operations.env.upgrade.composer.operation import (
    AbandonComposerUpgrade,
    ComposerUpgrade,
    composer_targets,
)
from composerkit.operations.env.upgrade.local import AbandonLocalUpgrade, LocalUpgrade, local_targets
from composerkit.operations.env.upgrade.plan import Upgrade, UpgradeOptions, UpgradePlan, UpgradeResult
from composerkit.operations.env.upgrade.targets import Requested, Targets
from composerkit.platforms.local.rehearsal import rehearsal_of


def list_targets(context: Context, *, local: bool) -> Targets:
    context = _subject(context, local)
    return composer_targets(context) if context.platform.as_composer else local_targets(context)


def upgrade_to(context: Context, requested: Requested, options: UpgradeOptions, *, local: bool) -> Upgrade:
    context = _subject(context, local)
    return (ComposerUpgrade if context.platform.as_composer else LocalUpgrade)(context, requested, options)


def abandon_upgrade(context: Context, *, local: bool) -> Operation[UpgradePlan, UpgradeResult]:
    context = _subject(context, local)
    return AbandonComposerUpgrade(context) if context.platform.as_composer else AbandonLocalUpgrade(context)


def _subject(context: Context, local: bool) -> Context:
    """With --local, it is the environment as `up` runs it."""
    return context.for_environment(rehearsal_of(context.env)) if local else context
