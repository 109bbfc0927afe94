"""What an aspect of the rehearsal is given, and what it gives back."""

from dataclasses import dataclass
from typing import Any, Literal

from ..watching import Frame, ImportWatcher


class NotChecked(Exception):
    """An aspect cannot tell whether this task will start. Holds why."""


@dataclass(frozen=True)
class Subject:
    dag: Any  # as the file built it
    scheduled: Any  # the same DAG after being stored, with the scheduler's timetable
    task: Any  # None where the DAG itself is looked at
    frames: list[Frame]  # the user's code that was running when it was constructed, innermost first; never empty
    watcher: ImportWatcher
    notes: dict[str, Any]  # goes into the file's result as JSON, for what can only be judged across files


@dataclass(frozen=True)
class Fault:
    """Neither `message` nor `cause` may hold a line number: they tell whether a release has this fault already."""

    rule: str
    severity: Literal["error", "warning"]
    message: str  # the DAG and the task are added later
    place: Frame | None = None  # by default, where the subject was constructed
    cause: str = ""  # faults that share one are reported once, as are those with the same place and message
    missing_module: str | None = None
    missing_param: str | None = None  # that whoever triggers the DAG could supply


def is_mapped(task: Any) -> bool:
    return hasattr(task, "partial_kwargs")
