"""Ships a log folder to where an environment keeps its logs."""

from __future__ import annotations

import os
import socket
from contextlib import closing
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from composerkit.airflow.settings import option_value, option_variable
from composerkit.core.data.files import OWN_FOLDER, hide_from_git
from composerkit.core.errors import Failure
from composerkit.core.progress import SILENT, Progress
from composerkit.core.waiting import SYSTEM_CLOCK, Clock
from composerkit.logs.place import CloudPlace, Place
from composerkit.logs.records import Sink
from composerkit.logs.shipping.delivery import Delivery, ShippingTotals
from composerkit.logs.shipping.shipper import Shipper
from composerkit.logs.shipping.state import open_state
from composerkit.logs.shipping.tail import ReleaseAt, Tail
from composerkit.logs.templates import TEMPLATE_OPTION
from composerkit.storage.address import folder_of

if TYPE_CHECKING:
    from composerkit.operations.common.context import Context


def place_of(target: Context | Place) -> Place:
    return target if isinstance(target, Place) else target.platform.log_place


def ship_logs(
    target: Context | Place,
    folder: Path,
    progress: Progress = SILENT,
    *,
    follow: bool = False,
    stop: Event | None = None,
    releases: Path | None = None,
    worker: str | None = None,
    state_folder: Path | None = None,
    clock: Clock = SYSTEM_CLOCK,
) -> ShippingTotals:
    """When following, runs until `stop` is set and then ships what is left. `releases` is the folder of `pull`."""
    place = place_of(target)
    worker, stop, folder = worker or socket.gethostname(), stop or Event(), folder.resolve()
    if follow:
        folder.mkdir(parents=True, exist_ok=True)  # Airflow may start later
    elif not folder.is_dir():
        raise Failure(f"There is no log folder at {folder}.")
    labels = {"worker_id": worker}
    if isinstance(place, CloudPlace):
        labels["environment"] = place.environment
    elif not isinstance(target, Place):
        labels["environment"] = target.env.name
    sink = _sink(place, worker, labels)
    report = ShippingTotals(str(place) if isinstance(place, CloudPlace) else f"{place}/logs")
    # The default lies with the logs, so that positions last exactly as long as the files do.
    key = blake2b(repr((str(place), state_folder and str(folder))).encode(), digest_size=6).hexdigest()
    with (
        open_state((state_folder or folder / OWN_FOLDER) / f"ship-{key}.db") as state,
        closing(Delivery(sink, state, report, progress, follow, stop, clock)) as delivery,
    ):
        tail = Tail(str(folder), worker, _release_at(releases), state, _template(target))
        Shipper(str(folder), tail, state, sink, delivery, report, progress, clock).run(follow, stop)
    return report


def _template(target: Context | Place) -> str | None:
    """Airflow's `log_filename_template`: this process's, as in a sidecar, or else the definition's."""
    declared = None if isinstance(target, Place) else option_value(target.env, *TEMPLATE_OPTION)
    return os.environ.get(option_variable(*TEMPLATE_OPTION)) or declared


def _sink(place: Place, worker: str, labels: dict[str, str]) -> Sink:
    if isinstance(place, CloudPlace):
        from composerkit.logs.cloud.sink import CloudSink

        return CloudSink(place, worker, labels)
    from composerkit.logs.archive.sink import ArchiveSink
    from composerkit.logs.archive.store import Archive

    if (folder := folder_of(place.bucket)) and not os.path.lexists(folder):
        hide_from_git(folder)  # made on first use, as by a sync
    return ArchiveSink(Archive(place.bucket), labels)


def _release_at(releases: Path | None) -> ReleaseAt:
    if releases is None:
        return lambda time: None
    from composerkit.worker.trees.record import CURRENT, live_release

    release_since = lru_cache(maxsize=1)(lambda switched: live_release(releases))

    def release_at(time: float) -> str | None:
        try:
            switched = (releases / CURRENT).lstat().st_ctime
        except FileNotFoundError:
            return None
        return release_since(switched) if switched <= time else None  # what is older belongs to another release

    return release_at
