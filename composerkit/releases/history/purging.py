"""Taking objects out of one owner's history.

Manifests and packs are written again under their own names, so journal entries and the DAG bundle's versions stay
good. Names go first and bytes last: at every moment, whatever a manifest names can be read.
"""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from composerkit.core.data.names import is_under
from composerkit.releases.formats.codec import Damaged
from composerkit.releases.formats.manifest import File, Manifest, read_manifest
from composerkit.releases.history.blanking import InUse, blank
from composerkit.releases.history.retention import is_pack, objects_of
from composerkit.storage.base import Store, Stored


class PurgedPaths(Struct, frozen=True):
    paths: tuple[str, ...]  # names of objects, or of folders, with no slash at the end
    live: dict[str, File] = {}  # the versions that stay; they stand in for the others

    def covers(self, name: str) -> bool:
        return any(is_under(name, path) for path in self.paths)

    def dooms(self, name: str, file: File | None) -> bool:
        if file is None or not self.covers(name):
            return False
        return name not in self.live or self.live[name].content != file.content


def manifests_among(store: Store, objects: list[Stored]) -> Iterator[tuple[Stored, Manifest]]:
    """One at a time. A damaged one restores nothing, so it is passed over and keeps no bytes alive."""
    for stored in objects:
        if not is_pack(stored):
            with suppress(Damaged):
                yield stored, read_manifest(store, stored.name)


def expunged(manifest: Manifest, target: PurgedPaths) -> Manifest:
    doomed = {name for name, file in manifest.files.items() if target.dooms(name, file)}
    rest, undo = manifest.without(doomed - target.live.keys()), manifest.undo
    return replace(
        rest,
        files=rest.files | {name: target.live[name] for name in doomed & target.live.keys()},
        purged=tuple(sorted({*manifest.purged, *doomed})),
        undo=replace(
            undo,
            files={name: file for name, file in undo.files.items() if not target.dooms(name, file)},
            unowned={name: file for name, file in undo.unowned.items() if not target.dooms(name, file)},
        ),
    )


def remove_names(store: Store, objects: list[Stored], target: PurgedPaths) -> InUse:
    """Gives what the manifests among these objects still use."""
    in_use = InUse()
    for stored, manifest in manifests_among(store, objects):
        if (rest := expunged(manifest, target)) != manifest:
            data = rest.to_bytes()
            store.write_bytes(stored.name, data, replaces=stored.generation)
        in_use.add(rest.held_files())
    return in_use


def remove_bytes(store: Store, owner: str, last_entry: int, target: PurgedPaths) -> None:
    """Everything that no manifest names goes, so this also finishes a purge that stopped halfway."""
    objects = objects_of(store, owner, last_entry)
    in_use = remove_names(store, objects, target)
    for pack in filter(is_pack, objects):
        if pack.name in in_use:
            blank(store, pack, in_use)
        else:
            store.delete(pack.name, pack.generation)
