import click

from composerkit.cli import options
from composerkit.cli.output import has_terminal, say
from composerkit.cli.runner import Runner, changes_something
from composerkit.core.errors import Refusal


@click.command("destroy", epilog=options.example("env destroy review", "env destroy review --confirm airflow-review"))
@options.environment_argument()
@click.option(
    "--confirm", "typed", metavar="NAME", help="The environment's name in Composer, so that you need not type it."
)
@changes_something("owner", "destroy")
def command(env: str, typed: str | None, runner: Runner) -> None:
    """Delete a Composer environment. Its bucket, snapshots and logs remain.

    You must type the environment's name in Composer, or pass it with --confirm, because --yes is not enough. An
    environment that is protected, or that has `managed: false`, is never deleted.
    """
    from composerkit.cli.views.env.lifecycle import DestroyView
    from composerkit.operations.env.lifecycle import Destroy

    context = runner.context(options.load_environment(env))
    runner.run(Destroy(context), DestroyView(), ask=lambda _: _require_name(context.composer.composer.name, typed))


def _require_name(name: str, typed: str | None) -> None:
    if typed is None and not has_terminal():
        raise Refusal(f"there is no terminal to type its name on, and --yes is not enough: pass --confirm {name}.")
    try:
        answer = click.prompt(f"Type {name} to delete it", err=True) if typed is None else typed
    except click.Abort:
        say(err=True)
        raise KeyboardInterrupt from None
    if answer.strip() != name:
        raise Refusal(f"the Composer environment is named {name}, not {answer}; nothing was changed.")
