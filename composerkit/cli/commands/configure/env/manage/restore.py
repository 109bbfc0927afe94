import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, changes_something


@click.command(
    "restore", epilog=options.example("env restore prod gs://backups/af/acme_europe-west1_prod_2027-01-02T04-00-00")
)
@options.environment_argument()
@click.argument("snapshot")
@click.option(
    "--skip",
    multiple=True,
    type=click.Choice(["files", "overrides", "env", "packages"]),
    help="Keep this part as it is now. You can repeat this option.",
)
@click.option(
    "--backup/--no-backup", default=True, help="First save a snapshot of the present state, which is the default."
)
@changes_something("tasks")
def command(env: str, snapshot: str, skip: tuple[str, ...], backup: bool, runner: Runner) -> None:
    """Load a snapshot into a Composer environment.

    SNAPSHOT is the path that `env snapshot` printed. Loading it replaces the database, the settings, the packages, and
    every owner's files under dags/, plugins/ and data/. DAG runs may be repeated. With `managed: false`, the settings
    are always kept.
    """
    from composerkit.cli.views.env.lifecycle import RestoreView
    from composerkit.operations.env.snapshots import RestoreSnapshot

    context = runner.context(options.load_environment(env))
    runner.run(RestoreSnapshot(context, snapshot, skip=skip, backup=backup), RestoreView())
