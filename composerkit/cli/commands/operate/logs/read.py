import click

from composerkit.cli.commands.operate.logs import target_of
from composerkit.cli.options import current_clock, directory_option, environment_argument, example, json_option
from composerkit.cli.progress import TerminalProgress
from composerkit.logs.paths import COMPONENTS

LEVELS = ("debug", "info", "notice", "warning", "error", "critical")


@click.command(
    "read",
    epilog=example(
        "logs read prod --dag orders --task load --run scheduled__2027-01-02T00:00:00+00:00 --try 2",
        "logs read prod --severity error --since 2h",
        "logs read local --component scheduler --follow",
    ),
)
@environment_argument()
@click.option("--dag", metavar="ID", help="Only this DAG's task logs.")
@click.option("--task", metavar="ID", help="Only this task.")
@click.option("--run", metavar="ID", help="Only this run.")
@click.option("--try", "attempt", type=click.IntRange(0), metavar="N", help="Only this try.")
@click.option("--map-index", type=click.IntRange(-1), metavar="N", help="Only this instance of a mapped task.")
@click.option("--component", type=click.Choice(list(COMPONENTS)), metavar="NAME", help=f"{', '.join(COMPONENTS)}.")
@click.option("--severity", type=click.Choice(LEVELS, case_sensitive=False), help="This or worse.")
@click.option("--since", metavar="TIME", help="An age (90s, 15m, 2h, 7d), or a date or time: UTC unless it says.")
@click.option("--until", metavar="TIME", help="As --since.")
@click.option("--text", help="Only entries that contain this, in any letter case.")
@click.option("--limit", "-n", type=click.IntRange(1), metavar="N", help="Only the newest N entries.")
@click.option("--follow", "-f", is_flag=True, help="Keep printing entries as they arrive.")
@click.option("--local", is_flag=True, help="Read what `up ENV` shipped on this machine.")
@json_option
@directory_option
def command(
    env: str,
    dag: str | None,
    task: str | None,
    run: str | None,
    attempt: int | None,
    map_index: int | None,
    component: str | None,
    severity: str | None,
    since: str | None,
    until: str | None,
    text: str | None,
    limit: int | None,
    follow: bool,
    local: bool,
    as_json: bool,
) -> None:
    """Read an environment's logs, oldest first.

    Cloud Logging is searched one day back, or 30 days for a DAG, task or run, unless --since says otherwise.
    ENV may also be logging://PROJECT/ENVIRONMENT or gs://BUCKET.
    """
    from composerkit.cli.views.logs import show_entries
    from composerkit.logs.query import Query, query_from
    from composerkit.operations.read_logs import nothing_found, read_logs
    from composerkit.operations.ship_logs import place_of

    ids = Query(dag=dag, task=task, run=run, attempt=attempt, map_index=map_index, component=component, limit=limit)
    query = query_from(ids, since=since, until=until, severity=severity, text=text)
    with TerminalProgress() as progress:
        target = target_of(env, progress, local=local)
        batches = read_logs(target, query, progress, current_clock(), follow=follow)
        if not show_entries(batches, query, as_json, follow):
            progress.note(nothing_found(place_of(target), query))
