"""One environment, and all that an operation may need of it. Each part is opened once, when it is first used."""

import os
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from composerkit.checks.definitions import check_definition
from composerkit.core.errors import Failure, WrongUsage, refuse
from composerkit.core.findings import Finding
from composerkit.core.guards import NO_WAIVERS, TASK_TIMEOUT, WAIT_SECONDS, Objection, Waivers
from composerkit.core.progress import SILENT, Progress
from composerkit.core.waiting import SYSTEM_CLOCK, Clock
from composerkit.definitions import Environment
from composerkit.operations.common.guards import Intent, Judgement, Scope, judge
from composerkit.operations.common.guards.intent import is_protected
from composerkit.platforms import Platform, platform_for
from composerkit.releases.formats.state import Actor, EntryKind, State
from composerkit.releases.journal import Head, Overtaken
from composerkit.releases.lease import wait_turn
from composerkit.releases.view import Bucket
from composerkit.sources import ci
from composerkit.sources.git.checkout import read_checkout
from composerkit.sources.model import Checkout, Tree
from composerkit.sources.scan import Selection, select

if TYPE_CHECKING:
    from composerkit.core.redacting import Redactor
    from composerkit.operations.common.commit_order import ShippedCommit
    from composerkit.platforms.composer.platform import ComposerPlatform


class Context:
    def __init__(
        self,
        env: Environment,
        progress: Progress = SILENT,
        *,
        waivers: Waivers = NO_WAIVERS,
        dry_run: bool = False,
        wait_seconds: float = WAIT_SECONDS,
        task_timeout: float = TASK_TIMEOUT,
        clock: Clock = SYSTEM_CLOCK,
        platform: Platform | None = None,
        bucket: Bucket | None = None,
    ) -> None:
        self.env, self.progress, self.waivers, self.clock = env, progress, waivers, clock
        self.dry_run = dry_run  # planning then waits for nothing, and runs nothing in the environment
        self.wait_seconds = wait_seconds  # for a deploy that is running
        self.task_timeout = task_timeout
        self.platform = platform or platform_for(env, progress, clock)
        self.hashes: dict[Any, Any] | None = None  # of sources, which a watch keeps from one scan to the next
        if bucket:
            self.platform.bucket = bucket

    def for_environment(self, env: Environment) -> "Context":
        """The same command's context for another environment."""
        return Context(
            env,
            self.progress,
            waivers=self.waivers,
            dry_run=self.dry_run,
            wait_seconds=self.wait_seconds,
            task_timeout=self.task_timeout,
            clock=self.clock,
        )

    def with_waivers(self, waivers: Waivers) -> Self:
        """It shares what this one has opened so far."""
        other = copy(self)
        other.waivers = waivers
        return other

    @property
    def bucket(self) -> Bucket:
        return self.platform.bucket

    @cached_property
    def selection(self) -> Selection:
        """The names that the sources ship, which are known before any file is read."""
        return select(self.env.root, self.env.sources)

    @cached_property
    def tree(self) -> Tree:
        return self.selection.read(self.hashes)

    def forget_tree(self) -> None:
        """For when a file has changed since the scan."""
        vars(self).pop("selection", None)
        vars(self).pop("tree", None)

    @cached_property
    def definition_findings(self) -> list[Finding]:
        return check_definition(self.env)

    @cached_property
    def checkout(self) -> Checkout | None:
        return read_checkout(self.env.root)

    @property
    def checkout_if_readable(self) -> Checkout | None:
        """For the commands of an emergency, which must work even where git is broken."""
        try:
            return self.checkout
        except Failure:
            return None

    @cached_property
    def actor(self) -> Actor:
        return actor_of(self.checkout_if_readable)

    @property
    def composer(self) -> "ComposerPlatform":
        """The platform, for an operation that only Composer has."""
        if not (platform := self.platform.as_composer):
            raise WrongUsage(
                f"{self.env.where()} has no `composer:` block, and this is for Composer environments only."
            )
        return platform

    @property
    def redactor(self) -> "Redactor":
        return self.platform.redactor

    def state(self) -> State:
        """Read anew each time. It is empty while the environment has no bucket."""
        return self.platform.state()

    def is_protected(self, state: State | None = None) -> bool:
        return is_protected(self.env, lambda: state or self.state())

    def judge(
        self, state: State, *scopes: Scope, checkout: Checkout | None = None, commit: "ShippedCommit | None" = None
    ) -> Judgement:
        """Passes the guards of these scopes."""
        remote = checkout.remote if checkout else None
        return judge(Intent(env=self.env, state=state, waivers=self.waivers, remote=remote, commit=commit), *scopes)

    def lock_objections(self, state: State) -> tuple[Objection, ...]:
        return self.judge(state, "lock").objections

    def require_unlocked(self) -> None:
        """For after a long wait, in which somebody may have locked the environment."""
        refuse(self.lock_objections(self.state()))

    def wait_for_tasks(self) -> None:
        """Comes before a step that kills running tasks."""
        if not self.waivers.waives("--interrupt-tasks"):
            self.composer.wait_for_tasks(self.task_timeout)

    def update_state(
        self,
        kind: EntryKind,
        change: Callable[[State], State],
        message: str | None = None,
        purged: tuple[str, ...] = (),
    ) -> Head:
        """Waits for a running deploy. `change` may refuse, and runs again after a lost race.

        Only a note is written when nothing changes.
        """
        journal, actor = self.bucket.journal, self.actor
        deadline = self.clock.steady() + self.wait_seconds
        while True:
            head = wait_turn(journal, journal.head(), deadline - self.clock.steady(), self.progress)
            state = change(head.state)
            if state == head.state and kind != "note":
                return head
            with suppress(Overtaken):
                return journal.append(head, kind, state, actor, owner=self.env.owner, message=message, purged=purged)


def actor_of(checkout: Checkout | None) -> Actor:
    local_user = os.environ.get("USER") or os.environ.get("USERNAME")
    run = ci.current()
    return Actor(run.user or (checkout and checkout.author) or local_user or "unknown", run.url)
