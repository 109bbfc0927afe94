"""What a bucket holds now, and who changed it when. Nothing here writes."""

from datetime import datetime

from msgspec import Struct

from composerkit.core.threads import background
from composerkit.operations.airflow.causes import Causes
from composerkit.operations.common.context import Context
from composerkit.operations.common.nodes import NodeStatus, node_status
from composerkit.platforms.health import Health
from composerkit.releases.drain_record import DrainRecord, read_drain
from composerkit.releases.drift import Drift, drift_of, lost_state_warning
from composerkit.releases.formats.state import Actor, Entry, Lock, Origin, Release, State
from composerkit.releases.history.entries import changes_in, history, kept_release, manifest_of
from composerkit.releases.planning.plan import FileChange, RecordedDagChange, dag_changes
from composerkit.releases.upgrade_record import UpgradeRecords
from composerkit.worker.nodes.reports import read_reports


class OwnerStatus(Struct, frozen=True):
    owner: str
    live: Release | None
    origin: Origin | None
    files: int
    verified: bool | None  # whether `deploy` saw Airflow parse it; None for an owner that has never used that
    proven: bool  # and showed that it had arrived
    drift: list[Drift]
    lost_packs: list[str]  # of the live release: gone or cut short
    purging: tuple[str, ...]  # the paths of a purge that has not ended
    unfinished: Release | None
    running: bool  # it holds the lease; a deploy that was killed looks the same until the next one waits it out


class Status(Struct, frozen=True):
    environment: str
    bucket: str
    protected: bool
    lock: Lock | None
    owners: list[OwnerStatus]
    unowned: list[str]
    lost_state: str | None  # a warning, for a bucket with files and no history
    upgrading_to: str | None  # an upgrade that has not ended, and may hold DAGs paused
    drain: DrainRecord | None  # the pools have no slots, so no task starts
    nodes: list[NodeStatus]  # those that report
    health: Health | None  # None when there is no Airflow to reach

    @property
    def drifted(self) -> bool:
        return bool(self.lost_state) or any(
            owner.drift or owner.lost_packs or owner.unfinished for owner in self.owners
        )


class Event(Struct, frozen=True, kw_only=True):
    action: str
    time: datetime
    owner: str | None
    actor: Actor
    origin: Origin | None = None
    release: Release | None = None
    live: bool = False
    finished: bool = True
    broke: bool = False  # a deploy saw the release break in Airflow
    message: str | None = None


class ReleaseDetail(Struct, frozen=True):
    event: Event
    changes: list[FileChange]
    dags: list[RecordedDagChange]


def status(context: Context) -> Status:
    bucket = context.bucket
    health = background(context.platform.health, Causes(context).broken_file)
    upgrade = background(UpgradeRecords(bucket.store).unfinished)
    drain = background(read_drain, bucket.store)
    reports = background(read_reports, bucket.store)
    bucket.watch_packs()
    view = bucket.observe()
    state = view.state
    owners = [
        OwnerStatus(
            name,
            owner.live,
            owner.origin,
            len(view.live(name).files),
            owner.is_confirmed if owner.live and owner.confirmed is not None else None,
            owner.is_proven,
            drift_of(view, name),
            view.lost_packs(name),
            state.purging.get(name, ()),
            owner.unfinished[-1] if owner.unfinished else None,
            state.deploying == name,
        )
        for name, owner in sorted(state.owners.items())
    ]
    nodes = [node_status(heard, context.clock.now()) for heard in reports.result()]
    return Status(
        environment=context.env.name,
        bucket=bucket.store.url,
        protected=context.is_protected(state),
        lock=state.lock,
        owners=owners,
        unowned=view.unowned(),
        lost_state=lost_state_warning(view),
        upgrading_to=record.to if (record := upgrade.result()) else None,
        drain=drain.result()[0],
        nodes=sorted(nodes, key=lambda node: node.label),
        health=health.result(),
    )


def events(context: Context, limit: int | None = None) -> list[Event]:
    """Newest first."""
    journal = context.bucket.journal
    entries = history(journal, limit=limit)
    state = journal.head().state
    return [_event(entry, state) for entry in entries]


def release_detail(context: Context, number: int) -> ReleaseDetail:
    bucket = context.bucket
    entry = kept_release(bucket.journal, number)
    manifest = manifest_of(bucket, entry)
    previous = bucket.manifest_before(manifest)
    event = _event(entry, bucket.journal.head().state)
    return ReleaseDetail(event, changes_in(manifest, previous), dag_changes(previous, manifest))


def _event(entry: Entry, state: State) -> Event:
    if release := entry.release:
        live = state.owner(release.owner).live
        return Event(
            action=release.kind,
            time=release.time,
            owner=release.owner,
            actor=release.actor,
            origin=release.origin,
            release=release,
            live=live is not None and live.number == release.number,
            finished=entry.kind == "commit",
            broke=release.number in state.owner(release.owner).broke,
            message=release.source or (release.origin.subject if release.origin else None),
        )
    noted = entry.kind == "note" and not entry.message
    return Event(
        action="purge" if entry.purged else entry.kind,
        time=entry.time,
        owner=entry.owner,
        actor=entry.actor,
        origin=entry.state.owner(entry.owner).origin if noted and entry.owner else None,
        message="no file changed" if noted else entry.message,
    )
