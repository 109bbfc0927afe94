"""What an upgrade on Composer keeps in the bucket, so that any machine can go on with it or give it up."""

from datetime import datetime

import msgspec
from msgspec import Struct

from composerkit.releases.formats.records import read_record, write_record
from composerkit.releases.formats.state import Actor, now
from composerkit.storage.base import ABSENT, STATE, Store

FORMAT = 1
FOLDER = f"{STATE}upgrades/"
UNFINISHED = f"{FOLDER}unfinished.json"

INTERIM_PACKAGES = "bridge"  # the step's stored name

Pins = dict[str, str]  # name to `[extras]specifier`


class Successor(Struct, frozen=True, kw_only=True):
    """The new environment of the side-by-side route."""

    name: str  # of its definition
    resource: str
    skip: list[str]  # the parts of the snapshot that are not loaded
    existed: bool
    cut_over: bool


class UpgradeRecord(Struct, kw_only=True):
    format: int = FORMAT
    owner: str
    actor: Actor
    started: datetime = msgspec.field(default_factory=now)
    current: str
    to: str
    steps: list[str]
    done: list[str] = []
    snapshot: str | None = None
    paused: list[str] = []  # a DAG is named here before it is paused
    dags: dict[str, str] = {}  # those that Airflow had, with their files
    broken: list[str] = []  # the files that had import errors already
    packages: Pins = {}  # this owner's, before the upgrade
    # Sets that may fit both images, to be tried in turn.
    interim_packages: list[Pins] = msgspec.field(default_factory=list, name="bridges")
    successor: Successor | None = msgspec.field(default=None, name="twin")
    definition: dict[str, object] = {}  # before the upgrade, with references unresolved and secrets masked
    ending: str | None = None

    @property
    def still_paused(self) -> list[str]:
        return [] if "unpause" in self.done else self.paused


class UpgradeRecords:
    """Each write names the generation last seen, so of two commands that run at once only one goes on."""

    def __init__(self, store: Store) -> None:
        self._store, self._generation = store, ABSENT

    def unfinished(self) -> UpgradeRecord | None:
        advice = "It records an unfinished upgrade, which may have paused DAGs: unpause those in Airflow"
        record, self._generation = read_record(self._store, UNFINISHED, UpgradeRecord, FORMAT, advice)
        return record

    def save(self, record: UpgradeRecord) -> None:
        self._generation = write_record(self._store, UNFINISHED, record, self._generation)

    def close(self, record: UpgradeRecord, ending: str) -> str:
        """Keeps the record under a name of its own, and gives its URL."""
        name = f"{FOLDER}{record.started:%Y-%m-%dT%H-%M-%S}-{self._generation}.json"
        write_record(self._store, name, msgspec.structs.replace(record, ending=ending))
        self._store.delete(UNFINISHED, self._generation)
        self._generation = ABSENT
        return f"{self._store.url}/{name}"
