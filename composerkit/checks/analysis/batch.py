"""Shares a large batch of parsing among the cores."""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from typing import TypeVar

from composerkit.core.threads import background

Result = TypeVar("Result")
Reader = Callable[[str, bytes], Result]

_BYTES_PER_PROCESS = 400_000  # a smaller share is parsed sooner than a new interpreter starts
_MOST_PROCESSES = 4


def read_each(reader: Reader[Result], sources: Mapping[str, bytes]) -> dict[str, Result]:
    """Calls a module-level function with each name and its bytes."""
    items = list(sources.items())
    count = min(sum(map(len, sources.values())) // _BYTES_PER_PROCESS, os.cpu_count() or 1, _MOST_PROCESSES)
    if count < 2:
        return _read(reader, items)
    others = [background(_read_elsewhere, reader, items[first::count]) for first in range(1, count)]
    results = _read(reader, items[::count])
    for other in others:
        results |= other.result()
    return {name: results[name] for name in sources}


def _read(reader: Reader[Result], items: list[tuple[str, bytes]]) -> dict[str, Result]:
    return {name: reader(name, source) for name, source in items}


def _read_elsewhere(reader: Reader[Result], items: list[tuple[str, bytes]]) -> dict[str, Result]:
    """A fork is unsafe beside the threads of a sync, and `multiprocessing` would import the whole program again."""
    job = pickle.dumps((reader, items))
    done = subprocess.run([sys.executable, "-P", "-m", __name__], input=job, capture_output=True, check=False)
    return _read(reader, items) if done.returncode else pickle.loads(done.stdout)


if __name__ == "__main__":
    gc.disable()
    pickle.dump(_read(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
