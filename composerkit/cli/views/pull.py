"""What `pull` shows."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import click

from composerkit.cli.output import say, show_json, show_json_line, show_problem
from composerkit.cli.progress import TerminalProgress
from composerkit.cli.signals import leave_an_init_behind, passed_on, stop_on_signal
from composerkit.core.errors import Failure
from composerkit.core.wording import counted, some, utc
from composerkit.operations.pull import Pull, follow

if TYPE_CHECKING:
    from composerkit.worker.nodes.node import WorkerNode
    from composerkit.worker.poller import Served


def show_pull(pull: Pull, *, follow: bool, as_json: bool) -> None:
    if follow and pull.options.program:
        leave_an_init_behind()
    with TerminalProgress() as progress:
        if follow:
            raise click.exceptions.Exit(_follow(pull, pull.node(progress), as_json))
        served = pull.once(progress)
    if pull.component:
        pull.component.become(served)
    show_served(served, as_json)
    if served.record.held:
        raise click.exceptions.Exit(Failure.exit_code)  # the warnings have said why


def _follow(pull: Pull, node: WorkerNode, as_json: bool) -> int:
    from composerkit.worker.nodes.component import Ending

    def show_news(stop: Event) -> int:
        """Gives the exit code of the last poll."""
        code = 0
        with suppress(Ending), node.reporter.beating():
            for result in follow(node, pull.options.interval, stop):
                if isinstance(result, Failure):
                    show_problem(result)
                    code = result.exit_code
                else:
                    show_served(result, as_json)
                    code = 0
        node.leave()
        return code

    if component := pull.component:
        with passed_on(component.pass_on):
            show_news(component.over)
            return component.exit_code
    with stop_on_signal() as stop:
        return show_news(stop)


def show_probe(folder: Path, seconds: float, as_json: bool) -> None:
    from composerkit.worker.health import probe

    health = probe(folder, seconds)
    if as_json:
        show_json(health)
    elif health.fresh:
        say(f"At version {health.version}, which was live at {utc(health.fresh)}.")


def show_served(served: Served, as_json: bool) -> None:
    """One line, in JSON too. The settings are left out, since they may hold secrets."""
    record = served.record
    if as_json:
        facts: dict[str, object] = {"version": record.version, "releases": record.releases, "files": record.files}
        if record.kept:
            facts["kept"] = record.kept
        if record.held:
            facts["held"] = record.held
        show_json_line(facts | {"switched": served.switched})
    elif not record.releases:
        say("The bucket holds no release yet, so the folders are empty.")
    else:
        names = {owner: f"release {number} of {owner}" for owner, number in record.releases.items()}
        names |= {owner: f"the kept files of {owner}" for owner in record.kept}
        owners = some(list(names.values()), 5)
        verb = "Switched to" if served.switched else "Already at"
        say(f"{verb} version {record.version}: {owners}; {counted(record.files, 'file')}.")
