"""`composerkit run`"""

from datetime import datetime
from typing import Any

import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, with_runner


def _parse_date(ctx: click.Context, param: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise click.BadParameter("give a date such as 2027-01-31, or a time such as 2027-01-31T06:00.") from None


@click.command(
    "run", epilog=options.example("run local daily_sales", "run dev daily_sales summarise --date 2027-01-31 --pdb")
)
@options.environment_argument()
@click.argument("dag")
@click.argument("task", required=False)
@click.option("--date", metavar="DATE", callback=_parse_date, help="The logical date, in the DAG's time zone.")
@options.conf_option
@click.option("--pdb", is_flag=True, help="Open the debugger where a task fails.")
@with_runner(options.yes_option, options.json_option)
def command(
    env: str, dag: str, task: str | None, date: datetime | None, conf: dict[str, Any] | None, pdb: bool, runner: Runner
) -> None:
    """Run a DAG, or one task, here from the working tree."""
    from composerkit.cli.views.run import LocalRunView
    from composerkit.operations.develop.run import RunDag, RunOptions

    choices = RunOptions(task=task, date=date, conf=conf, pdb=pdb, output_to_stderr=runner.as_json)
    runner.run(RunDag(runner.context(options.load_environment(env)), dag, choices), LocalRunView())
