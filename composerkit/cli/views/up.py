"""What `up` shows, and how it is told to stop."""

import time

from composerkit.cli.output import say, show_findings, show_json_line, show_problem
from composerkit.cli.progress import TerminalProgress
from composerkit.cli.signals import interrupt_once
from composerkit.cli.views.releases.release import result_line
from composerkit.core.errors import Failure
from composerkit.core.wording import counted
from composerkit.definitions import Project
from composerkit.operations.sync.watch import Synced
from composerkit.operations.up.operation import Ready, UpOptions, up


def show_up(project: Project, name: str, choices: UpOptions, *, as_json: bool) -> None:
    """Once Airflow is ready, Ctrl-C is the normal way out."""
    was_ready = False

    def on_ready(ready: Ready) -> None:
        nonlocal was_ready
        was_ready = True
        if as_json:
            show_json_line(ready)
        else:
            _show_ready(ready)
        progress.note("Watching for changes. Ctrl-C stops." if choices.watch else "Following the bucket. Ctrl-C stops.")

    try:
        with interrupt_once(lambda: say("Stopping Airflow", err=True)), TerminalProgress() as progress:
            up(lambda: project.load(name), choices, progress, on_ready, _show_sync)
    except KeyboardInterrupt:
        if not was_ready:
            raise


def _show_ready(ready: Ready) -> None:
    workers = f" and {counted(ready.workers, 'worker')}" if ready.workers else ""
    what = f"A local copy of {ready.environment}" if ready.rehearsal else ready.environment
    say(f"{what} is up, with Airflow {ready.airflow}{workers}.", color="green")
    for label in ("url", "user", "password", "bucket", "logs"):
        say(f"  {'UI' if label == 'url' else label.capitalize():<10}{getattr(ready, label)}")
    if ready.rehearsal:
        say(f"No schedule runs here. Start a DAG with `composerkit trigger {ready.environment} DAG --local`.")


def _show_sync(result: Synced | Failure) -> None:
    if isinstance(result, Failure):
        show_problem(result)
    else:
        show_findings(result.plan.findings, err=True)
        say(f"{time.strftime('%H:%M:%S')} {result_line(result.plan, result.result)}", err=True)
