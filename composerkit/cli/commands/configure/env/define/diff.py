import click

from composerkit.cli import options
from composerkit.cli.output import say, show_json, show_table


@click.command("diff", epilog=options.example("env diff staging prod"))
@options.environment_argument("first")
@options.environment_argument("second")
@click.option("--exit-code", is_flag=True, help="Exit with 4 if the definitions differ.")
@options.json_option
@options.directory_option
def command(first: str, second: str, exit_code: bool, as_json: bool) -> None:
    """Show how the definitions of two environments differ.

    Each is merged with base.yaml first. Values that look like secrets are masked.
    """
    from composerkit.operations.env.describe import as_text, differences

    found = differences(options.load_environment(first), options.load_environment(second))
    if as_json:
        show_json({"first": first, "second": second, "differences": found})
    elif found:
        show_table(("key", first, second), [(row.key, as_text(row.first), as_text(row.second)) for row in found])
    else:
        say("No differences.")
    if found and exit_code:
        raise click.exceptions.Exit(options.CHANGES_PENDING)
