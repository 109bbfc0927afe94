from collections.abc import Sequence
from typing import BinaryIO

import click
import msgspec

from composerkit.cli.options import current_project, dry_run_option, environment_argument, example, json_option
from composerkit.cli.output import show_json
from composerkit.cli.runner import Runner, with_runner
from composerkit.operations.common.guards import GUARDS


@click.command(
    "check",
    epilog=example(
        "check",
        "check prod --deep",
        "check --fix",
        "check --explain parse-time-variable",
        "check --strict --code-quality gl-code-quality-report.json",
    ),
)
@environment_argument("envs", nargs=-1, metavar="[ENV]...")
@click.option(
    "--deep",
    is_flag=True,
    help="Also resolve the requirements, load the DAGs under the environment's Airflow, and rehearse the start "
    "of every task.",
)
@click.option(
    "--watch",
    is_flag=True,
    help="Keep running, and check again on every save. Ctrl-C exits with the code of the last check.",
)
@click.option(
    "--fix",
    is_flag=True,
    help="First make the edits that are certain for the environments' present Airflow. With --dry-run, only show them.",
)
@click.option("--strict", is_flag=True, help="Exit with 3 on warnings too, and list them all.")
@click.option(
    "--code-quality",
    "report",
    type=click.File("wb", lazy=True),
    metavar="FILE",
    help="Also write the findings to this file as a GitLab Code Quality report. If FILE is `-`, print only the report.",
)
@click.option(
    "--verbose", "-v", "verbose", is_flag=True, help="List every warning, not only the first five of each rule."
)
@click.option("--explain", metavar="RULE", help="Check nothing. Print what this rule finds, and what to do about it.")
@with_runner(dry_run_option, json_option, guards=[guard for guard in GUARDS if guard.scope == "fix"])
def command(
    envs: tuple[str, ...],
    deep: bool,
    watch: bool,
    fix: bool,
    strict: bool,
    report: BinaryIO | None,
    explain: str | None,
    runner: Runner,
) -> None:
    """Check the definitions, the requirements and the DAG files for mistakes.

    Every environment is checked, unless you name some. The plain check only reads the files, so it needs no Airflow,
    login or network. The exit code is 3 if there is an error.

    The deep check needs a package index, and Linux, macOS or WSL. It skips an environment whose definition has an
    error. If the bucket answers, it also takes the other owners' files into account.
    """
    if explain is not None:
        from composerkit.cli.views.rules import show_rule

        if envs or deep or watch or fix or report:
            raise click.UsageError("--explain checks nothing, so give it without an environment or another mode.")
        show_rule(explain, as_json=runner.as_json)
        return

    from composerkit.cli.views.check import show_check
    from composerkit.cli.views.code_quality import code_quality_report, show_annotations
    from composerkit.operations.check.operation import check
    from composerkit.operations.fix.hints import with_hints

    as_json, verbose = runner.as_json, runner.verbose
    report_only = report is not None and report.name in ("-", "<stdout>")
    if report_only and as_json:
        raise click.UsageError("--json and --code-quality - would both print. Give --code-quality a file.")
    if watch and report is not None:
        raise click.UsageError("--watch does not go with --code-quality.")
    if fix and (watch or report_only):
        raise click.UsageError("--fix does not go with --watch, or with --code-quality -.")
    if not fix and (runner.dry_run or runner.waivers.flags):
        raise click.UsageError("--dry-run and --edit-uncommitted go with --fix. Without that, check changes nothing.")
    project = current_project()
    if watch:
        from composerkit.cli.views.check import show_watch

        raise click.exceptions.Exit(
            show_watch(project.root, envs, deep=deep, strict=strict, verbose=verbose, as_json=as_json)
        )
    edited = _fix(envs or project.names, runner) if fix and project.names else {}
    if runner.dry_run and project.names:
        return
    result = check(project, envs, deep=deep, progress=runner.progress)
    result = result if fix else with_hints(project, result)
    runner.progress.clear()
    if report is not None:
        report.write(msgspec.json.encode(code_quality_report(result.findings, project.root)) + b"\n")
    if as_json:
        show_json(msgspec.structs.asdict(result) | edited)
    elif not report_only:
        show_check(result, verbose=verbose or strict)
        show_annotations(result.findings, project.root)
    raise click.exceptions.Exit(result.exit_code(strict=strict))


def _fix(names: Sequence[str], runner: Runner) -> dict[str, object]:
    """Gives the keys that --json has beside those of the check."""
    from composerkit.cli.views.fix import FixView
    from composerkit.operations.fix.operation import Fixed, FixForNow

    operation, view = FixForNow(runner.context(current_project().load(names[0])), names), FixView[Fixed]()
    plan, result = runner.perform(operation, view)
    if result is None:
        runner.finish(view, plan, result)
    elif not runner.as_json:
        view.show_edited(plan, result.originals)
    return {"changed": plan.pending, **view.document(plan, result)}
