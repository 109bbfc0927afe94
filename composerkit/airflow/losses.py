"""The settings that do not survive as environment variables. `check` reports them, and `pull` acts on the same list."""

from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct

from composerkit.airflow.settings import is_variable_name, variable_of
from composerkit.core.data.settings import Keys, Overrides, assignments

LONGEST_ASSIGNMENT = 131_071  # bytes of NAME=value; with more, Linux starts no program
LARGEST_ENVIRON = 1_500_000  # Linux usually allows 2 MiB in all, and the machine has variables of its own

Cause = Literal["name", "nul", "size", "merged", "total"]


class Loss(Struct, frozen=True):
    cause: Cause
    keys: Keys
    variable: str
    reason: str  # never quotes the value


def losses(overrides: Overrides, env: Mapping[str, str], variables: Mapping[str, str]) -> Iterator[Loss]:
    settings = [(keys, variable_of(keys), value) for keys, value in assignments(overrides, env, variables)]
    standing = {name: (keys, value) for keys, name, value in settings}
    room = LARGEST_ENVIRON
    for keys, name, value in settings:
        other, prevailing = standing[name]
        size = len(f"{name}={value}".encode(errors="surrogateescape"))
        if "\0" in value:
            yield Loss("nul", keys, name, "it holds a NUL character, which no environment variable can")
        elif not is_variable_name(name):
            yield Loss("name", keys, name, "no shell can set such a name")
        elif value != prevailing:
            yield Loss("merged", keys, name, f"`{'.'.join(other)}` sets the same variable to another value")
        elif size > LONGEST_ASSIGNMENT:
            yield Loss("size", keys, name, f"it is over {LONGEST_ASSIGNMENT:,} bytes, so no program could start")
        elif room >= 0 and (room := room - size) < 0:
            yield Loss("total", keys, name, f"with it the settings are over {LARGEST_ENVIRON:,} bytes in all")
