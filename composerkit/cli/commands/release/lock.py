import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, changes_something


@click.command("lock", epilog=options.example('lock prod --message "Month-end close, until Monday"'))
@options.environment_argument()
@click.option("--message", "-m", required=True, help="The reason, which is shown to everyone whom the lock stops.")
@changes_something(obeys_lock=False)
def command(env: str, message: str, runner: Runner) -> None:
    """Stop all deploys to an environment, for every owner, until `unlock`.

    Airflow keeps running, and you can still trigger DAGs and save snapshots.
    """
    from composerkit.cli.views.releases.lock import LockView
    from composerkit.operations.lock import LockDeploys

    if not 0 < len(message.strip()) <= 1000:
        raise click.BadParameter("give a reason of up to 1,000 characters.", param_hint="--message")
    context = runner.context(options.load_bucket_environment(env))
    runner.run(LockDeploys(context, message.encode(errors="replace").decode()), LockView())
