import click

from composerkit.cli.options import current_project, directory_option, example, json_option
from composerkit.cli.output import say, show_json


@click.command(
    "new",
    epilog=example(
        "env new sandbox",
        "env new qa --project acme-qa --location europe-west1",
        "env new prod-us --from prod --location us-central1",
        "env new selfhosted --bucket gs://acme-airflow --airflow 3.3.1",
    ),
)
@click.argument("name")
@click.option(
    "--from", "original", metavar="ENV", help="Copy the definition of this environment, except for where it deploys to."
)
@click.option("--bucket", metavar="URL", help="Deploy to this gs:// bucket or local folder.")
@click.option("--project", metavar="ID", help="Deploy to a Composer environment in this Google Cloud project.")
@click.option("--location", metavar="REGION", help="The region of the Composer environment.")
@click.option(
    "--composer-name", metavar="NAME", help="The environment's name in Composer. The default is airflow-NAME."
)
@click.option("--image", metavar="ID", help="Use this Composer image instead of the one in base.yaml.")
@click.option("--airflow", metavar="VERSION", help="Use plain Airflow of this version instead of a Composer image.")
@click.option(
    "--protected/--unprotected",
    default=None,
    help="Whether the environment is protected, so that it takes only committed changes and asks first.",
)
@json_option
@directory_option
def command(
    name: str,
    original: str | None,
    bucket: str | None,
    project: str | None,
    location: str | None,
    composer_name: str | None,
    image: str | None,
    airflow: str | None,
    protected: bool | None,
    as_json: bool,
) -> None:
    """Write the definition of a new environment, as environments/NAME.yaml.

    Nothing is created in the cloud until you run `env apply`. If you name neither a bucket nor a Composer project, the
    environment deploys to a folder on this machine.
    """
    from composerkit.operations.env.new import new_environment
    from composerkit.scaffold.environment import NewEnvironment

    choices = NewEnvironment(bucket, project, location, composer_name, image, airflow, protected)
    env = new_environment(current_project(), name, choices, original)
    if as_json:
        show_json({"name": env.name, "file": env.where().file, "destination": env.destination})
    else:
        say(f"Wrote {env.where().file}. It deploys to {env.destination}.")
