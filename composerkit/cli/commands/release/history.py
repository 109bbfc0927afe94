import click

from composerkit.cli import options
from composerkit.cli.output import show_json
from composerkit.cli.runner import open_context


@click.command("history", epilog=options.example("history prod", "history prod 42"))
@options.environment_argument()
@options.release_argument
@click.option(
    "--limit", "-n", type=click.IntRange(min=1), metavar="N", help="Show only this many of the newest entries."
)
@options.json_option
@options.verbose_option
@options.directory_option
def command(env: str, release: int | None, limit: int | None, as_json: bool, verbose: bool) -> None:
    """List who changed an environment and when, or show one release.

    The list has each release with its time, owner, author, commit and pipeline, and also locks and applied settings.
    `*` marks a live release, `+changes` one that differs from its commit, and `(broke)` one that a deploy saw break.

    Give a RELEASE number to see the files and DAGs that it changed.
    """
    from composerkit.cli.views.releases.status import show_events, show_release
    from composerkit.operations.status import events, release_detail

    context = open_context(options.load_bucket_environment(env))
    if release is None and as_json:
        show_json({"environment": env, "events": events(context, limit)})
    elif release is None:
        show_events(events(context, limit))
    elif as_json:
        show_json(release_detail(context, release))
    else:
        show_release(release_detail(context, release), verbose=verbose)
