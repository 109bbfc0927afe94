"""What a command does when it is told to end."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread, current_thread, main_thread

from composerkit.core.errors import shell_status

INTERRUPTED = 130


@contextmanager
def termination_as_interrupt() -> Iterator[None]:
    """A cancelled job or a closed terminal unwinds a command as Ctrl-C does, and the exit code names the signal."""
    received: list[int] = []

    def on_signal(number: int, _: object) -> None:
        received.append(number)
        if len(received) == 1:  # `timeout` signals twice, and the second must not cut the cleaning short
            raise KeyboardInterrupt

    for number in _terminations():
        signal.signal(number, on_signal)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _on_ctrl_c)
    try:
        yield
    except (SystemExit, KeyboardInterrupt):
        if received:
            raise SystemExit(128 + received[0]) from None
        raise


@contextmanager
def stop_on_signal() -> Iterator[Event]:
    """Lets a long-running command finish its work: SIGTERM or Ctrl-C sets the event. A second Ctrl-C interrupts."""
    stop = Event()

    def on_signal(*_: object) -> None:
        _cover_echo()
        signal.signal(signal.SIGINT, _on_ctrl_c)
        Thread(target=stop.set).start()  # the interrupted thread may hold the event's lock

    with _handled([signal.SIGINT, signal.SIGTERM], on_signal):
        yield stop


@contextmanager
def interrupt_once(announce: Callable[[], None]) -> Iterator[None]:
    """For a command whose stopping must not be cut short: the first signal to end interrupts, and later ones do not."""
    endings = [signal.SIGINT, *_terminations()]

    def on_signal(*_: object) -> None:
        for number in endings:
            signal.signal(number, lambda *_: None)
        _cover_echo()
        with suppress(OSError, RuntimeError):  # the terminal may be gone, or in the middle of a line
            announce()
        raise KeyboardInterrupt

    with _handled(endings, on_signal):
        yield


@contextmanager
def passed_on(receiver: Callable[[int], None]) -> Iterator[None]:
    """For a command that runs another."""
    numbers = [*_terminations(), signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGWINCH]
    with _handled(numbers, lambda number, _: receiver(number)):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """For a moment's work that must not be left half done. A signal to end takes effect right after it."""
    received: list[int] = []
    endings = [signal.SIGINT, *_terminations()] if current_thread() is main_thread() else []  # no other is interrupted
    try:
        with _handled(endings, lambda number, _: received.append(number)):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


def leave_an_init_behind() -> None:
    """A container's first process must reap orphans, and would take the exit codes that `subprocess` waits for.

    So it forks, before any thread starts. The child returns, and the parent only reaps and passes on.
    """
    if os.getpid() != 1:
        return
    if not (child := os.fork()):
        os.setsid()  # or a terminal's Ctrl-C would reach it twice
        return
    with passed_on(lambda number: os.kill(child, number)):
        while (ended := os.wait())[0] != child:
            pass
        os._exit(shell_status(os.waitstatus_to_exitcode(ended[1])))


def _on_ctrl_c(*_: object) -> None:
    _cover_echo()
    raise KeyboardInterrupt


def _cover_echo() -> None:
    """A terminal echoes Ctrl-C as ^C, which the next line should overwrite and not follow."""
    with suppress(OSError):
        if os.isatty(2):
            os.write(2, b"\r")


def _terminations() -> list[signal.Signals]:
    """A cancelled job and a closed terminal, unless they are ignored, as under nohup."""
    numbers = (signal.SIGTERM, getattr(signal, "SIGHUP", None))
    return [number for number in numbers if number and signal.getsignal(number) != signal.SIG_IGN]


@contextmanager
def _handled(numbers: list[signal.Signals], handler: Callable[[int, object], None]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
