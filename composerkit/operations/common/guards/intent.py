"""What guards judge."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import Struct

from composerkit.core.guards import Waivers

if TYPE_CHECKING:
    from composerkit.definitions import Environment
    from composerkit.operations.common.commit_order import ShippedCommit
    from composerkit.operations.common.lineage import Undone
    from composerkit.releases.formats.state import State
    from composerkit.releases.planning.plan import FilePlan, WantedFiles
    from composerkit.releases.view import BucketView


def is_protected(env: Environment, state: Callable[[], State]) -> bool:
    """The bucket remembers protection for every owner. It is not asked if the definition settles it."""
    return env.protected or state().protected


class Intent(Struct, frozen=True, kw_only=True):
    """What an operation is about to do, as far as guards judge it."""

    env: Environment
    state: State
    waivers: Waivers
    remote: str | None = None  # the checkout's
    commit: ShippedCommit | None = None

    @property
    def protected(self) -> bool:
        return is_protected(self.env, lambda: self.state)


class Doubt(str):
    """A check yields this to warn, and plain text to refuse."""


class Watching(Struct, frozen=True):
    """What `sync --watch` knows beyond one save."""

    most_live: int  # files, since it began
    may_undo: bool  # a colleague's work, which it cannot ask about


class FilesIntent(Intent, frozen=True, kw_only=True):
    """That of a sync, a promotion or a rollback."""

    view: BucketView
    wanted: WantedFiles
    plan: FilePlan
    undoes: tuple[Undone, ...] = ()
    watching: Watching | None = None
