"""What a drain keeps in the bucket, so that any machine can give the pools their slots back."""

from datetime import datetime

from msgspec import Struct

from composerkit.core.wording import utc
from composerkit.releases.formats.records import read_record
from composerkit.releases.formats.state import Actor
from composerkit.storage.base import STATE, Store

FORMAT = 1
DRAIN = f"{STATE}drain.json"


class DrainRecord(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    id: str
    owner: str
    actor: Actor
    started: datetime
    renewed: datetime  # its command writes the record again and again, to show that it is alive
    slots: dict[str, int]  # as they were; a pool is named here before it is emptied

    def __str__(self) -> str:
        return f"{self.actor} of {self.owner} has stopped new tasks from starting since {utc(self.started)}"


def read_drain(store: Store) -> tuple[DrainRecord | None, str]:
    """With the generation that a write must name."""
    advice = "It records the pools that a drain has left with no slots: set their slots in Airflow"
    return read_record(store, DRAIN, DrainRecord, FORMAT, advice)
