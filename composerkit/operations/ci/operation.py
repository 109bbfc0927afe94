"""Where `ci` starts: which job a name stands for, and whether it logs in."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from composerkit.definitions import Project
from composerkit.operations.ci.jobs import Jobs
from composerkit.sources import ci
from composerkit.sources.ci.comments import keep_comment
from composerkit.sources.ci.fetch import TOKEN_VARIABLE, fetch_history


def run_job(job: str, words: Sequence[str], source: str | None, folder: Path, show: Callable[[str], None]) -> int:
    """Gives the exit code. A pipeline passes an environment that is left out as an empty word."""
    given, run = [word for word in words if word], ci.current()
    if job == "fetch":
        has_token = bool(os.environ.get(TOKEN_VARIABLE))
        fetch_history(folder, os.environ.get("_REPOSITORY"), run.commit, has_token=has_token, base=run.base)
        show("The checkout has its history and its submodules.")
        return 0
    project = Project.find(folder)
    if job == "comment":
        show(_comment(project, folder / given[0]))
        return 0
    jobs = Jobs(project, show)
    if job == "diff":  # it runs a branch's DAG files, so it does not log in
        status = jobs.diff(given[0])
        show(_comment(project, jobs.diff_report))
        return status
    checks: dict[str, Callable[[], int]] = {
        "ruff": jobs.ruff,
        "check": lambda: jobs.check(deep=False),
        "check-deep": lambda: jobs.check(deep=True),
        "unit-tests": jobs.unit_tests,
        "integration-tests": lambda: jobs.integration_tests(given),
    }
    if job in checks:
        return checks[job]()
    with_login: dict[str, Callable[[], int]] = {
        "plan": lambda: jobs.plan(given),
        "deploy": lambda: jobs.deploy(given[0]),
        "plan-promotion": lambda: jobs.promote(given[0], source, dry_run=True),
        "promote": lambda: jobs.promote(given[0], source, dry_run=False),
        "rollback": lambda: jobs.rollback(given[0]),
        "upgrade": lambda: jobs.upgrade(given[0]),
        "run": lambda: jobs.call(*words),
    }
    with jobs.logged_in():
        return with_login[job]()


def _comment(project: Project, file: Path) -> str:
    markdown, shared = file.read_text("utf-8-sig", "replace"), project.shared()
    request, token = ci.current().request, os.environ.get("COMPOSERKIT_COMMENT_TOKEN", "").strip()
    if not request:
        return "No comment was written: this job belongs to no merge request or pull request."
    if not token:
        return "No comment was written: COMPOSERKIT_COMMENT_TOKEN is not set."
    keep_comment(request, token, f"{shared.owner if shared else ''} {file.name}", markdown)
    return f"The comment on request {request.number} is up to date."
