"""Everything that can be known about a deploy before it is made."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from composerkit.checks.dags.program import FactCache
from composerkit.checks.dags.rules.review import Passed, Reviewer
from composerkit.checks.deep.loader import Loader
from composerkit.checks.deep.verdict import Coverage, nothing_checked
from composerkit.checks.definitions import check_definition, silenced
from composerkit.checks.definitions.packages import check_packages
from composerkit.checks.definitions.rule_names import unknown_rule_findings
from composerkit.core.errors import Failure, Refusal, WrongUsage
from composerkit.core.findings import Finding, count_errors, has_errors, in_order, warning
from composerkit.core.progress import SILENT, Progress
from composerkit.core.threads import background
from composerkit.definitions import Environment, Project
from composerkit.operations.check.imports import Prober
from composerkit.operations.check.live_pools import live_pools
from composerkit.operations.check.memory import Memory
from composerkit.operations.check.other_owners import Neighbours, read_neighbours
from composerkit.operations.check.venv import unusable_airflow
from composerkit.operations.common.context import Context
from composerkit.releases.formats.state import State
from composerkit.sources.model import Source, Tree
from composerkit.sources.scan import scan

Trees = Mapping[tuple[Source, ...], Tree]

SECONDS_FOR_BUCKETS = 8  # to answer a first request; the check must also work with no network and no login


class CheckResult(Struct, frozen=True):
    environments: list[str]
    errors: int
    warnings: int
    findings: list[Finding]
    coverage: dict[str, Coverage] = {}  # by environment, for those whose DAGs were imported

    def exit_code(self, *, strict: bool) -> int:
        return Refusal.exit_code if self.errors or (strict and self.warnings) else 0


def check(
    project: Project,
    names: Sequence[str] = (),
    *,
    deep: bool = False,
    progress: Progress = SILENT,
    memory: Memory | None = None,
) -> CheckResult:
    """Check the named environments, or all. A definition with errors is still checked as far as it is sound."""
    names = list(dict.fromkeys(names or project.names))
    if not names:
        raise WrongUsage("the project has no environment to check. Add one with `composerkit env new NAME`.")
    envs, unsound, findings = [], set(), []
    for name in names:
        env, found = project.read(name)
        if env:
            envs.append(env)
        findings += [finding for finding in found if finding.severity == "error"]
        if has_errors(found):
            unsound.add(name)
    findings += _shared_destinations([env for env in envs if env.name not in unsound])
    found, coverage = check_environments(envs, deep=deep, progress=progress, unsound=unsound, memory=memory)
    findings = in_order([*findings, *found])
    errors = count_errors(findings)
    return CheckResult(names, errors, len(findings) - errors, findings, coverage)


def check_environments(
    envs: Sequence[Environment],
    *,
    deep: bool = False,
    progress: Progress = SILENT,
    unsound: Collection[str] = (),
    trees: Trees | None = None,
    definition_findings: Mapping[str, list[Finding]] | None = None,
    memory: Memory | None = None,
) -> tuple[list[Finding], dict[str, Coverage]]:
    """What the caller has already is not worked out again: `trees` by sources, and `definition_findings` by name."""
    known = definition_findings or {}
    by_name = {env.name: list(known[env.name]) if env.name in known else check_definition(env) for env in envs}
    warm = memory or Memory()
    scanned = _scan_all(envs, trees, memory.hashes if memory else None)
    warm.saw(scanned.values())
    findings: list[Finding] = []

    def apply_static_rules() -> None:
        with warm.facts_on_disk(envs[0]) if deep and envs else nullcontext():
            with_sources, passed = [env for env in envs if env.sources], memory.passed if memory else None
            findings.extend(_silenced(lambda group: static_findings(group, scanned, warm.facts, passed), with_sources))
            findings.extend(_silenced(lambda group: unknown_rule_findings(group, scanned), list(envs)))
            warm.forget_other_facts(scanned.values())

    def ready(usable: list[Environment], despite: str = "") -> list[Environment]:
        sound = (env for env in usable if env.name not in unsound)
        return [env for env in sound if not has_errors([each for each in by_name[env.name] if each.rule != despite])]

    coverage: dict[str, Coverage] = {}

    def imported(group: list[Environment]) -> list[Finding]:
        found, counts = deep_findings(group, progress, scanned, warm.loader)
        coverage.update(counts)
        return found

    if deep:
        findings += filter(None, map(unusable_airflow, envs))
        usable = [env for env in envs if not unusable_airflow(env)]
        # A conflict that shows without an index must not hold back the others.
        for env, found in _resolved(ready(usable, despite="package-conflict"), progress, warm.answers):
            named = {finding.location for finding in by_name[env.name] if finding.severity == "error"}
            by_name[env.name] += [finding for finding in found if finding.location not in named]
        if skipped := [env.name for env in usable if env not in ready(usable)]:
            progress.note(f"Not importing the DAGs of {', '.join(skipped)} until the errors are fixed.")
        with warm.loader.meanwhile(apply_static_rules):
            from_airflow = _silenced(imported, ready(usable))
        findings += from_airflow
    else:
        apply_static_rules()
    return in_order([*findings, *(finding for found in by_name.values() for finding in found)]), coverage


def _silenced(rules: Callable[[list[Environment]], list[Finding]], envs: list[Environment]) -> list[Finding]:
    """The DAG rules share work between environments, so those that silence the same go through them together."""
    groups: dict[tuple[str, ...], list[Environment]] = {}
    for env in envs:
        groups.setdefault(env.silence, []).append(env)
    return [finding for group in groups.values() for finding in silenced(group[0], rules(group))]


def _resolved(
    envs: list[Environment], progress: Progress, done: dict[object, list[Finding]]
) -> Iterator[tuple[Environment, list[Finding]]]:
    """`done` holds the answers so far."""
    for env in envs:
        files = env.requirements, env.pip_conf, env.image_packages
        question = files, env.target, env.follows_composer, env.silence, _stamps(env)
        if env.requirements and question not in done:
            progress.note(f"Resolving the requirements for {env.image or env.target or env.name}")
            done[question] = check_packages(env, keeps=True)
        yield env, done.get(question, [])


def _stamps(env: Environment) -> tuple[int, ...]:
    """Change whenever a definition is saved, or a file that one names."""
    project = Project(env.root)
    paths = sorted({path for name in project.names for path in project.inputs(name)})
    return tuple(path.stat().st_mtime_ns for path in paths if path.is_file())


def _shared_destinations(envs: list[Environment]) -> Iterator[Finding]:
    first: dict[object, Environment] = {}
    for env in envs:
        if (other := first.setdefault((env.owner, env.destination), env)) is not env:
            message = f"`{env.name}` deploys to the same place as `{other.name}`, so each undoes the other. Change one."
            where = env.where("bucket") if env.bucket else env.where("composer", "name")
            yield from silenced(env, [warning("shared-destination", message, where)])


def static_findings(
    envs: Sequence[Environment],
    trees: Trees | None = None,
    facts: FactCache | None = None,
    passed: Passed | None = None,
) -> list[Finding]:
    """What scanning the sources finds, and all the rules that need no Airflow."""
    if not envs:
        return []
    trees, reviewer = _scan_all(envs, trees), Reviewer(_with_peers(envs), facts, passed)
    findings = [finding for tree in trees.values() for finding in tree.findings]
    findings += [finding for env in envs for finding in reviewer.findings(trees[env.sources].files, env)]
    return in_order(findings)


def deep_findings(
    envs: Sequence[Environment], progress: Progress = SILENT, trees: Trees | None = None, loader: Loader | None = None
) -> tuple[list[Finding], dict[str, Coverage]]:
    """Imports each environment's tree, beside the rest of its bucket where that can be read."""
    findings, coverage = [], {}
    trees, prober = _scan_all(envs, trees), Prober(progress, loader=loader)
    found_in: dict[Finding, list[str]] = {}
    for env, beside in zip(envs, _neighbours(envs, trees, progress), strict=True):
        found = prober.probe(env, trees[env.sources].files, beside)
        coverage[env.name] = found.coverage
        for finding in (*found.findings, *nothing_checked(env, found)):
            found_in.setdefault(finding, []).append(env.name)
    for finding, names in found_in.items():
        only_in = f" (In {', '.join(names)}.)" if len(names) < len(envs) else ""
        findings.append(replace(finding, message=finding.message + only_in))
    return in_order(findings), coverage


def _scan_all(envs: Sequence[Environment], known: Trees | None = None, hashes: dict[str, Any] | None = None) -> Trees:
    """The trees of these environments. Those with the same sources share one."""
    known = known or {}
    return {
        sources: known.get(sources) or scan(envs[0].root, sources, hashes) for sources in {env.sources for env in envs}
    }


def _with_peers(envs: Sequence[Environment]) -> list[Environment]:
    """Some rules compare with the project's other environments, also when those are not being checked."""
    by_name = {env.name: env for env in (*Project(envs[0].root).readable(but=[env.name for env in envs]), *envs)}
    return [by_name[name] for name in sorted(by_name)]


def _neighbours(envs: Sequence[Environment], trees: Trees, progress: Progress) -> Iterator[Neighbours]:
    deadline = time.monotonic() + SECONDS_FOR_BUCKETS
    for context, answer in [(context, background(context.state)) for context in map(Context, envs)]:
        env = context.env
        try:
            state = answer.result(max(deadline - time.monotonic(), 0))
            beside = read_neighbours(context.bucket, env.owner, trees[env.sources].files)
        except (Failure, OSError) as problem:
            reason = str(problem).partition("\n")[0] or "it does not answer."
            progress.note(f"Checking {env.name} without the other files in its bucket: {reason}")
            beside, state = Neighbours(), State()
        yield replace(beside, pools=live_pools(context.platform, state))
