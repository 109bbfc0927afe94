"""`composerkit trigger`"""

from typing import Any

import click

from composerkit.cli.options import (
    conf_option,
    environment_argument,
    example,
    follow_run_option,
    json_option,
    load_environment,
    local_option,
    run_timeout_option,
    yes_option,
)
from composerkit.cli.runner import Runner, with_runner


@click.command(
    "trigger",
    epilog=example("trigger local daily_sales --wait", """trigger prod daily_sales --conf '{"day": "2027-01-31"}'"""),
)
@environment_argument()
@click.argument("dag")
@follow_run_option
@run_timeout_option
@conf_option
@click.option(
    "--unpause",
    is_flag=True,
    help="Unpause the DAG if it is paused, which also starts its schedule. `up` does this by itself, unless it "
    "runs a protected environment on that environment's own bucket.",
)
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
    """Start a run of a DAG.

    The request goes to Composer's web server, to the definition's `airflow_url`, or, if the bucket is a folder, to the
    Airflow that `up` runs. For `airflow_url`, set COMPOSERKIT_AIRFLOW_USER and COMPOSERKIT_AIRFLOW_PASSWORD, or
    COMPOSERKIT_AIRFLOW_TOKEN.

    You are asked first if the environment is protected, or if its bucket cannot be read to find out. With --yes, no
    access to the bucket is needed. A lock does not stop this command.
    """
    from composerkit.cli.views.airflow import RunView
    from composerkit.operations.airflow.trigger import Trigger, TriggerOptions

    options = TriggerOptions(conf=conf, unpause=unpause, wait=wait, timeout=timeout)
    runner.run(Trigger(runner.context(load_environment(env), local=local), dag, options), RunView())
