"""What `sync --watch` shows: each sync as it lands, and each problem once."""

import time

import click

from composerkit.cli.options import load_environment
from composerkit.cli.output import say, show_findings, show_json_line, show_problem, show_warnings
from composerkit.cli.runner import Runner
from composerkit.cli.signals import stop_on_signal
from composerkit.cli.views.releases.release import ReleaseView, release_document, result_line
from composerkit.core.errors import Failure
from composerkit.operations.sync.watch import watch


def show_watch(name: str, runner: Runner) -> None:
    """With JSON, one line per sync. Ctrl-C is the normal way out, unless the last sync failed."""
    failure: Failure | None = None
    with stop_on_signal() as stop:
        for count, result in enumerate(
            watch(lambda: runner.context(load_environment(name)), stop, may_undo=runner.yes)
        ):
            failure = result if isinstance(result, Failure) else None
            if isinstance(result, Failure):
                show_problem(result)
            elif runner.as_json:
                show_json_line(release_document(result.plan, result.result))
            else:
                show_findings(result.plan.findings, err=True)
                show_warnings(result.plan.warnings)
                ReleaseView().show_plan(result.plan, verbose=runner.verbose, err=False)
                say(f"{time.strftime('%H:%M:%S')} {result_line(result.plan, result.result)}")
            if failure or not count:
                runner.progress.note("Watching for changes. Ctrl-C stops.")
    if failure:
        raise click.exceptions.Exit(failure.exit_code)
