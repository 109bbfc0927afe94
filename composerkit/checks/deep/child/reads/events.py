"""One audit hook for all who listen. Python calls each hook on every event, and even `id()` raises one."""

import sys
from collections.abc import Callable, Iterable
from importlib.machinery import SourceFileLoader
from typing import Any

Listener = Callable[[str, tuple[Any, ...]], None]

LEAVES_THE_PROCESS = {
    *(f"socket.{name}" for name in ("connect", "getaddrinfo", "gethostbyname", "gethostbyaddr", "sendto", "sendmsg")),
    *(f"os.{name}" for name in ("system", "exec", "fork", "forkpty", "posix_spawn", "spawn")),
    "subprocess.Popen",
}
# Running a module is heard otherwise: the loaders for source and zip files, and Airflow's own, inherit from this.
MODULE_LOADER: Any = next(kind for kind in SourceFileLoader.__mro__ if "exec_module" in vars(kind))

_listeners: dict[str, list[Listener]] = {}


def listen(events: Iterable[str], listener: Listener) -> None:
    if not _listeners:
        sys.addaudithook(_hook)
    for event in events:
        _listeners.setdefault(event, []).append(listener)


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _listeners:
        for listener in _listeners[event]:
            listener(event, arguments)
