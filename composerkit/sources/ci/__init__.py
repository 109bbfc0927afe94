"""What differs between GitLab, GitHub Actions and Cloud Build, as a job's variables tell it."""

import os
from typing import Literal

from msgspec import Struct

from composerkit.core.redacting import without_credentials

System = Literal["gitlab", "github", "cloudbuild"]


class Request(Struct, frozen=True):
    """The merge request or pull request that a job runs for, and the API that has its comments."""

    host: Literal["gitlab", "github"]
    api: str
    repository: str
    number: str


class CiRun(Struct, frozen=True, kw_only=True):
    system: System | None  # None outside a job
    user: str | None
    commit: str | None
    branch: str | None  # a job checks out a commit, so git itself knows no branch there
    url: str | None
    request: Request | None = None
    base: str | None = None  # what the request is to be merged into, as git names it in the job
    annotates: bool = False  # findings are shown beside their lines by printing them, and not from a report
    history_advice: str = "`git fetch --unshallow`"
    submodule_advice: str = "`git submodule update --init --recursive`"


def current() -> CiRun:
    if _first("GITLAB_CI"):
        return _gitlab()
    if _first("GITHUB_ACTIONS", "GITHUB_RUN_ID"):
        return _github()
    # Cloud Build has no variable of its own name, and Jenkins has a BUILD_ID too.
    if _first("BUILD_ID") and _first("PROJECT_ID") and not _first("JENKINS_URL"):
        return _cloud_build()
    like = _gitlab()  # any other system can set these
    return CiRun(system=None, user=like.user or _first("GITHUB_ACTOR"), commit=None, branch=like.branch, url=like.url)


def _gitlab() -> CiRun:
    url = _first("CI_PIPELINE_URL")
    return CiRun(
        system="gitlab",
        user=_first("GITLAB_USER_LOGIN", "GITLAB_USER_EMAIL"),
        commit=_first("CI_COMMIT_SHA"),
        branch=_first("CI_COMMIT_BRANCH", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_REF_NAME"),
        url=url and without_credentials(url),
        request=_request(
            "gitlab", _first("CI_API_V4_URL"), _first("CI_MERGE_REQUEST_PROJECT_ID"), _first("CI_MERGE_REQUEST_IID")
        ),
        base=_first("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", "CI_MERGE_REQUEST_DIFF_BASE_SHA"),
        history_advice="in GitLab, GIT_DEPTH: 0",
        submodule_advice="`git submodule update --init --recursive` (in GitLab, set GIT_SUBMODULE_STRATEGY: recursive)",
    )


def _github() -> CiRun:
    server, repository, run = _first("GITHUB_SERVER_URL"), _first("GITHUB_REPOSITORY"), _first("GITHUB_RUN_ID")
    ref = _first("GITHUB_REF") or ""
    number = ref.split("/")[2] if ref.startswith("refs/pull/") else None
    return CiRun(
        system="github",
        user=_first("GITHUB_TRIGGERING_ACTOR", "GITHUB_ACTOR"),  # they differ when somebody runs a job again
        commit=_first("GITHUB_SHA"),
        branch=_first("GITHUB_HEAD_REF", "GITHUB_REF_NAME"),
        url=without_credentials(f"{server}/{repository}/actions/runs/{run}") if server and repository and run else None,
        request=_request("github", _first("GITHUB_API_URL"), repository, number),
        base=_on_origin(_first("GITHUB_BASE_REF")),
        annotates=True,
        history_advice="give actions/checkout `fetch-depth: 0`",
        submodule_advice="actions/checkout with `submodules: recursive`",
    )


def _cloud_build() -> CiRun:
    """These are substitutions, which a step sees only with the option `automapSubstitutions`."""
    place = f"builds;region={_first('LOCATION') or 'global'}/{_first('BUILD_ID')}?project={_first('PROJECT_ID')}"
    trigger = _first("TRIGGER_NAME")
    return CiRun(
        system="cloudbuild",
        user=f"cloud-build/{trigger}" if trigger else "cloud-build",  # a build is not told who started it
        commit=_first("COMMIT_SHA", "REVISION_ID"),
        branch=_first("_HEAD_BRANCH", "BRANCH_NAME", "REF_NAME"),
        url=f"https://console.cloud.google.com/cloud-build/{place}",
        request=_request("github", _first("GITHUB_API_URL"), _first("REPO_FULL_NAME"), _first("_PR_NUMBER")),
        base=_on_origin(_first("_BASE_BRANCH")),
        history_advice="in Cloud Build, run `composerkit ci fetch` first",
        submodule_advice="`composerkit ci fetch` first",
    )


def _request(
    host: Literal["gitlab", "github"], api: str | None, repository: str | None, number: str | None
) -> Request | None:
    return Request(host, api.rstrip("/"), repository, number) if api and repository and number else None


def _on_origin(branch: str | None) -> str | None:
    return branch and f"refs/remotes/origin/{branch}"


def _first(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)
