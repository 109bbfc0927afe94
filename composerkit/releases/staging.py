"""Everything that a release needs is gathered and packed before the first write."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.threads import run_all
from composerkit.releases.drift import lost_state_warning
from composerkit.releases.formats import layout
from composerkit.releases.formats.manifest import File, Manifest, Place, Undo
from composerkit.releases.formats.state import State
from composerkit.releases.journal import new_token
from composerkit.releases.packs.packing import Pack, PlainPack, build_packs, is_huge, reusable_places
from composerkit.releases.packs.spool import Spool
from composerkit.releases.planning.plan import WRITES, FilePlan, WantedFiles
from composerkit.releases.planning.undo import what_is_found
from composerkit.releases.view import BucketView, matches
from composerkit.sources.model import Content
from composerkit.storage.base import Changed, NotFound, Store, Stored


class Staged(Struct, frozen=True, kw_only=True):
    name: str  # of this owner's manifest
    manifests: dict[str, Manifest]  # that one, and those of owners who give up files
    packs: list[Pack | PlainPack]
    plain_packs: dict[Content, Stored]  # earlier ones, from which live objects are copied
    displaces: bool  # the packs hold bytes that exist nowhere else
    needs: tuple[str, ...]
    handed_over: State  # the observed state, with the other owners' new manifests


def stage(
    store: Store, view: BucketView, owner: str, wanted: WantedFiles, plan: FilePlan, spool: Spool, *, repair: bool
) -> Staged:
    live = view.live(owner)
    stem = layout.stem(owner, view.head.number + 1, new_token())
    lost = {name for name, file in live.files.items() if repair or view.is_lost(file)}
    places = reusable_places((file for name, file in live.files.items() if name not in lost), wanted.files.values())
    targets = _in_sound_packs(view, live, wanted.unowned | wanted.files)
    files = {name: targets[name] for name in wanted.files}
    # A rollback has no sources, so what it wants of a lost pack must come from the live objects.
    stranded = [
        name for name, file in files.items() if view.is_lost(file) and matches(view.objects.get(name), file.content)
    ]
    rescued = _keep(store, view, stranded, files, spool)
    files |= {name: replace(file, place=None) for name, file in files.items() if view.is_lost(file)}
    unpacked = [name for name, file in files.items() if not (file.place or file.content in places)]
    to_write = [targets[name] for name in plan.named(*WRITES)]
    plain_packs = _plain_packs(store, {file.content: file.place or places.get(file.content) for file in to_write})
    adopted = _huge_and_live(store, view, {name: files[name] for name in unpacked})
    needed = [name for name in unpacked if files[name].content not in adopted]
    needed += [name for name in plan.named(*WRITES) if targets[name].content not in plain_packs]
    wanted.supply({name: targets[name] for name in needed if name not in rescued}, spool)

    found = what_is_found(view, owner, plan, lost)
    known = live.files | targets | {name: live.files[name] for name in lost}
    owned, unowned = (_keep(store, view, names, known, spool) for names in (found.owned, found.unowned))
    contents = [*(targets[name].content for name in unpacked), *(file.content for file in (owned | unowned).values())]
    copies = adopted | _huge_and_live(store, view, owned | unowned)
    packs, new_places = build_packs(contents, spool, stem, store, copies)
    places |= new_places

    def placed(files: dict[str, File]) -> dict[str, File]:
        return {name: file if file.place else replace(file, place=places[file.content]) for name, file in files.items()}

    undo = replace(found.undo, files=found.undo.files | placed(owned), unowned=found.undo.unowned | placed(unowned))
    name = f"{stem}.manifest"
    manifest = Manifest(
        files=placed(files),
        dags=wanted.dags,
        config=wanted.config,
        undo=undo,
        lineage=wanted.lineage,
        partial=wanted.partial,
    )
    handed_over, rewritten = _hand_over(view, owner, plan)
    if lost_state_warning(view):
        handed_over = replace(handed_over, began_with_files=True)
    return Staged(
        name=name,
        manifests={name: manifest, **rewritten},
        packs=packs,
        plain_packs=plain_packs,
        displaces=bool(owned or unowned),
        needs=_needs(name, manifest, live),
        handed_over=handed_over,
    )


def _in_sound_packs(view: BucketView, live: Manifest, files: dict[str, File]) -> dict[str, File]:
    """A file whose pack is lost takes the live release's copy of the same bytes, if there is one."""
    lost = {name: file for name, file in files.items() if view.is_lost(file)}
    if not lost:
        return files
    copies = filter(None, (*live.files.values(), *live.undo.files.values()))
    places = {file.content: file.place for file in copies if not view.is_lost(file)}
    return files | {name: replace(file, place=places.get(file.content, file.place)) for name, file in lost.items()}


def _plain_packs(store: Store, places: dict[Content, Place | None]) -> dict[Content, Stored]:
    """Those of these places that are plain packs, and that still hold their content."""
    plain = {content: place.pack for content, place in places.items() if place and place.plain}
    return {content: pack for content, name in plain.items() for pack in store.list(name) if matches(pack, content)}


def _huge_and_live(store: Store, view: BucketView, files: dict[str, File]) -> dict[Content, Stored]:
    """The live objects that can be copied to be these files' packs. A composite one has too weak a hash."""
    huge = ((file.content, view.objects.get(name)) for name, file in files.items() if is_huge(file.content, store))
    return {content: stored for content, stored in huge if stored and stored.md5 and matches(stored, content)}


def _needs(name: str, manifest: Manifest, previous: Manifest) -> tuple[str, ...]:
    earlier = replace(previous, undo=Undo()).packs()
    return tuple(sorted({name, *manifest.packs(), *earlier, *filter(None, [manifest.undo.previous])}))


def _keep(
    store: Store, view: BucketView, names: Iterable[str], known: dict[str, File], spool: Spool
) -> dict[str, File]:
    """Copy live objects into the spool. One that is being adopted is there already, and a known huge one stays put."""

    def keep(name: str) -> File:
        stored, like = view.objects[name], known.get(name)
        if like and like.content in spool and matches(stored, like.content):
            return replace(like, place=None)
        if like and _huge_and_live(store, view, {name: like}):
            return replace(like, place=None)
        try:
            size = None if stored.encoding else stored.size
            content = spool.add(lambda stream: store.read(name, stream, generation=stored.generation), size)
        except NotFound:
            raise Changed(f"{store.url}/{name} was deleted during the deploy.") from None
        return replace(like, content=content, place=None) if like else File(content)

    return dict(zip(names, run_all(keep, names, store.workers), strict=True))


def _hand_over(view: BucketView, owner: str, plan: FilePlan) -> tuple[State, dict[str, Manifest]]:
    """An owner gives up files by getting a copy of its manifests without them."""
    state, rewritten = view.state, {}
    for other, names in plan.taken.items():
        theirs = state.owner(other)
        if other in plan.retired:
            state = state.with_owner(owner, settings=tuple(sorted({*state.owner(owner).settings, *theirs.settings})))
            state = replace(state, owners={name: kept for name, kept in state.owners.items() if name != other})
            continue
        copies = {}
        for release in filter(None, (theirs.live, *theirs.unfinished)):
            copies[release.number] = release
            if release.manifest in view.manifests:
                name = f"{layout.stem(other, view.head.number + 1, new_token())}.manifest"
                rewritten[name] = view.manifests[release.manifest].without(set(names))
                copies[release.number] = replace(release, manifest=name)
        state = state.with_owner(
            other,
            live=theirs.live and copies[theirs.live.number],
            unfinished=tuple(copies[release.number] for release in theirs.unfinished),
        )
    return replace(state, retired=tuple(sorted({*state.retired, *plan.retired}))), rewritten
