"""What else is in an environment's bucket: other owners' live files, and objects that nobody owns."""

from collections.abc import Collection

from msgspec import Struct

from composerkit.checks.deep.pools import LivePools
from composerkit.checks.deep.verdict import Neighbour
from composerkit.core.data.names import IMPORT_ROOTS
from composerkit.releases.formats.manifest import Config
from composerkit.releases.packs.unpacking import read_files
from composerkit.releases.view import Bucket
from composerkit.sources.content import held_file
from composerkit.sources.model import SourceFile
from composerkit.storage.base import Store

_LARGEST_FILE = 2_000_000  # beyond this it is a jar or data, not something that a DAG reads as it loads
_MOST_UNOWNED = 5_000


class Neighbours(Struct, frozen=True):
    files: dict[str, SourceFile] = {}  # held in memory; `relative` is the object name
    owners: dict[str, str | None] = {}  # by object name
    dags: dict[str, Neighbour] = {}  # those that the owners' releases record
    configs: list[Config] = []
    trusted: bool = False  # the user has agreed to run Airflow with all of `configs`
    store: Store | None = None  # for files under data/
    pools: LivePools | None = None  # with None, the tasks' pools are not judged


def read_neighbours(
    bucket: Bucket, beside: str | None, replaced: Collection[str] = (), *, unowned: bool = True
) -> Neighbours:
    """Leaves out the owner `beside`, and the names in `replaced`, which the project is about to write.

    `unowned=False` suits a prune.
    """
    view = bucket.observe()
    manifests = {owner: view.live(owner).without(replaced) for owner in sorted(view.state.owners) if owner != beside}
    owners: dict[str, str | None] = {name: owner for owner, live in manifests.items() for name in live.files}
    wanted = {
        name: file
        for live in manifests.values()
        for name, file in live.files.items()
        if name.startswith(IMPORT_ROOTS) and file.content.size <= _LARGEST_FILE
    }
    contents = read_files(bucket.store, wanted)
    strays = [
        name
        for name in (view.unowned() if unowned else ())
        if name.startswith(IMPORT_ROOTS) and name not in replaced and view.objects[name].size <= _LARGEST_FILE
    ]
    strays = sorted(strays, key=lambda name: not name.endswith((".py", ".airflowignore")))[:_MOST_UNOWNED]

    contents |= bucket.store.read_many(strays)
    return Neighbours(
        {name: held_file(name, data) for name, data in sorted(contents.items())},
        owners,
        {key: Neighbour(dag.file, owner) for owner, live in manifests.items() for key, dag in live.dags.items()},
        [live.config for live in manifests.values()],
        store=bucket.store,
    )
