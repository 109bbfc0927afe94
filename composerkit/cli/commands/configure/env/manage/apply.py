import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, changes_something

skip_package_check_option = click.option(
    "--skip-package-check", is_flag=True, help="Leave package conflicts for Composer to find."
)


@click.command("apply", epilog=options.example("env apply dev", "env apply prod --yes --wait-for-tasks 3600"))
@options.environment_argument()
@skip_package_check_option
@changes_something("owner", "commit", "settings", "tasks")
def command(env: str, skip_package_check: bool, runner: Runner) -> None:
    """Bring an environment in line with its definition, or create it on Composer.

    After an interruption, run it again: it waits for the operation in flight and does the rest.
    """
    from composerkit.cli.views.env.settings import SettingsView
    from composerkit.operations.env.apply import ApplySettings

    context = runner.context(options.load_environment(env))
    runner.run(ApplySettings(context, check_packages=not skip_package_check), SettingsView())
