import click

from composerkit.cli import options
from composerkit.cli.output import say, show_json
from composerkit.cli.runner import open_context
from composerkit.core.errors import Failure


@click.command(
    "diff", epilog=options.example("diff prod", "diff prod --base origin/main --markdown", "diff dev --files")
)
@options.environment_argument()
@click.option(
    "--base",
    metavar="REF",
    help="Compare with the commit where your branch left this git branch or commit. This needs no bucket and no login.",
)
@click.option("--release", type=click.IntRange(min=1), metavar="N", help="Compare with this earlier release.")
@click.option(
    "--files",
    "files_only",
    is_flag=True,
    help="Compare only the files' contents, without Airflow. Against the live release, this also shows hand "
    "edits in the bucket.",
)
@click.option(
    "--markdown", is_flag=True, help="Print a report for a merge request's comment, with a graph of each changed DAG."
)
@options.json_option
@click.option(
    "--exit-code",
    is_flag=True,
    help="Exit with 4 if a DAG or a setting differs, or if files differ and not everything could be compared.",
)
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
    """Show how your working tree changes the DAGs, their tasks and their rendered templates.

    Both versions are loaded under real Airflow, and nothing is changed. The old version is the live release, unless you
    pass --base or --release.

    The exit code is 1 if a version cannot be loaded, if a file newly fails to load, or if no DAG could be compared.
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
        say(as_markdown(found), wrap=False)
    else:
        show_diff(found, verbose=verbose)
    if found.failed:
        raise click.exceptions.Exit(Failure.exit_code)
    if exit_code and found.changed:
        raise click.exceptions.Exit(options.CHANGES_PENDING)
