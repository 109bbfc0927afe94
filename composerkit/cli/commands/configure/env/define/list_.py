import re
import sys

import click

from composerkit.cli.options import current_project, directory_option, example, json_option
from composerkit.cli.output import show_json, show_table
from composerkit.cli.style import width_of


@click.command("list", epilog=example("env list", "env list --json"))
@json_option
@directory_option
def command(as_json: bool) -> None:
    """List the project's environments, and where each deploys to."""
    from composerkit.operations.env.describe import summaries

    found = summaries(current_project())
    if as_json:
        show_json(found)
        return
    rows = []
    for env in found:
        runs = env.image or (f"Airflow {env.airflow}" if env.airflow else "-")
        notes = ["protected"] if env.protected else []
        if env.errors:
            notes.append("has errors: run `composerkit check`")
        destination = env.destination or "-"
        if width_of(sys.stdout):  # which a resource name alone can fill
            destination = re.sub(r"^projects/(.+)/locations/(.+)/environments/", r"\1/\2/", destination)
        rows.append((env.name, destination, runs, ", ".join(notes)))
    show_table(("name", "deploys to", "runs", "notes"), rows)
