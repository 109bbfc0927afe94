import click

from composerkit.cli.options import current_project, directory_option, example, json_option
from composerkit.cli.output import MARKS, say, show_json
from composerkit.core.errors import Refusal
from composerkit.core.wording import counted


@click.command("generate", epilog=example("generate", "generate --check"))
@click.option("--check", is_flag=True, help="Write nothing, and exit with 3 if a generated file is out of date.")
@json_option
@directory_option
def command(check: bool, as_json: bool) -> None:
    """Write DAG files from templates, one for each set of parameters.

    The definitions name the templates and the parameters under `generate`. Only files that this command wrote are ever
    replaced or removed. If any set of parameters fails, nothing is written.
    """
    from composerkit.operations.generate.operation import generate

    result = generate(current_project(), write=not check)
    changed = counted(len(result.changes), "file")
    if as_json:
        show_json(result)
    elif not result.generators and not result.changes:
        say("Nothing to generate: no definition has a `generate:` list.")
    elif not result.changes:
        say(f"Up to date: {counted(result.unchanged, 'generated file')}.")
    else:
        for change in result.changes:
            symbol, color = MARKS[change.action]
            say(f"{symbol} {change.path}", color=color)
        stale = f"Out of date: {changed}. Run `composerkit generate` and commit the result."
        say(stale if check else f"Updated {changed}; {result.unchanged:,} unchanged.")
    if check and result.changes:
        raise click.exceptions.Exit(Refusal.exit_code)
