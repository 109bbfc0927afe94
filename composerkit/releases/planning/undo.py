"""What a release finds, and how to get back to it. Nothing here reads or writes."""

from collections.abc import Collection

from msgspec import Struct

from composerkit.releases.drift import is_work_of
from composerkit.releases.formats.manifest import File, Manifest, Undo
from composerkit.releases.planning.plan import FilePlan
from composerkit.releases.view import BucketView, matches


class FoundFiles(Struct, frozen=True):
    """An undo record, but for the objects whose bytes no pack holds yet."""

    undo: Undo
    owned: list[str]
    unowned: list[str]


def what_is_found(view: BucketView, owner: str, plan: FilePlan, lost: Collection[str]) -> FoundFiles:
    """`lost` names the live files that no pack can be trusted to hold."""
    state, live, attempts = view.state.owner(owner), view.live(owner), view.attempts(owner)
    earlier = attempts[-1].undo if attempts else Undo()
    taken = {name for names in plan.taken.values() for name in names}
    touched = set(plan.named("add", "change", "remove", "adopt"))
    others = {claim for other in view.state.owners if other != owner for claim in view.claims(other)}
    shared = {name for name, content in others if name in touched and matches(view.objects.get(name), content)}

    files: dict[str, File | None] = {}
    unowned: dict[str, File] = {}
    keep_owned, keep_unowned = [], []
    for name in sorted({*live.files, *taken, *touched, *earlier.files, *earlier.unowned}):
        stored, old = view.objects.get(name), live.files.get(name)
        recorded = earlier.files.get(name) or earlier.unowned.get(name)
        if is_work_of(attempts, view, live, name) and not (recorded and matches(stored, recorded.content)):
            # An unfinished deploy made this, so what counts is what that one found.
            if name in earlier.files:
                files[name] = earlier.files[name]
            elif name in earlier.unowned:
                unowned[name] = earlier.unowned[name]
            elif old and name in lost and matches(stored, old.content):
                keep_owned.append(name)
        elif stored is None:
            if old:
                files[name] = None
        elif old or name in taken:
            if name in lost or not (old and matches(stored, old.content)):
                keep_owned.append(name)
        elif name in touched and name not in shared:
            keep_unowned.append(name)

    readable = state.live.manifest if state.live and state.live.manifest in view.manifests else None
    undo = Undo(
        previous=readable, origin=state.origin, ran=state.ran, then=state.undoable, files=files, unowned=unowned
    )
    return FoundFiles(undo, keep_owned, keep_unowned)


def files_before(undo: Undo, previous: Manifest) -> dict[str, File]:
    return {name: file for name, file in (previous.files | undo.files).items() if file}


def was_edited(undo: Undo, previous: Manifest) -> bool:
    """Whether the release found other files than the one before had left."""
    return any(not same_content(file, previous.files.get(name)) for name, file in undo.files.items())


def same_content(one: File | None, other: File | None) -> bool:
    return bool(one and other and one.content == other.content)
