import click

from composerkit.cli import options
from composerkit.cli.commands.configure.env.manage.apply import skip_package_check_option
from composerkit.cli.runner import Runner, changes_something


@click.command("plan", epilog=options.example("env plan prod", "env plan prod --exit-code --json"))
@options.environment_argument()
@skip_package_check_option
@changes_something("owner", "commit", "settings", only_plans=True)
def command(env: str, skip_package_check: bool, runner: Runner) -> None:
    """Show what `env apply` would change in an environment.

    This only reads. It never shows the values of environment variables, Variables or connections. The exit code is 3 if
    the apply would be refused.
    """
    from composerkit.cli.views.env.settings import SettingsView
    from composerkit.operations.env.apply import ApplySettings

    context = runner.context(options.load_environment(env))
    runner.run(ApplySettings(context, check_packages=not skip_package_check), SettingsView())
