import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, changes_something


@click.command("purge", epilog=options.example("purge prod dags/db.cfg", "purge prod dags/settings.py --keep-live"))
@options.environment_argument()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@changes_something("owner", "purge")
def command(env: str, paths: tuple[str, ...], runner: Runner) -> None:
    """Remove files from this owner's stored history for good, such as a leaked secret.

    Each PATH is the name of a file or a folder in the bucket, such as dags/db.cfg. Every stored version of it is
    removed. First take the file out of your sources and sync, or pass --keep-live. Old releases remain usable, and come
    back without the file.
    """
    from composerkit.cli.views.releases.purge import PurgeView
    from composerkit.operations.purge import Purge

    runner.run(Purge(runner.context(options.load_bucket_environment(env)), paths), PurgeView())
