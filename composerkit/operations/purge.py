"""Remove every stored version of some objects from this owner's history."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.data.names import is_under
from composerkit.core.errors import Refusal, refuse
from composerkit.core.findings import did_you_mean
from composerkit.core.guards import Objection
from composerkit.core.wording import some
from composerkit.definitions.model import Environment
from composerkit.operations.common.audit import audit
from composerkit.operations.common.context import Context
from composerkit.operations.common.guards import objection
from composerkit.operations.common.operation import Operation, Outdated, Plan
from composerkit.releases.formats import layout
from composerkit.releases.formats.state import Release, State
from composerkit.releases.history.entries import history
from composerkit.releases.history.purging import PurgedPaths, manifests_among, remove_bytes, remove_names
from composerkit.releases.history.retention import objects_of
from composerkit.releases.view import BucketView
from composerkit.sources.model import Content
from composerkit.storage.base import Store


class Purged(Struct, frozen=True):
    name: str
    versions: int
    releases: list[int]  # the kept ones that ship a version, or displaced one


class Copy(Struct, frozen=True, order=True):
    """The same name or the same bytes, which this purge leaves."""

    owner: str
    name: str


class PurgePlan(Plan, frozen=True, kw_only=True):
    bucket: str
    owner: str
    target: PurgedPaths
    deploys: tuple[Release | None, ...]  # the owner's live and unfinished ones, which the plan rests on
    objects: list[Purged]
    resumes: bool  # an earlier purge stopped halfway
    live: list[str]
    copies: list[Copy]


class Purge(Operation[PurgePlan, None]):
    def __init__(self, context: Context, paths: Sequence[str]) -> None:
        super().__init__(context)
        self._paths = paths

    def question(self, plan: PurgePlan) -> str | None:
        return "No rollback can bring these back. Purge them?" if plan.pending else None

    def plan(self) -> PurgePlan:
        env, bucket, waivers = self.context.env, self.context.bucket, self.context.waivers
        target = PurgedPaths(tuple(sorted({posixpath.normpath(path).strip("/") for path in self._paths})))
        others = bucket.journal.head().state.owners.keys() - {env.owner}
        view = bucket.observe(target.paths, repair=others)  # their damage must not hold this up
        state = view.state
        target = replace(
            target, live={name: f for name, f in view.live(env.owner).files.items() if target.covers(name)}
        )
        entries = [entry for entry in history(bucket.journal) if entry.owner == env.owner]
        numbers = {entry.release.manifest: entry.release.number for entry in entries if entry.release}

        held: set[tuple[str, Content]] = set()
        versions: defaultdict[str, set[Content]] = defaultdict(set)
        releases: defaultdict[str, set[int]] = defaultdict(set)
        for stored, manifest in manifests_among(bucket.store, objects_of(bucket.store, env.owner, view.head.number)):
            for name, file in manifest.held_files():
                held.add((name, file.content))
                if target.dooms(name, file):
                    versions[name].add(file.content)
                    if stored.name in numbers:
                        releases[name].add(numbers[stored.name])

        names, begun = {name for name, _ in held}, state.purging.get(env.owner, ())
        earlier = PurgedPaths((*begun, *(path for entry in entries for path in entry.purged)))
        for path in target.paths:
            if not (earlier.covers(path) or any(is_under(name, path) for name in names)):
                raise Refusal(
                    f"the history of {env.owner} in {env.name} holds no `{path}`.{did_you_mean(path, names)} "
                    "Give an object's name in the bucket, such as dags/db.cfg, or a folder's. "
                    "A setting cannot be purged, and goes when retention drops its releases."
                )

        doomed = {content for contents in versions.values() for content in contents if content.size}
        copies = {Copy(env.owner, name) for name, content in held if content in doomed and not target.covers(name)}
        live = sorted({*target.live, *filter(target.covers, view.objects)})
        judgement = self.context.judge(state, "lock", "owner", "purge", checkout=self.context.checkout_if_readable)
        named = sorted(copies.union(_copies_of_others(bucket.store, env.owner, target, doomed)))
        return PurgePlan(
            pending=bool(versions or begun),
            objections=(
                *judgement.objections,
                *_live_objections(env, view, target, [] if waivers.waives("--keep-live") else live),
            ),
            warnings=tuple(_what_stays(env.owner, live, named)),
            state=state,
            bucket=bucket.store.url,
            owner=env.owner,
            target=target,
            deploys=_deploys(state, env.owner),
            objects=[Purged(name, len(versions[name]), sorted(releases[name])) for name in sorted(versions)],
            resumes=bool(begun),
            live=live,
            copies=named,
        )

    def apply(self, plan: PurgePlan) -> None:
        if not plan.pending:
            return
        context, owner, target, store = self.context, plan.owner, plan.target, self.context.bucket.store

        def require_no_deploy(state: State) -> None:
            if _deploys(state, owner) != plan.deploys:
                context.progress.note(f"{owner} has deployed to {plan.environment} meanwhile. Planning again.")
                raise Outdated

        def begun(state: State) -> State:
            refuse(context.lock_objections(state))
            require_no_deploy(state)
            paths = tuple(sorted({*state.purging.get(owner, ()), *target.paths}))
            return replace(state, purging=state.purging | {owner: paths})

        def fenced(state: State) -> State:
            require_no_deploy(state)
            return replace(state, purges=state.purges + 1)

        def ended(state: State) -> State:
            left = state.purging | {
                owner: tuple(path for path in state.purging.get(owner, ()) if not target.covers(path))
            }
            return replace(state, purging={name: paths for name, paths in left.items() if paths})

        remove_names(store, objects_of(store, owner, context.update_state("clean", begun).number), target)
        # A rollback that read the old manifests loses its race against this entry, so none can come to need the bytes.
        remove_bytes(store, owner, context.update_state("clean", fenced).number, target)
        context.update_state("note", ended, f"purged {some(target.paths)}", purged=target.paths)
        audit(context, "purge", {"bucket": store.url, "paths": target.paths})


def _what_stays(owner: str, live: list[str], copies: list[Copy]) -> Iterator[str]:
    if live:
        yield f"The live version of {some(live)} stays in the bucket."
    for holder in dict.fromkeys(copy.owner for copy in copies):
        names = some([copy.name for copy in copies if copy.owner == holder])
        if holder == owner:
            yield f"The same bytes stay in the bucket as {names}. Purge that too."
        else:
            yield f"The history of {holder} holds a copy, as {names}. It stays until {holder} purges it."


def what_may_remain(plan: PurgePlan) -> list[str]:
    """What may still hold the bytes afterwards. Deploying needs no right to read a bucket's settings."""
    url = plan.bucket
    kept = [f"Backups and snapshots of {url} keep their own copies."]
    if url.startswith("gs://"):
        kept = [
            "Soft delete, which is on for 7 days unless it was changed, keeps every replaced or deleted object until "
            "that time is over, and nothing removes one sooner. This bucket's settings were not read: "
            f"`gcloud storage buckets describe {url}` shows them.",
            "Object versioning, where it is on, keeps them until they are deleted. `gcloud storage ls --all-versions` "
            f"lists them: look under {url}/{layout.owner_prefix(plan.owner)} and at the purged paths.",
        ]
    return [
        *kept,
        "Workers keep old releases and the DAG bundle's versions on disk until their next clean-up. "
        "Composer snapshots, and environments that it was synced or promoted to, have copies of their own.",
        "If this was a secret, change it.",
    ]


def _deploys(state: State, owner: str) -> tuple[Release | None, ...]:
    return (state.owner(owner).live, *state.owner(owner).unfinished)


def _live_objections(env: Environment, view: BucketView, target: PurgedPaths, live: list[str]) -> Iterator[Objection]:
    attempted = {
        name for attempt in view.attempts(env.owner) for name, f in attempt.files.items() if target.dooms(name, f)
    }
    if attempted:
        yield objection(
            "purge-unfinished",
            f"a deploy of {some(sorted(attempted))} is running or was left unfinished. "
            f"Run `composerkit sync {env.name}` without it, and purge then.",
        )
    elif live:
        yield objection(
            "purge-live",
            f"{some(live)} is still live in {env.name}. Remove it from the sources and sync first (with --prune if "
            "nobody owns it), or pass --keep-live if only its earlier versions must go.",
        )


def _copies_of_others(store: Store, owner: str, target: PurgedPaths, doomed: set[Content]) -> Iterator[Copy]:
    theirs = [
        stored
        for stored in store.list(layout.OWNERS, hashes=False)
        if layout.entry_that_brought(stored.name) and not stored.name.startswith(layout.owner_prefix(owner))
    ]
    for stored, manifest in manifests_among(store, theirs):
        other = stored.name.removeprefix(layout.OWNERS).partition("/")[0]
        yield from (
            Copy(other, name) for name, f in manifest.held_files() if f.content in doomed or target.dooms(name, f)
        )
