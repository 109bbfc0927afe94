import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, changes_something

skip_package_check_option = click.option(
    "--skip-package-check",
    is_flag=True,
    help="Do not resolve the requirements first. Composer's build then finds any conflict.",
)


@click.command("apply", epilog=options.example("env apply dev", "env apply prod --yes --wait-for-tasks 3600"))
@options.environment_argument()
@skip_package_check_option
@changes_something("owner", "commit", "settings", "tasks")
def command(env: str, skip_package_check: bool, runner: Runner) -> None:
    """Make an environment's settings match its definition, and create it on Composer if it is missing.

    On Composer, this covers the packages, overrides, environment variables and the `composer` block. Variables, pools
    and connections are set through Airflow's REST API, also on self-hosted Airflow. With `managed: false`, differences
    are only reported.

    You are asked first if the environment is protected, or if a step would kill running tasks. On a protected
    environment, such a step waits for those tasks to finish. After an interruption, run the command again. It waits for
    Composer's running operation, and then does what is left.
    """
    from composerkit.cli.views.env.settings import SettingsView
    from composerkit.operations.env.apply import ApplySettings

    context = runner.context(options.load_environment(env))
    runner.run(ApplySettings(context, check_packages=not skip_package_check), SettingsView())
