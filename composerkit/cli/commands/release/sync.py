import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, changes_something


@click.command(
    "sync", epilog=options.example("sync local", "sync prod --dry-run", "sync dev --watch", "sync dev dags/sales")
)
@options.environment_argument()
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@click.option(
    "--watch",
    is_flag=True,
    help="Keep running, and sync on every save. After a save with an error, the bucket keeps the last good release.",
)
@changes_something("owner", "commit", "files", "sources")
def command(env: str, paths: tuple[str, ...], watch: bool, runner: Runner) -> None:
    """Make the bucket match the project's files, as one release.

    Files are compared by content. Only files that this owner deployed are deleted, and `rollback` brings back whatever
    a sync overwrites or deletes. To also apply the settings and wait for Airflow, use `deploy`.

    If you give paths, only those files or folders of the project are shipped, on top of the live release. A live file
    under those paths is removed if the project no longer has it.
    """
    if paths and (watch or runner.waivers.repair or runner.waivers.prune):
        raise click.UsageError("Paths go with none of --watch, --repair and --prune.")
    if "" in paths:
        raise click.UsageError("A path is empty.")
    if watch and (runner.dry_run or runner.waivers.repair):
        raise click.UsageError("--watch goes with neither --dry-run nor --repair.")
    if watch:
        from composerkit.cli.views.releases.watch import show_watch

        show_watch(env, runner)
        return

    context = runner.context(options.load_environment(env), warm=True)

    from composerkit.cli.views.releases.release import ReleaseView
    from composerkit.operations.sync.operation import Sync

    if paths:
        from composerkit.operations.sync.partial import PartialSync

        runner.run(PartialSync(context, [options.working_directory() / path for path in paths]), ReleaseView())
        return
    runner.run(Sync(context), ReleaseView())
