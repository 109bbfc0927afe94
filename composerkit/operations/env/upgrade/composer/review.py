"""The part of the report that needs the live Composer environment, with what Composer itself says."""

from collections.abc import Collection, Mapping
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from composerkit.catalog import Target
from composerkit.core.findings import Finding, Location, error, in_order, warning
from composerkit.definitions import Environment
from composerkit.definitions.requirements.reader import read_requirements
from composerkit.operations.common.context import Context
from composerkit.operations.env.describe import values_of
from composerkit.operations.env.upgrade.plan import UpgradeOptions, UpgradeReport
from composerkit.operations.env.upgrade.report.review import Installed, override_findings, review
from composerkit.operations.env.upgrade.targets import running
from composerkit.platforms.composer.api import ApiError
from composerkit.platforms.composer.operations import OperationFailed
from composerkit.platforms.composer.platform import ComposerPlatform
from composerkit.platforms.composer.resources.maps import flat_overrides
from composerkit.releases.upgrade_record import UpgradeRecord
from composerkit.resources.model import Owners

_LONGEST_EXTRACT = 800


class ServiceCheck(Struct, frozen=True):
    packages: str | None = None  # why the live packages do not build on the image
    findings: list[Finding] = []  # on its settings


def check_upgrade(platform: ComposerPlatform, to: Target) -> ServiceCheck:
    """It builds the live packages on the image, which takes minutes, and changes nothing."""

    def told(text: str) -> str:
        return " ".join(platform.redactor.redact(text).split())

    reply = platform.act("checkUpgrade", "Composer's upgrade check", {"imageVersion": to.image})
    packages = None
    if reply.get("containsPypiModulesConflict") == "CONFLICT":
        extract = told(reply.get("pypiConflictBuildLogExtract", ""))[-_LONGEST_EXTRACT:].rstrip(".")
        packages = f"{extract or 'it gave no reason'}." + (f" See {uri}" if (uri := reply.get("buildLogUri")) else "")
    findings, where = [], Location(platform.composer.name)
    for one in reply.get("configConflicts", ()):
        kind = warning if one.get("type") == "NON_BLOCKING" else error
        findings.append(kind("service-check", f"Composer's own check says: {told(one.get('message', ''))}", where))
    return ServiceCheck(packages, findings)


def lines_of(packages: Mapping[str, str]) -> list[str]:
    return [f"{name}{rest}" for name, rest in packages.items()]


class LiveReview:
    """What the planning of both routes works with."""

    def __init__(
        self, context: Context, options: UpgradeOptions, current: Target, to: Target, report: UpgradeReport
    ) -> None:
        self.context, self.options, self.live, self.report = context, options, context.composer.existing, report
        self.current, self.to = current, to
        self.where = Location(context.composer.composer.name)

    @cached_property
    def owners(self) -> Owners:
        return Owners(self.context.state(), self.context.env.owner, self.context.waivers)

    def new_record(self, steps: list[str]) -> UpgradeRecord:
        env = self.context.env
        return UpgradeRecord(
            owner=env.owner,
            actor=self.context.actor,
            current=self.report.current,
            to=self.report.to,
            steps=steps,
            definition={value.key: value.shown for value in values_of(running(env, self.current))},
        )

    def add_shared_findings(self, files_of: Context, after: Environment, foreign_packages: Mapping[str, str]) -> None:
        installed = Installed(lines_of(self.live.named("packages")), lines_of(foreign_packages))
        review(files_of, self.options, self.report, running(self.context.env, self.current), after, installed)

    def add_findings_ahead(self) -> None:
        """For a target that Composer reaches only from a later image, so that its own check cannot be asked."""
        after = running(self.context.env, self.to)
        self.add_shared_findings(self.context, after, self.foreign("packages", read_requirements(after).packages))
        live = (replace(finding, severity="warning") for finding in self.override_findings(after))
        self.report.findings = in_order([*self.report.findings, *live])

    def foreign(self, kind: str, declared: Collection[str]) -> dict[str, str]:
        """The live entries that another owner, or nobody, holds."""
        return {
            name: value
            for name, value in self.live.named(kind).items()
            if name not in declared and self.owners.holders(kind, name) != [self.context.env.owner]
        }

    def override_findings(self, after: Environment) -> list[Finding]:
        """Those that the definition does not hold; its own are judged at their lines."""
        findings, env, live = [], self.context.env, self.live.named("overrides")
        for key in sorted(live.keys() - flat_overrides(after).keys()):
            holders = self.owners.holders("overrides", key)
            whose = f"Set by {', '.join(holders)}." if holders else "Nobody owns it: `env apply --prune` removes it."
            if holders == [env.owner]:
                whose = f"It is still live: `composerkit env apply {env.name}` removes it."
            for finding in override_findings({key: live[key]}, after, self.where):
                findings.append(replace(finding, message=f"{finding.message} ({whose})"))
        return findings

    def ask_composer(self) -> ServiceCheck:
        report = self.report
        if report.route == "rollback":
            return ServiceCheck()
        try:
            return check_upgrade(self.context.composer, self.to)
        except (ApiError, OperationFailed) as problem:
            # It is not documented for a move to Airflow 3, and an account that may only read cannot start it.
            only_reads = (
                self.context.dry_run and isinstance(problem, ApiError) and problem.status == "PERMISSION_DENIED"
            )
            kind = warning if only_reads or report.route == "side_by_side" else error
            report.findings.append(kind("service-check", f"Composer's own check did not run: {problem}", self.where))
            return ServiceCheck()
