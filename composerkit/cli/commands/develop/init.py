from __future__ import annotations

from typing import TYPE_CHECKING

import click

from composerkit.cli.options import directory_option, example, json_option, working_directory
from composerkit.cli.output import say, show_json

if TYPE_CHECKING:
    from composerkit.scaffold.pipeline import Choice


@click.command("init", epilog=example("init", "init --owner analytics --ci github", "init --airflow 3.3.1"))
@click.option("--owner", metavar="NAME", help="This repository's name in a shared bucket. Default: the folder's name.")
@click.option(
    "--ci",
    type=click.Choice(["gitlab", "github", "cloudbuild", "none"]),
    help="The pipeline to write. Default: for what the repository already uses, else GitLab.",
)
@click.option("--airflow", metavar="VERSION", help="Start a self-hosted project on this release of plain Airflow.")
@json_option
@directory_option
def command(owner: str | None, ci: Choice | None, airflow: str | None, as_json: bool) -> None:
    """Start a project here, or add what an existing one lacks. Overwrites nothing."""
    from composerkit.scaffold.project import init_project

    result = init_project(working_directory(), owner, ci, airflow)
    if as_json:
        show_json(result)
        return
    for name in result.created:
        say(f"+ {name}", color="green")
    for note in result.notes:
        say(note)
    if result.created:
        places = "buckets" if airflow else "projects"
        say(f"Next: run `composerkit check` and `composerkit sync local`, then name your {places} in environments/.")
    else:
        say("Nothing is missing.")
