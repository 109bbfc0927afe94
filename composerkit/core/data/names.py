"""Names whose parts are joined by slashes on every system, as in a bucket."""

from collections.abc import Container, Iterable, Iterator, Set

IMPORT_FOLDERS = ("dags", "plugins")  # Airflow puts both on the module path
IMPORT_ROOTS = tuple(f"{folder}/" for folder in IMPORT_FOLDERS)


def is_under(name: str, path: str) -> bool:
    return name == path or name.startswith(f"{path}/")


def folders_above(name: str) -> Iterator[str]:
    """Innermost first."""
    while name := name.rpartition("/")[0]:
        yield name


def tails_from(path: str, folders: Container[str]) -> list[str]:
    """The names that a file on a disk may have in a bucket: its path from each of these folders on, longest first."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start, part in enumerate(parts[:-1]) if part in folders]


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
