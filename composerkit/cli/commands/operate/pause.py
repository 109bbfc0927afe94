import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, with_runner

_PATTERNS = (
    "Each DAG is an id, or a quoted pattern with `*` or `?`. Letter case counts, and a pattern also "
    "matches other owners' DAGs. If one of them matches nothing, nothing is changed and the exit code is "
    "1."
)


def pausing(name: str, summary: str, *, paused: bool) -> click.Command:
    """`pause` or `unpause`."""

    @click.command(
        name,
        help=f"{summary}\n\n{_PATTERNS}",
        epilog=options.example(f"{name} prod daily_sales", f"{name} prod 'sales_*' --dry-run"),
    )
    @options.environment_argument()
    @click.argument("patterns", metavar="DAG...", nargs=-1, required=True)
    @options.local_option
    @with_runner(options.dry_run_option, options.yes_option, options.json_option)
    def command(env: str, patterns: tuple[str, ...], local: bool, runner: Runner) -> None:
        from composerkit.cli.views.airflow import PauseView
        from composerkit.operations.airflow.pausing import SetPaused

        context = runner.context(options.load_environment(env), local=local)
        runner.run(SetPaused(context, patterns, paused=paused), PauseView())

    return command


command = pausing("pause", "Pause DAGs, so that they start no more tasks.", paused=True)
