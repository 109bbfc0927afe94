import click

from composerkit.cli import options
from composerkit.cli.output import show_json
from composerkit.cli.runner import open_context


@click.command("status", epilog=options.example("status prod", "status prod --exit-code", "status prod daily_sales"))
@options.environment_argument()
@click.argument("dag", required=False)
@options.local_option
@options.json_option
@click.option(
    "--exit-code",
    is_flag=True,
    help="Exit with 4 if there is drift, a deploy is unfinished, the live release's stored copy is lost, or "
    "the bucket has files but no history. Files that nobody owns do not count.",
)
@options.verbose_option
@options.directory_option
def command(env: str, dag: str | None, local: bool, as_json: bool, exit_code: bool, verbose: bool) -> None:
    """Show what is live in an environment, and whether it is healthy.

    This shows each owner's live release, hand edits in the bucket (drift), files that nobody owns, an unfinished deploy
    and the lock. Where Airflow can be reached, it adds Airflow's health and the DAGs whose runs failed in the last 24
    hours.

    Name a DAG to see its last ten runs, and the line of your code behind each failure.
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
        show_status(found, verbose=verbose, local=local)
    if exit_code and found.drifted:
        raise click.exceptions.Exit(options.CHANGES_PENDING)
