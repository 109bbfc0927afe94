import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, changes_something


@click.command("deploy", epilog=options.example("deploy dev", "deploy prod --from staging --commit 3f2a9c1 --yes"))
@options.environment_argument()
@click.option("--from", "source", metavar="ENV", help="Ship the live release of this environment, not the sources.")
@options.commit_option("With --from, refuse unless that release is this commit.")
@click.option("--skip-deep-check", is_flag=True, help="For a pipeline that has just run `check --deep`.")
@options.seconds_option("--timeout", 600, "How long Airflow may take to parse it.")
@options.seconds_option(
    "--copy-delay", None, "How long files take to reach Airflow.  [default: 60 on Composer, else 30]"
)
@click.option("--forget-node", multiple=True, metavar="NAME", help="Do not wait for this node, which is gone for good.")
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
    """Check, apply the settings, sync, and wait until Airflow has parsed the release.

    A new import error or a DAG that vanishes unexpectedly rolls the files back. After an interruption, run it again.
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
