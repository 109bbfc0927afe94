import pytest

from composerkit.definitions.requirements.image import image_list
from composerkit.operations.check.venv import recipe_for
from tests.support.definitions import load

UNLISTED = "image: composer-3-airflow-2.11.1-build.20"
FREEZE = "# saved\napache-airflow==2.11.1+composer\n\nFlask_Babel==2.0\nown @ file:///tmp/own\n-e /opt/x\n"
LIST = "Package  Version\n-------- ---\napache-airflow 2.11.1+composer\nFlask_Babel 2.0  /opt\n[notice] A new pip\n"


def listing(project, content, runs=UNLISTED):
    return load(project, f"{runs}\nimage_packages: p.txt", files={"p.txt": content, "dags/a.py": "import flask_babel"})


@pytest.mark.parametrize("runs", [UNLISTED, "airflow: 2.11.1"])
@pytest.mark.parametrize("content", [FREEZE, LIST, LIST.replace("\n", "\r\n").encode("utf-16"), f"\ufeff{FREEZE}"])
def test_the_list_is_read_as_pip_prints_it_and_installed(project, content, runs):
    env = listing(project, content, runs)
    assert image_list(env).is_own
    recipe = recipe_for(env)
    assert recipe.pins == {"apache-airflow": "2.11.1", "flask-babel": "2.0"}
    assert "flask-babel" in recipe.preinstalled


@pytest.mark.parametrize(
    ("content", "start", "exit_code"),
    [
        ("rich==1\npandas>=2", "p.txt:2: error", 3),
        ("", "p.txt: error", 3),
        ("apache-airflow==2.10.5", "p.txt: warning", 0),
    ],
)
def test_a_wrong_list_is_named_and_not_used(project, content, start, exit_code):
    assert image_list(listing(project, content)).borrowed_from == "composer-3-airflow-2.11.1-build.21"
    assert f"{start} invalid-image-packages" in project.run("check", "dev", exit_code=exit_code).stdout


def test_an_airflow_that_is_too_old_gets_one_sentence_and_advice_that_fits(project):
    cluster = """
        from airflow import DAG
        from airflow.providers.google.cloud.operators import kubernetes_engine as k
        with DAG("a", schedule=None):
            k.GKECreateClusterOperator(task_id="c") >> k.GKEDeleteClusterOperator(task_id="d")
    """
    load(project, "image: composer-2.1.14-airflow-2.5.1", files={"dags/a.py": cluster})
    result = project.run("check", "dev", "--deep", exit_code=3)
    assert "error airflow-too-old: Airflow 2.5.1 is too old to install here. Use 2.6.2" in result.stdout
    assert result.stderr == ""
    assert 'trigger_rule="all_done"' in result.stdout
    assert "as_teardown" not in result.stdout


@pytest.mark.parametrize("line", ["./data/libs/team-1-py3-none-any.whl", "--find-links ../data/libs\nteam==1"])
def test_a_wheel_that_is_built_again_gets_a_new_environment(project, line):
    own = "airflow: 3.3.1\nrequirements: r.txt\nsources: [{from: built wheels, to: data/libs}]"
    wheel = "built wheels/team-1-py3-none-any.whl"
    first, same, other = (recipe_for(load(project, own, files={"r.txt": line, wheel: text})) for text in "aab")
    assert first == same != other


def test_an_edit_of_a_source_package_gets_a_new_environment(project):
    own = "airflow: 3.3.1\nrequirements: r.txt\nsources: [{from: lib, to: data/lib}]"
    files = {"r.txt": "./data/lib", "lib/pyproject.toml": ""}
    first = recipe_for(load(project, own, files=files | {"lib/team.py": "a"}))
    assert first == recipe_for(load(project, own, files={"lib/build/lib/team.py": "a", "lib/team.egg-info/a": ""}))
    assert first != recipe_for(load(project, own, files={"lib/team.py": "b"}))
