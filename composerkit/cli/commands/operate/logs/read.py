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
@click.option("--dag", metavar="ID", help="Show only the task logs of this DAG.")
@click.option("--task", metavar="ID", help="Show only the logs of this task.")
@click.option("--run", metavar="ID", help="Show only the task logs of this run.")
@click.option("--try", "attempt", type=click.IntRange(0), metavar="N", help="Show only this try of a task.")
@click.option("--map-index", type=click.IntRange(-1), metavar="N", help="Show only this instance of a mapped task.")
@click.option(
    "--component",
    type=click.Choice(list(COMPONENTS)),
    metavar="NAME",
    help=f"Show only the logs of this component, which is one of {', '.join(COMPONENTS)}. "
    "The worker's include the task logs. Only Composer has monitoring, sync, agent and build.",
)
@click.option(
    "--severity",
    type=click.Choice(LEVELS, case_sensitive=False),
    metavar="LEVEL",
    help=f"Show only entries of this level or worse. The levels are {', '.join(LEVELS)}.",
)
@click.option(
    "--since",
    metavar="TIME",
    help="Start at this time. Give an age such as 90s, 15m, 2h or 7d, or a date or time, which is in UTC "
    "unless it has an offset.",
)
@click.option("--until", metavar="TIME", help="Stop at this time, which is written as for --since.")
@click.option("--text", help="Show only entries that contain this text, in any letter case. It is not a pattern.")
@click.option("--limit", "-n", type=click.IntRange(1), metavar="N", help="Show only this many of the newest entries.")
@click.option(
    "--follow",
    "-f",
    is_flag=True,
    help="Show the newest 100 entries, or all that --since or --run selects, and then each new one as it arrives.",
)
@click.option(
    "--local",
    is_flag=True,
    help="Read the logs of the local copy that `up ENV` runs, not those of the real environment.",
)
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
    """Read an environment's logs, oldest first, with times in UTC.

    Without --since, Cloud Logging is searched one day back, or 30 days for a DAG, task or run. An archive in the bucket
    is searched whole. Letter case counts in ids. On a machine without the project, ENV can be
    logging://PROJECT/ENVIRONMENT or gs://BUCKET.

    With --json, each entry has the keys `timestamp`, `severity`, `log`, `labels`, `text` and `id`, and a structured
    entry also has `payload`.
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
