import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, changes_something


@click.command("unlock", epilog=options.example("unlock prod"))
@options.environment_argument()
@click.option(
    "--unprotect",
    is_flag=True,
    help="Also make the bucket forget that it is protected. First remove `protected` from the definition.",
)
@changes_something(obeys_lock=False)
def command(env: str, unprotect: bool, runner: Runner) -> None:
    """Allow deploys again after a `lock`."""
    from composerkit.cli.views.releases.lock import UnlockView
    from composerkit.operations.lock import UnlockDeploys

    runner.run(UnlockDeploys(runner.context(options.load_bucket_environment(env)), unprotect=unprotect), UnlockView())
