import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, changes_something


@click.command("snapshot", epilog=options.example("env snapshot prod", "env snapshot prod --location gs://backups/af"))
@options.environment_argument()
@click.option(
    "--location",
    metavar="URL",
    help="The gs:// folder to save it in. The default is snapshots/ in the environment's bucket.",
)
@changes_something(obeys_lock=False)
def command(env: str, location: str | None, runner: Runner) -> None:
    """Save a snapshot of a Composer environment's database, settings and files, and print its path.

    A snapshot holds the key to every connection's password, so guard the place where it is kept. Saving one asks no
    question, and works while the environment is locked.
    """
    from composerkit.cli.views.env.lifecycle import SnapshotView
    from composerkit.operations.env.snapshots import SaveSnapshot

    runner.run(SaveSnapshot(runner.context(options.load_bucket_environment(env)), location), SnapshotView())
