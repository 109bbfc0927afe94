import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, with_runner


@click.command("retry", epilog=options.example("retry prod daily_sales --wait", "retry prod daily_sales --dry-run"))
@options.environment_argument()
@click.argument("dag")
@click.option("--run", "run_id", metavar="ID", help="Retry this run instead of the newest one that failed.")
@options.follow_run_option
@options.run_timeout_option
@options.local_option
@with_runner(options.dry_run_option, options.yes_option, options.json_option)
def command(
    env: str, dag: str, run_id: str | None, wait: bool, timeout: float | None, local: bool, runner: Runner
) -> None:
    """Run a DAG's failed tasks again, on the code that is live now.

    This takes the newest run that failed. Everything downstream of a failed task runs again too, even if it had
    succeeded. Of a mapped task, only the failed instances run again. A paused DAG is refused, and so is a run that has
    not ended.

    It first waits up to five minutes for Airflow to parse the last release. If Airflow keeps the run on an old release
    all the same, the exit code is 1. Airflow is reached in the same way as for `trigger`.
    """
    from composerkit.cli.views.airflow import RetryView
    from composerkit.operations.airflow.retry import Retry, RetryOptions

    choices = RetryOptions(run_id=run_id, wait=wait, timeout=timeout)
    runner.run(Retry(runner.context(options.load_environment(env), local=local), dag, choices), RetryView())
