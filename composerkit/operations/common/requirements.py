"""What a stored release's requirements install from the release itself."""

from collections.abc import Collection, Mapping

from composerkit.definitions.requirements.lines import decode, logical_lines
from composerkit.definitions.requirements.paths import objects_named
from composerkit.releases.formats.codec import Damaged
from composerkit.releases.formats.layout import requirements_name
from composerkit.releases.formats.manifest import File
from composerkit.releases.packs.unpacking import read_files
from composerkit.storage.base import Store


def installed_from(store: Store, owner: str, files: Mapping[str, File], names: Collection[str]) -> list[str]:
    """Those of the names that the requirements among `files` name by a path. If these are lost, their own name."""
    if not names or (name := requirements_name(owner)) not in files:
        return []
    try:
        text = decode(read_files(store, {name: files[name]})[name])
    except Damaged:
        return [name]
    return objects_named(logical_lines(text, name), names)
