import click

from composerkit.cli.options import directory_option, example


@click.command("schema", epilog=example("env schema > environments/schema.json"))
@directory_option
def command() -> None:
    """Print the JSON Schema of a definition, for completion in editors.

    `init` saves it as environments/schema.json. Write that file again after you upgrade composerkit.
    """
    from composerkit.definitions.schema import schema_text

    click.echo(schema_text(), nl=False)
