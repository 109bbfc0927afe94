"""`check --explain`, and the names that `silence` and ignore comments give."""

import pytest

from composerkit.catalog.rules import find_rule
from composerkit.checks.dags.ruff import _FOR_AIRFLOW_3, _FOR_ANY_VERSION


def test_a_rule_is_explained_without_a_project(project, tmp_path_factory):
    text = project.run("check", "--explain", "airflowignore-version", "-C", tmp_path_factory.mktemp("empty")).stdout
    assert text.startswith("airflowignore-version (warning)\n")
    assert "What to do: Rewrite the line" in text
    assert "\n| 3.1.0 | Globs |" in text


def test_an_explanation_has_no_link_that_only_the_manual_can_follow(project):
    assert "](" not in project.run("check", "--explain", "import-error").stdout


def test_ruffs_rules_are_explained_by_their_whole_id(project):
    entry = project.json("check", "--explain", "AIR311")
    assert (entry["id"], entry["level"]) == ("AIR311", "warning")
    assert all(find_rule(selected.ljust(6, "1")) for selected in _FOR_ANY_VERSION + _FOR_AIRFLOW_3)


@pytest.mark.parametrize(("typed", "meant"), [("import-eror", "import-error"), ("air301", "AIR301")])
def test_an_unknown_rule_is_wrong_usage(project, typed, meant):
    assert f"Did you mean `{meant}`?" in project.run("check", "--explain", typed, exit_code=2).stderr


def test_explaining_never_passes_for_a_check(project):
    project.run("check", "local", "--explain", "import-error", exit_code=2)


def test_a_name_that_silences_nothing_is_found_wherever_it_stands(project):
    project.write(
        {
            "environments/base.yaml": "owner: a  # composerkit: ignore[empty-valu]\nrequirements: r.txt\n"
            "silence: ['AIR311:dags/old/', 'unknown-optoin:environments/', AIR31x]",
            "r.txt": "rich  # composerkit: ignore[replaced-pakage]",
            "dags/a.py": "\ufeffx = 1\r\ny = 2  # composerkit: ignore[moving-start-date, parse-time-variabel]\r\n",
            "dags/q.sql": "select 1 {# composerkit: ignore[template-undefind] #}",
            "dags/README.md": "Write `# composerkit: ignore[RULE]`.",
        }
    )
    found = [each for each in project.json("check")["findings"] if each["rule"] == "unknown-rule"]
    assert [
        (each["location"]["file"], each["location"]["line"], each["message"].split("`")[3:4]) for each in found
    ] == [
        ("dags/a.py", 2, ["parse-time-variable"]),
        ("dags/q.sql", 1, ["template-undefined"]),
        ("environments/base.yaml", 1, ["empty-value"]),
        ("environments/base.yaml", 3, []),
        ("environments/base.yaml", 3, ["unknown-option"]),
        ("r.txt", 1, ["replaced-package"]),
    ]
