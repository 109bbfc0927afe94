"""Names whose parts are joined by slashes on every system, as in a bucket."""

import re
from collections.abc import Container, Iterable, Iterator, Set
from unicodedata import normalize

IMPORT_FOLDERS = ("dags", "plugins")  # Airflow puts both on the module path
IMPORT_ROOTS = tuple(f"{folder}/" for folder in IMPORT_FOLDERS)
SOURCE_FOLDERS = (*IMPORT_FOLDERS, "data")
REQUIREMENTS = "requirements/"  # a release has this folder too
LONGEST_NAME = 1024  # bytes; Cloud Storage's limit
_NOT_PLAIN = re.compile(r"[\x00-\x1f\x7f]|[/\\]\.\.(?:[/\\]|$)|/\.?(?:/|$)")


def is_plain(name: str) -> bool:
    """Whether a worker takes it: it names a file inside its top folder, in one way, on any system."""
    return len(name) <= LONGEST_NAME and not _NOT_PLAIN.search(name)


def folded(name: str) -> str:
    """Equal for names that are one file on macOS or Windows."""
    return normalize("NFC", name).casefold()


def is_under(name: str, path: str) -> bool:
    return name == path or name.startswith(f"{path}/")


def folders_above(name: str) -> Iterator[str]:
    """Innermost first."""
    while name := name.rpartition("/")[0]:
        yield name


def name_in_bucket(path: str, folders: Container[str], names: Container[str]) -> str | None:
    """For a file on a disk: its path from one of these folders on.

    `names` settle which. Otherwise it is the one in a worker's `current`, or else the first.
    """
    parts = path.split("/")
    tails = ["/".join(parts[start:]) for start, part in enumerate(parts[:-1]) if part in folders]
    return min(tails, key=lambda tail: (tail not in names, not path.endswith(f"/current/{tail}")), default=None)


def outside_zip(name: str) -> str:
    """The archive, for a file inside one."""
    return re.sub(r"(\.zip)/.*", r"\1", name)


def folders_in(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each folder once, with the first name that lies in it."""
    seen: set[str] = set()
    for name in names:
        for folder in folders_above(name):
            if folder in seen:
                break
            seen.add(folder)
            yield folder, name


def files_inside_files(names: Set[str]) -> Iterator[tuple[str, str]]:
    """Each name that is also a folder, with each name inside it. No disk can hold such a pair."""
    if files := names & {folder for folder, _ in folders_in(names)}:
        yield from ((folder, name) for name in sorted(names) for folder in folders_above(name) if folder in files)
