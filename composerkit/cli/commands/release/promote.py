import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, changes_something


@click.command("promote", epilog=options.example("promote staging prod", "promote staging prod --commit 3f2a9c1 --yes"))
@options.environment_argument("source", metavar="FROM")
@options.environment_argument("env", metavar="TO")
@options.commit_option("Refuse unless FROM's live release was made from this commit.")
@changes_something("owner", "commit", "files", "promotion")
def command(source: str, env: str, commit: str | None, runner: Runner) -> None:
    """Ship the live release of one environment to another, byte for byte.

    This ships only the files. To also apply the settings and wait for Airflow, use `deploy TO --from FROM`.

    TO keeps its own overrides and variables. They come from your checkout, so they should be those of the release's
    commit. A promotion is refused if FROM's bucket differs from its release, or if the two environments have different
    sources or requirements.
    """
    from composerkit.cli.views.releases.release import ReleaseView
    from composerkit.operations.promote import Promote

    tested = options.load_bucket_environment(source)
    runner.run(Promote(runner.context(options.load_environment(env)), tested, commit), ReleaseView())
