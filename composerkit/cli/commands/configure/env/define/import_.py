import click

from composerkit.cli import options
from composerkit.cli.output import say, show_findings, show_json


@click.command(
    "import",
    epilog=options.example("env import prod --project acme-prod --location europe-west1 --composer-name airflow-prod"),
)
@click.argument("name")
@click.option("--project", required=True, metavar="ID", help="The Google Cloud project that holds the environment.")
@click.option("--location", required=True, metavar="REGION", help="The environment's region.")
@click.option("--composer-name", metavar="NAME", help="The environment's name in Composer. The default is NAME.")
@click.option(
    "--protected",
    is_flag=True,
    help="Mark the environment as protected, so that it takes only committed changes and asks first.",
)
@options.json_option
@options.directory_option
def command(name: str, project: str, location: str, composer_name: str | None, protected: bool, as_json: bool) -> None:
    """Write environments/NAME.yaml from an existing Composer environment.

    A plan straight afterwards shows no change, and the first `env apply` records the settings as yours. Nothing is
    overwritten, except a placeholder that `init` wrote and that you have not edited.

    A value that may be secret becomes a ${env:NAME} reference, but read the file before you commit it. The image's
    packages go into NAME.packages.txt, if the environment is running. If the live packages differ from the requirements
    that base.yaml names, they go into NAME.requirements.txt. Whatever base.yaml would add and the environment lacks is
    set to null. An environment with Terraform's label gets `managed: false`.

    Some things are left out: pip.conf, settings that `check` would refuse, Variables that this project neither declares
    nor owns, and the pools and connections of other owners and of Composer itself.
    """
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
        say(
            "It has `managed: false`, so `env apply` will only report. Remove that once Terraform no longer manages it."
        )
    if result.references:
        say(
            f"Values that may be secret were not copied, and come from variables: {', '.join(result.references)}. "
            "Where such a variable is not set, `env apply` leaves the value in Composer as it is."
        )
    for reason in result.left_out:
        say(f"Left out {reason}")
    say("Read the file before you commit it: a secret is only recognised if its name or its value looks like one.")
