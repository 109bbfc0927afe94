"""What a guard objects to, and what a user has waived. Each guard has a flag of its own; there is none for all."""

from typing import Self

from msgspec import Struct
from msgspec.structs import replace

WAIT_SECONDS = 600  # for a running deploy, before the next one is refused
TASK_TIMEOUT = 1800  # seconds for running tasks, before a step that kills them is refused


class Objection(Struct, frozen=True):
    """Why a guard refuses. Programs go by `guard`, and the message names the way out."""

    guard: str
    message: str
    flag: str | None = None  # that waives it


class Waivers(Struct, frozen=True, kw_only=True):
    flags: frozenset[str] = frozenset()  # as typed, such as `--allow-older`
    take_over: tuple[str, ...] = ()
    retire: tuple[str, ...] = ()

    def waives(self, flag: str) -> bool:
        return flag in self.flags

    def adding(self, flag: str) -> Self:
        return replace(self, flags=self.flags | {flag})

    def without(self, flag: str) -> Self:
        return replace(self, flags=self.flags - {flag})

    @property
    def prune(self) -> bool:
        return self.waives("--prune")

    @property
    def repair(self) -> bool:
        return self.waives("--repair")

    @property
    def yielding(self) -> tuple[str, ...]:
        """The owners whose claims give way."""
        return (*self.take_over, *self.retire)


NO_WAIVERS = Waivers()
