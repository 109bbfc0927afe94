"""Threads for work that waits on the network. They are daemons, so a request that hangs never holds up an exit."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import cached_property
from threading import Event, Lock, Thread
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from composerkit.core.waiting import SYSTEM_CLOCK, Clock

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

GRACE = 3.0  # seconds that calls in flight get to end after Ctrl-C
SLOW = 1.5  # seconds; calls that take longer are mostly queueing behind each other
STEADY_WORKERS = 8


class unlocked_property(cached_property[T]):
    """On Python 3.11, `cached_property` has one lock for all instances, so a call that hangs holds up the others."""

    if not TYPE_CHECKING:  # the inherited signatures hold

        def __get__(self, instance, owner=None):
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))


def background(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> Future[R]:
    future: Future[R] = Future()

    def run() -> None:
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as problem:
            future.set_exception(problem)

    future.set_running_or_notify_cancel()
    Thread(target=run, daemon=True).start()
    return future


def run_all(function: Callable[[T], R], items: Iterable[T], workers: int, clock: Clock = SYSTEM_CLOCK) -> list[R]:
    """The results, in order. After a failure or Ctrl-C no further call starts, and those in flight end first.

    Where calls get slow, most workers take rests. On a full line or a busy server, more calls at once would finish no
    sooner, but would run into time-outs and hold up the renewal of a lease.
    """
    waiting = list(enumerate(items))[::-1]
    if len(waiting) <= 1 or workers <= 1:
        return [function(item) for _, item in reversed(waiting)]
    results: list[Any] = [None] * len(waiting)
    failures: list[BaseException] = []
    lock, finished, running = Lock(), Event(), 0

    def work(steady: bool) -> None:
        nonlocal running
        while True:
            with lock:
                if failures or not waiting:
                    if not running:
                        finished.set()
                    return
                index, item = waiting.pop()
                running += 1
            started = clock.steady()
            try:
                results[index] = function(item)
            except BaseException as problem:
                failures.append(problem)
            with lock:
                running -= 1
            if (took := clock.steady() - started) > SLOW and waiting and not (steady or failures):
                finished.wait(4 * took)

    try:
        for number in range(min(workers, len(waiting))):
            Thread(target=work, args=[number < STEADY_WORKERS], daemon=True).start()
        while not finished.wait(0.5):  # on Windows, Ctrl-C does not end a wait that has no limit
            pass
    except BaseException as interruption:
        failures.append(interruption)
        finished.wait(GRACE)
        raise
    if failures:
        raise failures[0]
    return results
