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
    """Run one job of the pipeline that `init` writes.

    \b
    ruff, check, check-deep, unit-tests, integration-tests [ENV]
    diff ENV...       What a merge request changes in the first one's DAGs
    plan ENV...       What a merge request would change in each bucket
    deploy, plan-promotion, promote, rollback, upgrade ENV
    run -- COMMAND    Any command, logged in as the job's account
    fetch             Get the history that a Cloud Build checkout lacks
    comment FILE      Keep this Markdown as one comment on the merge request
    """
    from composerkit.operations.ci.operation import run_job

    given = [word for word in words if word]  # a pipeline passes an environment that is left out as ""
    if job in (*ON_ONE_ENVIRONMENT, "comment") and len(given) != 1:
        raise click.UsageError(f"`{job}` takes one argument.")
    if job in ("diff", "plan", "run") and not given:
        raise click.UsageError(f"`{job}` takes at least one argument.")
    status = run_job(job, words, source, working_directory(), lambda text: say(text.removesuffix("\n")))
    click.get_current_context().exit(status)
