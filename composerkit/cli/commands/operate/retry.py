import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, with_runner


@click.command("retry", epilog=options.example("retry prod daily_sales --wait", "retry prod daily_sales --dry-run"))
@options.environment_argument()
@click.argument("dag")
@click.option("--run", "run_id", metavar="ID", help="This run, in place of the newest one that failed.")
@click.option("--wait", is_flag=True, help="Wait for the run to end, and exit with 1 if it fails.")
@click.option("--timeout", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Wait, but only this long.")
@options.local_option
@with_runner(options.dry_run_option, options.yes_option, options.json_option)
def command(
    env: str, dag: str, run_id: str | None, wait: bool, timeout: float | None, local: bool, runner: Runner
) -> None:
    """Run failed tasks again, on the live code.

    The tasks that follow them run again too.
    """
    from composerkit.cli.views.airflow import RetryView
    from composerkit.operations.airflow.retry import Retry, RetryOptions

    choices = RetryOptions(run_id=run_id, wait=wait, timeout=timeout)
    runner.run(Retry(runner.context(options.load_environment(env), local=local), dag, choices), RetryView())
