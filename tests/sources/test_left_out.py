"""What git ignores, and what else is left out, through the command line."""

import random
import subprocess

import pytest

from composerkit.releases.view import Bucket
from composerkit.sources.model import Source
from composerkit.sources.scan import scan
from composerkit.storage import open_store
from tests.support.project import ProjectFolder


def define(project, *sources, more=""):
    listed = "".join(f"\n  - {source}" for source in sources or ["{from: dags, to: dags}"])
    return project.write({"environments/base.yaml": f"owner: analytics\n{more}\nsources:{listed}\n"})


def touch(project, *names):
    return project.write({name: f"# {name}" for name in names})


def live(project):
    files = (path for path in (project.bucket / "dags").rglob("*") if path.is_file())
    return sorted(path.relative_to(project.bucket / "dags").as_posix() for path in files)


def synced(project):
    return {each["path"]: each["reason"] for each in project.json("sync", "local")["left_out"]}


@pytest.fixture
def repo(project):
    project.commit({"dags/a.py": "", ".gitignore": "local_*\nout/\n*.tfstate\n.env\n"})
    return project


def test_every_ignore_file_counts_and_a_tracked_file_still_ships(repo, tmp_path):
    touch(repo, "dags/local_tracked.py").git("add", "-f", "dags")
    repo.write({"dags/sql/.gitignore": "*.tmp\n!keep.tmp", ".git/info/exclude": "mine.py", "../global": "*.notes"})
    repo.git("config", "core.excludesFile", tmp_path / "global")
    home = ["dags/:x [1].notes", "dags/local_try.py", "dags/mine.py", "dags/out/deep/x.json", "dags/sql/q.tmp"]
    assert synced(touch(repo, *home, "dags/sql/keep.tmp", "dags/new.py")) == dict.fromkeys(home, "ignored")
    assert live(repo) == ["a.py", "local_tracked.py", "new.py", "sql/.gitignore", "sql/keep.tmp"]


def test_a_project_below_the_top_of_its_repository_and_before_the_first_commit(tmp_path):
    project = ProjectFolder(tmp_path / "repo/team", bucket=tmp_path / "bucket")
    project.write({"../.gitignore": "/team/dags/b.py"}).git("init", "-q", "..")
    assert synced(touch(project, "dags/a.py", "dags/b.py")) == {"dags/b.py": "ignored"}


def test_a_submodule_goes_by_its_own_rules_and_an_ignored_clone_stays_home(repo, tmp_path, monkeypatch):
    library = ProjectFolder(tmp_path / "library")
    library.commit({".gitignore": "*.key", "local_util.py": ""})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.root, "dags/lib")
    repo.git("clone", "-q", library.root, "dags/out")
    touch(repo, "dags/lib/x.key")
    monkeypatch.setenv("GIT_INDEX_FILE", ".git/index")  # as in a pre-commit hook
    names = set(scan(repo.root, [Source(path="dags", to="dags", exclude=("*.yaml", ".gitignore"))]).files)
    assert names == {"dags/a.py", "dags/lib/local_util.py"}


def test_built_files_ship_and_are_marked(repo):
    touch(repo, "dags/out/x.json", "dags/out/x.log", "dags/out/.netrc", "dags/local_try.py")
    define(repo, '{from: dags, to: dags, built: ["out/", "!*.log"]}')
    assert synced(repo) == {
        "dags/local_try.py": "ignored",
        "dags/out/.netrc": "credentials",
        "dags/out/x.log": "ignored",
    }
    files = scan(repo.root, [Source(path="dags", to="dags", built=("*.json",))]).files
    assert {name: file.built for name, file in files.items()} == {"dags/a.py": False, "dags/out/x.json": True}


def test_a_source_that_is_itself_ignored_ships(repo):
    touch(repo, "out/.gitkeep", "out/b.py", "dags/local_conf.yaml", "local_secret").git("add", "-f", "out/.gitkeep")
    (repo.root / "out/leak").symlink_to("../local_secret")
    define(repo, "{from: dags, to: dags}", "{from: out, to: dags/x}", "{from: dags/local_conf.yaml, to: dags/c.yaml}")
    assert list(synced(repo)) == ["out/leak"]
    assert live(repo) == ["a.py", "c.yaml", "x/.gitkeep", "x/b.py"]


def test_a_source_that_only_holds_ignored_files_names_built(repo):
    define(touch(repo, "state/prod.tfstate"), "{from: state, to: data}")
    assert "`built`" in repo.run("sync", "local", exit_code=3).stderr


def test_what_generate_wrote_ships_but_not_a_copy_of_it(repo):
    repo.write({"t.py.j2": "NAME = 1\n", "p.yaml": "name: one"})
    define(repo, more='generate: {template: t.py.j2, parameters: p.yaml, to: "dags/out/{{ name }}.py"}').run("generate")
    repo.write({"dags/out/copy.py": (repo.root / "dags/out/one.py").read_bytes()})
    assert synced(repo) == {"dags/out/copy.py": "ignored"}
    assert live(repo) == ["a.py", "out/one.py"]


@pytest.mark.parametrize("target", ["local_secret", ".env", "conf/prod.env", ".git/config", ".git", "out", "py/lib/x"])
@pytest.mark.parametrize("source", ["dags", "dags/link"])
def test_a_link_to_what_stays_home_stays_home(repo, target, source):
    touch(repo, "local_secret", ".env", "conf/prod.env", "out/x", "py/pyvenv.cfg", "py/lib/x")
    (repo.root / "dags/link").symlink_to(f"../{target}")
    tree = scan(repo.root, [Source(path=source, to="dags")])
    assert set(tree.files) <= {"dags/a.py"}
    assert {each.reason for each in tree.left_out} == {"link"}


def test_an_ignored_link_stays_home_wherever_it_leads(repo):
    for name, target in {"local_a": "a.py", "local_gone": "none", "local_far": repo.root.parent}.items():
        (repo.root / "dags" / name).symlink_to(target)
    assert set(synced(repo).values()) == {"ignored"}
    assert live(repo) == ["a.py"]


@pytest.mark.parametrize(("key", "left"), [("built", ["a.py", "out/x.json"]), ("exclude", ["a.py"])])
def test_a_live_file_is_not_deleted_only_for_being_ignored(project, key, left):
    touch(project, "dags/a.py", "dags/out/x.json").run("sync", "local")
    project.commit({".gitignore": "out/"})
    said = project.run("sync", "local", exit_code=3).stderr
    assert all(word in said for word in ("dags/out/x.json", "`built`", "`exclude`"))
    assert live(project) == ["a.py", "out/x.json"]
    define(project, f'{{from: dags, to: dags, {key}: ["out/"]}}').run("sync", "local")
    assert live(project) == left


def test_outside_git_credentials_stay_home_unless_named(project):
    home = [".aws/credentials", ".netrc", ".pgpass", "Credentials.json", "prod.tfstate", "prod.tfstate.backup"]
    touch(project, "dags/a.py", ".netrc", *(f"dags/{name}" for name in home))
    (project.root / "dags/link").symlink_to("../.netrc")
    assert synced(project) == {f"dags/{name}": "credentials" for name in home} | {"dags/link": "link"}
    define(project, '{from: dags, to: dags, include: ["*", .pgpass]}').run("sync", "local")
    assert live(project) == [".pgpass", "a.py"]


def test_the_plan_says_in_one_line_what_left_out(repo):
    repo.commit({"dags/prod.env": "A=1", "dags/credentials.json": "{}"})
    touch(repo, "dags/local_try.py", "dags/__pycache__/a.pyc", "dags/out/__pycache__/b.pyc", "dags/.DS_Store")
    line = "Left out: dags/local_try.py (ignored by git); dags/prod.env (named like a file of secrets)."
    for _ in ("with changes", "with none"):
        assert line in repo.run("sync", "local").output.splitlines()
    assert live(repo) == ["a.py", "credentials.json"]


def test_check_sees_the_same_files(repo):
    repo.write({"dags/local_broken.py": "from airflow import DAG\ndef ("}).run("check", "local")
    assert "local_broken.py" in define(repo, "{from: dags, to: dags, built: local_*}").run("check", exit_code=3).output


def test_promotion_compares_built(repo):
    repo.write({"environments/prod.yaml": "bucket: ../prod\nsources: {from: dags, to: dags, built: out/}"})
    repo.run("sync", "local")
    assert "differ in `sources`" in repo.run("promote", "local", "prod", exit_code=3).stderr


def test_a_repository_that_git_cannot_read_ships_nothing(repo):
    repo.write({".git/index": "damaged"})
    assert "git cannot read" in repo.run("check", "local", exit_code=1).stderr


def test_the_selection_is_what_git_would_add(repo):
    chance, parts = random.Random(7), ["a", "b", "c d", "é", "[x]", "!n"]
    patterns = ["a/", "/b", "*.x", "!a.x", "c d/*", "!é/", "**/b/*.y", "é", "\\!n*", "*", "!*/"]
    for _ in range(120):
        folder = "/".join(["dags", *chance.choices(parts, k=chance.randrange(4))])
        touch(repo, f"{folder}/{chance.choice(parts)}.{chance.choice('xy')}")
        if chance.random() < 0.15:
            repo.write({f"{folder}/.gitignore": "\n".join(chance.sample(patterns, 2))})
    tree = scan(repo.root, [Source(path="dags", to="dags")])
    repo.git("add", "-A")
    assert set(tree.files) == set(repo.git("ls-files", "-z", "dags").strip("\0").split("\0"))
    assert tree.left_out


def test_a_tree_with_nothing_ignored_costs_one_process(repo, monkeypatch):
    started, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda args, **rest: started.append(args) or start(args, **rest))
    scan(touch(repo, "dags/x/b.py", "dags/__pycache__/a.pyc").root, [Source(path="dags", to="dags")])
    assert len(started) == 1


@pytest.mark.parametrize(
    ("keys", "file", "text"),
    [
        ("env_file: .env", ".env", "PGPASS=hunter2"),
        ("env_file: environments/local_values", "environments/local_values", "URI=db://${env:USER}/hunter2"),
        ("env_file: link", ".env", "PGPASS=hunter2"),
        ("env_file: ../far.env", "../far.env", "PGPASS=hunter2"),
        ("variables_file: local_v.json\nvariables: {db: {host: h}}", "local_v.json", '{"db": {"x": "hunter2"}}'),
    ],
)
def test_values_from_an_ignored_file_never_reach_the_bucket(repo, keys, file, text):
    (repo.root / "link").symlink_to(".env")
    repo.write({file: text, "environments/prod.yaml": f"bucket: ../prod\n{keys}"}).run("sync", "local")
    for command in (["check", "prod"], ["sync", "prod"], ["deploy", "prod"], ["promote", "local", "prod"]):
        said = repo.run(*command, exit_code=3).output
        assert "ignored-value" in said
        assert "hunter2" not in said
    assert not list(repo.root.parent.glob("prod/.composerkit/*/*"))


@pytest.mark.parametrize("named", ["private.txt", "r.txt"])
@pytest.mark.parametrize(
    "line", ["-i https://dl.example.org/hunter2/simple", "--extra-index-url=https://hunter2@example.org/simple"]
)
def test_a_url_or_comment_in_ignored_requirements_never_reaches_the_bucket(repo, named, line):
    repo.commit({".gitignore": ".composerkit/\nprivate.txt", "r.txt": "-r private.txt"})
    repo.write({"environments/prod.yaml": f"bucket: ../prod\nrequirements: {named}", "private.txt": f"tool\n{line}"})
    said = repo.run("sync", "prod", exit_code=3).output
    assert "private.txt:2" in said
    assert "ignored-value" in said
    assert "hunter2" not in said
    repo.write({"private.txt": f"tool==1\n# {line}"}).run("sync", "prod")
    assert (repo.root.parent / "prod/requirements/analytics.txt").read_text() == "tool==1\n"
    repo.commit({".gitignore": ".composerkit/", "private.txt": f"tool\n{line}"})
    repo.run("sync", "prod")


def test_references_committed_values_and_the_projects_own_bucket_pass(repo):
    define(repo, more="env_file: [.env, shared.env]").commit({"shared.env": "REGION=eu"})
    repo.write({".env": "PGPASS=${env:PGPASS}\nEMPTY="}).run("sync", "local")
    stored = Bucket(open_store(str(repo.bucket))).observe().live("analytics").config.env
    assert stored == {"PGPASS": "${env:PGPASS}", "EMPTY": "", "REGION": "eu"}
    repo.write({".env": "PGPASS=hunter2", "environments/local.yaml": "bucket: ./.composerkit/local/bucket"})
    repo.run("sync", "local")


@pytest.mark.parametrize(
    "text", ["env: {PGPASS: hunter2}", "variables: {db: {x: hunter2}}", "overrides: {smtp-smtp_user: hunter2}"]
)
def test_values_written_in_an_ignored_definition_never_reach_the_bucket(repo, text):
    repo.commit({".gitignore": ".composerkit/\nenvironments/mine.yaml"})
    repo.write({"environments/mine.yaml": f"bucket: ../mine\n{text}"})
    said = repo.run("sync", "mine", exit_code=3).output
    assert "environments/mine.yaml:2" in said
    assert "ignored-value" in said
    assert "hunter2" not in said
    assert not list(repo.root.parent.glob("mine/.composerkit/*/*"))
    repo.write({"environments/mine.yaml": "bucket: ../mine\nenv: {PGPASS: '${env:PW}'}"})
    repo.run("sync", "mine")


def test_a_definition_that_git_would_take_may_hold_values(repo):
    repo.write({"environments/new.yaml": "bucket: ../new\nenv: {REGION: eu}"}).run("sync", "new")
    repo.commit({})
    repo.run("sync", "new")


def test_generate_writes_no_variable_from_an_ignored_file_into_a_dag(repo):
    define(repo, more="variables_file: v.json\ngenerate: {template: t.j2, variable: dbs, to: 'dags/{{ name }}.py'}")
    repo.commit({"t.j2": "PASSWORD = {{ password }}\n", ".gitignore": ".composerkit/\nv.json"})
    on_composer = "composer: {project: acme-prod, location: europe-west1, name: a}"
    repo.write({"v.json": '{"dbs": [{"name": "db", "password": "hunter2"}]}', "environments/prod.yaml": on_composer})
    for command in (["generate"], ["check", "prod"]):
        said = repo.run(*command, exit_code=3).output
        assert "ignored-value" in said
        assert "hunter2" not in said
    assert not (repo.root / "dags/db.py").exists()
    repo.commit({".gitignore": ".composerkit/"})
    repo.run("generate")
    assert (repo.root / "dags/db.py").exists()


class TestGeneratedFilesThatGitIgnores:
    @pytest.fixture
    def built(self, repo):
        define(repo, more='protected: true\ngenerate: {template: t.j2, parameters: sets, to: "dags/out/{{ name }}.py"}')
        repo.commit({"t.j2": "X = {{ x }}\n", "sets/a.yaml": "{name: a, x: 1}", "sets/b.yaml": "{name: b, x: 1}"})
        repo.run("generate")
        repo.run("sync", "local", "--yes")
        return repo

    @pytest.mark.parametrize("edit", [{"sets/a.yaml": "{name: a, x: 2}"}, {"sets/b.yaml": None}, {"t.j2": "X = 3\n"}])
    def test_they_are_a_commits_only_if_made_from_it(self, built, edit):
        built.write(edit).run("generate")
        assert f"uncommitted changes in {next(iter(edit))}" in built.run("sync", "local", "--yes", exit_code=3).stderr
        built.git("checkout", "-q", ".")
        assert "composerkit generate" in built.run("sync", "local", "--yes", exit_code=3).stderr
        built.run("generate")
        assert not built.json("sync", "local", "--yes")["changed"]

    def test_a_clone_that_has_not_generated_them_deletes_nothing(self, built):
        built.write({"dags/out/a.py": None})
        assert "dags/out/a.py" in built.run("sync", "local", "--yes", exit_code=3).stderr
        assert live(built) == ["a.py", "out/a.py", "out/b.py"]

    def test_ignored_parameters_are_a_build_steps_only_if_all_are(self, built):
        built.write({"sets/local_try.yaml": "{name: c, x: hunter2}"})
        assert "ignored-value" in built.run("generate", exit_code=3).output
        built.commit({"sets/a.yaml": None, "sets/b.yaml": None})
        built.write({"sets/local_too.yaml": "{name: d, x: 1}"}).run("generate")
        built.run("sync", "local", "--yes")
        assert live(built) == ["a.py", "out/c.py", "out/d.py"]
