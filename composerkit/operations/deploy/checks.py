"""`check` on the very files that a deploy ships. What importing them shows of their DAGs goes into the release."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from composerkit.checks.deep.pools import LivePools
from composerkit.checks.deep.verdict import Probe, nothing_checked
from composerkit.checks.definitions import silenced
from composerkit.checks.definitions.packages import check_packages
from composerkit.checks.diff.outcomes import new_faults
from composerkit.core.data.files import scratch_folder
from composerkit.core.errors import Failure, Refusal, refuse_errors
from composerkit.core.findings import Finding, TaskFault, TaskFinding
from composerkit.core.wording import some
from composerkit.definitions import Environment
from composerkit.definitions.requirements.reader import parse_requirements, read_requirements
from composerkit.operations.check.imports import Prober
from composerkit.operations.check.live_pools import live_pools
from composerkit.operations.check.operation import check_environments
from composerkit.operations.check.other_owners import Neighbours, read_neighbours
from composerkit.operations.common.context import Context
from composerkit.operations.diff.loads import Load, load
from composerkit.operations.diff.operation import Diff, diff_loads
from composerkit.operations.diff.sides import Side, fetched, release_side
from composerkit.operations.promote import Promote
from composerkit.operations.sync.operation import Sync
from composerkit.releases.formats.layout import requirements_name
from composerkit.releases.packs.unpacking import read_files
from composerkit.releases.planning.plan import WantedFiles
from composerkit.sources.model import SourceFile


def static_check(context: Context) -> list[Finding]:
    """Refuses errors, and gives the warnings."""
    env = context.env
    trees, of_definition = {env.sources: context.tree}, {env.name: context.definition_findings}
    return refuse_errors(check_environments([env], trees=trees, definition_findings=of_definition)[0])


def require_same_requirements(env: Environment, promote: Promote) -> None:
    """Packages are applied and checked from this checkout, so it must ask for what the promoted release did."""
    name = requirements_name(env.owner)
    text = read_files(promote.source_bucket.store, {name: promote.files[name]})[name] if name in promote.files else b""
    if not parse_requirements(text, env.target).same_as(read_requirements(env)):
        commit = f"commit {promote.origin}" if promote.origin else "the project that it was made from"
        raise Refusal(
            f"the release in {promote.source.name} has other requirements than {env.name} here. Check out {commit}."
        )


def deep_check(
    context: Context, shipped: Sync | Promote, *, compares: bool
) -> tuple[Probe, list[Finding], Diff | None]:
    """Refuses errors, and gives the warnings. `compares` asks for the diff against the live release too."""
    env = context.env
    if env.target is None:
        raise Refusal(
            f"{env.where('image')} names no `image:` or `airflow:` to import the DAGs under. "
            "Add one, or pass --skip-deep-check."
        )
    findings = refuse_errors(check_packages(env)) if env.requirements else []
    files = shipped.files if isinstance(shipped, Sync) else fetched(shipped.source_bucket.store, shipped.files)
    beside = None
    if context.platform.has_bucket:
        beside = read_neighbours(context.bucket, env.owner, files, unowned=not context.waivers.prune)
    pools = live_pools(context.platform, context.state())
    # With descriptions, so that the diff needs no load of its own.
    prober = Prober(context.progress, tells_timing=False, describe=compares)
    if isinstance(shipped, Sync):
        prober.scanned[env.root, env.sources] = context.tree.files
    found = prober.probe(env, dict(sorted(files.items())), replace(beside or Neighbours(), pools=pools))
    # A release with no DAG file at all, as of a library, is verified by the DAGs that Airflow has.
    findings += nothing_checked(env, found) if found.unchecked else []
    findings += silenced(env, found.findings)
    if beside is None:
        return found, refuse_errors(findings), None
    with scratch_folder() as folder:
        live = _Live(context, files, replace(beside, pools=LivePools(pools.slots)), prober, folder)
        if any(isinstance(finding, TaskFinding) and finding.severity == "error" for finding in findings):
            new = dict(new_faults(live.rehearsed().findings, found.findings))
            findings = [_unless_new(finding, new) for finding in findings]
        warnings = refuse_errors(findings)
        return found, warnings, live.diff(Load(Side("this deploy", env, files), found)) if compares else None


class _Live:
    """The live release, with its own settings. The prober remembers its load, unless the image changes."""

    def __init__(
        self, context: Context, known: Mapping[str, SourceFile], beside: Neighbours, prober: Prober, scratch: Path
    ) -> None:
        self._context, self._known, self._beside, self._prober, self._scratch = context, known, beside, prober, scratch

    @cached_property
    def _side(self) -> Side:
        return release_side(self._context, None, self._scratch, self._known)

    def _load(self, side: Side) -> Load:
        return load(side, self._beside, self._context.progress, self._prober)

    def diff(self, new: Load) -> Diff | None:
        try:
            return diff_loads(self._load(self._side), new, self._beside)
        except Failure as problem:
            self._context.progress.warn(f"The plan cannot say what changes in the DAGs. {problem}")
            return None

    def rehearsed(self) -> Probe:
        """A release records no findings."""
        env, progress = self._context.env, self._context.progress
        if self._context.state().owner(env.owner).live is None:
            return Probe(findings=[])
        progress.note("Checking the live release too, to find out which errors are new")
        try:
            today = replace(self._side.env, image=env.image, airflow=env.airflow, image_packages=env.image_packages)
            side = replace(self._side, env=replace(today, pools={}))  # Airflow's own pools
            return self._load(side).found
        except Failure as problem:
            progress.warn(f"The live release could not be checked, so every error counts as new. {problem}")
            return Probe(findings=[])


def _unless_new(finding: Finding, new_for: Mapping[TaskFinding, list[TaskFault]]) -> Finding:
    """An error that the live release has too becomes a warning."""
    if not isinstance(finding, TaskFinding) or finding.severity != "error":
        return finding
    new = [f"`{each.dag}.{each.task}`" for each in new_for.get(finding, ())]
    if not new:
        return replace(finding, severity="warning", message=f"{finding.message} The live release has the same problem.")
    if len(new) < len(finding.affects):
        return replace(finding, message=f"{finding.message} It is new for {some(new)}.")
    return finding


def with_imported_dags(found: Probe, wanted: WantedFiles) -> WantedFiles:
    known = wanted.dags
    dags = {dag_id: dag for dag_id, dag in known.items() if dag.file in found.unchecked}
    for dag_id, dag in found.dags.items():
        dags[dag_id] = replace(dag, generated=dag_id not in known or known[dag_id].generated)
    return replace(wanted, dags=dags, imported=True)
