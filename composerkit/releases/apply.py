"""Carrying out a plan: begin with the packs, then modules, DAG files, deletions, commit."""

import itertools
from collections.abc import Iterator
from concurrent.futures import wait

from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.progress import Progress
from composerkit.core.threads import background, run_all
from composerkit.releases.formats.manifest import Manifest
from composerkit.releases.formats.state import Actor, Release, State, UndoStep, clean_commits, now
from composerkit.releases.journal import Head, Overtaken
from composerkit.releases.lease import Lease
from composerkit.releases.packs.packing import Pack, PlainPack
from composerkit.releases.packs.spool import Spool
from composerkit.releases.planning.plan import WRITES, FilePlan, WantedFiles
from composerkit.releases.staging import Staged, stage
from composerkit.releases.view import Bucket, BucketView
from composerkit.sources.model import Content
from composerkit.storage.base import ABSENT, Changed, Store, Stored


class Deployer(Struct, frozen=True, kw_only=True):
    owner: str
    actor: Actor
    remote: str | None
    protects: bool
    by_deploy: bool = False


def noted(state: State, deployer: Deployer, wanted: WantedFiles) -> State:
    """The state once the wanted commit is the live one, files aside."""
    owner = state.owner(deployer.owner)
    commit = wanted.origin and wanted.origin.commit
    cleared = {commit, *wanted.ran}
    rolled_back = dict.fromkeys((*owner.rolled_back, *wanted.rolled_back))
    moves = bool(commit) and not (owner.origin and owner.origin.commit == commit)
    ran = owner.ran
    if moves or (owner.origin and owner.origin.dirty):
        ran = tuple(dict.fromkeys((*ran, *clean_commits(wanted.origin))))
    return replace(state, protected=state.protected or deployer.protects).with_owner(
        deployer.owner,
        remote=deployer.remote or owner.remote,
        origin=wanted.origin if moves else owner.origin,
        ran=ran,
        rolled_back=tuple(other for other in rolled_back if other not in cleared),
    )


def apply(
    bucket: Bucket,
    view: BucketView,
    deployer: Deployer,
    wanted: WantedFiles,
    plan: FilePlan,
    progress: Progress,
    *,
    repair: bool,
) -> Head:
    """Raises Changed if the bucket is no longer as observed; whatever was written by then stays accounted for."""
    store, owner = bucket.store, deployer.owner
    background(store.warm, len(plan.changes))  # they open while the packs are built
    with Spool() as spool:
        staged = stage(store, view, owner, wanted, plan, spool, repair=repair)
        release = _release(view, deployer, wanted, plan, staged.name)
        done = _committed(staged.handed_over, deployer, wanted, plan, release)
        rounds = list(_rounds(plan, wanted))
        if rounds:
            lease, plain_packs = _begin(bucket, view, deployer.actor, release, staged, plan)
            try:
                _write_live(store, view, wanted, rounds, spool, plain_packs, lease, progress)
            except BaseException as problem:
                if isinstance(problem, Changed):
                    lease.check()  # the caller plans again, unless the change may be a successor's
                else:
                    progress.warn(f"Release {release.number} is only partly written. Run this again, or roll back.")
                lease.give_up()
                raise
            head = lease.end("commit", done, release, staged.needs)
        else:
            _upload(store, staged.packs, staged.manifests)
            head = bucket.journal.append(
                view.head, "commit", done, deployer.actor, owner=owner, release=release, needs=staged.needs
            )
    bucket.remember(staged.name, staged.manifests[staged.name])
    return head


def _release(view: BucketView, deployer: Deployer, wanted: WantedFiles, plan: FilePlan, manifest: str) -> Release:
    totals = plan.totals()
    return Release(
        number=view.state.releases + 1,
        owner=deployer.owner,
        kind=wanted.kind,
        time=now(),
        actor=deployer.actor,
        origin=wanted.origin,
        source=wanted.source,
        manifest=manifest,
        added=totals["add"],
        changed=totals["change"] + totals["mode"],
        removed=totals["remove"],
        by_deploy=deployer.by_deploy,
        partial=wanted.partial,
    )


def _committed(state: State, deployer: Deployer, wanted: WantedFiles, plan: FilePlan, release: Release) -> State:
    goes_back = wanted.kind == "rollback"
    step = UndoStep(release.number, release.manifest, wanted.origin.commit if wanted.origin else None)
    origin, before = wanted.origin, state.owner(deployer.owner)
    if origin is None and before.origin and not goes_back:
        origin = replace(before.origin, dirty=True)  # files with no commit must not clear the way for an older one
    return replace(noted(state, deployer, wanted), releases=release.number).with_owner(
        deployer.owner,
        live=release,
        origin=origin,
        last_origin=None if origin else before.guarded_origin,
        ran=wanted.ran if goes_back else clean_commits(wanted.origin),
        ran_before=before.ran,
        undid=before.commit_to_undo if goes_back else None,
        shared=plan.shared,
        unfinished=(),
        undoable=wanted.undoable if goes_back else step,
        since_cleaning=before.since_cleaning + 1,
    )


def _rounds(plan: FilePlan, wanted: WantedFiles) -> Iterator[list[str]]:
    """Names that may be written side by side. One that is not wanted is deleted."""
    targets = wanted.unowned | wanted.files
    writes = sorted(plan.named(*WRITES), key=lambda name: targets[name].wave)
    waves = [list(names) for _, names in itertools.groupby(writes, key=lambda name: targets[name].wave)]
    last = [name for name in plan.named("remove") if name not in plan.makes_way]
    return filter(None, (sorted(plan.makes_way), *waves, last))


def _begin(
    bucket: Bucket, view: BucketView, actor: Actor, release: Release, staged: Staged, plan: FilePlan
) -> tuple[Lease, dict[Content, Stored]]:
    """Take the lease, with the manifest and packs safely stored by the time this returns. Gives the plain packs too."""
    owner = view.state.owner(release.owner)
    shared: tuple[str, ...] | None = tuple(sorted({*(owner.shared or ()), *plan.shared}))
    if owner.shared is None and (owner.live or owner.unfinished):
        shared = None  # this plan tells nothing of the files before it
    begun = replace(view.state, releases=release.number, deploying=release.owner)
    begun = begun.with_owner(release.owner, unfinished=(*owner.unfinished, release), shared=shared)
    plain_packs = dict(staged.plain_packs)
    if staged.displaces:
        # A successor inherits the undo record, so no manifest may name displaced bytes that are not stored.
        plain_packs |= _upload(bucket.store, staged.packs, {})
    uploads = background(_upload, bucket.store, [] if staged.displaces else staged.packs, staged.manifests)
    try:
        head = bucket.journal.append(
            view.head, "begin", begun, actor, owner=release.owner, release=release, needs=staged.needs
        )
    except Overtaken:
        wait([uploads])
        raise
    lease = Lease(bucket.journal, head, actor)
    try:
        plain_packs |= uploads.result()
    except BaseException:
        lease.give_up()
        raise
    return lease, plain_packs


def _upload(store: Store, packs: list[Pack | PlainPack], manifests: dict[str, Manifest]) -> dict[Content, Stored]:
    """Gives the plain packs."""

    def upload(item: Pack | PlainPack | str) -> Stored:
        return store.write_bytes(item, manifests[item].to_bytes()) if isinstance(item, str) else item.put(store)

    items: list[Pack | PlainPack | str] = [*packs, *manifests]
    stored = run_all(upload, items, min(store.workers, 4))
    return {item.content: each for item, each in zip(items, stored, strict=True) if isinstance(item, PlainPack)}


def _write_live(
    store: Store,
    view: BucketView,
    wanted: WantedFiles,
    rounds: list[list[str]],
    spool: Spool,
    plain_packs: dict[Content, Stored],
    lease: Lease,
    progress: Progress,
) -> None:
    targets = wanted.unowned | wanted.files
    total, finished = sum(map(len, rounds)), itertools.count(1)

    def write(name: str) -> None:
        generation = view.objects[name].generation if name in view.objects else ABSENT
        content = targets[name].content if name in targets else None
        if content is None:
            store.delete(name, generation, guard=lease.check)
        elif content in plain_packs:
            store.copy(plain_packs[content], name, replaces=generation, guard=lease.check)
        else:
            with spool.open(content) as data:
                store.write(name, data, content.size, replaces=generation, hashes=content.checksums, guard=lease.check)
        progress.count("Writing", next(finished), total)

    for names in rounds:
        run_all(write, names, store.workers)
