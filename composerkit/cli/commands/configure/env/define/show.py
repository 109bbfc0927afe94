import sys

import click

from composerkit.cli.options import directory_option, environment_argument, example, json_option, load_environment
from composerkit.cli.output import say, show_json, show_table
from composerkit.cli.style import Styled, width_of


@click.command("show", epilog=example("env show prod", "env show prod --json"))
@environment_argument()
@json_option
@directory_option
def command(env: str, as_json: bool) -> None:
    """Show an environment's definition, merged with base.yaml, and where each value came from.

    A ${env:NAME} reference is shown as it is written. A value that looks like a secret is masked, but that is a guess,
    and it can miss one.
    """
    from composerkit.operations.env.describe import as_text, nested, values_of

    values = values_of(load_environment(env))
    if as_json:
        origins = {value.key: value.origin for value in values}
        show_json({"name": env, "definition": nested(values), "origins": origins})
    elif width_of(sys.stdout):  # which is too narrow for the table
        for value in values:
            say(Styled(f"{value.key}:", "bold"), f" {as_text(value.shown)}  ", Styled(f"({value.origin})", "dim"))
    else:
        show_table(("key", "from", "value"), [(value.key, value.origin, as_text(value.shown)) for value in values])
