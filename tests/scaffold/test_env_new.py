import pytest

from composerkit.definitions import Project
from composerkit.scaffold.editing import edited
from tests.support.definitions import COMPOSER, COMPOSER_3, define


def new(project, *args):
    project.run("env", "new", "qa", *args)
    return Project(project.root).load("qa")


def test_with_no_options_it_deploys_to_a_folder_of_its_own(project):
    assert new(project).bucket == str(project.root / ".composerkit/qa/bucket")


def test_a_composer_environment_can_take_its_project_from_base(project):
    define(project, base="composer: {project: acme}")
    env = new(project, "--location", "us-east1", "--protected", "--image", COMPOSER_3)
    assert (env.destination, env.protected) == ("projects/acme/locations/us-east1/environments/airflow-qa", True)


def test_a_copy_keeps_values_and_comments_but_not_the_destination(project):
    own = f"# Why.\nenv:\n  REV: 1.10  # exact\n{COMPOSER}  size: small\nbucket: gs://dev\nairflow_url: https://dev\n"
    define(project, own)
    env = new(project, "--from", "dev")
    assert (env.env, env.bucket, env.airflow_url) == ({"REV": "1.10"}, None, None)
    assert (env.composer.name, env.composer.size) == ("airflow-qa", "small")
    assert (project.root / "environments/qa.yaml").read_text().startswith("# Why.\nenv:\n  REV: 1.10  # exact\n")


def test_a_copy_can_leave_composer(project):
    define(project, f"image: {COMPOSER_3}\n{COMPOSER}")
    env = new(project, "--from", "dev", "--bucket", "gs://acme-qa", "--airflow", "3.3.1")
    assert (env.bucket, env.composer, env.image, env.airflow) == ("gs://acme-qa", None, None, "3.3.1")


@pytest.mark.parametrize(
    ("args", "exit_code"),
    [
        ("dev", 3),
        ("base", 2),
        ("../qa", 2),
        ("qa --from nope", 2),
        ("qa --from dev --bucket gs://acme-dev", 3),
        ("qa --project acme", 3),
        ("qa --project acme --location Europe", 3),
        ("qa --image 3", 3),
    ],
)
def test_a_refusal_leaves_no_file(project, args, exit_code):
    define(project)
    before = {path: path.read_bytes() for path in project.root.rglob("*.yaml")}
    project.run("env", "new", *args.split(), exit_code=exit_code)
    assert {path: path.read_bytes() for path in project.root.rglob("*.yaml")} == before


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "image: new\n"),
        ("# top\nimage: old\n\n# next\nowner: a\n", "# top\nimage: new\n\n# next\nowner: a\n"),
        ("image: old  # why\nowner: a\n", "image: new  # why\nowner: a\n"),
        ("env:\n  A: |\n    text\n\n# end\n", "env:\n  A: |\n    text\n\n# end\nimage: new\n"),
        ("{owner: a}", "owner: a\nimage: new\n"),
        ("---\nowner: a\n...\n", "owner: a\nimage: new\n"),
        ("  owner: a\n", "owner: a\nimage: new\n"),
    ],
)
def test_editing_one_key(text, expected):
    assert edited(text, {("image",): "new"}) == expected


@pytest.mark.parametrize("anchor", ["&a", "!!str &a"])
def test_editing_a_value_leaves_its_aliases(anchor):
    assert edited(f"image: {anchor} old\nx-was: *a\n", {("image",): "new"}) == "image: new\nx-was: old\n"


@pytest.mark.parametrize("original", [None, "bucket: ./z", "{bucket: ./z}\n"])
def test_a_new_environment_does_not_inherit_an_airflow(project, original):
    project.write({"environments/dev.yaml": original or "bucket: ./z"})
    project.write({"environments/base.yaml": "owner: analytics\nairflow_url: https://prod\n"})
    project.run("env", "new", "sandbox", *(["--from", "dev"] if original else []))
    assert Project(project.root).load("sandbox").airflow_url is None
