import json
import os
import subprocess
import sys

import pytest
import yaml

from composerkit.definitions import Project
from tests.support.project import ProjectFolder

DAG = 'from airflow import DAG\n{}\ndag = DAG("a")\n'


@pytest.fixture
def folder(tmp_path):
    folder = ProjectFolder(tmp_path / "Sales ETL")
    return folder.write({"environments/base.yaml": None, "environments/local.yaml": None})


def contents(folder):
    return {path: path.read_bytes() for path in folder.root.rglob("*") if path.is_file()}


def test_a_fresh_project_passes_check_and_syncs(folder):
    assert folder.json("init")["owner"] == "sales-etl"
    assert folder.run("check", "--strict").stdout == "Checked dev, local, prod, staging: no findings.\n"
    folder.commit()
    folder.run("sync", "local")
    assert (folder.root / ".composerkit/local/bucket/dags/sales/daily_sales.py").is_file()
    assert "common/" in (folder.root / "dags/.airflowignore").read_text().splitlines()
    assert folder.git("status", "--porcelain") == ""


def test_a_self_hosted_project_passes_check_and_exports(folder):
    assert "all three numbers" in folder.run("init", "--airflow", "3", exit_code=2).stderr
    folder.run("init", "--airflow", "3.3.1")
    assert folder.run("check", "--strict").stdout == "Checked dev, local, prod, staging: no findings.\n"
    assert folder.json("init", "--airflow", "3.3.1")["created"] == []
    assert "env new" in folder.run("init", "--airflow", "2.11.1", exit_code=3).stderr
    folder.run("env", "new", "prod", "--bucket", "gs://acme-airflow")
    prod = Project(folder.root).load("prod")
    assert (prod.airflow, prod.follows_composer, prod.protected) == ("3.3.1", False, True)
    assert folder.json("env", "export", "prod", "out")["written"] == ["Dockerfile", "values.yaml"]


def test_only_what_is_missing_is_added(folder):
    folder.run("init", "--owner", "null")
    folder.write({"environments/prod.yaml": None, "environments/prod.yml": "bucket: ./b", ".gitignore": "mine"})
    folder.write({"dags/sales/daily_sales.py": DAG.format(""), "dags/sales/sql/daily_sales.sql": None})
    before = contents(folder)
    assert "The owner stays `null`" in folder.run("init", "--owner", "other").stdout
    assert contents(folder) == before
    folder.write({"environments/dev.yaml": None, "environments/local.yaml": None, "environments/schema.json": None})
    assert folder.json("init")["created"] == ["environments/schema.json"]


def test_a_project_is_not_started_inside_another(folder):
    folder.run("init")
    before = contents(folder)
    refusal = folder.run("init", "-C", folder.root / "dags/sales", exit_code=3).stderr
    assert (f"inside the project at {folder.root}." in refusal, contents(folder)) == (True, before)
    folder.write({"second/environments/base.yaml": "owner: second"}).run("init", "-C", folder.root / "second")


def test_another_tools_environments_folder_is_no_project(folder):
    folder.write({"environments/base.yaml": "channels: [a]", "environments/gpu.yaml": "{", "flows/a.txt": ""})
    assert folder.json("init", "-C", folder.root / "flows")["owner"] == "flows"


def test_the_files_of_an_earlier_setup_are_named(folder):
    names = ["requirements-ci.txt", "requirements-cloud-composer.txt", "requirements.txt"]
    folder.write(dict.fromkeys([*names, "airflow_variables_prod.json", "config/airflow-prod.cfg"], ""))
    shown = folder.run("init").stdout
    assert "# requirements: requirements-cloud-composer.txt" in (folder.root / "environments/base.yaml").read_text()
    assert "Also found: requirements.txt, requirements-ci.txt." in shown
    assert "Found airflow_variables_prod.json: name" in shown
    assert "Found config/airflow-prod.cfg, which" in shown


def test_env_new_replaces_a_placeholder_once_and_keeps_it_protected(folder):
    folder.run("init")
    before = contents(folder)
    folder.run("env", "new", "prod", "--image", "banana", exit_code=3)
    assert contents(folder) == before
    folder.run("env", "new", "prod", "--bucket", "gs://acme")
    env = Project(folder.root).load("prod")
    assert (env.bucket, env.composer, env.protected) == ("gs://acme", None, True)
    folder.run("env", "new", "prod", exit_code=3)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"airflow/dags/a.py": DAG, "airflow/plugins/p.py": "", "tests/dags/t.py": DAG},
            [("airflow/dags", "dags"), ("airflow/plugins", "plugins")],
        ),
        ({"my: flows/x/a.py": DAG, "my: flows/b.py": DAG, ".venv/dags/c.py": DAG}, [("my: flows", "dags")]),
        (
            {"dags/a.py": DAG.format("from dags import b\nimport lib.c, os"), "lib/c.py": "", "unused/d.py": ""},
            [("dags", "dags/dags"), ("lib", "dags/lib")],
        ),
        ({"a.py": DAG}, [(".", "dags")]),
    ],
)
def test_an_existing_repositorys_dags_are_found(folder, files, expected):
    folder.write({name: text.replace("{}", "") for name, text in files.items()} | {"requirements.txt": "-e ."})
    created = folder.json("init")["created"]
    env = Project(folder.root).load("local")
    assert [(source.path, source.to) for source in env.sources] == expected
    assert env.requirements is None
    assert not [name for name in created if "daily_sales" in name]
    folder.run("sync", "local")


def test_a_project_on_plain_airflow_gets_no_composer_environments(folder):
    folder.write({"environments/base.yaml": "owner: a\nairflow: 3.3.1"})
    folder.run("init")
    assert folder.run("check", "--strict").stdout == "Checked local: no findings.\n"


def test_a_bad_owner_writes_nothing(folder):
    assert "such as `my-team`" in folder.run("init", "--owner", "My Team", exit_code=2).stderr
    assert contents(folder) == {}


@pytest.mark.slow
@pytest.mark.parametrize("runs", ["airflow: 2.11.2", "airflow: 3.3.1"])
def test_the_generated_test_imports_the_generated_dag(folder, runs):
    folder.run("init")
    folder.write({f"environments/{name}.yaml": None for name in ("dev", "staging", "prod")})
    folder.write({"environments/local.yaml": f"bucket: ./b\n{runs}"})
    assert folder.json("check", "--deep", "--strict")["findings"] == []
    environ = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    test = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    assert subprocess.run(test, cwd=folder.root, env=environ).returncode == 0
    folder.write({"dags/common/defaults.py": "import no_such_module"})
    assert subprocess.run(test, cwd=folder.root, env=environ).returncode == 1


def pipeline_inputs(folder):
    return yaml.safe_load((folder.root / ".gitlab-ci.yml").read_text())["include"][0]["inputs"]


def test_an_existing_pipeline_is_kept_and_told_what_to_include(folder):
    folder.write({".gitlab-ci.yml": "mine"})
    assert "include ci/composerkit.yml" in folder.run("init").stdout
    assert (folder.root / ".gitlab-ci.yml").read_text() == "mine"
    assert folder.write({"ci/composerkit.yml": "edited"}).run("init").stdout == "Nothing is missing.\n"
    assert (folder.root / "ci/composerkit.yml").read_text() == "edited"


def test_the_pipeline_leaves_out_environments_that_the_project_lacks(folder):
    folder.write({"environments/base.yaml": "owner: a\nairflow: 3.3.1\nrequirements: 'a: b.txt'", "a: b.txt": ""})
    folder.write({"environments/prod.yaml": "bucket: gs://acme"}).run("init")
    assert pipeline_inputs(folder) | {"composerkit": ""} == {
        "composerkit": "",
        "requirements": "a: b.txt",
        "dev": "",
        "staging": "",
    }


@pytest.mark.parametrize(
    ("installed_from", "expected"),
    [
        ("https://me:secret@git.example:8443/tools/kit.git", "https://git.example:8443/tools/kit.git@3f2a"),
        ("ssh://git@git.example:2222/tools/kit.git", "https://git.example/tools/kit.git@3f2a"),
        ("file:///home/me/kit", "$COMPOSERKIT_URL"),
    ],
)
def test_the_pipeline_installs_the_commit_that_wrote_it(folder, tmp_path, monkeypatch, installed_from, expected):
    record = tmp_path / "site" / "composerkit-1.dist-info" / "direct_url.json"
    record.parent.mkdir(parents=True)
    record.write_text(json.dumps({"url": installed_from, "vcs_info": {"vcs": "git", "commit_id": "3f2a"}}))
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert ("Write that URL into .gitlab-ci.yml" in folder.run("init").stdout) == expected.startswith("$")
    assert pipeline_inputs(folder)["composerkit"] == expected
