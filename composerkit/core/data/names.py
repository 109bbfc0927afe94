"""Names whose parts are joined by slashes on every system, as in a bucket."""

from collections.abc import Iterator


def is_under(name: str, path: str) -> bool:
    return name == path or name.startswith(f"{path}/")


def folders_above(name: str) -> Iterator[str]:
    """Innermost first."""
    while name := name.rpartition("/")[0]:
        yield name
