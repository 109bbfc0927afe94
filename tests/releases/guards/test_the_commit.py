"""What ships is compared with the commit's own tree."""

import shutil

import pytest

from tests.releases.support import everything, live
from tests.support.project import ProjectFolder

FILES = {f"dags/{team}/{name}.sql": "select 1\n" for team in ("sales", "finance") for name in "ab"}
LOCAL_SUBMODULES = ("-c", "protocol.file.allow=always")


def clone_of(project, *options):
    folder = project.root.parent / "clone"
    project.git(*LOCAL_SUBMODULES, "clone", "-q", *options, project.root.as_uri(), folder)
    clone = ProjectFolder(project.root.parent / "unused")
    clone.root = folder
    return clone


def refusal(project, *command):
    before = everything(project.bucket)
    said = project.run(*(command or ("sync", "local")), "--yes", exit_code=3).stderr
    assert everything(project.bucket) == before
    return said


def origin(project):
    return project.json("status", "local")["owners"][0]["origin"]


@pytest.fixture(params=["project", "protected"])
def anywhere(request):
    return request.getfixturevalue(request.param)


def test_deleting_a_file_that_never_ships_leaves_the_commit_as_it_is(project):
    project.commit(FILES | {"dags/.env.example": "A=1"})
    project.write({"dags/.env.example": None}).run("sync", "local")
    assert not origin(project).get("dirty")


def add_submodule(project):
    library = ProjectFolder(project.root.parent / "library")
    first = library.commit({"util.sql": "1"})
    library.commit({"more.sql": "2"})
    project.commit(FILES)
    project.git(*LOCAL_SUBMODULES, "submodule", "-q", "add", library.root, "dags/common")
    project.commit()
    project.run("sync", "local", "--yes")
    return first


def test_a_submodule_that_is_missing_or_behind_deletes_nothing(anywhere):
    first = add_submodule(anywhere)
    assert not origin(anywhere)["dirty"]
    assert "lacks dags/common," in refusal(clone_of(anywhere))
    anywhere.git("-C", "dags/common", "checkout", "-q", first)
    assert "lacks dags/common/more.sql," in refusal(anywhere)
    anywhere.run("sync", "local", "--yes", "--allow-incomplete")
    assert origin(anywhere)["dirty"]


def test_an_edit_in_a_submodule_counts_and_an_excluded_one_is_not_needed(protected):
    add_submodule(protected)
    protected.git("config", "submodule.dags/common.ignore", "all")
    assert "in dags/common/util.sql." in refusal(protected.write({"dags/common/util.sql": "edited"}))
    protected.commit(
        {"environments/base.yaml": "owner: analytics\nsources: [{from: dags, to: dags, exclude: common/}]"}
    )
    clone_of(protected).run("sync", "local", "--yes")


@pytest.mark.parametrize("kept", [("dags/sales", "plugins"), ("dags",)])
def test_a_sparse_checkout_deletes_nothing(anywhere, kept):
    anywhere.commit(FILES | {"plugins/p.txt": "", "docs/a.md": ""})
    anywhere.git("sparse-checkout", "set", "environments", "dags", "plugins")
    anywhere.run("sync", "local", "--yes")
    assert not origin(anywhere)["dirty"]
    anywhere.git("sparse-checkout", "set", "environments", *kept)
    assert "--allow-incomplete" in refusal(anywhere)


def test_a_sparse_checkout_that_removes_nothing_is_not_recorded_as_the_commit(project):
    project.commit(FILES)
    project.git("sparse-checkout", "set", "environments", "dags/sales")
    assert "lacks dags/finance/a.sql" in project.run("sync", "local").stderr
    assert origin(project)["dirty"]


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
@pytest.mark.parametrize("name", ["dags/sales/a.sql", "environments/base.yaml", "a.env", "v.json", "pins.txt"])
def test_an_edit_that_git_status_hides_counts(protected, flag, name):
    base = "owner: analytics\nenv_file: a.env\nvariables_file: v.json\nrequirements: r.txt\n"
    settings = {"a.env": "A=1", "v.json": '{"v": 1}', "r.txt": "-c pins.txt\nhumanize", "pins.txt": "humanize==4.0"}
    protected.commit(FILES | settings | {"environments/base.yaml": base})
    protected.git("update-index", flag, name)
    protected.write({name: {"environments/base.yaml": "owner: analytics", "v.json": "{}"}.get(name, "")})
    assert protected.git("status", "--porcelain") == ""
    assert f"uncommitted changes in {name}." in refusal(protected)


def test_links_and_modes_are_the_commits(protected):
    protected.write(FILES | {"shared/a.sql": "a", "shared/b.sql": "b"})
    (link := protected.root / "dags/linked.sql").symlink_to("../shared/a.sql")
    protected.commit()
    protected.run("sync", "local", "--yes")
    (protected.root / "dags/sales/a.sql").chmod(0o755)
    assert "in dags/sales/a.sql." in refusal(protected)
    protected.git("config", "core.fileMode", "false")
    protected.run("sync", "local", "--yes")
    link.unlink()
    link.symlink_to("../shared/b.sql")
    assert "dags/linked.sql" in refusal(protected)
    assert "lacks dags/linked.sql" in refusal(clone_of(protected, "-c", "core.symlinks=false"))


def test_a_file_in_lfs_ships_and_its_pointer_does_not(anywhere):
    anywhere.commit(FILES)
    anywhere.git("lfs", "install", "--local")
    anywhere.git("lfs", "track", "*.pkl")
    anywhere.commit({"dags/model.pkl": bytes(2_000_000)})
    anywhere.run("sync", "local", "--yes")
    assert not origin(anywhere)["dirty"]
    pointer = anywhere.git("cat-file", "blob", "HEAD:dags/model.pkl") + "\n"
    assert "LFS pointers in place of dags/model.pkl" in refusal(anywhere.write({"dags/model.pkl": pointer}))


def test_a_shallow_crlf_clone_of_a_project_in_a_subfolder_is_the_commit(project):
    definition = f"owner: analytics\nbucket: {project.bucket}\nprotected: true\nrequirements: ../r.txt\n"
    project.commit({"r.txt": "humanize\n"})
    project.commit({f"team/{name}": text for name, text in (FILES | {"environments/local.yaml": definition}).items()})
    clone = clone_of(project, "--depth=1", "-c", "core.autocrlf=true")
    clone.root /= "team"
    clone.run("sync", "local", "--yes")
    assert live(project.bucket)["dags/sales/a.sql"] == b"select 1\r\n"
    clone.write({"dags/sales/a.sql": b"select 2\r\n", "../r.txt": "arrow\n"})
    assert "in ../r.txt, dags/sales/a.sql." in refusal(clone)


def test_a_project_that_the_repository_around_it_ignores_is_not_in_git(project):
    project.commit({".gitignore": "inner/"})
    inner = ProjectFolder(project.root / "inner")
    inner.write(FILES | {"environments/base.yaml": "owner: analytics\nprotected: true"}).run("sync", "local", "--yes")
    assert origin(inner) is None


def test_a_copy_without_git_neither_passes_protection_nor_erases_the_live_commit(protected):
    old, new = protected.commit(FILES), protected.commit({"dags/new.sql": ""})
    protected.run("sync", "local", "--yes")
    copy = clone_of(protected).write({"dags/new.sql": "edited"})
    shutil.rmtree(copy.root / ".git")
    assert "have no commit" in refusal(copy)
    copy.run("sync", "local", "--yes", "--allow-dirty")
    assert (origin(copy)["commit"], origin(copy)["dirty"]) == (new, True)
    assert "--allow-incomplete" in refusal(copy.write({"dags/new.sql": None}), "sync", "local", "--allow-dirty")
    protected.git("checkout", "-q", old)
    assert "is older than the live" in refusal(protected)


@pytest.mark.parametrize(
    "command", [("promote", "staging", "local"), ("deploy", "local", "--from", "staging", "--skip-deep-check")]
)
def test_a_promotion_takes_the_settings_of_the_releases_commit(protected, command):
    def settings(host):
        return {"environments/base.yaml": f"owner: analytics\nenv: {{DB_HOST: {host}}}"}

    old = protected.commit(FILES | settings("old") | {"environments/staging.yaml": f"bucket: {protected.bucket}-s"})
    protected.commit(settings("new"))
    protected.run("sync", "staging")
    assert "environments/base.yaml" in refusal(protected.write(settings("laptop")), *command)
    protected.git("checkout", "-q", "-f", old)
    assert "environments/base.yaml" in refusal(protected, *command)
    protected.git("checkout", "-q", "main")
    protected.commit({"README.md": "A later commit with the same settings."})
    protected.run(*command, "--yes")
    assert not origin(protected)["dirty"]
    shutil.rmtree(protected.write(settings("copy")).root / ".git")
    refusal(protected, *command)
    protected.run(*command, "--yes", "--allow-dirty")
    assert origin(protected)["dirty"]


def test_an_untracked_file_of_values_in_a_submodule_is_uncommitted(protected):
    add_submodule(protected)
    protected.commit({"environments/base.yaml": "owner: analytics\nenv_file: dags/common/values.env"})
    assert "values.env" in refusal(protected.write({"dags/common/values.env": "MODE=uncommitted"}))
