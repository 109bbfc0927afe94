"""`composerkit test`"""

import click

from composerkit.cli import options
from composerkit.cli.progress import TerminalProgress


class _PassesOn(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click would take the first word after `--` for ENV."""
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["composerkit.pytest"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- PYTEST_ARGS]"]


@click.command("test", cls=_PassesOn, epilog=options.example("test", "test prod -- -k sales -x"))
@options.environment_argument(required=False)
@options.directory_option
def command(env: str | None) -> None:
    """Run pytest with an environment's Airflow, packages and settings.

    Without ENV, this uses `local`, or the project's only environment. Everything after `--` goes to pytest. Your tests
    can import from dags/ and plugins/, and they never get a protected environment's connections. List what they need
    beyond pytest under `test_packages` in the definition.

    The exit code is 1 if a test fails, and also if none ran or all were skipped.
    """
    from composerkit.operations.develop.unit_tests import run_tests

    project, args = options.current_project(), click.get_current_context().meta["composerkit.pytest"]
    name = env or (project.names[0] if len(project.names) == 1 else "local")
    with TerminalProgress() as progress:
        run_tests(project.load(name), args, options.working_directory(), progress)
