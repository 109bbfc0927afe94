"""A manifest is not trusted: its names and sizes are checked before anything is written."""

from collections.abc import Iterable
from itertools import islice

from composerkit.core.data.names import REQUIREMENTS, SOURCE_FOLDERS, folders_in, is_plain
from composerkit.core.errors import Failure
from composerkit.releases.formats import layout
from composerkit.releases.formats.manifest import File
from composerkit.worker.trees.contents import Contents

TOP_FOLDERS = (*SOURCE_FOLDERS, REQUIREMENTS.rstrip("/"))
LARGEST_TREE = 10 << 30
MOST_ENTRIES = 500_000  # files and folders


def validate(contents: Contents, largest: int) -> None:
    for owner, part in contents.parts.items():
        for name, file in part.files.items():
            if fault := _fault(name, file):
                raise Failure(f"Release {part.number} of {owner} cannot be unpacked: {name[:200]!r} {fault}.")
        for pack in {file.place.pack for file in part.files.values() if file.place}:
            if layout.entry_that_brought(pack) is None:
                raise Failure(f"Release {part.number} of {owner} cannot be unpacked: {pack[:200]!r} is not a pack.")
    files = contents.files
    if (size := size_of(files.values())) > largest:
        raise Failure(
            f"Version {contents.version} holds {megabytes(size)}, over the limit of {megabytes(largest)}. "
            "If that is meant, raise --max-size, or a DAG bundle's `max_size`."
        )
    folders = folders_of(files)
    if len(files) + len(folders) > MOST_ENTRIES:
        raise Failure(f"Version {contents.version} holds more than {MOST_ENTRIES:,} files and folders.")
    if clashes := files.keys() & folders:
        raise Failure(f"In version {contents.version}, {min(clashes)!r} is both a file and a folder. Rename one.")


def folders_of(names: Iterable[str]) -> set[str]:
    """Stops counting past the limit."""
    return {*TOP_FOLDERS, *(folder for folder, _ in islice(folders_in(names), MOST_ENTRIES + 1))}


def size_of(files: Iterable[File]) -> int:
    return sum(file.content.size for file in files)


def megabytes(size: int) -> str:
    return f"{-(-size // 2**20):,} MiB"


def _fault(name: str, file: File) -> str | None:
    top, slash, _ = name.partition("/")
    if not slash or top not in TOP_FOLDERS:
        return f"is not under {', '.join(f'{folder}/' for folder in TOP_FOLDERS)}"
    if not is_plain(name):
        return "is not a plain path"
    return "has a negative size" if file.content.size < 0 else None
