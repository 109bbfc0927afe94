import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, changes_something


@click.command("hibernate", epilog=options.example("env hibernate dev --yes"))
@options.environment_argument()
@changes_something("tasks")
def command(env: str, runner: Runner) -> None:
    """Stop a Composer environment, so that you pay only for its storage.

    The environment must have been created with `mode: development`, which needs Composer 3 and Airflow 3. If it is
    protected, this waits for a moment when no task is running. `env resume` starts it again.
    """
    from composerkit.operations.env.lifecycle import Hibernate

    runner.run(Hibernate(runner.context(options.load_environment(env))))
