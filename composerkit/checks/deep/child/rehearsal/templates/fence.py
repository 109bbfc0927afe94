"""Keeps the user's macros and filters from the network, from databases and from other programs."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from ...reads.events import LEAVES_THE_PROCESS, listen

_EVENTS = {*LEAVES_THE_PROCESS, "sqlite3.connect"}
# These connect from C, which raises no audit event.
_DRIVERS = {
    ("grpc", "secure_channel"),
    ("grpc", "insecure_channel"),
    ("grpc._channel", "__call__"),
    ("psycopg2", "connect"),
    ("psycopg.connection", "connect"),
    ("MySQLdb.connections", "__init__"),
}
# Code that gives the same answer on any machine.
_PURE = ("jinja2", "markupsafe", "pendulum", "dateutil", "yaml")
_AIRFLOWS_PURE = ("macros", "templates", "templater")

_depth = 0


class Outside(BaseException):
    """The answer is one that only the real environment has. Not an Exception, which a client would retry."""


def _audit(*_: object) -> None:
    if _depth:
        raise Outside


def _profile(frame: FrameType, event: str, _: Any) -> None:
    if event == "call" and (frame.f_globals.get("__name__"), frame.f_code.co_name) in _DRIVERS:
        raise Outside


listen(_EVENTS, _audit)


@contextmanager
def fenced(function: Any) -> Iterator[None]:
    """Around a call of `function`. A failure that may be this machine's alone becomes `Outside` too."""
    global _depth
    _depth += 1
    before = sys.getprofile()
    module = getattr(function, "__module__", None) or "builtins"
    if not (module == "builtins" or module.startswith("airflow.") or _is_pure(module)):  # watching calls is slow
        sys.setprofile(_profile)
    try:
        yield
    except Exception as problem:
        frames = [frame.f_globals for frame, _ in traceback.walk_tb(problem.__traceback__)]
        libraries = [each.get("__name__", "") for each in frames if "site-packages" in each.get("__file__", "")]
        is_variable = any(each.get("__name__") == "os" for each in frames)
        is_missing = isinstance(problem, OSError | ImportError) and not _is_pure(type(problem).__module__)
        if is_variable or is_missing or not all(map(_is_pure, libraries)):
            raise Outside from problem
        raise
    finally:
        sys.setprofile(before)
        _depth -= 1


def _is_pure(module: str) -> bool:
    first, last = module.partition(".")[0], module.rpartition(".")[2]
    return first in _PURE or (first == "airflow" and last in _AIRFLOWS_PURE)
