"""Sets a new Composer environment up beside the old one, and loads the old one's snapshot into it."""

from functools import cached_property

from msgspec.structs import replace

from composerkit.catalog import Target
from composerkit.catalog.images import image_matches
from composerkit.core.errors import Failure, Refusal
from composerkit.core.findings import has_errors, warning
from composerkit.core.guards import Objection
from composerkit.core.wording import some
from composerkit.definitions import Environment, Project
from composerkit.definitions.references import resolve
from composerkit.definitions.requirements.reader import read_requirements
from composerkit.operations.common.context import Context
from composerkit.operations.common.guards import objection
from composerkit.operations.env.apply import ApplySettings
from composerkit.operations.env.new import new_environment, require_usable_name
from composerkit.operations.env.snapshots import SETTINGS, RestoreSnapshot
from composerkit.operations.env.upgrade.composer import carrying, pausing
from composerkit.operations.env.upgrade.composer.review import LiveReview
from composerkit.operations.env.upgrade.composer.route import ComposerRoute, UpgradeStep
from composerkit.operations.env.upgrade.plan import UpgradeOptions, UpgradeResult
from composerkit.operations.env.upgrade.report.review import override_findings
from composerkit.operations.env.upgrade.targets import change_definition, name_of, running
from composerkit.platforms.composer.api import ApiError
from composerkit.platforms.composer.fields import declared_fields
from composerkit.platforms.composer.live import PAUSED_AT_CREATION, STANDBY_LABEL, Live
from composerkit.platforms.composer.platform import ComposerPlatform
from composerkit.platforms.composer.resources.block import Block
from composerkit.platforms.composer.resources.maps import Labels, flat_overrides
from composerkit.releases.upgrade_record import Successor, UpgradeRecord
from composerkit.scaffold.environment import NOT_COPIED, NewEnvironment

# Where Google had begun to load Airflow 2's snapshots into Airflow 3 on 2026-08-26. The other regions follow.
_FIRST_REGIONS = ("europe-north1", "europe-west3", "us-east1", "us-west2")


def plan_side_by_side(review: LiveReview) -> tuple[UpgradeRecord, list[Objection]]:
    """Fills the report in, and gives the steps that follow from it and what stands in their way."""
    context, report, current, to = review.context, review.report, review.current, review.to
    env, old, cut_over = context.env, context.composer, review.options.cut_over
    name = review.options.new_name or f"{env.name}-{_suffix(current, to)}"
    new = context.for_environment(_definition(old, name, current, to))
    live = new.composer.find()
    obstacle = _obstacle(new.composer, live, to) if old.composer.managed else None
    # What has been synced there since a trial is newer than the snapshot's files.
    synced = any(owner.live for owner in new.state().owners.values())
    skip = _review_settings(review, new.env, files_of=new if synced else context)
    if synced:
        skip.append("files")
    obstacles = [obstacle] if obstacle else _review_the_rest(review, new.composer)
    what = "Airflow 2 to 3" if to.airflow[0] != current.airflow[0] else "Composer 2 to 3"
    if old.composer.managed:
        report.advice.insert(0, f"{what} cannot be done in place, so {name} is set up beside {env.name}.")
    if old.composer.managed and new.env.where().file == env.where().file:
        report.advice.append(
            f"To give {name} other settings than {env.name}, first write its definition with `composerkit env new "
            f"{name} --from {env.name} --image {report.to} --composer-name {new.composer.composer.name}`."
        )
    # The snapshot is taken with the DAGs paused, so they arrive paused. A trial lets the old ones run on at once.
    then = ["load", "verify", "cut_over"] if cut_over else ["unpause", "load", "verify"]
    record = review.new_record(["define", "create", "pause", "drain", "snapshot", *then])
    record.successor = Successor(
        name=name, resource=new.composer.api.name, skip=skip, existed=live is not None, cut_over=cut_over
    )
    return record, [objection("new-environment", message) for message in obstacles]


def _review_the_rest(review: LiveReview, new: ComposerPlatform) -> list[str]:
    """What no snapshot brings. Gives the obstacles."""
    old, warnings, name = review.context.composer, review.report.warnings, new.env.name
    declared = declared_fields(new.composer)
    if name not in Project(old.env.root).names:
        declared |= carrying.carried_fields(old)
    if new.live is None and (lost := carrying.left_to_defaults(old, declared)):
        warnings.append(f"{name} gets Composer's defaults for what is not declared: {', '.join(lost)}.")
    if review.to.airflow[0] > review.current.airflow[0] and new.composer.location not in _FIRST_REGIONS:
        warnings.append(
            f"Only some regions can load an Airflow 2 snapshot into Airflow 3, and {new.composer.location} may not be "
            f"one yet. If the load is refused, {old.env.name} keeps running. "
            "A trial without --cut-over shows whether it works."
        )
    if review.current.composer == 2:
        warnings.append("Kubernetes Secrets and ConfigMaps in Composer 2's own cluster are not carried over.")
    if not new.composer.managed:
        warnings.append(f"Set {PAUSED_AT_CREATION} in {name} until the cut-over, or a new DAG runs there at once.")
    obstacles = list(carrying.missing_fields(old, new, declared))
    try:
        if secrets := carrying.missing_secrets(old, new):
            (obstacles if review.options.cut_over else warnings).append(secrets)
    except ApiError as problem:
        if not (review.context.dry_run and problem.status == "PERMISSION_DENIED"):
            raise
        warnings.append(f"Kubernetes Secrets were not compared. {problem}")
    return obstacles


def _review_settings(review: LiveReview, after: Environment, files_of: Context) -> list[str]:
    """Gives the snapshot's settings to skip. They are loaded for other owners' sake, where the new image takes them."""
    declared = {"overrides": flat_overrides(after), "env": after.env, "packages": read_requirements(after).packages}
    foreign = {kind: review.foreign(kind, declared[kind]) for kind in SETTINGS}
    review.add_shared_findings(files_of, after, foreign["packages"])
    check = review.ask_composer()
    blocked = has_errors(check.findings)
    refused = has_errors(override_findings(review.live.named("overrides"), after, review.where))
    unfit = {"overrides": blocked or refused, "env": blocked, "packages": bool(check.packages)}
    told = [*review.override_findings(after), *check.findings]
    if check.packages:
        told.append(warning("package-conflict", f"Live packages: {check.packages}", review.where))
    review.report.findings += [replace(finding, severity="warning") for finding in told]
    review.report.warnings += [
        f"These {kind} entries are not carried over, so their owners must apply them: {', '.join(foreign[kind])}."
        for kind in SETTINGS
        if foreign[kind] and unfit[kind]
    ]
    return [kind for kind in SETTINGS if unfit[kind] or not foreign[kind]]


class SideBySide(ComposerRoute):
    @property
    def _successor(self) -> Successor:
        assert self._record.successor
        return self._record.successor

    @cached_property
    def _new(self) -> Context:
        """Writes its definition if this checkout lacks it, as that of a retried job does."""
        successor = self._successor
        if successor.name not in Project(self._env.root).names:
            _write_definition(self._platform, successor.name, self._current, self._to)
        new = self._context.for_environment(_definition(self._platform, successor.name, self._current, self._to))
        if new.composer.api.name != successor.resource:
            raise Refusal(f"{new.env.where()} must name {successor.resource}, as it did at the start.")
        # The commit has passed the old environment's guards; only the definition just written is not in it.
        return new.with_waivers(new.waivers.adding("--allow-dirty").adding("--interrupt-tasks"))

    def way_back(self, rollbacks: list[str] | None = None) -> str:
        name, new = self._env.name, self._successor.name
        kept = f"{name} keeps its image and its history, and is never deleted for you."
        if self._successor.cut_over:
            return f"{kept} Pause the DAGs in {new} and unpause them in {name}, which then repeats the runs since."
        return kept

    def _own_steps(self, options: UpgradeOptions) -> dict[str, UpgradeStep]:
        new, skip = self._successor.name, self._successor.skip
        less = f", without its {', '.join(skip)}" if skip else ""
        return {
            "define": UpgradeStep(
                f"write the definition of {new}, unless it exists",
                lambda: self._progress.note(f"The new environment is defined in {self._new.env.where()}"),
            ),
            "create": UpgradeStep(f"create {new} on {self._record.to}, with its settings and packages", self._create),
            "load": UpgradeStep(f"load the snapshot into {new}{less}; its DAGs arrive paused", self._load),
            "verify": UpgradeStep(
                f"verify that {new} is healthy and imports every DAG",
                lambda: self._verify_paused(options.airflow_timeout),
            ),
            "cut_over": UpgradeStep(f"unpause those DAGs in {new}; {self._env.name} stays paused", self._cut_over),
        }

    def _catch_up(self) -> None:
        if "snapshot" not in self._record.done:
            self._pause_again()

    def _apply(self) -> None:
        ApplySettings(self._new, check_packages=False).perform()

    def _create(self) -> None:
        new = self._new.composer
        if new.composer.managed:
            ApplySettings(self._new, only=[Block(new), Labels(new)]).perform()
            carrying.copy_what_builds_and_pods_read(self._platform, new)
        self._stand_by()
        self._apply()

    def _stand_by(self) -> None:
        """A DAG that the snapshot's database does not know would start at once, with the old one's connections."""
        new, overrides = self._new.composer, {}
        if not new.composer.managed:
            return
        if "overrides" not in self._successor.skip:  # the snapshot's would take the place of the one below
            declared = flat_overrides(new.env)
            overrides = {
                key: one for key, one in self._platform.existing.named("overrides").items() if key not in declared
            }
        carrying.set_entries(new, "labels", {STANDBY_LABEL: "true"})
        carrying.set_entries(new, "overrides", overrides | {PAUSED_AT_CREATION: "True"})

    def _load(self) -> None:
        snapshot, successor = self._record.snapshot, self._successor
        assert snapshot
        self._stand_by()
        RestoreSnapshot(self._new, snapshot, skip=[*successor.skip, "overrides"], backup=successor.existed).perform()
        self._apply()  # the definition's own settings win over those that the snapshot brought

    def _verify_paused(self, timeout: float) -> None:
        """A new DAG with `is_paused_upon_creation=False` starts out unpaused whatever the override says."""
        self._verify(self._new.composer, timeout)
        if active := pausing.active_in(self._new.platform.airflow):
            self._progress.warn(
                f"{some(active)} came up unpaused in {self._successor.name}, and may have run. Pausing."
            )
            self._new.platform.airflow.set_all_paused(active, True)

    def _cut_over(self) -> None:
        if active := pausing.active_in(self._platform.airflow):
            raise Failure(
                f"{some(active)} would run in both environments, having been unpaused in {self._env.name} since the "
                "snapshot. Pass --abandon, then run the cut-over again."
            )
        new = self._new.composer
        if STANDBY_LABEL in new.settled().entries("labels"):  # before any task runs there, since this would kill it
            usual = self._platform.existing.named("overrides") | flat_overrides(new.env)
            value = usual.get(PAUSED_AT_CREATION)
            carrying.set_entries(new, "overrides", {PAUSED_AT_CREATION: value and resolve(value)})
            carrying.set_entries(new, "labels", {STANDBY_LABEL: None})
        self._unpause(new)

    def _put_back(self) -> None:
        if self._successor.cut_over and "verify" in self._record.done:
            self._new.platform.airflow.set_all_paused(self._record.paused, True)

    def _finish(self) -> UpgradeResult:
        name, new, to = self._env.name, self._successor.name, self._record.to
        ending = f"{'moved' if self._successor.cut_over else 'copied'} to {new}, on {to}"
        then = (
            f"Send deploys to {new} from now on. {name} stays, paused, until you delete it."
            if self._successor.cut_over
            else f"The DAGs of {new} are paused, and {name} keeps running. To move them over with a fresh snapshot, "
            f"run `composerkit env upgrade {name} --to {to} --as {new} --cut-over`."
        )
        definition = self._new.env.where().file
        self._close(ending)
        advice = [f"Each owner should run `composerkit deploy {new}`, to own its files and settings there.", then]
        return self._result(f"{name} was {ending}.", advice, definition)

    def _abandoned(self) -> UpgradeResult:
        successor = self._successor
        advice = [f"If {successor.resource} was created, it stays, and costs money until you delete it."]
        return self._result(f"Abandoned the move of {self._env.name} to {successor.name}.", advice, None, moved=False)


def _suffix(current: Target, to: Target) -> str:
    return f"af{to.airflow[0]}" if to.airflow[0] != current.airflow[0] else f"c{to.composer}"


def _composer_name(old: ComposerPlatform, current: Target, to: Target) -> str:
    suffix = _suffix(current, to)
    return f"{old.composer.name[: 62 - len(suffix)]}-{suffix}"


def _definition(old: ComposerPlatform, name: str, current: Target, to: Target) -> Environment:
    """The new environment's if that has been written, or else the copy that would be."""
    project, env, image = Project(old.env.root), old.env, name_of(to)
    if name not in project.names:
        require_usable_name(name)
        composer = replace(old.composer, name=_composer_name(old, current, to))
        copy = replace(running(env, to), name=name, composer=composer, origins=env.origins | {(): env.where()})
        return replace(copy, **dict.fromkeys(NOT_COPIED))
    new = project.load(name)
    if new.composer is None or new.destination == env.destination or new.owner != env.owner:
        raise Refusal(f"`{name}` must define a Composer environment of its own. Choose another name with --as NAME.")
    if not (new.image and image_matches(new.image, image)):
        raise Refusal(f"{new.where('image')} does not name {image}. Correct it, or choose another name with --as NAME.")
    return running(new, to)


def _write_definition(old: ComposerPlatform, name: str, current: Target, to: Target) -> None:
    choices = NewEnvironment(image=to.image, composer_name=_composer_name(old, current, to))
    new = new_environment(Project(old.env.root), name, choices, old.env.name)
    change_definition(
        new, {("composer", *key.split(".")): value for key, value in carrying.carried_fields(old).items()}
    )


def _obstacle(new: ComposerPlatform, live: Live | None, to: Target) -> str | None:
    """Loading a snapshot replaces the database, so it must not be one that is in use."""
    name = new.env.name
    if live is None:
        return None if new.composer.managed else f"another tool manages {name}, and has not created it yet."
    if live.state == "CREATING":
        return None
    if reason := new.why_closed(live):
        return reason
    if live.image != to.image:
        return f"{name} exists already, on {live.image}. Upgrade to that image, or choose another name with --as NAME."
    if active := pausing.active_in(new.airflow):
        return (
            f"{name} is in use ({some(active)} unpaused), and a snapshot would replace its database. If the move is "
            "over, there is nothing left to do. If that was only a trial, pause its DAGs and run this again."
        )
    return None
