from datetime import UTC, datetime

import click

from composerkit.cli.options import (
    directory_option,
    environment_argument,
    example,
    json_option,
    load_environment,
    parse_time,
)
from composerkit.cli.output import say, show_findings, show_json
from composerkit.cli.progress import TerminalProgress
from composerkit.core.errors import Refusal
from composerkit.core.findings import has_errors


def _moment(ctx: click.Context, param: click.Parameter, text: str | None) -> datetime | None:
    time = parse_time(ctx, param, text)
    return time and time.replace(tzinfo=time.tzinfo or UTC)


@click.command(
    "schedule",
    epilog=example(
        "schedule prod",
        "schedule prod daily_sales --from 2027-03-27 --runs 5",
        "schedule prod --paused-since 2026-12-19",
    ),
)
@environment_argument()
@click.argument("dags", nargs=-1, metavar="[DAG]...")
@click.option(
    "--runs",
    "-n",
    type=click.IntRange(1, 1000),
    default=3,
    metavar="N",
    show_default=True,
    help="How many runs to show for each DAG.",
)
@click.option(
    "--from",
    "after",
    metavar="TIME",
    callback=_moment,
    help="Look ahead from this time instead of now. It is in UTC, unless you give an offset.",
)
@click.option(
    "--paused-since",
    metavar="TIME",
    callback=_moment,
    help="List the runs that would start on unpausing a DAG that has been paused since this time.",
)
@json_option
@directory_option
def command(
    env: str, dags: tuple[str, ...], runs: int, after: datetime | None, paused_since: datetime | None, as_json: bool
) -> None:
    """Show each DAG's next runs in UTC and in local time, with the interval that each covers.

    The DAGs of your working tree are loaded under the environment's Airflow, which needs no login. Local time is the
    DAG's time zone, or this machine's for a DAG in UTC. Runs that a clock change moves in the next twelve months are
    always listed.

    Unless you name just one DAG, a chart follows. It counts the runs that start in each hour of the day over seven
    days, so that you can see where they pile up.

    The environment's run history is not read, so real runs of a timedelta schedule can start at other times. If a file
    does not load, the other DAGs are shown and the exit code is 3.
    """
    from composerkit.checks.deep.records import PreviewRequest
    from composerkit.cli.views.schedule import show_chart, show_runs
    from composerkit.operations.schedule import schedule

    request = PreviewRequest(after or datetime.now(UTC), runs, paused_since)
    if paused_since and paused_since >= request.after:
        raise click.UsageError("--paused-since must be before --from, which is now unless given.")
    with TerminalProgress() as progress:
        result = schedule(load_environment(env), request, dags, progress)
    if as_json:
        show_json(result)
    elif result.dags:
        show_runs(result.dags)
        if len(dags) != 1:
            show_chart(result.runs_by_hour)
    else:
        say(f"No DAG was found for {env}.")
    show_findings(result.findings, err=True)
    if has_errors(result.findings):
        raise click.exceptions.Exit(Refusal.exit_code)
