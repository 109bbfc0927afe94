"""Save a snapshot of a Composer environment, and load one while keeping the journal true."""

from collections.abc import Collection
from contextlib import suppress

from msgspec import Struct

from composerkit.core.errors import Failure, WrongUsage
from composerkit.operations.common.audit import audit
from composerkit.operations.common.context import Context
from composerkit.operations.common.operation import Operation, Plan
from composerkit.operations.env.drain import Drain
from composerkit.operations.env.lifecycle import observe
from composerkit.operations.env.restored_files import Recognised, recognise_releases
from composerkit.platforms.composer.operations import OperationFailed
from composerkit.releases.drain_record import read_drain

SKIP_FIELDS = {
    "files": "skipGcsDataCopying",
    "overrides": "skipAirflowOverridesSetting",
    "env": "skipEnvironmentVariablesSetting",
    "packages": "skipPypiPackagesInstallation",
}
SETTINGS = ("overrides", "env", "packages")


class SaveSnapshot(Operation[Plan, str]):
    """Gives the snapshot's path. It changes nothing that runs, so it asks nobody, and works under a lock."""

    obeys_lock = False
    asks_if_protected = False

    def __init__(self, context: Context, location: str | None = None) -> None:
        super().__init__(context)
        self._location = location

    def plan(self) -> Plan:
        place = "snapshots/ in its bucket" if self._location is None else _folder(self._location)
        platform = self.context.composer
        platform.refuse_unless_running(platform.find(wait=not self.context.dry_run) or platform.existing)
        drain = None
        with suppress(Failure):  # saving takes no role on the bucket
            drain, _ = read_drain(platform.store)
        return Plan(
            pending=True,
            summary=f"This saves a snapshot of {platform.api.name} to {place}.",
            warnings=(f"{drain}, so the pools in this snapshot have no slots.",) if drain else (),
        )

    def apply(self, plan: Plan) -> str:
        context = self.context
        body = {} if self._location is None else {"snapshotLocation": _folder(self._location)}
        path: str = context.composer.act("saveSnapshot", "Saving a snapshot", body)["snapshotPath"]
        audit(context, "snapshot", {"snapshot": path}, path)
        return path


class RestorePlan(Plan, frozen=True, kw_only=True):
    snapshot: str
    skipped: tuple[str, ...]


class Restored(Struct, frozen=True):
    backup: str | None
    owners: list[Recognised]


class RestoreSnapshot(Operation[RestorePlan, Restored]):
    def __init__(self, context: Context, snapshot: str, *, skip: Collection[str], backup: bool) -> None:
        """`skip` names keys of SKIP_FIELDS. Settings that another tool manages are always skipped."""
        super().__init__(context)
        self._snapshot, self._skip, self._backup = snapshot, skip, backup

    def plan(self) -> RestorePlan:
        path, platform = _folder(self._snapshot), self.context.composer
        platform.refuse_unless_running(observe(self.context))
        managed = platform.composer.managed
        skipped = tuple(part for part in SKIP_FIELDS if part in self._skip or (part in SETTINGS and not managed))
        parts = ["dags/, plugins/, data/" if part == "files" else part for part in SKIP_FIELDS if part not in skipped]
        return RestorePlan(
            pending=True,
            summary=f"This replaces the {', '.join(['database', *parts])} of {platform.api.name} "
            f"with those of {path}, for every owner.",
            risks=("Running tasks are killed, and DAG runs since the snapshot may be repeated.",),
            snapshot=path,
            skipped=skipped,
        )

    def apply(self, plan: RestorePlan) -> Restored:
        context, backup = self.context, None
        with Drain(context) as drain:
            drain.recover()
            if self._backup:  # before the drain, or the backup's pools would have no slots
                _, backup = SaveSnapshot(context).perform()
                context.progress.note(f"The current state is saved in {backup}")
            if context.is_protected(context.state()):
                drain.empty()
            context.require_unlocked()
            self._load(plan)
            drain.database_replaced = True
            audit(context, "restore", {"snapshot": plan.snapshot, "backup": backup}, plan.snapshot)
            owners = [] if "files" in plan.skipped else recognise_releases(context, f"the snapshot {plan.snapshot}")
        return Restored(backup, owners)

    def _load(self, plan: RestorePlan) -> None:
        context = self.context
        context.update_state("note", lambda state: state, f"loading the snapshot {plan.snapshot}")
        body = {"snapshotPath": plan.snapshot} | {SKIP_FIELDS[part]: True for part in plan.skipped}
        try:
            context.composer.act("loadSnapshot", "Loading the snapshot", body)
        except OperationFailed as failure:
            raise OperationFailed(
                f"{failure} Part of it may have been loaded; run the same command to continue."
            ) from None


def _folder(url: str) -> str:
    if not url.startswith("gs://") or not url.removeprefix("gs://").strip("/"):
        raise WrongUsage(f"`{url}` is not a folder in Cloud Storage. Write it as gs://BUCKET/FOLDER.")
    return url.rstrip("/")
