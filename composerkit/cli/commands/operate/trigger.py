"""`composerkit trigger`"""

from typing import Any

import click

from composerkit.cli.options import (
    conf_option,
    environment_argument,
    example,
    json_option,
    load_environment,
    local_option,
    yes_option,
)
from composerkit.cli.runner import Runner, with_runner


@click.command(
    "trigger",
    epilog=example("trigger local daily_sales --wait", """trigger prod daily_sales --conf '{"day": "2027-01-31"}'"""),
)
@environment_argument()
@click.argument("dag")
@click.option("--wait", is_flag=True, help="Wait for the run to end, and exit with 1 if it fails.")
@click.option("--timeout", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Wait, but only this long.")
@conf_option
@click.option("--unpause", is_flag=True, help="Unpause the DAG if it is paused. Its schedule then runs too.")
@local_option
@with_runner(yes_option, json_option)
def command(
    env: str,
    dag: str,
    wait: bool,
    timeout: float | None,
    conf: dict[str, Any] | None,
    unpause: bool,
    local: bool,
    runner: Runner,
) -> None:
    """Start a run of a DAG."""
    from composerkit.cli.views.airflow import RunView
    from composerkit.operations.airflow.trigger import Trigger, TriggerOptions

    options = TriggerOptions(conf=conf, unpause=unpause, wait=wait, timeout=timeout)
    runner.run(Trigger(runner.context(load_environment(env), local=local), dag, options), RunView())
