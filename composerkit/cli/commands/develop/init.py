from __future__ import annotations

from typing import TYPE_CHECKING

import click

from composerkit.cli.options import directory_option, example, json_option, working_directory
from composerkit.cli.output import say, show_json

if TYPE_CHECKING:
    from composerkit.scaffold.pipeline import Choice


@click.command("init", epilog=example("init", "init --owner analytics --ci github", "init --airflow 3.3.1"))
@click.option(
    "--owner",
    metavar="NAME",
    help="The name that marks this repository's files in a bucket. The default is the folder's name.",
)
@click.option(
    "--ci",
    type=click.Choice(["gitlab", "github", "cloudbuild", "none"]),
    help="The CI system to write a pipeline for. The default is the one that the repository already uses, or "
    "else GitLab.",
)
@click.option(
    "--airflow",
    metavar="VERSION",
    help="Start a project for self-hosted Airflow of this version, instead of one for Composer.",
)
@json_option
@directory_option
def command(owner: str | None, ci: Choice | None, airflow: str | None, as_json: bool) -> None:
    """Start a project in this folder, or add what an existing project lacks.

    In an empty folder, this writes the environments local, dev, staging and prod, some example DAGs, a test and a
    pipeline. It never overwrites a file, and a project that already has environments gets no more.

    In a repository that has DAGs, it writes no example. It makes sources of the DAG folder, of a plugins folder beside
    it, and of the neighbouring packages that the DAGs import. It only suggests a requirements file, because the one at
    the root is often meant for development. It also names any Variables files and airflow.cfg files that it finds.
    """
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
        say(
            f"Next: run `composerkit check` and `composerkit sync local`, then put your own {places} into the files "
            "in environments/."
        )
    else:
        say("Nothing is missing.")
