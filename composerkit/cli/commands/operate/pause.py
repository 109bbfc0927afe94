import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, with_runner


@click.command("pause", epilog=options.example("pause prod daily_sales", "pause prod 'sales_*' --dry-run"))
@options.environment_argument()
@click.argument("patterns", metavar="DAG...", nargs=-1, required=True)
@options.local_option
@with_runner(options.dry_run_option, options.yes_option, options.json_option)
def command(env: str, patterns: tuple[str, ...], local: bool, runner: Runner) -> None:
    """Pause DAGs, so that they start no more tasks.

    Each DAG is an id, or a quoted pattern with * or ?. If one matches nothing, nothing is changed.
    """
    from composerkit.cli.views.airflow import PauseView
    from composerkit.operations.airflow.pausing import SetPaused

    runner.run(
        SetPaused(runner.context(options.load_environment(env), local=local), patterns, paused=True), PauseView()
    )
