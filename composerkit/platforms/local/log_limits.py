"""Keeps the logs of `up` from filling the disk. Airflow itself deletes none."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from threading import Event

from composerkit.logs.templates import task_labels

LARGEST_LOG = 20_000_000  # bytes
TASK_DAYS, COMPONENT_DAYS = 30, 3
SWEEP_SECONDS = 3600


def rotate(log: Path) -> bool:
    """Whether it was too large. Its program keeps it open, so it is copied and emptied, which the shipper follows."""
    with suppress(OSError):
        if log.stat().st_size > LARGEST_LOG:
            shutil.copyfile(log, f"{log}.1")
            os.truncate(log, 0)
            return True
    return False


def keep_sweeping(folders: list[Path], template: str | None, stop: Event) -> None:
    while True:
        for folder in folders:
            sweep(folder, template)
        if stop.wait(SWEEP_SECONDS):
            return


def sweep(logs: Path, template: str | None = None) -> None:
    """Removes old files from Airflow's log folder, or from an archive, where a task's are under `dag_id=`."""
    now, thinned = time.time(), set()
    for folder, _, names in os.walk(logs, topdown=False):
        below = folder.removeprefix(str(logs))
        if not below or below.startswith(f"{os.sep}."):  # the logs that programs hold open; the shipper's positions
            continue
        for name in names:
            is_a_tasks = "dag_id=" in below or task_labels(f"{below}/{name}", template)
            oldest = now - 86400 * (TASK_DAYS if is_a_tasks else COMPONENT_DAYS)
            with suppress(OSError):
                if os.lstat(path := os.path.join(folder, name)).st_mtime < oldest:
                    os.unlink(path)
                    thinned.add(folder)
        if folder in thinned:  # any other empty one may be about to get its first file
            with suppress(OSError):
                os.rmdir(folder)
                thinned.add(os.path.dirname(folder))
