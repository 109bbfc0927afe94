import click

from composerkit.cli import options
from composerkit.cli.output import show_json
from composerkit.cli.runner import open_context


@click.command("status", epilog=options.example("status prod", "status prod --exit-code", "status prod daily_sales"))
@options.environment_argument()
@click.argument("dag", required=False)
@options.local_option
@options.json_option
@options.exit_code_option
@options.verbose_option
@options.directory_option
def command(env: str, dag: str | None, local: bool, as_json: bool, exit_code: bool, verbose: bool) -> None:
    """Show each owner's live release, drift, the lock and health.

    With DAG, show its recent runs, and why they failed.
    """
    from composerkit.cli.views.releases.status import show_status
    from composerkit.operations.status import status

    if dag is not None and exit_code:
        raise click.UsageError("--exit-code is about drift, so it does not go with a DAG.")
    context = open_context(options.load_bucket_environment(env), local=local)
    if dag is not None:
        from composerkit.cli.views.airflow import show_dag_status
        from composerkit.operations.airflow.dag_status import dag_status

        (show_json if as_json else show_dag_status)(dag_status(context, dag))
        return
    found = status(context)
    if as_json:
        show_json(found)
    else:
        show_status(found, verbose=verbose)
    if exit_code and found.drifted:
        raise click.exceptions.Exit(options.CHANGES_PENDING)
