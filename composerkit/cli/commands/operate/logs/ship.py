from pathlib import Path

import click

from composerkit.cli.commands.operate.logs import target_of
from composerkit.cli.options import (
    current_clock,
    directory_option,
    environment_argument,
    example,
    json_option,
    working_directory,
)
from composerkit.cli.output import say, show_json
from composerkit.cli.progress import TerminalProgress
from composerkit.cli.signals import stop_on_signal
from composerkit.core.errors import Failure

FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command(
    "ship",
    epilog=example(
        "logs ship selfhosted ~/airflow/logs",
        "logs ship logging://acme-prod/selfhosted /opt/airflow/logs --follow --releases /opt/airflow/releases",
    ),
)
@environment_argument()
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--follow", "-f", is_flag=True, help="Keep shipping until stopped, and then ship what is left.")
@click.option(
    "--releases",
    type=FOLDER,
    help="The DIR of this machine's `pull`. Each entry is then labelled with the release that was live here.",
)
@click.option(
    "--worker", metavar="NAME", help="This machine's name in the entries' labels. The default is the host name."
)
@click.option(
    "--state", type=FOLDER, help="Where to remember how far each file has been read. The default is DIR/.composerkit."
)
@json_option
@directory_option
def command(
    env: str, folder: Path, follow: bool, releases: Path | None, worker: str | None, state: Path | None, as_json: bool
) -> None:
    """Send Airflow's log folder to Cloud Logging, or to the archive in the bucket.

    Run one shipper on each machine. It remembers how far it has read, so every line arrives once, even after a crash.
    On a machine without the project, ENV can be logging://PROJECT/ENVIRONMENT or gs://BUCKET.

    If an entry is refused or a file cannot be read, the rest is shipped and the exit code is 1.
    """
    from composerkit.operations.ship_logs import ship_logs

    here = working_directory()
    with stop_on_signal() as stop, TerminalProgress() as progress:
        report = ship_logs(
            target_of(env, progress),
            here / folder,
            progress,
            follow=follow,
            stop=stop,
            releases=releases and here / releases,
            worker=worker,
            state_folder=state and here / state,
            clock=current_clock(),
        )
    if as_json:
        show_json(report)
    else:
        refused = f"; {report.refused} refused" if report.refused else ""
        unreadable = f"; {len(report.unreadable)} could not be read" if report.unreadable else ""
        entries = f"{report.entries} {'entry' if report.entries == 1 else 'entries'}"
        say(f"Shipped {entries} to {report.destination}{refused}{unreadable}.")
    if report.refused or report.unreadable:
        raise click.exceptions.Exit(Failure.exit_code)
