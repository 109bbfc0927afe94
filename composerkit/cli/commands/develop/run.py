"""`composerkit run`"""

from datetime import datetime
from typing import Any

import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, with_runner


@click.command(
    "run", epilog=options.example("run local daily_sales", "run dev daily_sales summarise --date 2027-01-31 --pdb")
)
@options.environment_argument()
@click.argument("dag")
@click.argument("task", required=False)
@click.option(
    "--date",
    metavar="DATE",
    callback=options.parse_time,
    help="The run's logical date. It is in the DAG's time zone, unless you give an offset.",
)
@options.conf_option
@click.option("--pdb", is_flag=True, help="When a task fails, open the debugger at the line of your code that failed.")
@with_runner(options.yes_option, options.json_option)
def command(
    env: str, dag: str, task: str | None, date: datetime | None, conf: dict[str, Any] | None, pdb: bool, runner: Runner
) -> None:
    """Run a DAG, or one of its tasks, on this machine.

    This uses your working tree, with the environment's Airflow, packages and settings, and a throw-away database. The
    tasks run one after another, with no retries. If you name a TASK, the other tasks count as done.

    The tasks really run, with this machine's credentials and the definition's connections. You are asked before a
    protected environment's connections are used. The exit code is 1 if a task fails, or if none succeeds.
    """
    from composerkit.cli.views.run import LocalRunView
    from composerkit.operations.develop.run import RunDag, RunOptions

    choices = RunOptions(task=task, date=date, conf=conf, pdb=pdb, output_to_stderr=runner.as_json)
    runner.run(RunDag(runner.context(options.load_environment(env)), dag, choices), LocalRunView())
