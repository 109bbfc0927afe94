"""`composerkit airflow`"""

import click

from composerkit.cli.options import (
    environment_argument,
    example,
    load_environment,
    local_option,
    working_directory,
    yes_option,
)
from composerkit.cli.output import say
from composerkit.cli.runner import Runner, with_runner


@click.command(
    "airflow", epilog=example("airflow local -- dags list-import-errors", "airflow prod -- dags list --output json")
)
@environment_argument()
@click.argument("args", nargs=-1, required=True, metavar="-- ARGS...")
@local_option
@with_runner(yes_option)
def command(env: str, args: tuple[str, ...], local: bool, runner: Runner) -> None:
    """Run an Airflow command on Composer, or in the Airflow that `up` runs.

    The output and the exit code are Airflow's own. A self-hosted Airflow cannot be reached this way, because its REST
    API takes no commands.

    On a protected environment you are asked first, unless the command only reads. A lock does not stop it. Nothing on
    Composer can answer a question, so give a command such as `tasks clear` its own --yes, after the `--`.
    """
    from composerkit.cli.views.airflow import CommandView
    from composerkit.operations.airflow.command import AirflowCommand

    context = runner.context(load_environment(env), local=local)
    runner.run(AirflowCommand(context, args, working_directory(), say), CommandView())
