"""The findings that every route shares: settings, packages, Python and DAGs."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace
from packaging.requirements import InvalidRequirement, Requirement

from composerkit.catalog import Target
from composerkit.catalog.images import package_name, predates_list
from composerkit.checks.deep.settings import withheld_settings
from composerkit.checks.definitions import check_definition, silenced
from composerkit.checks.definitions.overrides.options import Setting, option_findings
from composerkit.checks.definitions.overrides.read_only import read_only_findings
from composerkit.checks.definitions.packages import check_packages
from composerkit.core.data.files import scratch_folder, write_lines
from composerkit.core.findings import Finding, Location, has_errors, in_order, warning
from composerkit.core.progress import Progress
from composerkit.core.redacting import without_credentials
from composerkit.core.wording import some
from composerkit.definitions import Environment
from composerkit.definitions.requirements.reader import Requirements, parse_requirements, read_requirements
from composerkit.operations.check.imports import Prober
from composerkit.operations.common.context import Context
from composerkit.operations.env.upgrade.plan import UpgradeOptions, UpgradeReport
from composerkit.operations.env.upgrade.report.dags import DagReview, Deployed, new_since, read_deployed
from composerkit.platforms.composer.resources.maps import flat_overrides

_CODE = (".py", ".zip")
_FIXED = ("data-interval-changes", "catchup-changes", "ignore-flips", "moved-option")
_ALWAYS_TOLD = ("moved-option", "removed-option")


class Installed(Struct, frozen=True):
    """Requirement lines, as Composer has them."""

    present: Sequence[str]
    foreign: Sequence[str]  # those that stay whatever this project's requirements say


def review(
    context: Context,
    options: UpgradeOptions,
    report: UpgradeReport,
    before: Environment,
    after: Environment,
    installed: Installed | None = None,
) -> None:
    """Adds to the report, for the context's bucket. Without `installed`, the packages are the live releases'."""
    bucket, progress = context.bucket, context.progress
    assert before.target
    assert after.target
    crosses_to_3 = before.target.airflow < (3,) <= after.target.airflow
    report.python_before, report.python_after = _python_of(before.target), _python_of(after.target)
    findings = check_definition(after)
    new = new_since(check_definition(before), findings)
    findings = [one for one in findings if one in new or one.severity == "error" or one.rule in _ALWAYS_TOLD]
    findings += _python_findings(report, after)
    with scratch_folder() as scratch:
        deployed = read_deployed(after, bucket, scratch)
        installed = installed or _carried(deployed, after)
        for owner, config in deployed.configs.items():
            findings += override_findings(flat_overrides(config), after, Location(f"the release of {owner}"))
        own = read_requirements(after)
        of_live_files = report.route != "local"
        unknown = list(_from_elsewhere(deployed, installed, after, of_live_files=of_live_files)) if options.deep else []
        question = f"A full report runs code from {bucket.store.url} on this machine: {'; '.join(unknown)}. Run it?"
        trusted = bool(unknown and options.trusts(question))
        if not trusted:
            installed = Installed([line for line in installed.present if _is_own(line, own)], [])
            report.skipped += [f"{what} (--yes runs that code here)" for what in unknown]
        before = _requiring(before, installed.present, scratch / "before.txt")
        together = _requiring(after, [*own.lines, *installed.foreign], scratch / "after.txt")
        prober = Prober(progress, describe=True)
        prober.scanned[after.root, after.sources] = deployed.own
        dags = DagReview(before, together, deployed, report, prober, trusted=trusted)
        of_dags = dags.static_findings()
        if not options.deep:
            report.skipped.append("the packages, the DAGs' imports and their schedules (--skip-deep-check)")
        else:
            conflicts = list(_package_findings(after, together if installed.foreign else None, progress))
            findings += conflicts
            if has_errors(own.findings + conflicts):
                report.skipped.append("the DAGs' imports and their schedules, since the packages do not install")
            else:
                of_dags += dags.import_findings(of_live_files=of_live_files)
                if not (report.outcomes or has_errors(of_dags)):
                    report.skipped.append("any DAG, since none was found")
    if crosses_to_3 and (has_errors(of_dags) or any(one.rule in _FIXED for one in findings + of_dags)):
        command = f"composerkit env upgrade {context.env.name} --to {report.to} --fix"
        report.advice.append(f"`{command}` makes the edits that are safe to automate.")
    if context.waivers.waives("--allow-broken-dags"):
        of_dags = [replace(finding, severity="warning") for finding in of_dags]
    elif has_errors(of_dags):
        report.advice.append("To upgrade first and fix the DAGs afterwards, pass --allow-broken-dags.")
    report.findings = in_order([*report.findings, *silenced(after, findings + of_dags)])


def _from_elsewhere(
    deployed: Deployed, installed: Installed, env: Environment, *, of_live_files: bool
) -> Iterator[str]:
    """What the report would run that is not the project's. Even resolving a package may run its build."""
    theirs = deployed.project.keys() - deployed.own.keys()
    if names := sorted(name for name in theirs if name.endswith(_CODE)):
        yield f"the imports of files that are not this project's ({some(names)})"
    changed = {name for name, file in deployed.live.items() if deployed.project.get(name) != file}
    if of_live_files and changed:
        yield f"the imports of the live release, which differs from the project ({some(sorted(changed))})"
    if names := sorted(withheld_settings(env, deployed.configs.values())):
        yield f"Airflow under other owners' settings ({some(names)})"
    own = read_requirements(env)
    lines = {*installed.foreign, *(line for line in installed.present if not _is_own(line, own))}
    if lines:
        yield f"packages that the project does not list ({without_credentials(some(sorted(lines)))})"


def _is_own(line: str, own: Requirements) -> bool:
    """Whether the project has this line, or it asks the index for another version of one of its packages."""
    if line in own.lines:
        return True
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        return False
    return not requirement.url and package_name(requirement.name) in own.packages


def override_findings(overrides: Mapping[str, str], after: Environment, where: Location) -> list[Finding]:
    """For overrides that the definition does not hold, keyed `section-option`."""
    settings = [Setting(key.lower().replace("-", ".", 1), value, where) for key, value in overrides.items()]
    env = replace(after, read_only=())
    findings = [*read_only_findings(env, settings), *option_findings(env, settings)]
    return [finding for finding in findings if finding.severity == "error" or finding.rule in _ALWAYS_TOLD]


def _python_of(target: Target) -> str | None:
    """Composer 2 has changed its Python over the years, and only recent images are listed."""
    return None if target.composer == 2 and not target.listed and predates_list(target) else target.python


def _python_findings(report: UpgradeReport, after: Environment) -> Iterator[Finding]:
    was, now = report.python_before, report.python_after
    if was is None or (now and was.split(".")[:2] != now.split(".")[:2]):
        change = f"Python goes from {was or 'an older release, which may be 3.8,'} to {now}."
        message = f"{change} Check old pins, and the `python_version` of virtualenv tasks."
        yield warning("python-changes", message, after.where("image"))


def _carried(deployed: Deployed, env: Environment) -> Installed:
    lines = {owner: parse_requirements(text, env.target).lines for owner, text in deployed.requirements.items()}
    own = lines.pop(env.owner, None)
    foreign = [line for theirs in lines.values() for line in theirs]
    return Installed([*(read_requirements(env).lines if own is None else own), *foreign], foreign)


def _requiring(env: Environment, lines: Sequence[str], path: Path) -> Environment:
    write_lines(path, dict.fromkeys(lines))
    return replace(env, requirements=path if lines else None)


def _package_findings(after: Environment, together: Environment | None, progress: Progress) -> Iterator[Finding]:
    """The project's own requirements come first, since their findings have a line to point at."""
    if after.requirements or together:
        progress.note(f"Resolving the requirements for {after.image or after.target}")
    yield from (own := check_packages(after))
    if together and not has_errors(own):
        for finding in check_packages(together):
            if finding.severity == "error":
                message = f"With the packages that other owners have installed: {finding.message}"
                yield replace(finding, message=message, location=after.where("requirements"))
