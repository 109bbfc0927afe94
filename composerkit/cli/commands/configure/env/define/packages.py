import click

from composerkit.cli.options import directory_option, environment_argument, example, json_option, load_environment
from composerkit.cli.output import say, show_json


@click.command("packages", epilog=example("env packages prod > environments/prod.packages.txt"))
@environment_argument()
@json_option
@directory_option
def command(env: str, as_json: bool) -> None:
    """Print the packages of a live Composer environment's image, for `image_packages`."""
    from composerkit.definitions.requirements.image import list_text
    from composerkit.operations.common.context import Context
    from composerkit.platforms.composer.commands import preinstalled_packages

    packages = preinstalled_packages(Context(load_environment(env)).composer.api)
    if as_json:
        show_json({"environment": env, "packages": packages})
    else:
        say(list_text(packages).rstrip())
