"""From the tree that a worker has to the next, also when the bucket's state was lost in between.

A new history knows only the owners that have synced since. The others' files stay, from the worker's own copies.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from composerkit.core.data.names import folders_above
from composerkit.core.errors import Failure
from composerkit.core.progress import SILENT, Progress
from composerkit.core.wording import some
from composerkit.releases.formats.manifest import File
from composerkit.releases.formats.state import State
from composerkit.releases.journal import Journal
from composerkit.worker.trees.contents import EMPTY, Contents, OwnerRelease, fetch_contents, state_after
from composerkit.worker.trees.folder import Folder
from composerkit.worker.trees.record import live_release
from composerkit.worker.trees.tree import ReleaseTree
from composerkit.worker.trees.validate import folders_of


def require_a_release(bucket: str, version: str, folder: Folder) -> None:
    """Unless the folder has never had one either."""
    if version == EMPTY and folder.current.exists() and live_release(folder.path) != EMPTY:
        raise Failure(
            f"{bucket} holds no release: its state is gone, or it is the wrong bucket. {folder.current} stays as it is."
        )


def next_contents(journal: Journal, state: State, before: Contents | None, progress: Progress) -> Contents:
    """For the newest state: its releases, and those of `before` whose owners it has forgotten."""
    contents = fetch_contents(journal.store, state, before)
    if before is None or not (served := before.live_parts()):
        return contents
    owner, newest = max(served.items(), key=lambda item: item[1].number)
    continues = _shares_a_release(before, contents) or _has_had(journal, owner, newest)
    # Once retention has dropped our release, nothing tells one history from another.
    if not continues and state.owner(owner).oldest_kept <= newest.number:
        progress.warn(
            f"{journal.store.url} has a new history: it does not know release {newest.number} of {owner}, "
            "which was served here. Its state was deleted or replaced."
        )
    forgotten = {
        name: part
        for name, part in before.parts.items()
        if name not in contents.parts and name not in state.retired and (part.kept or not continues)
    }
    return _keeping(contents, forgotten)


def pinned_contents(journal: Journal, state: State, before: Contents | None) -> Contents:
    """For any kept state. An owner that it lacks may also have joined later, which only the newest state can tell."""
    contents = fetch_contents(journal.store, state, before)
    if before is None or before.parts.keys() <= contents.parts.keys():
        return contents
    parts = before.parts | next_contents(journal, journal.head().state, before, SILENT).kept_parts()
    absent = parts.keys() - contents.parts.keys() - {*state.retired}
    return _keeping(contents, {name: part for name, part in parts.items() if part.kept and name in absent})


def salvaged(contents: Contents, nearby: Sequence[ReleaseTree], progress: Progress) -> Contents:
    """Less the kept files of which no tree has a sound copy, since the bucket has none either."""
    parts = dict(contents.parts)
    for owner, part in contents.kept_parts().items():
        files = {name: file for name, file in part.files.items() if any(tree.holds(name, file) for tree in nearby)}
        if lost := sorted(part.files.keys() - files.keys()):
            progress.warn(f"No intact copy of {some(lost)} is left here. {owner} must sync again.")
        parts[owner] = replace(part, files=files)
    return Contents(version=contents.version, parts=parts)


def warn_of_kept(contents: Contents, progress: Progress) -> None:
    for owner in contents.kept_parts():
        progress.warn(
            f"The bucket's history does not know {owner}, whose files and settings stay here until it syncs again. "
            f"If it is gone for good, another owner can run `composerkit sync ENV --retire {owner}`."
        )


def _shares_a_release(before: Contents, after: Contents) -> bool:
    """No two histories have a manifest of the same name."""
    names = {name for part in after.parts.values() for name in (part.manifest, part.previous)}
    return any(part.manifest in names for part in before.live_parts().values())


def _has_had(journal: Journal, owner: str, part: OwnerRelease) -> bool:
    release = state_after(journal, part.number).owner(owner).live
    return release is not None and release.manifest == part.manifest


def _keeping(contents: Contents, forgotten: dict[str, OwnerRelease]) -> Contents:
    """A kept file gives way to whatever a live release puts in its place."""
    if not forgotten:
        return contents
    live, folders = contents.files, folders_of(contents.files)

    def fits(name: str, file: File) -> bool:
        if name in live:
            return live[name].content == file.content
        return name not in folders and live.keys().isdisjoint(folders_above(name))

    kept = {
        owner: replace(part, kept=True, files={name: file for name, file in part.files.items() if fits(name, file)})
        for owner, part in forgotten.items()
    }
    return Contents(version=contents.version, parts=contents.parts | kept)
