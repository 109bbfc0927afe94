"""Ports for the servers that are started on this machine."""

import socket
from contextlib import suppress
from random import SystemRandom

from composerkit.core.errors import Failure

LOOPBACK = "127.0.0.1"
# A server may bind its port only a minute later. Meanwhile the system could give a higher one to any connection.
_NEVER_HANDED_OUT = range(20_000, 32_768)


def free_port(wanted: int = 0) -> int:
    """The port itself if nothing has it, or any free one for 0."""
    for port in () if wanted else SystemRandom().sample(_NEVER_HANDED_OUT, 20):
        with suppress(OSError):
            return _probed(port)
    try:
        return _probed(wanted)
    except OSError as problem:
        cause = "needs more privileges" if isinstance(problem, PermissionError) else "is in use"
        raise Failure(f"port {wanted} {cause}. Choose another with --port, or any free one with --port 0.") from problem


def _probed(port: int) -> int:
    with socket.create_server((LOOPBACK, port)) as probe:
        return int(probe.getsockname()[1])
