"""Takes the clock, chance and temporary paths out of what a DAG file builds."""

import ctypes
import gc
import os
import random
import re
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from datetime import date, datetime, timezone
from types import FrameType
from typing import Any

_TELLS_THE_TIME = re.compile(r"pendulum|arrow|datetime|airflow\..*(timezone|dates)|jinja2|.*\.placeholders$")
_UTC = timezone.utc  # noqa: UP017 (Airflow may run on Python 3.10)
_MOST_QUESTIONS = 50_000
_temporary: list[str] = []


class Clock:
    """Stands at noon of today, since a deploy goes by the same load. The microsecond shows where a date came from."""

    def __init__(self) -> None:
        self.is_in_place = False
        self.reset()

    def reset(self) -> None:
        self._noon = datetime.now(_UTC).replace(hour=12, minute=0, second=0, microsecond=1)
        self._slept, self._asked = 0.0, 0
        self.chance = random.Random(0)

    @property
    def day_told(self) -> str | None:
        return self._noon.date().isoformat() if self._asked else None

    def now(self) -> float:
        """It moves for code that waits, or that would never end."""
        self._asked += 1
        return self._noon.timestamp() + self._slept + max(self._asked - _MOST_QUESTIONS, 0) / 10_000

    def sleep(self, seconds: float, really: Callable[[float], None] = time.sleep) -> None:
        self._slept += seconds
        really(seconds)


clock = Clock()


def hold_still(root: str) -> None:
    """Before each file, and only towards the project's code: libraries keep their timeouts."""
    if not clock.is_in_place:
        _step_in(root)
        clock.is_in_place = True
    clock.reset()
    random.seed(0)


def _step_in(root: str) -> None:
    def is_for_the_project() -> bool:
        frame: FrameType | None = sys._getframe(2)
        while frame and _TELLS_THE_TIME.match(frame.f_globals.get("__name__", "")):
            frame = frame.f_back
        return frame is not None and (
            frame.f_code.co_filename.startswith(root) or "__jinja_template__" in frame.f_globals
        )

    def either(fixed: Callable[..., Any], real: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **options: (fixed if is_for_the_project() else real)(*args, **options)

    def replace_method(kind: type, name: str, fixed: Callable[..., Any]) -> None:
        """In the class itself, since a subclass in its place breaks libraries that are written in C."""
        members = gc.get_referents(vars(kind))[0]
        members[name] = classmethod(either(fixed, members[name]))
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))

    now, strftime = clock.now, time.strftime
    replace_method(datetime, "now", lambda kind, tz=None: kind.fromtimestamp(now(), tz))
    replace_method(datetime, "utcnow", lambda kind: kind.fromtimestamp(now(), _UTC).replace(tzinfo=None))
    replace_method(date, "today", lambda kind: kind.fromtimestamp(now()))
    vars(time).update(
        time=either(now, time.time),
        time_ns=either(lambda: int(now()) * 10**9, time.time_ns),
        strftime=either(lambda form, at=None: strftime(form, at or time.localtime(now())), strftime),
        sleep=either(clock.sleep, time.sleep),
    )
    for name in ("uuid1", "uuid4"):
        vars(uuid)[name] = either(lambda: uuid.UUID(int=clock.chance.getrandbits(128), version=4), vars(uuid)[name])

    names = vars(tempfile)["_RandomNameSequence"]
    next_name = names.__next__

    def noted(sequence: Any) -> str:
        _temporary.append(next_name(sequence))
        return _temporary[-1]

    names.__next__ = noted


def steady(text: str, root: str) -> str:
    text = text.replace(root.rstrip("/"), "/home/airflow/gcs").replace(os.environ["AIRFLOW_HOME"], "/home/airflow")
    for name in _temporary:
        text = text.replace(name, "XXXXXXXX")
    return re.sub(r" at 0x[0-9a-f]+", "", text.replace(sys.prefix, "/opt/python"))
