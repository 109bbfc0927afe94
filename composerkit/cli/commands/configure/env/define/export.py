from __future__ import annotations

from typing import TYPE_CHECKING

import click

from composerkit.cli import options
from composerkit.cli.output import say, show_json

if TYPE_CHECKING:
    from composerkit.operations.env.export.chart import Executor


@click.command(
    "export",
    epilog=options.example(
        "env export prod deploy/prod --image registry.example.org/airflow:1",
        "env export prod deploy/prod --executor kubernetes",
    ),
)
@options.environment_argument()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False))
@click.option(
    "--executor",
    type=click.Choice(["celery", "kubernetes"]),
    default="celery",
    show_default=True,
    help="The executor that runs the tasks.",
)
@click.option(
    "--image",
    metavar="NAME[:TAG]",
    default="composerkit-airflow",
    show_default=True,
    help="The name under which you will push the image. Without a tag, Airflow's version is used.",
)
@click.option(
    "--service-account",
    metavar="EMAIL",
    help="The Google service account that the pods act as, through Workload Identity.",
)
@click.option("--overwrite", is_flag=True, help="Replace files in DIR that have other content.")
@options.json_option
@options.directory_option
def command(
    env: str, folder: str, executor: Executor, image: str, service_account: str | None, overwrite: bool, as_json: bool
) -> None:
    """Write a Dockerfile, and a values.yaml for the official Airflow Helm chart.

    Both go into DIR, and nothing is created in a cluster. The command also prints the Kubernetes Secrets that you must
    create.
    """
    from composerkit.operations.env.export.operation import export

    result = export(
        options.load_environment(env),
        options.working_directory() / folder,
        executor=executor,
        image=image,
        service_account=service_account,
        overwrite=overwrite,
    )
    if as_json:
        show_json(result)
        return
    say(f"Wrote {' and '.join(result.written)} in {folder}." if result.written else f"{folder} is up to date.")
    say(f"Build and push the image as {result.image}.")
    for name, keys in result.secrets.items():
        say(f"The Kubernetes Secret {name} needs: {', '.join(keys)}.")
