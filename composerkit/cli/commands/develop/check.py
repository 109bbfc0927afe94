from typing import BinaryIO

import click
import msgspec

from composerkit.cli.options import current_project, directory_option, environment_argument, example, json_option
from composerkit.cli.output import show_json
from composerkit.cli.progress import TerminalProgress
from composerkit.core.errors import Refusal


@click.command(
    "check", epilog=example("check", "check prod --deep", "check --strict --code-quality gl-code-quality-report.json")
)
@environment_argument("envs", nargs=-1, metavar="[ENV]...")
@click.option("--deep", is_flag=True, help="Also resolve the packages and import the DAGs under the real Airflow.")
@click.option("--watch", is_flag=True, help="Stay running, and check on every save.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option(
    "--code-quality",
    "report",
    type=click.File("wb", lazy=True),
    metavar="FILE",
    help="Also write the findings as a GitLab Code Quality report. With -, print only that.",
)
@click.option("--verbose", "-v", "verbose", is_flag=True, help="List every warning, not only the first few of a rule.")
@json_option
@directory_option
def command(
    envs: tuple[str, ...], deep: bool, watch: bool, strict: bool, report: BinaryIO | None, verbose: bool, as_json: bool
) -> None:
    """Check definitions, requirements and DAGs, with no credentials.

    Checks every environment unless some are named. Exits with 3 if there is an error.
    """
    from composerkit.cli.views.check import show_check
    from composerkit.cli.views.code_quality import code_quality_report, show_annotations
    from composerkit.operations.check.operation import check

    report_only = report is not None and report.name in ("-", "<stdout>")
    if report_only and as_json:
        raise click.UsageError("--json and --code-quality - would both print. Give --code-quality a file.")
    if watch and report is not None:
        raise click.UsageError("--watch does not go with --code-quality.")
    project = current_project()
    if watch:
        from composerkit.cli.views.check import show_watch

        click.get_current_context().exit(
            show_watch(project.root, envs, deep=deep, strict=strict, verbose=verbose, as_json=as_json)
        )
    with TerminalProgress() as progress:
        result = check(project, envs, deep=deep, progress=progress)
    if report is not None:
        report.write(msgspec.json.encode(code_quality_report(result.findings, project.root)) + b"\n")
    if as_json:
        show_json(result)
    elif not report_only:
        show_check(result, verbose=verbose or strict)
        show_annotations(result.findings, project.root)
    if result.errors or (strict and result.warnings):
        click.get_current_context().exit(Refusal.exit_code)
