import click

from composerkit.cli import options
from composerkit.cli.output import say, show_json
from composerkit.cli.runner import open_context
from composerkit.core.errors import Failure


@click.command(
    "diff", epilog=options.example("diff prod", "diff prod --base origin/main --markdown", "diff dev --files")
)
@options.environment_argument()
@click.option("--base", metavar="REF", help="Compare with the merge base of this commit. Needs no bucket or login.")
@click.option("--release", type=click.IntRange(min=1), metavar="N", help="Compare with this kept release.")
@click.option("--files", "files_only", is_flag=True, help="Compare contents only, with no Airflow.")
@click.option("--markdown", is_flag=True, help="Print Markdown that fits a merge request's comment.")
@options.json_option
@options.exit_code_option
@options.verbose_option
@options.directory_option
def command(
    env: str,
    base: str | None,
    release: int | None,
    files_only: bool,
    markdown: bool,
    as_json: bool,
    exit_code: bool,
    verbose: bool,
) -> None:
    """Show what the working tree changes in DAGs, tasks and templates.

    It is compared with the live release, unless you name another side.
    """
    from composerkit.cli.views.diff.markdown import as_markdown
    from composerkit.cli.views.diff.text import show_diff
    from composerkit.operations.diff.operation import diff

    if base is not None and release:
        raise click.UsageError("Give --base or --release, not both.")
    if markdown and as_json:
        raise click.UsageError("Give --markdown or --json, not both.")
    context = open_context(options.load_environment(env))
    found = diff(context, base=base, release=release, files_only=files_only)
    if as_json:
        show_json(found)
    elif markdown:
        say(as_markdown(found))
    else:
        show_diff(found, verbose=verbose)
    if found.failed:
        raise click.exceptions.Exit(Failure.exit_code)
    if exit_code and found.changed:
        raise click.exceptions.Exit(options.CHANGES_PENDING)
