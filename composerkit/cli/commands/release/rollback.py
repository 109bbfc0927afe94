import click

from composerkit.cli import options
from composerkit.cli.runner import Runner, changes_something


@click.command("rollback", epilog=options.example("rollback prod", "rollback prod 41", "rollback prod 42 --before"))
@options.environment_argument()
@options.release_argument
@click.option(
    "--before", is_flag=True, help="Bring back the files as they were just before RELEASE, including hand edits."
)
@options.commit_option(
    "Refuse unless this commit made the last deploy. A retried job then cannot undo a second deploy."
)
@click.option("--packages", is_flag=True, help="On Composer, also restore the release's packages, after the files.")
@changes_something("owner", "tasks")
def command(env: str, release: int | None, before: bool, commit: str | None, packages: bool, runner: Runner) -> None:
    """Undo this owner's last deploy, or go back to an earlier release.

    Without RELEASE, the files return to how they were before your last deploy, including hand edits. Each further
    rollback undoes one more deploy. With a RELEASE number from `history`, you get that release's files, so you can also
    go forward again.

    A rollback needs only the bucket, and works even if the definition has errors. It leaves other owners' files alone.
    A commit that was rolled back is refused from then on, unless you pass --redeploy.
    """
    context = runner.context(options.load_bucket_environment(env), warm=not packages)
    if packages and not context.platform.installs_packages:
        raise click.UsageError("--packages needs a Composer environment that composerkit manages.")
    from composerkit.cli.views.releases.release import ReleaseView
    from composerkit.operations.rollback.operation import Destination, Rollback

    rollback = Rollback(context, Destination(release=release, before=before, packages=packages, only_commit=commit))
    if not packages:
        runner.run(rollback, ReleaseView())
        return

    from composerkit.cli.views.env.settings import SettingsView

    # The files go back first, since that takes seconds and the packages do not.
    plan, result = runner.perform(rollback, ReleaseView())
    differed = False
    if restore := rollback.packages_after(plan, result):
        made = result and result.release
        done = f"The files are back as release {made.number}, but the packages are not." if made else None
        second = runner.perform(restore, SettingsView(), done_before=done)[0]
        plan, differed = plan.followed_by(second), second.pending
        if not differed:
            runner.progress.note("The installed packages are already those of that release.")
    runner.finish(ReleaseView(packages=differed), plan, result)
