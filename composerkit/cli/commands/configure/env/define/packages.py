import click

from composerkit.cli.options import directory_option, environment_argument, example, json_option, load_environment
from composerkit.cli.output import say, show_json


@click.command("packages", epilog=example("env packages prod > environments/prod.packages.txt"))
@environment_argument()
@json_option
@directory_option
def command(env: str, as_json: bool) -> None:
    """Print the packages that a Composer environment's image comes with.

    Save the list, and name it as `image_packages` in the definition, so that the checks know what the image has. Do so
    again after each upgrade.

    The environment must be running, on Composer 2.4 or later. Packages that you installed yourself are left out,
    because they hide the image's own versions.
    """
    from composerkit.definitions.requirements.image import list_text
    from composerkit.operations.common.context import Context
    from composerkit.platforms.composer.commands import preinstalled_packages

    packages = preinstalled_packages(Context(load_environment(env)).composer.api)
    if as_json:
        show_json({"environment": env, "packages": packages})
    else:
        say(list_text(packages).rstrip(), wrap=False)
