"""`env apply`, and the first half of a deploy: the definition's settings, under its checks and guards."""

from functools import cached_property

from msgspec.structs import replace

from composerkit.checks.definitions.definition import check_definition
from composerkit.checks.definitions.packages import check_packages
from composerkit.checks.definitions.silence import silenced
from composerkit.core.errors import Failure, WrongUsage, refuse_errors
from composerkit.core.findings import Finding, in_order
from composerkit.core.wording import some
from composerkit.definitions import Environment
from composerkit.definitions.requirements.image import image_list
from composerkit.operations.common.commit_order import commit_of_settings
from composerkit.operations.common.context import Context
from composerkit.operations.common.guards import Judgement, Scope
from composerkit.operations.common.provenance import Provenance, provenance_of_settings
from composerkit.operations.env.settings import ChangeSettings, Resources, SettingsPlan
from composerkit.platforms.composer.commands import preinstalled_packages
from composerkit.platforms.composer.platform import of_live_image
from composerkit.platforms.composer.resources.maps import Packages
from composerkit.releases.formats.manifest import Config
from composerkit.releases.formats.state import State
from composerkit.resources.airflow.variables import Variables


class ApplySettings(ChangeSettings):
    def __init__(
        self, context: Context, *, check_packages: bool = True, only: Resources = (), ships: bool = False
    ) -> None:
        """`ships` says that a release follows, which off Composer carries the Variables too."""
        super().__init__(context)
        self._ships = ships
        self._optional = [Variables.kind] if ships and context.platform.pulls_releases else []
        self._check_packages, self._resources = check_packages, only

    @cached_property
    def _provenance(self) -> Provenance:
        return provenance_of_settings(self.context.env)

    def plan(self) -> SettingsPlan:
        """Errors in the definition are refused at once, before any call."""
        env, platform, dry_run = self.context.env, self.context.platform.as_composer, self.context.dry_run
        _ = self._provenance  # now, while the disk still holds the definition that was read
        findings = refuse_errors(self.context.definition_findings)
        resources = self._resources or self.context.platform.resources()
        if not resources:
            raise WrongUsage(no_airflow(env))
        if not platform:
            plan = self._plan_for(resources)
            warnings = (*plan.warnings, *self._left_to_a_release())
            return replace(plan, findings=tuple(in_order([*plan.findings, *findings])), warnings=warnings)
        for resource in resources:
            resource.names()  # reads its files, and refuses their errors
        live = platform.find(wait=not dry_run) if platform.composer.managed else platform.existing
        if live and live.image != env.image:
            env = replace(env, image=live.image)  # what an alias stands for there decides what is blocked
            findings += [finding for finding in check_definition(env) if finding.severity == "error"]
        elif live:
            findings = of_live_image(findings)
        plan = self._plan_for(resources)
        worth_checking = plan.managed and Packages.kind in plan.kinds and (dry_run or not plan.objections)
        if self._check_packages and worth_checking:
            findings += silenced(env, self._package_findings(env, plan))
        return replace(plan, findings=tuple(in_order([*plan.findings, *findings])))

    def _judge(self, state: State) -> Judgement:
        return judge_settings(self.context, state, self._provenance, "settings")

    def _left_to_a_release(self) -> list[str]:
        context, env = self.context, self.context.env
        if self._ships:
            return []
        live = context.bucket.live_manifests(context.state()).get(env.owner)
        config = live.config if live else Config(variables=env.variables)
        if not (
            keys := [key for key in ("overrides", "env", "variables") if getattr(config, key) != getattr(env, key)]
        ):
            return []
        return [f"Workers take {some(keys)} from the release, which differs. Run `composerkit deploy {env.name}`."]

    def _with_origin(self, state: State) -> State:
        name, origin, checkout = self.context.env.owner, self._provenance.origin, self._provenance.checkout
        if checkout is None or origin == state.owner(name).settings_origin:
            return state
        return state.with_owner(name, settings_origin=origin, remote=checkout.remote or state.owner(name).remote)

    def _package_findings(self, env: Environment, plan: SettingsPlan) -> list[Finding]:
        context, composer, preinstalled = self.context, self.context.composer.composer, None
        unlisted = not image_list(env).is_own
        if unlisted and env.requirements and plan.live_state == "RUNNING" and not context.dry_run:
            context.progress.note(f"Asking {composer.name} for its preinstalled packages...")
            try:
                preinstalled = preinstalled_packages(context.composer.api)
            except Failure as problem:
                context.progress.warn(str(problem))
        return check_packages(env, preinstalled)


def no_airflow(env: Environment) -> str:
    return (
        f"{env.name} has no `composer:` block and no `airflow_url`, and `up` is not running it. "
        "Pools, connections and Variables need one of these."
    )


def judge_settings(context: Context, state: State, provenance: Provenance, scope: Scope) -> Judgement:
    """The guards on a change that comes from the definition."""
    commit = commit_of_settings(context.env, state.owner(context.env.owner), provenance)
    return context.judge(state, "lock", "owner", "commit", scope, checkout=provenance.checkout, commit=commit)
