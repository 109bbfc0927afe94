import click

from composerkit.cli import options
from composerkit.cli.output import confirm, show_json
from composerkit.cli.runner import Runner, changes_something
from composerkit.core.errors import Refusal, WrongUsage


@click.command(
    "upgrade",
    epilog=options.example(
        "env upgrade prod",
        "env upgrade prod --to composer-3-airflow-2.11.1-build.21 --dry-run",
        "env upgrade prod --to 3.3 --fix",
        "env upgrade local --to 3.3",
        "env upgrade prod --abandon",
    ),
)
@options.environment_argument()
@click.option(
    "--to",
    metavar="IMAGE|VERSION",
    help="An image, an alias or an Airflow version. The newest image that fits is taken. Without this option, "
    "the possible targets are listed.",
)
@click.option(
    "--fix",
    is_flag=True,
    help="Do not upgrade. Edit the project's files for the target, and report what is left for you to do.",
)
@click.option("--abandon", is_flag=True, help="Cancel an unfinished upgrade, and unpause the DAGs that it paused.")
@click.option(
    "--as",
    "new_name",
    metavar="NAME",
    help="The name of the new environment's definition. The default is ENV-af3 or ENV-c3.",
)
@click.option(
    "--cut-over",
    is_flag=True,
    help="Move the running DAGs to the new environment. Without this option, it is a paused trial copy.",
)
@click.option(
    "--local", is_flag=True, help="Upgrade the database of the local copy that `up ENV` runs, not the real environment."
)
@click.option(
    "--skip-deep-check",
    is_flag=True,
    help="Do not resolve the packages or load the DAGs on this machine. The report then says what it has not checked.",
)
@options.seconds_option("--wait-for-airflow", 900, "How long to wait for the new Airflow to parse every DAG.")
@changes_something("owner", "commit", "tasks", "upgrade", "fix")
def command(
    env: str,
    to: str | None,
    fix: bool,
    abandon: bool,
    new_name: str | None,
    cut_over: bool,
    local: bool,
    skip_deep_check: bool,
    wait_for_airflow: float,
    runner: Runner,
) -> None:
    """Report what a newer image or Airflow would break, and then upgrade.

    An error in the report stops the upgrade, and --dry-run prints the report alone. Within one Composer generation and
    one major Airflow version, the environment is upgraded in place, after a snapshot. Otherwise a new environment is
    created beside it. For self-hosted Airflow or `managed: false`, you get the report and a list of steps, and the exit
    code is 3.

    After an interruption, run the same command again from any checkout, and it does what is left.
    """
    from composerkit.cli.views.env.upgrade import UpgradeView, show_targets
    from composerkit.operations.env.upgrade.operation import abandon_upgrade, list_targets, upgrade_to
    from composerkit.operations.env.upgrade.plan import UpgradeOptions
    from composerkit.operations.env.upgrade.targets import Requested

    if abandon and to is not None:
        raise WrongUsage("give --to or --abandon, not both.")
    if fix and (to is None or new_name or cut_over or local):
        raise WrongUsage("--fix needs --to. It changes no environment, so it takes no --as, --cut-over or --local.")
    if fix and to:
        _fix(env, to, runner, deep=not skip_deep_check)
        return
    context = runner.context(options.load_bucket_environment(env) if abandon else options.load_environment(env))
    if abandon:
        operation = abandon_upgrade(context, local=local)
    elif to is None:
        (show_json if runner.as_json else show_targets)(list_targets(context, local=local))
        return
    else:
        chosen = UpgradeOptions(
            deep=not skip_deep_check,
            trusts=lambda question: runner.yes or _agrees(question),
            new_name=new_name,
            cut_over=cut_over,
            airflow_timeout=wait_for_airflow,
        )
        operation = upgrade_to(context, Requested.parse(to), chosen, local=local)
    runner.run(operation, UpgradeView())


def _fix(env: str, to: str, runner: Runner, *, deep: bool) -> None:
    from composerkit.cli.views.fix import UpgradeFixView
    from composerkit.operations.env.upgrade.targets import Requested
    from composerkit.operations.fix.for_upgrade import FixForUpgrade

    operation = FixForUpgrade(runner.context(options.load_environment(env)), Requested.parse(to), deep=deep)
    view = UpgradeFixView(verbose=runner.verbose)
    plan, result = runner.perform(operation, view)
    runner.finish(view, plan, result)
    if result and result.has_failures:
        raise click.exceptions.Exit(Refusal.exit_code)


def _agrees(question: str) -> bool:
    """A no, or no terminal, does not stop the command: the report does without."""
    try:
        confirm(question)
    except Refusal:
        return False
    return True
