"""Runs every command that changes something: its options, dry run, question, text, JSON and exit code."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, cast

import click
from msgspec import Struct
from msgspec.structs import replace

from composerkit.cli import options
from composerkit.cli.lazy import GuardOption
from composerkit.cli.output import confirm, say, show_error, show_findings, show_json, show_problem, show_warnings
from composerkit.cli.progress import TerminalProgress
from composerkit.core.errors import Failure, Refusal
from composerkit.core.guards import NO_WAIVERS, TASK_TIMEOUT, WAIT_SECONDS, Waivers
from composerkit.operations.common.guards import GUARDS, Guard, Scope

if TYPE_CHECKING:
    from composerkit.cli.views.base import View
    from composerkit.definitions import Environment
    from composerkit.operations.common.context import Context
    from composerkit.operations.common.operation import Operation, P, R

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


class Runner(Struct, frozen=True):
    """The fields after the first two are named as the options that set them."""

    progress: TerminalProgress
    waivers: Waivers = NO_WAIVERS
    dry_run: bool = False
    yes: bool = False
    as_json: bool = False
    exit_code: bool = False
    verbose: bool = False
    wait_seconds: float = WAIT_SECONDS
    task_timeout: float = TASK_TIMEOUT

    def context(self, env: Environment, *, warm: bool = False, local: bool = False) -> Context:
        """With `warm`, the bucket's connections open while the rest is imported. `local` is --local."""
        from composerkit.platforms import platform_for

        clock = options.current_clock()
        platform = platform_for(env, self.progress, clock, local=local)
        if warm:
            platform.store.warm()

        from composerkit.operations.common.context import Context

        return Context(
            platform.env,
            self.progress,
            waivers=self.waivers,
            dry_run=self.dry_run,
            wait_seconds=self.wait_seconds,
            task_timeout=self.task_timeout,
            clock=clock,
            platform=platform,
        )

    def run(
        self, operation: Operation[P, R], view: View[P, R] | None = None, ask: Callable[[str], None] | None = None
    ) -> None:
        """`ask` takes the place of the yes-or-no question, and raises to stop."""
        from composerkit.cli.views.base import View

        view = view or View()
        self.finish(view, *self.perform(operation, view, ask))

    def perform(
        self,
        operation: Operation[P, R],
        view: View[P, R],
        ask: Callable[[str], None] | None = None,
        done_before: str | None = None,
    ) -> tuple[P, R | None]:
        """All but the ending, so that a command can run a second operation first. A dry run has no result.

        `done_before` says what the first operation has changed, in case this one stops.
        """
        from composerkit.operations.common.operation import RefusedPlan

        if self.dry_run:
            plan = operation.guarded_plan()
            self._show(view, plan, with_plan=not self.as_json)
            return plan, None

        def review(plan: P) -> bool:
            question = operation.question(plan) if ask or not self.yes else None
            waits = question is not None
            self._show(view, plan, with_plan=waits or not self.as_json)
            if question:
                (ask or confirm)(question)
            return waits

        try:
            return operation.perform(review)
        except Failure as problem:
            if done_before:
                raise problem.leaving(done_before) from None
            if not isinstance(problem, RefusedPlan):
                raise
            plan = cast("P", problem.plan)
            self._show(view, plan, with_plan=True)
            show_problem(problem)
            if self.as_json:
                ending = {"changed": False, "error": str(problem), "exit_code": problem.exit_code}
                show_json(self._document(view, plan, None) | ending)
            raise click.exceptions.Exit(problem.exit_code) from None

    def finish(self, view: View[P, R], plan: P, result: R | None) -> None:
        if self.dry_run:
            self._end_dry_run(view, plan)
            return
        result = cast("R", result)
        self.progress.clear()
        if self.as_json:
            show_json(self._document(view, plan, result))
        else:
            view.show_result(plan, result)
        if failure := view.failure(plan, result):
            show_error(failure)
            raise click.exceptions.Exit(Failure.exit_code)

    def _end_dry_run(self, view: View[P, R], plan: P) -> None:
        """It shows the plan even when that would be refused, and then exits as the real run would."""
        if self.as_json:
            show_json(self._document(view, plan, None))
        elif plan.pending:
            say("Dry run: nothing was changed.")
        elif not plan.refused:
            say(view.nothing_to_do(plan))
        if plan.refused:
            for reason in [objection.message for objection in plan.objections] or ["there are errors to fix."]:
                show_error(reason, label="Would be refused")
            raise click.exceptions.Exit(Refusal.exit_code)
        if self.exit_code and plan.pending:
            raise click.exceptions.Exit(options.CHANGES_PENDING)

    def _show(self, view: View[P, R], plan: P, *, with_plan: bool) -> None:
        self.progress.clear()
        show_findings(plan.findings, err=True)
        show_warnings(plan.warnings)
        if with_plan:
            view.show_plan(plan, verbose=self.verbose, err=self.as_json)

    def _document(self, view: View[P, R], plan: P, result: R | None) -> dict[str, object]:
        from composerkit.cli.views.base import plan_document

        return plan_document(plan, dry_run=self.dry_run) | view.document(plan, result)


def open_context(env: Environment, *, local: bool = False) -> Context:
    """For a command that only reads."""
    return Runner(click.get_current_context().with_resource(TerminalProgress())).context(env, local=local)


def with_runner(*shared: Decorator, guards: Iterable[Guard] = (), only_plans: bool = False) -> Decorator:
    """Gives a command these options and the flags of these guards, and passes what was chosen as one `runner`."""
    flags: defaultdict[str, list[Guard]] = defaultdict(list)
    for guard in guards:
        if guard.flag and guard.help:
            flags[guard.flag].append(guard)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            given = {flag: values.pop(flag.removeprefix("--").replace("-", "_")) for flag in flags}
            waivers = Waivers(
                flags=frozenset(flag for flag, value in given.items() if value is True),
                take_over=given.get("--take-over", ()),
                retire=given.get("--retire", ()),
            )
            chosen = {name: values.pop(name) for name in Runner.__struct_fields__ if name in values}
            with TerminalProgress() as progress:
                command(runner=replace(Runner(progress, waivers, dry_run=only_plans), **chosen), **values)

        decorated: Command = run
        for option in reversed([*shared, options.directory_option, *map(_guard_option, flags, flags.values())]):
            decorated = option(decorated)
        return decorated

    return decorate


def changes_something(*scopes: Scope, obeys_lock: bool = True, only_plans: bool = False) -> Decorator:
    """All the shared options, and the guards of these scopes.

    With `only_plans` it is always a dry run, and lacks the options that only a real run has a use for.
    """
    guards = [guard for guard in GUARDS if guard.scope in scopes or (obeys_lock and guard.id == "lock")]
    shared: list[Decorator] = []
    if "tasks" in scopes:
        text = "How long to wait for running tasks to finish, before a step that would kill them."
        shared.append(options.seconds_option("--wait-for-tasks", TASK_TIMEOUT, text, "task_timeout"))
    if not only_plans:
        wait = options.seconds_option(
            "--wait", WAIT_SECONDS, "How long to wait for another deploy to end.", "wait_seconds"
        )
        shared += [options.dry_run_option, options.yes_option, wait]
    shared += [options.json_option, options.exit_code_option, options.verbose_option]
    return with_runner(*shared, guards=guards, only_plans=only_plans)


def _guard_option(flag: str, guards: list[Guard]) -> Decorator:
    text = " ".join(guard.help for guard in guards)
    if guards[0].names_owner:
        return click.option(flag, cls=GuardOption, multiple=True, metavar="OWNER", help=text)
    return click.option(flag, cls=GuardOption, is_flag=True, help=text)
