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
@click.option("--from", "original", metavar="ENV", help="Copy this environment's file, all but where it deploys to.")
@click.option("--bucket", metavar="URL", help="Deploy to this bucket or folder.")
@click.option("--project", metavar="ID", help="The Google Cloud project of a Composer environment.")
@click.option("--location", metavar="REGION", help="Its region.")
@click.option("--composer-name", metavar="NAME", help="Its name in Composer. Default: airflow-NAME.")
@click.option("--image", metavar="ID", help="A Composer image other than base.yaml's.")
@click.option("--airflow", metavar="VERSION", help="Plain Airflow of this version, in place of an image.")
@click.option("--protected/--unprotected", default=None, help="Whether changes need confirming.")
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
    """Write environments/NAME.yaml. Creates nothing in the cloud.

    With no bucket and no Composer project, the environment deploys to a folder on this machine.
    """
    from composerkit.operations.env.new import new_environment
    from composerkit.scaffold.environment import NewEnvironment

    choices = NewEnvironment(bucket, project, location, composer_name, image, airflow, protected)
    env = new_environment(current_project(), name, choices, original)
    if as_json:
        show_json({"name": env.name, "file": env.where().file, "destination": env.destination})
    else:
        say(f"Wrote {env.where().file}. It deploys to {env.destination}.")
