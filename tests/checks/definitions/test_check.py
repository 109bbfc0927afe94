import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.definitions import COMPOSER_3, define, rules

ROOT = Path(__file__).parents[3]
DOUBT = "overrides:\n  core-paralelism: 4"


@pytest.fixture(autouse=True)
def some_dags(project):
    project.write({"dags/helpers.py": "LIMIT = 1\n"})


def test_an_error_is_printed_once_with_its_place_and_exits_with_3(project):
    define(project, base=f"overrides:\n  core:\n    dags_folder: x\nimage: {COMPOSER_3}")
    assert project.run("check", exit_code=3).stdout.splitlines() == [
        "environments/base.yaml:3:5: error blocked-option: "
        "Composer blocks `core.dags_folder` for Airflow 2.11.1 on Composer 3. Remove it.",
        "Checked dev, local: 1 error.",
    ]


def test_a_warning_fails_only_when_strict(project):
    define(project, DOUBT, "airflow: 3.3.1")
    result = project.json("check")
    assert (result["errors"], result["warnings"], result["findings"][0]["rule"]) == (0, 1, "unknown-option")
    project.run("check", "--strict", exit_code=3)
    project.run("check", "local", "--strict")
    assert "Did you mean `dev`" in project.run("check", "devv", exit_code=2).stderr


def test_a_broken_definition_hides_nothing_in_the_others_or_in_the_sources(project):
    define(project, DOUBT, "airflow: 3.3.1\nsources: [{from: gone, to: dags}]", {"environments/local.yaml": "["})
    found = project.json("check", exit_code=3)["findings"]
    assert [finding["location"]["file"] for finding in found] == [
        f"environments/{name}.yaml" for name in ("base", "dev", "local")
    ]


def test_two_environments_in_one_place(project):
    define(project, files={"environments/prod.yaml": "bucket: gs://acme-dev"})
    assert "prod.yaml:1:1: warning shared-destination" in project.run("check").stdout


@pytest.mark.parametrize(
    ("own", "is_silenced"),
    [
        (f"{DOUBT}\nsilence: [unknown-option]", True),
        (f"{DOUBT}\nsilence: ['unknown-option:environments/']", True),
        (f"{DOUBT}\nsilence: ['unknown-option:*/base.yaml', moved-option]", False),
        (f"{DOUBT}  # composerkit: ignore[moved-option, unknown-option]", True),
        ("overrides:\n  # composerkit: ignore[unknown-option] a plugin reads it\n  core-paralelism: 4", True),
        ("overrides:  # composerkit: ignore[unknown-option]\n  core-paralelism: 4", False),
    ],
)
def test_silencing(project, own, is_silenced):
    assert rules(project, own, "airflow: 3.3.1") == ([] if is_silenced else ["warning unknown-option"])


def test_the_code_quality_report(project, tmp_path):
    (tmp_path / ".git").mkdir()
    define(project, DOUBT, "airflow: 3.3.1")
    assert "unknown-option" in project.run("check", "--code-quality", tmp_path / "report.json").stdout
    [entry] = json.loads((tmp_path / "report.json").read_text())
    assert entry["location"] == {"path": "project/environments/dev.yaml", "lines": {"begin": 2}}
    assert (entry["check_name"], entry["severity"]) == ("unknown-option", "minor")
    define(project, f"# moved down\n{DOUBT}", "airflow: 3.3.1")
    [moved] = json.loads(project.run("check", "--code-quality", "-").stdout)
    assert moved["fingerprint"] == entry["fingerprint"]


def test_checking_an_ordinary_definition_imports_nothing_heavy(project):
    own = f"image: {COMPOSER_3}\noverrides: {{core-parallelism: 4}}\nenv: {{A: b}}\nrequirements: r.txt"
    define(project, own, files={"r.txt": "humanize==4.9.0\n"})
    code = (
        "import sys, pathlib; from composerkit import definitions;"
        "from composerkit.checks import definitions as policy;"
        "assert not policy.check_definition(definitions.Project(pathlib.Path()).load('dev')); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=project.root, text=True).split()
    assert not {"packaging", "dotenv", "croniter", "difflib", "requests"} & set(loaded)


def test_repeats_of_a_warning_are_folded_and_errors_are_not(project):
    unknown = "".join(f"  core-option_{number}: 1\n" for number in range(8))
    reserved = "".join(f"  {number}X: 1\n" for number in range(7))
    define(project, f"overrides:\n{unknown}env:\n{reserved}", "airflow: 3.3.1")

    def shown(*flags):
        said = project.run("check", *flags, exit_code=3).stdout
        assert "Warnings by rule: 8 unknown-option." in said
        return said.count(": warning "), said.count(": error ")

    assert (shown(), shown("--verbose"), shown("--strict")) == ((5, 7), (8, 7), (8, 7))
    assert len(project.json("check", exit_code=3)["findings"]) == 15


@pytest.mark.parametrize("typed", ["development", "environments/dev.yaml", "DEV"])
def test_other_ways_to_name_an_environment_get_a_suggestion(project, typed):
    define(project)
    assert "Did you mean `dev`?" in project.run("check", typed, exit_code=2).stderr
