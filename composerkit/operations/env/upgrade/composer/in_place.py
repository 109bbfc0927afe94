"""Changes the image of a Composer environment, with the packages that have to change along with it."""

import re

from composerkit.catalog import Target
from composerkit.core.errors import Failure
from composerkit.core.findings import error
from composerkit.core.wording import some
from composerkit.definitions.requirements.reader import read_requirements
from composerkit.operations.env.upgrade.composer.review import LiveReview, check_upgrade, lines_of
from composerkit.operations.env.upgrade.composer.route import ComposerRoute, UpgradeStep
from composerkit.operations.env.upgrade.plan import UpgradeOptions, UpgradeResult
from composerkit.operations.env.upgrade.targets import goes_back, running, target_named, write_target
from composerkit.operations.rollback.packages import RestorePackages
from composerkit.platforms.composer.operations import OperationFailed
from composerkit.platforms.composer.patches import image_patch
from composerkit.platforms.composer.resources.maps import Packages
from composerkit.releases.upgrade_record import INTERIM_PACKAGES, Pins, UpgradeRecord

# The first Composer 3 builds from which Google documents a rollback. Later Airflow releases have it from the start.
_ROLLBACK_FROM = {(2, 11, 1): 20, (3, 2, 2): 7, (3, 3, 1): 3}
_OLDEST_TO_ROLL_BACK_TO = (2, 7, 3)
_SCHEMA_CAVEAT = (
    "A rollback also downgrades the database's schema, and a column that the upgrade dropped comes back empty."
)


def plan_in_place(review: LiveReview) -> UpgradeRecord:
    """Fills the report in, and gives the steps that follow from it."""
    context, report = review.context, review.report
    after = running(context.env, review.to)
    wanted = read_requirements(after).packages
    foreign = review.foreign("packages", wanted)
    review.add_shared_findings(context, after, foreign)
    check = review.ask_composer()
    difference = Packages(context.composer, wanted).difference(review.owners)
    report.findings += [*review.override_findings(after), *check.findings, *difference.findings]

    if review.to.airflow < review.current.airflow:
        report.warnings.append(_SCHEMA_CAVEAT)

    record = review.new_record(["snapshot", "hold"])
    record.packages = {name: rest for name, rest in review.live.named("packages").items() if name not in foreign}
    if check.packages:
        changed = {one.name for one in difference.changes if one.action == "change"}
        removed = {one.name for one in difference.changes if one.action == "remove"}
        record.interim_packages = interim_packages(record.packages, changed, removed)
    if record.interim_packages:
        record.steps.append(INTERIM_PACKAGES)
    elif check.packages:
        message = (
            f"The live packages do not build on {record.to}: {check.packages} Change the pin in the requirements and "
            "run this again, which changes both; if the pin is another owner's, they must loosen it."
        )
        report.findings.append(error("package-conflict", message, after.where("requirements")))
    record.steps += ["image", "pins"] if difference.changes else ["image"]
    record.steps += ["verify", "unpause"]
    return record


def interim_packages(present: Pins, changed: set[str], removed: set[str]) -> list[Pins]:
    """Sets that may fit both images, the mildest first: the pins that change are loosened, or else left out.

    Composer changes an image or packages, never both at once.
    """
    kept = {name: rest for name, rest in present.items() if name not in changed | removed}
    loosened = kept | {name: re.sub(r"^(\[.*?\])?.*", r"\1", present[name]) for name in changed & present.keys()}
    tries = [loosened] if loosened == kept else [loosened, kept]
    return [packages for packages in tries if packages != present]


class InPlace(ComposerRoute):
    def way_back(self, rollbacks: list[str] | None = None) -> str:
        record, name = self._record, self._env.name
        rollback = f"`composerkit env upgrade {name} --to {record.current}`"
        if goes_back(self._current, self._to):
            return f"Upgrade again with {rollback}."
        recovery = (
            f"run `composerkit env new {name}-old --from {name} --image {record.current} --composer-name NAME` with "
            f"the old requirements, `composerkit env apply {name}-old` and `composerkit env restore {name}-old "
            f"{record.snapshot or 'SNAPSHOT'}`. Pause {name} first: the DAGs start there, and repeat the runs since."
        )
        caveat = "" if self._current.airflow == self._to.airflow else f" {_SCHEMA_CAVEAT}"
        if rollbacks and record.current in rollbacks:
            return f"Composer offers a rollback for 30 days: {rollback}.{caveat}"
        if rollbacks is None and _may_roll_back(self._current, self._to):
            offer = f"In some regions Composer can roll this back for 30 days, with {rollback}.{caveat}"
            return f"{offer} Elsewhere, {recovery}"
        return f"This step is one-way: loading the snapshot does not bring the old image back. To recover, {recovery}"

    def _own_steps(self, options: UpgradeOptions) -> dict[str, UpgradeStep]:
        record, tries = self._record, self._record.interim_packages
        in_the_way = [name for name, rest in record.packages.items() if any(one.get(name) != rest for one in tries)]
        return {
            INTERIM_PACKAGES: UpgradeStep(
                f"loosen or leave out {some(in_the_way, 10)}, so that the packages fit both images", self._fit_both
            ),
            "unpause": UpgradeStep("let tasks start again, and unpause any DAG that was paused for this", self._resume),
            "image": UpgradeStep(f"change the image to {record.to}", self._change_image),
            "pins": UpgradeStep("install the packages of the requirements", self._install_requirements),
            "verify": UpgradeStep(
                f"verify that {self._env.name} is healthy and imports every DAG",
                lambda: self._verify(self._platform, options.airflow_timeout),
            ),
        }

    def _catch_up(self) -> None:
        record = self._record
        if self._platform.existing.image == record.to:
            taken = record.steps[: record.steps.index("image") + 1]
            record.done += [step for step in taken if step not in record.done]
        else:
            self._pause_again()
        if any(step in record.steps and step not in record.done for step in ("image", "pins")):
            record.done = [step for step in record.done if step != "hold"]

    def _resume(self) -> None:
        self._unpause(self._platform)
        self._pools.release()

    def _fit_both(self) -> None:
        cause = None
        for packages in self._record.interim_packages:
            try:
                self._install(packages)
                cause = check_upgrade(self._platform, self._to).packages
            except OperationFailed as failure:
                cause = str(failure)
            if cause is None:
                return
            self._progress.warn(f"These packages do not fit both images: {cause}")
        raise Failure(f"No set of this project's packages fits both images: {cause}")

    def _change_image(self) -> None:
        to = self._record.to
        self._platform.patch_when_free(lambda: image_patch(to), f"Changing the image to {to}")

    def _install_requirements(self) -> None:
        self._install(read_requirements(running(self._env, self._to)).packages)

    def _install(self, packages: Pins) -> None:
        """The lock has been looked at, and the tasks waited for, before the step."""
        waivers = self._context.waivers.adding("--ignore-lock").adding("--interrupt-tasks")
        RestorePackages(self._context.with_waivers(waivers), "\n".join(lines_of(packages))).perform()

    def _put_back(self) -> None:
        if self._record.interim_packages and self._platform.existing.image == self._record.current:
            self._install(self._record.packages)

    def _finish(self) -> UpgradeResult:
        ending = f"{'rolled back' if goes_back(self._current, self._to) else 'upgraded'} to {self._record.to}"
        advice = [f"The old definition and packages are kept in {self._close(ending)}"]
        return self._result(f"{self._env.name} was {ending}.", advice, write_target(self._env, self._to))

    def _abandoned(self) -> UpgradeResult:
        """An image that has changed stays."""
        record, name, image = self._record, self._env.name, self._platform.existing.image
        moved, advice = image != record.current, []
        if moved and "pins" in record.steps and "pins" not in record.done:
            advice.append(f"Its packages are not those of the requirements yet: run `composerkit env apply {name}`.")
        definition = write_target(self._env, target_named(image)) if moved else None
        return self._result(f"Abandoned the upgrade of {name}, which runs {image}.", advice, definition, moved=moved)


def _may_roll_back(current: Target, to: Target) -> bool:
    first = _ROLLBACK_FROM.get(to.airflow, 0 if to.airflow > max(_ROLLBACK_FROM) else None)
    return (
        to.composer == 3 and current.airflow >= _OLDEST_TO_ROLL_BACK_TO and first is not None and to.release >= (first,)
    )
