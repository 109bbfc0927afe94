import click

from composerkit.cli import options
from composerkit.cli.output import say, show_findings, show_json


@click.command(
    "import",
    epilog=options.example("env import prod --project acme-prod --location europe-west1 --composer-name airflow-prod"),
)
@click.argument("name")
@click.option("--project", required=True, metavar="ID", help="The Google Cloud project.")
@click.option("--location", required=True, metavar="REGION", help="The environment's region.")
@click.option("--composer-name", metavar="NAME", help="Its name in Composer. Default: NAME.")
@click.option("--protected", is_flag=True, help="Mark it as one whose changes need confirming.")
@options.json_option
@options.directory_option
def command(name: str, project: str, location: str, composer_name: str | None, protected: bool, as_json: bool) -> None:
    """Write environments/NAME.yaml from a live Composer environment, with references in place of secrets."""
    from composerkit.definitions.model import Composer
    from composerkit.operations.env.import_ import import_environment

    composer = Composer(project=project, location=location, name=composer_name or name)
    result = import_environment(options.current_project(), name, composer, protected=protected)
    if as_json:
        show_json(result)
        return
    show_findings(result.findings, err=True)
    say(f"Wrote {' and '.join(result.files)} from {result.resource}.")
    if not result.managed:
        say("It has `managed: false`, so `env apply` will only report. Remove that once Terraform has let go of it.")
    if result.references:
        say(
            f"Values that may be secret were not copied, and come from variables: {', '.join(result.references)}. "
            "Where such a variable is not set, `env apply` leaves the value in Composer as it is."
        )
    for reason in result.left_out:
        say(f"Left out {reason}")
    say("Read the file before you commit it: a secret with a plain name and look cannot be recognised.")
