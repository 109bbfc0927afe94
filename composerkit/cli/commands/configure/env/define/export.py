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
@click.option("--executor", type=click.Choice(["celery", "kubernetes"]), default="celery", help="Default: celery.")
@click.option(
    "--image",
    metavar="NAME[:TAG]",
    default="composerkit-airflow",
    help="Where you push the image. Default: composerkit-airflow, with Airflow's version as the tag.",
)
@click.option("--service-account", metavar="EMAIL", help="The Google account that pods act as, by Workload Identity.")
@click.option("--overwrite", is_flag=True, help="Replace files in DIR that differ.")
@options.json_option
@options.directory_option
def command(
    env: str, folder: str, executor: Executor, image: str, service_account: str | None, overwrite: bool, as_json: bool
) -> None:
    """Write a Dockerfile and values.yaml for the official Airflow Helm chart. Creates nothing in a cluster."""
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
