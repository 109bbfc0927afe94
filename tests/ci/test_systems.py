"""What the toolkit makes of each system's variables."""

import json
import shutil
from types import SimpleNamespace
from urllib.parse import parse_qsl

import pytest
from google.auth import identity_pool

from composerkit.core.http.credentials import SCOPE
from composerkit.sources.ci.login import log_in
from tests.ci.gitlab.runner import PROVIDER
from tests.support.project import ProjectFolder

GITLAB = {
    "GITLAB_CI": "true",
    "GITLAB_USER_LOGIN": "ada",
    "CI_COMMIT_BRANCH": "trunk",
    "CI_PIPELINE_URL": "https://git.example/acme/dags/-/pipelines/9",
}
GITHUB = {
    "GITHUB_ACTIONS": "true",
    "GITHUB_ACTOR": "first",
    "GITHUB_TRIGGERING_ACTOR": "ada",
    "GITHUB_REF_NAME": "7/merge",
    "GITHUB_HEAD_REF": "trunk",
    "GITHUB_SERVER_URL": "https://git.example",
    "GITHUB_REPOSITORY": "acme/dags",
    "GITHUB_RUN_ID": "9",
}
BUILD = {"BUILD_ID": "9", "PROJECT_ID": "acme", "LOCATION": "us-east1", "TRIGGER_NAME": "main", "BRANCH_NAME": "trunk"}
BUILD_URL = "https://console.cloud.google.com/cloud-build/builds;region=us-east1/9?project=acme"


def commits(project, count):
    project.write({"environments/prod.yaml": f"bucket: {project.bucket}-prod\nprotected: true"})
    return [project.commit({"dags/a.sql": f"select {number}"}) for number in range(count)]


def checkout(project, commit, *, git):
    """One commit, or only its files."""
    copy = ProjectFolder(project.root.parent / f"build-{commit}", bucket=project.bucket)
    copy.git("init", "-q")
    copy.git("remote", "add", "origin", project.root.as_uri())
    copy.git("fetch", "-q", "--depth", "1", "origin", commit)
    copy.git("checkout", "-qf", "FETCH_HEAD")
    if not git:
        shutil.rmtree(copy.root / ".git")
    return copy


@pytest.mark.parametrize(
    ("variables", "user", "url", "advice"),
    [
        (GITLAB, "ada", GITLAB["CI_PIPELINE_URL"], "GIT_DEPTH: 0"),
        (GITHUB, "ada", "https://git.example/acme/dags/actions/runs/9", "fetch-depth: 0"),
        (BUILD, "cloud-build/main", BUILD_URL, "composerkit ci fetch"),
    ],
)
def test_history_and_advice_fit_the_system(project, variables, user, url, advice):
    first, *_, last = commits(project, 4)
    checkout(project, first, git=True).run("sync", "prod", "--yes", env=variables)
    history = json.dumps(project.json("history", "prod"))
    assert [text for text in (user, url, "trunk", first) if f'"{text}"' not in history] == []
    assert advice in checkout(project, last, git=True).run("sync", "prod", "--yes", env=variables, exit_code=3).stderr


def test_jenkins_is_not_taken_for_cloud_build(project):
    project.write({"dags/a.sql": ""}).run("sync", "local", env=BUILD | {"JENKINS_URL": "http://ci.example"})
    assert "cloud-build" not in json.dumps(project.json("history", "local"))


def test_findings_become_annotations_on_github_only(project):
    project.write({"environments/a,b.yaml": "bucket: s3://acme"})
    lines = project.run("check", env=GITHUB, exit_code=3).stdout.splitlines()
    assert [line for line in lines if line.startswith("::error file=environments/a%2Cb.yaml,line=1,title=")]
    assert "::error" not in project.run("check", env=GITLAB, exit_code=3).stdout


@pytest.mark.parametrize("git", [True, False], ids=["shallow", "files only"])
def test_a_build_with_no_history_keeps_the_commit_guards(project, git):
    old, _, live, _, new = commits(project, 5)
    project.git("checkout", "-q", live)
    for name in ("local", "prod"):
        project.run("sync", name, "--yes")
    project.git("checkout", "-q", "main")

    variables = BUILD | {"COMMIT_SHA": old, "_REPOSITORY": project.root.as_uri()}
    assert "is older than" in checkout(project, old, git=git).run("sync", "local", env=variables, exit_code=3).stderr

    variables["COMMIT_SHA"], build = new, checkout(project, new, git=git)
    refusal = build.run("sync", "prod", "--yes", env=variables, exit_code=3).stderr
    assert ("ci fetch" in refusal, "with no .git here" in refusal) == (True, not git)
    build.write({"dags/a.sql": "edited by an earlier step"}).run("ci", "fetch", env=variables)
    assert "uncommitted changes in dags/a.sql" in build.run("sync", "prod", "--yes", env=variables, exit_code=3).stderr
    build.write({"dags/a.sql": "select 4"}).run("sync", "prod", "--yes", env=variables)
    assert new[:8] in project.run("history", "prod").stdout


def test_files_that_cannot_be_compared_are_never_recorded_as_the_clean_commit(project):
    [commit] = commits(project, 1)
    build, variables = checkout(project, commit, git=False), BUILD | {"COMMIT_SHA": commit}
    failed = build.run("ci", "fetch", env=variables | {"_REPOSITORY": f"{project.root}-gone"}, exit_code=1)
    assert ("KIT_GIT_TOKEN" in failed.stderr, (build.root / ".git").exists()) == (True, False)
    build.run("sync", "local", env=variables)
    assert f"{commit[:8]}+changes" in project.run("history", "local").stdout


def test_a_build_of_a_pull_request_fetches_the_branch_that_its_diff_needs(project):
    base, commit = commits(project, 2)
    project.git("branch", "target", base)
    build = checkout(project, commit, git=True)
    build.run("ci", "fetch", env=BUILD | {"COMMIT_SHA": commit, "_BASE_BRANCH": "target"})
    assert build.json("diff", "local", "--files", "--base", "origin/target")["old"] == f"commit {base[:8]}"


def test_a_plan_needs_only_the_bucket_where_the_definition_names_it(repository, cloud):
    definition = (repository.root / "environments/dev.yaml").read_text()
    repository.commit({"environments/dev.yaml": f"{definition}bucket: gs://{cloud.bucket_of('dev')}\n"})
    summary = repository.root.parent / "summary.md"
    shown = repository.run("ci", "plan", "dev", "", env={"GITHUB_STEP_SUMMARY": str(summary)}).stdout
    assert ("+ dags/sales.py" in shown, "settings were not compared" in shown, cloud.requests) == (True, True, [])
    assert all(line.startswith("    ") for line in summary.read_text().splitlines()[2:])


def test_on_github_googles_library_asks_for_a_new_id_token_each_time(tmp_path, monkeypatch):
    monkeypatch.setenv("KIT_PROVIDER", PROVIDER)
    monkeypatch.setenv("KIT_ACCOUNT", "deploy@acme.iam.gserviceaccount.com")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", "http://127.0.0.1/token?api-version=2.0")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "key")
    exchanged = []

    def services(url, body=None, headers=None, **_):
        reply = {"access_token": "a", "expires_in": 1, "accessToken": "b", "expireTime": "2999-01-01T00:00:00Z"}
        if url.startswith("http://127.0.0.1/token?"):
            assert dict(parse_qsl(url))["audience"] == f"https://iam.googleapis.com/{PROVIDER}"
            assert headers["Authorization"] == "Bearer key"
            reply = {"value": f"id-{len(exchanged)}"}
        elif "sts." in url:
            exchanged.append(dict(parse_qsl(body.decode()))["subject_token"])
        return SimpleNamespace(status=200, data=json.dumps(reply).encode())

    path = log_in(tmp_path)["GOOGLE_APPLICATION_CREDENTIALS"]
    credentials = identity_pool.Credentials.from_file(path, scopes=[SCOPE])
    credentials.refresh(services)
    credentials.refresh(services)
    assert (exchanged, credentials.token) == (["id-0", "id-1"], "b")


@pytest.mark.parametrize(
    ("args", "variables", "said"),
    [
        (["deploy"], {}, "takes one argument"),
        (["plan", ""], {}, "at least one"),
        (["rollback", "local"], {}, "Run it in a pipeline"),
        (["deploy", "local"], {"KIT_PROVIDER": "gitlab"}, "projects/NUMBER"),
        (["deploy", "local"], {"KIT_PROVIDER": PROVIDER, "KIT_ACCOUNT": "a@b"}, "id-token: write"),
    ],
)
def test_a_job_that_lacks_something_says_what(project, args, variables, said):
    assert said in project.run("ci", *args, env=variables, exit_code=2).stderr


def test_a_cancelled_job_lets_its_command_clean_up(project):
    script = "trap 'echo cleaned; exit' TERM; echo started; while sleep 0.05; do :; done"
    with project.spawn("ci", "run", "--", "sh", "-c", script) as job:
        assert job.stdout.readline() == "started\n"
        job.terminate()
        assert ("cleaned" in job.communicate()[0], job.returncode) == (True, 143)


@pytest.mark.parametrize(
    ("files", "exit_code", "says"),
    [
        ({"tests/helpers.py": "VALUE = 1"}, 0, "has no unit tests"),
        ({"tests/test_a.py": "def test_a(): pass"}, 0, ""),
        ({"tests/test_a.py": "def test_a(): assert False"}, 1, "pytest ended with code 1"),
        ({"tests/test_a.py": "import pytest\ndef test_a(): pytest.skip()"}, 1, "No test ran"),
        ({"tests/check_a.py": "def test_a(): assert False"}, 1, "No test ran"),
        ({"tests/test_a.py": "def test_a(): raise KeyboardInterrupt"}, 130, "Interrupted"),
    ],
)
def test_the_unit_tests_job_passes_only_if_a_test_ran_or_there_is_none(project, files, exit_code, says):
    assert says in project.write(files).run("ci", "unit-tests", exit_code=exit_code).output
