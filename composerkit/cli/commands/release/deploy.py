import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, changes_something


@click.command("deploy", epilog=options.example("deploy dev", "deploy prod --from staging --commit 3f2a9c1 --yes"))
@options.environment_argument()
@click.option(
    "--from",
    "source",
    metavar="ENV",
    help="Promote the live release of this environment, instead of shipping your working tree.",
)
@options.commit_option("With --from, refuse unless that release was made from this commit.")
@click.option(
    "--skip-deep-check", is_flag=True, help="Do not run the deep check, for example in a pipeline that has just run it."
)
@options.seconds_option("--timeout", 600, "How long to wait for Airflow to parse the release.")
@options.seconds_option(
    "--copy-delay",
    None,
    "How long files take to reach all of Airflow's components. The default is 60 on Composer, and 30 elsewhere.",
)
@click.option(
    "--forget-node",
    multiple=True,
    metavar="NAME",
    help="Stop waiting for this self-hosted node, because it is gone for good. You can repeat this option.",
)
@changes_something("owner", "commit", "files", "sources", "promotion", "deploy", "settings", "tasks")
def command(
    env: str,
    source: str | None,
    commit: str | None,
    skip_deep_check: bool,
    timeout: float,
    copy_delay: float | None,
    forget_node: tuple[str, ...],
    runner: Runner,
) -> None:
    """Check the DAGs, apply the settings, sync the files, and wait until Airflow has parsed them.

    If Airflow then shows a new import error, or a DAG vanishes that the plan did not remove, the files are rolled back.
    The exit code is 1 in that case, and also if time runs out. After an interruption, run the command again, and it
    does what is left.
    """
    if commit and not source:
        raise click.UsageError("--commit goes with --from.")

    from composerkit.cli.views.releases.deploy import DeployView
    from composerkit.operations.deploy.operation import Deploy, DeployOptions

    context = runner.context(options.load_environment(env))
    chosen = DeployOptions(
        source=options.load_bucket_environment(source) if source else None,
        commit=commit,
        deep_check=not skip_deep_check,
        timeout=timeout,
        copy_delay=copy_delay,
        forgotten_nodes=forget_node,
    )
    runner.run(Deploy(context, chosen), DeployView())
