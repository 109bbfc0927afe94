"""What DAG files read under data/ in the bucket. Tasks write there too, so only what a file asks for is fetched."""

from collections.abc import Iterable

from composerkit.checks.dags.discovery import Files
from composerkit.core.errors import Failure
from composerkit.sources.content import held_file
from composerkit.sources.model import SourceFile
from composerkit.storage.base import Store

MOST_IN_A_FOLDER = 1_000
MOST_BYTES = 200_000_000  # in all


class DataFiles:
    def __init__(self, store: Store | None, own: Files) -> None:
        self._store, self._own = store, own
        self._tried: set[str] = set()
        self.files: dict[str, SourceFile] = {}  # a name that ends in a slash is a folder
        self.known: set[str] = set()  # the names for which `files` has all that the bucket has

    def fetch(self, names: Iterable[str]) -> bool:
        """Says whether that brought anything new. A name that ends in a slash asks for all that the folder holds."""
        before = len(self.files)
        for name in sorted(set(names) - self._tried):
            self._tried.add(name)
            try:
                if self._store and self._fetch(self._store, name):
                    self.known.add(name)
            except (Failure, OSError):
                continue  # whatever needs it is reported as not checked
        return len(self.files) > before

    def _fetch(self, store: Store, name: str) -> bool:
        if name.endswith("/"):
            objects = store.list(name, limit=MOST_IN_A_FOLDER + 1, hashes=False)
        else:
            objects = [stored] if (stored := store.find(name)) else []
            if not objects and store.list(f"{name}/", limit=1, hashes=False):
                self.files[f"{name}/"] = held_file(f"{name}/", b"")
        new = {each.name: each.size for each in objects if each.name not in self._own and each.name not in self.files}
        size = sum(new.values()) + sum(file.content.size for file in self.files.values())
        if len(objects) > MOST_IN_A_FOLDER or size > MOST_BYTES:
            return False
        self.files |= {found: held_file(found, data) for found, data in store.read_many(list(new)).items()}
        return True
