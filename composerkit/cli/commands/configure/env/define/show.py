import click

from composerkit.cli.options import directory_option, environment_argument, example, json_option, load_environment
from composerkit.cli.output import show_json, show_table


@click.command("show", epilog=example("env show prod", "env show prod --json"))
@environment_argument()
@json_option
@directory_option
def command(env: str, as_json: bool) -> None:
    """Show the merged definition, and where each value came from.

    References stay unresolved, and what looks like a secret is masked.
    """
    from composerkit.operations.env.describe import as_text, nested, values_of

    values = values_of(load_environment(env))
    if as_json:
        origins = {value.key: value.origin for value in values}
        show_json({"name": env, "definition": nested(values), "origins": origins})
    else:
        show_table(("key", "from", "value"), [(value.key, value.origin, as_text(value.shown)) for value in values])
