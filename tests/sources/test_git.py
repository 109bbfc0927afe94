import pytest

from composerkit.core.errors import Failure
from composerkit.sources.git.checkout import https_remote, is_ancestor, read_checkout, remote_name


def clone(project, folder, *options):
    project.git("clone", "-q", *options, project.root.as_uri(), folder)
    return folder


def test_a_checkout_is_described_whatever_the_user_configured(project):
    first, second = project.commit(), project.commit()
    project.git("checkout", "-q", "-b", "feature/(x)")
    head = project.commit(message=f"Ändere die Zeit\n\nparent {'0' * 40}")
    project.git("branch", "another")
    project.git("remote", "add", "fork", "git@gitlab.example.org:me/dags.git")
    project.git("remote", "add", "origin", "https://gitlab-ci-token:s3cret@gitlab.example.org/team/dags.git")
    settings = {"user.email": "me@example.org", "color.ui": "always", "log.abbrevCommit": "true"}
    for key, value in settings.items():
        project.git("config", key, value)
    checkout = read_checkout(project.root / "environments")
    assert (checkout.commit, checkout.ancestors, checkout.branch) == (head, (second, first), "feature/(x)")
    assert (checkout.subject, checkout.author) == ("Ändere die Zeit", "me@example.org")
    assert checkout.remote == "gitlab.example.org/team/dags"


def test_there_is_no_checkout_outside_git_or_before_a_commit_and_a_missing_program_is_an_error(project, monkeypatch):
    assert read_checkout(project.root) is None
    (project.root / ".git").mkdir()
    assert read_checkout(project.root) is None
    project.git("init", "-q")
    assert read_checkout(project.root) is None
    project.commit()
    monkeypatch.setenv("PATH", "")
    with pytest.raises(Failure, match="need the `git` program"):
        read_checkout(project.root)


def test_a_repository_that_git_distrusts_does_not_pass_for_no_repository(project, monkeypatch):
    project.commit()
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(project.root / "none"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    with pytest.raises(Failure, match=r"safe\.directory"):
        read_checkout(project.root)


def test_a_worktree_that_lost_its_repository_does_not_either(project):
    project.write({".git": "gitdir: /not/mounted/here"})
    with pytest.raises(Failure, match="/not/mounted/here"):
        read_checkout(project.root)


def test_a_detached_shallow_clone_knows_its_branch_and_its_parent(project, tmp_path, monkeypatch):
    parent, head = project.commit(), project.commit()
    folder = clone(project, tmp_path / "job", "--depth=1")
    project.git("-C", folder, "checkout", "-q", "--detach")
    assert read_checkout(folder).branch is None
    monkeypatch.setenv("CI_COMMIT_REF_NAME", "main")
    checkout = read_checkout(folder)
    assert (checkout.commit, checkout.ancestors, checkout.branch, checkout.remote) == (head, (parent,), "main", None)


@pytest.mark.parametrize(
    "url",
    [
        "https://gitlab.com/acme/dags.git",
        "https://gitlab-ci-token:s3cret@gitlab.com/acme/dags.git/",
        "https://me@acme.org:s3c@r#e?t@GitLab.com:443/Acme/dags",
        "https://gitlab.com/acme/dags.git?private_token=s3cret",
        "ssh://git@gitlab.com:2222/acme/dags.git",
        "git@gitlab.com:acme/dags.git",
        "gitlab.com:/acme/dags",
    ],
)
def test_every_spelling_of_a_remote_gives_one_name_with_no_credential(url):
    assert remote_name(url) == "gitlab.com/acme/dags"


@pytest.mark.parametrize("url", ["/srv/dags.git", "../dags", "file:///srv/dags", "C:/dags", "ext::run s3cret", ""])
def test_a_remote_with_no_host_has_no_name(url):
    assert remote_name(url) is None


@pytest.mark.parametrize(
    "url", ["https://me:12/s3cret@gitlab.com/dags", "https://gitlab.com/d?user=me@acme.org/s3cret"]
)
def test_a_remote_whose_credential_cannot_be_told_apart_has_no_name(url):
    assert remote_name(url) is None


def test_ancestry_in_a_complete_clone(project):
    first, second = project.commit(), project.commit()
    project.git("checkout", "-q", "-b", "side", first)
    side = project.commit(message="Side")
    assert is_ancestor(project.root, first, second) is is_ancestor(project.root, first, first) is True
    assert is_ancestor(project.root, second, first) is is_ancestor(project.root, side, second) is False
    assert is_ancestor(project.root, "1" * 40, second) is False
    assert is_ancestor(project.root, first, "1" * 40) is is_ancestor(project.root, "--help", first) is None


def test_there_is_no_ancestry_outside_git(project):
    assert is_ancestor(project.root, "1" * 40, "2" * 40) is None


def test_ancestry_in_a_shallow_clone(project, tmp_path):
    commits = [project.commit() for _ in range(4)]
    folder = clone(project, tmp_path / "job", "--depth=2")
    assert is_ancestor(folder, commits[2], commits[3]) is True
    assert is_ancestor(folder, commits[3], commits[2]) is False
    assert is_ancestor(folder, commits[0], commits[3]) is None


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("https://me:secret@git.example.org:8443/Team/Repo.git?token=x", "https://git.example.org:8443/Team/Repo.git"),
        ("git@git.example.org:team/repo", "https://git.example.org/team/repo.git"),
        ("https://me:s[e#c?ret@git.example.org/t/r.git", "https://git.example.org/t/r.git"),
        ("../elsewhere", None),
    ],
)
def test_a_job_fetches_from_the_remotes_address_without_credentials(project, remote, address):
    project.git("init", "-q")
    project.git("remote", "add", "upstream", remote)
    assert https_remote(project.root) == address
