import click

from composerkit.cli.options import directory_option, example, working_directory
from composerkit.cli.output import say

CHECKS = ("ruff", "check", "check-deep", "unit-tests", "integration-tests")
ON_ONE_ENVIRONMENT = ("deploy", "plan-promotion", "promote", "rollback", "upgrade")
JOBS = (*CHECKS, "diff", "plan", *ON_ONE_ENVIRONMENT, "run", "fetch", "comment")


@click.command(
    "ci",
    epilog=example("ci check", "ci plan dev staging", "ci promote prod --from staging", "ci comment report.md"),
)
@click.argument("job", type=click.Choice(JOBS), metavar="JOB")
@click.argument("words", nargs=-1, metavar="[ARGUMENT]...")
@click.option("--from", "source", metavar="NAME", help="The environment whose release a promotion ships.")
@directory_option
def command(job: str, words: tuple[str, ...], source: str | None) -> None:
    """Run one job of the pipeline that `init` writes. A pipeline of your own can run them too.

    \b
    ruff                     Lint the project.
    check                    Run `check` and `generate --check`.
    check-deep               Run `check --deep`.
    unit-tests               Run every test outside the folder of integration tests.
    integration-tests [ENV]  Run that folder's tests, then sync to a storage emulator.
    diff ENV...              Report what a merge request changes in the first ENV's DAGs.
    plan ENV...              Show what a merge request would change in each ENV.
    deploy ENV               Deploy, without repeating the deep check.
    plan-promotion ENV       Show what `promote` would change.
    promote ENV              Deploy the release of --from, if it is the pipeline's commit.
    rollback ENV             Undo this commit's deploy, or go to the release in ROLLBACK_TO.
    upgrade ENV              Upgrade to the image in UPGRADE_TO, or list the targets.
    run -- COMMAND...        Run any command, logged in as the job's service account.
    fetch                    Get the git history that a Cloud Build checkout lacks.
    comment FILE             Keep this Markdown file as one comment on the merge request.

    Reports go to .composerkit/reports/. The jobs read these environment variables:

    \b
    KIT_PROVIDER, KIT_ACCOUNT   The identity provider and the service account. With both,
                                the jobs from `plan` to `run` log in to Google Cloud.
    KIT_INTEGRATION             The folder of integration tests, if not tests/integration.
    DEPLOY_FLAGS                More flags for `deploy`. PROMOTE_FLAGS, ROLLBACK_FLAGS and
                                UPGRADE_FLAGS do the same for their jobs.
    _REPOSITORY, KIT_GIT_TOKEN  The repository's address and a token, for `fetch`.
    COMPOSERKIT_COMMENT_TOKEN   The token for `comment` and `diff`. Without it, they write no
                                comment. It needs the scope api and the role Reporter on
                                GitLab, and the right to write to pull requests on GitHub.
    GITHUB_API_URL              On Cloud Build, the address of GitHub's API, for comments.
    """
    from composerkit.operations.ci.operation import run_job

    given = [word for word in words if word]  # a pipeline passes an environment that is left out as ""
    if job in (*ON_ONE_ENVIRONMENT, "comment") and len(given) != 1:
        raise click.UsageError(f"`{job}` takes one argument.")
    if job in ("diff", "plan", "run") and not given:
        raise click.UsageError(f"`{job}` takes at least one argument.")
    status = run_job(job, words, source, working_directory(), lambda text: say(text.removesuffix("\n"), wrap=False))
    raise click.exceptions.Exit(status)
