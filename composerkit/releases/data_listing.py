"""Looks at deployed names under data/. Tasks write there without bound, and that must not add to the cost."""

from collections import defaultdict
from collections.abc import Iterable

from composerkit.core.data.names import is_under
from composerkit.core.threads import run_all
from composerkit.releases.formats.layout import DATA
from composerkit.storage.base import Store, Stored

SPARE = 200  # objects that one listing may bring beyond those asked for
MOST_CORNERS = 64  # with more, one listing of data/ is tried first

Corners = dict[str, list[str]]  # the names at or under each path


def list_data(store: Store, names: set[str]) -> dict[str, Stored]:
    """Those of the names that exist, with hashes; and, without, some neighbours, which include any in their way.

    A folder that turns out to be crowded is looked at part by part, down to single names.
    """
    found: dict[str, Stored] = {}
    top = DATA.rstrip("/")
    corners = _parts(top, names)
    if len(corners) > MOST_CORNERS:
        corners = {top: list(names)}

    def look(path: str) -> tuple[list[Stored], Corners]:
        limit = len(corners[path]) + SPARE
        listed = store.list(path, limit=limit, hashes=False)
        if len(listed) < limit or listed[-1].name >= f"{path}0":  # `0` follows the slash
            return [stored for stored in listed if is_under(stored.name, path)], {}
        # A folder that was itself asked for, as by a purge, is listed whole.
        below = store.list(f"{path}/", hashes=False) if path in names else []
        return [stored for stored in listed if stored.name == path] + below, _parts(path, corners[path])

    while corners:
        results = run_all(look, list(corners), store.workers)
        found |= {stored.name: stored for listed, _ in results for stored in listed}
        corners = {path: inside for _, parts in results for path, inside in parts.items()}
    wanted = [found.pop(name) for name in sorted(names & found.keys())]
    return found | {stored.name: stored for stored in store.with_hashes(wanted)}


def _parts(folder: str, names: Iterable[str]) -> Corners:
    parts = defaultdict(list)
    for name in names:
        if name != folder:
            parts[f"{folder}/{name[len(folder) + 1 :].partition('/')[0]}"].append(name)
    return parts
