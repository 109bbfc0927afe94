"""Edits the project for the target of an upgrade, and then compares what its DAGs do under the two Airflows."""

from msgspec import Struct

from composerkit.catalog import Target
from composerkit.checks.definitions import silenced
from composerkit.checks.definitions.packages import check_packages
from composerkit.checks.diff.outcomes import new_faults
from composerkit.core.data.files import scratch_folder
from composerkit.core.errors import Failure, Refusal
from composerkit.core.findings import Finding, has_errors, in_order
from composerkit.definitions import Environment, Project
from composerkit.operations.check.operation import check_environments
from composerkit.operations.check.other_owners import Neighbours
from composerkit.operations.common.context import Context
from composerkit.operations.diff.loads import Load, load
from composerkit.operations.diff.operation import Diff, diff_loads
from composerkit.operations.diff.sides import commit_side, working_tree
from composerkit.operations.env.upgrade import targets
from composerkit.operations.fix.definition import add_providers, keep_behaviour, move_options
from composerkit.operations.fix.draft import Draft
from composerkit.operations.fix.operation import Fix, FixPlan, peers_in
from composerkit.sources.git.export import merge_base


class FixedForUpgrade(Struct, frozen=True):
    to: str
    originals: str | None
    left: list[Finding]  # for a person: every error, and the warnings that the target brings on
    diff: Diff | None
    not_compared: str | None = None  # why there is no diff

    @property
    def has_failures(self) -> bool:
        fails = self.diff and (self.diff.failed or any(each.status == "fails" for each in self.diff.outcomes))
        return has_errors(self.left) or bool(fails)


class FixForUpgrade(Fix[FixedForUpgrade]):
    def __init__(self, context: Context, requested: targets.Requested, *, deep: bool) -> None:
        super().__init__(context)
        self._requested, self._deep = requested, deep

    def plan(self) -> FixPlan:
        before, target = self.context.env, self._target()
        assert before.target
        after = targets.running(before, target)
        draft = Draft(before.root, peers_in(Project(before.root)), ahead=True)
        fixer = draft.fix_code(before, target)
        if before.target.airflow < (3,) <= target.airflow:
            keep_behaviour(draft, before, after, fixer.dags)
        elif before.target.airflow == target.airflow >= (3,):
            draft.warnings.append(
                f"The definition names {target} already, so nothing is added to keep Airflow 2's schedules. "
                f"If {before.name} still runs Airflow 2, write that version into the definition and run this again."
            )
        move_options(draft, after)
        add_providers(draft, after, fixer.airflow_modules())
        return self.plan_of(draft)

    def apply(self, plan: FixPlan) -> FixedForUpgrade:
        before, target = self.context.env, self._target()
        known = check_environments([before])[0]
        # Without a commit, the old side is there only until the first file is written.
        old = None
        if self._deep and not self.context.checkout:
            old = load(working_tree(before, "the files as they were"), Neighbours(), self.context.progress)
        originals = self.write(plan).originals
        after = targets.running(Project(before.root).load(before.name), target)
        findings, found, why = check_environments([after])[0], None, None
        if not self._deep:
            why = "--skip-deep-check was given."
        elif has_errors(conflicts := check_packages(after)):
            findings, why = findings + conflicts, "the requirements do not install."
        else:
            try:
                old, new, found = self._compare(old, after)
            except Failure as problem:
                problem.args = (f"The edits are made, but not checked. {problem}",)
                raise
            known += old.found.findings
            findings += silenced(after, new.found.findings)
        of_tasks = {finding for finding, _ in new_faults(known, findings, reworded=True)}
        places = {(each.rule, each.location.file) for each in known}
        left = [each for each in findings if each.severity == "error" or each in of_tasks or _is_news(each, places)]
        return FixedForUpgrade(targets.name_of(target), originals, in_order(left), found, why)

    def _target(self) -> Target:
        env, requested = self.context.env, self._requested
        if (current := env.target) is None:
            raise Refusal(f"{env.name} names no `image` and no `airflow`, so it is not known what would change.")
        found = requested.newest_of([*targets.catalogued(current), current], current) or requested.in_full(current)
        if found is None or found.airflow < current.airflow:
            raise requested.not_offered(current, "composerkit knows", targets.catalogued_candidates(current, "manual"))
        return found

    def _compare(self, old: Load | None, after: Environment) -> tuple[Load, Load, Diff]:
        side, progress = working_tree(after), self.context.progress
        with scratch_folder() as folder:
            old = old or load(commit_side(side, merge_base(after.root, "HEAD"), folder), Neighbours(), progress)
            new = load(side, Neighbours(), progress)
            return old, new, diff_loads(old, new, Neighbours(), previews=False)


def _is_news(finding: Finding, known: set[tuple[str, str]]) -> bool:
    """An old import path that still works is left on purpose, since it works on Airflow 2 as well."""
    is_an_old_path = finding.rule in ("AIR311", "AIR312") and finding.message.startswith("`airflow.")
    return not is_an_old_path and (
        finding.rule.startswith("AIR3") or (finding.rule, finding.location.file) not in known
    )
