"""Where live objects differ from what the journal says of them."""

from typing import Literal

from msgspec import Struct

from composerkit.core.wording import counted
from composerkit.releases.formats.manifest import Manifest
from composerkit.releases.view import BucketView, matches
from composerkit.storage.base import STATE


class Drift(Struct, frozen=True):
    name: str
    kind: Literal["edited", "deleted", "gzip-encoded", "unfinished"]


def drift_of(view: BucketView, owner: str) -> list[Drift]:
    manifest, attempts = view.live(owner), view.attempts(owner)
    live = manifest.files
    written = {name for name, content in view.claims(owner) if matches(view.objects.get(name), content)}
    drift = []
    for name in sorted(live.keys() | written):
        stored = view.objects.get(name)
        if name in live and matches(stored, live[name].content):
            continue
        if name in written or is_work_of(attempts, view, manifest, name):
            drift.append(Drift(name, "unfinished"))
        elif stored is None:
            drift.append(Drift(name, "deleted"))
        else:
            drift.append(Drift(name, "gzip-encoded" if stored.encoding == "gzip" else "edited"))
    return drift


def is_work_of(attempts: list[Manifest], view: BucketView, live: Manifest, name: str) -> bool:
    """Whether one of these unfinished deploys would leave the object as it is, or missing."""
    if stored := view.objects.get(name):
        return any(name in attempt.files and matches(stored, attempt.files[name].content) for attempt in attempts)
    return any(name not in live.files or name not in attempt.files for attempt in attempts)


def lost_state_warning(view: BucketView) -> str | None:
    """For a journal that was deleted, as by an `rsync -d` at the root, which leaves only live objects.

    A bucket that another tool has filled looks the same, so the words fit both.
    """
    if view.state.releases or not (files := view.unowned()):
        return None
    return (
        f"The bucket holds {counted(len(files), 'file')} but no history. If composerkit has deployed here before, its "
        f"state in {STATE} is gone, and with it the lock, the commit guards and the ability to roll back. "
        "Restore that folder before anyone syncs, or have every owner sync again."
    )
