"""The clock, chance and libraries in C raise no event, so the user's code is watched for their names."""

import dis
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby, pairwise
from types import CodeType, FrameType

_CLOCK = "now utcnow today yesterday tomorrow days_ago time time_ns localtime gmtime ctime arrow st_mtime getmtime"
_CHANCE = "random urandom uuid1 uuid4 token_hex randint choice sample shuffle gethostname getpid cpu_count"
_READS_IN_C = "pyarrow polars duckdb lxml h5py ctypes cffi read_parquet read_feather read_orc read_hdf read_xml st_size"
_READS_IN_C += " gfile"
_CONNECTS_IN_C = "psycopg psycopg2 MySQLdb pyodbc grpc create_engine get_conn get_records get_first get_pandas_df"
_PASSING = frozenset(f"{_CLOCK} {_CHANCE}".split())
_NAMES = _PASSING.union(f"{_READS_IN_C} {_CONNECTS_IN_C}".split())
_TIME_OF_DAY = {"hour", "minute", "second", "tm_hour", "tm_min", "tm_sec", "total_seconds", "is_past", "is_future"}
_USES = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM", "IMPORT_NAME")


@contextmanager
def untraced() -> Iterator[None]:
    """For work that runs none of the project's code, since the tripwire halves the speed of all code."""
    trace = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(sys.gettrace() or trace)


class Tripwire:
    """Trips when code that has such a name starts to run. A task's callable never does.

    Code that only takes a date or a stamp from the clock, or draws a value, calls `dated`. The rest calls `unseen`.
    """

    def __init__(self, unseen: Callable[[], None], dated: Callable[[], None]) -> None:
        self._unseen, self._dated = unseen, dated
        self._suspects: dict[int, tuple[CodeType, Callable[[], None]]] = {}

    def begin(self) -> None:
        self._lasting = dict(self._suspects)

    def forget(self) -> None:
        """The code that has come since `begin`."""
        self._suspects = dict(self._lasting)
        if not self._suspects:
            sys.settrace(None)

    def look_at(self, code: CodeType) -> None:
        if trip := self._trip_for(code):
            self._suspects[id(code)] = code, trip
            sys.settrace(self._trace)  # only now, since it slows every call
            threading.settrace(self._trace)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self.look_at(constant)

    def _trace(self, frame: FrameType, *_: object) -> None:
        if suspect := self._suspects.get(id(frame.f_code)):
            suspect[1]()

    def _trip_for(self, code: CodeType) -> Callable[[], None] | None:
        found = {name for name in code.co_names if name.partition(".")[0] in _NAMES}
        # `pandas.Timestamp("today")` and `from time import strftime` tell the date under none of those names.
        is_dated = not {"now", "today"}.isdisjoint(code.co_consts) or {"time", "strftime"} <= set(code.co_names)
        trip = self._dated if is_dated else None
        if not found:
            return trip
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for step, following in pairwise(steps):
            if step.opname in _USES and step.argval in found:
                is_import = step.opname.startswith("IMPORT")
                # An import of the clock reads nothing, and its use will show, unless it gets another name.
                is_renamed = is_import and following.opname.startswith("STORE") and following.argval != step.argval
                if is_renamed or step.argval not in _PASSING:
                    return self._unseen
                if not is_import:
                    trip = self._dated
        return self._unseen if trip and _minds_the_hour(code, steps) else trip


def _minds_the_hour(code: CodeType, steps: list[dis.Instruction]) -> bool:
    """Whether a line takes the time of day from the clock, or from a name that holds its answer, or compares that."""
    lines = {offset: line for start, end, line in code.co_lines() for offset in range(start, end)}
    timed: set[object] = set(_CLOCK.split())
    for _, group in groupby(steps, lambda step: lines.get(step.offset)):
        line = list(group)
        names = {name for step in line if step.opname != "LOAD_CONST" for name in _names_in(step)}
        if names & timed:
            if names & _TIME_OF_DAY or any(step.opname == "COMPARE_OP" and step.argval[0] in "<>" for step in line):
                return True
            timed.update(name for step in line if step.opname.startswith("STORE") for name in _names_in(step))
    return False


def _names_in(step: dis.Instruction) -> tuple[object, ...]:
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)
