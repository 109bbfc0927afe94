"""The parts of the report, and of the definition's edit, that need no Airflow."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from composerkit.catalog import target_of
from composerkit.catalog.images import known_images
from composerkit.checks.diff.outcomes import Outcome
from composerkit.cli.views.env.upgrade import UpgradeView
from composerkit.core.findings import Location, warning
from composerkit.definitions import Project
from composerkit.operations.env.upgrade import targets
from composerkit.operations.env.upgrade.composer.in_place import interim_packages
from composerkit.operations.env.upgrade.plan import UpgradePlan, UpgradeReport
from tests.operations.upgrade.support import AIRFLOW_3, COMPOSER_2, NEW, OLD, found
from tests.support.project import ProjectFolder

DAG = "from airflow import DAG\ndag = DAG({!r}, schedule=None)\n"


def upgrade(project, to, *flags, exit_code=0):
    return project.json("env", "upgrade", "local", "--to", to, "--skip-deep-check", *flags, exit_code=exit_code)


def on(project, runs, more=""):
    return project.write({"environments/base.yaml": f"owner: analytics\n{runs}\n{more}"})


def test_a_moved_option_is_named_with_its_edit(project):
    on(project, "airflow: 2.11.1", "overrides: {core: {dag_file_processor_timeout: 240}}")
    [moved] = found(upgrade(project, "3.0.6", "--dry-run")["report"], "moved-option")
    assert "Rename it to `dag_processor-dag_file_processor_timeout`" in moved

    both = "overrides: {core-dag_file_processor_timeout: 240, dag_processor-dag_file_processor_timeout: 60}"
    assert found(upgrade(on(project, "airflow: 2.11.1", both), "3.0.6", exit_code=3)["report"], "conflicting-options")
    assert Project(project.root).load("local").airflow == "2.11.1"


def test_a_source_that_is_missing_is_no_clean_report(project):
    on(project, "airflow: 2.11.1", "sources: [{from: scr, to: dags}]").write({"src/a.py": DAG.format("a")})
    assert found(upgrade(project, "3.3.1", exit_code=3)["report"], "missing-source")
    assert Project(project.root).load("local").airflow == "2.11.1"


def test_a_report_on_no_dag_says_so(project):
    report = on(project, "airflow: 2.11.1").json("env", "upgrade", "local", "--to", "3.3.1", "--dry-run")["report"]
    assert report["skipped"] == ["any DAG, since none was found"]


def test_local_never_edits_the_definition_of_a_protected_folder(project):
    on(project, "airflow: 2.11.1", "protected: true")
    refused = upgrade(project, "3.3.1", "--local", "--yes", exit_code=3)
    assert "the local copy of local runs the version in its definition" in refused["error"]
    assert Project(project.root).load("local").airflow == "2.11.1"


def test_files_whose_ignore_status_flips_are_listed(project):
    files = {f"dags/{name}.py": DAG.format(name) for name in ("a_draft", "b_wip", "c")}
    on(project, "airflow: 2.11.1").write(files | {"dags/.airflowignore": ".*_draft\\.py\n*_wip.py\n"})
    report = upgrade(project, "3.3", "--dry-run")["report"]
    assert report["ignore_flips"] == [
        {"file": "dags/a_draft.py", "ignored_after": False},
        {"file": "dags/b_wip.py", "ignored_after": True},
    ]
    assert len(found(report, "ignore-flips")) == 2
    assert "--to 3.3.1 --fix" in report["advice"][0]


def test_other_owners_files_and_overrides_are_covered(project, tmp_path):
    finance = ProjectFolder(tmp_path / "finance", owner="finance", bucket=project.bucket)
    old_style = "from airflow import DAG\ndag = DAG('ledger', schedule_interval='@daily', catchup=False)\n"
    base = "owner: finance\noverrides: {scheduler-parsing_processes: 2}\n"
    finance.write({"dags/ledger.py": old_style, "environments/base.yaml": base}).run("sync", "local")
    report = upgrade(on(project, "airflow: 2.11.1"), "3.3.1", "--dry-run", exit_code=3)["report"]
    [ruff] = found(report, "AIR301")
    assert ("dags/ledger.py" in ruff, "Deployed by finance" in ruff) == (True, True)
    assert found(report, "moved-option")[0].startswith("the release of finance")


def test_an_old_composer_2_image_is_told_that_python_may_change(project):
    report = upgrade(on(project, "image: composer-2.4.6-airflow-2.6.3"), "2.11", "--dry-run")["report"]
    assert (report["to"], report["python_before"]) == ("composer-2.17.15-airflow-2.11.1", None)
    assert "to 3.11.8" in found(report, "python-changes")[0]


def test_a_self_hosted_environment_gets_the_report_and_advice(project, gcs_bucket):
    on(project, "airflow: 2.10.5").write({"environments/local.yaml": f"bucket: {gcs_bucket.url}\n"})
    report = upgrade(project, "2.11", "--dry-run")["report"]
    assert (report["route"], "airflow db migrate" in " ".join(report["steps"])) == ("manual", True)
    assert "nothing to compare" in upgrade(project, "2.10.5", exit_code=3)["error"]
    assert "machines of your own" in upgrade(project, "2.11", exit_code=3)["error"]
    assert (Project(project.root).load("local").airflow, gcs_bucket.names("")) == ("2.10.5", [])


def test_a_database_too_old_for_airflow_3_gets_the_report_and_then_the_way_there(project, gcs_bucket):
    on(project, "airflow: 2.6.3").write({"environments/local.yaml": f"bucket: {gcs_bucket.url}\n"})
    project.write({"dags/a.py": DAG.format("a").replace("schedule", "schedule_interval")})
    result = upgrade(project, "3.3", "--dry-run", exit_code=3)
    assert (result["refused_by"][0]["guard"], len(found(result["report"], "AIR301"))) == ("too-old", 1)
    assert result["report"]["steps"][0] == "`composerkit env upgrade local --to 2.11`"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# mine\nbucket: ./b  # here\n", f"# mine\nbucket: ./b  # here\nimage: {NEW}\n"),
        (
            f"\ufeff# mine\r\nimage: {OLD}  # old\r\nbucket: ./b\r\n",
            f"\ufeff# mine\r\nimage: {NEW}  # old\r\nbucket: ./b\r\n",
        ),
        ("x-a: &a ./b  # shared\nbucket: *a", f"x-a: &a ./b  # shared\nbucket: *a\nimage: {NEW}\n"),
    ],
)
def test_only_this_environments_file_changes_and_keeps_its_comments(project, before, after):
    on(project, f"image: {OLD}").write({"environments/local.yaml": before.encode()})
    upgrade(project, "2.11")
    assert (project.root / "environments/local.yaml").read_bytes() == after.encode()
    assert OLD in (project.root / "environments/base.yaml").read_text()


def test_a_local_environment_lists_its_targets_and_obeys_the_lock(project):
    on(project, f"image: {NEW}")
    assert project.json("env", "upgrade", "local")["targets"][0] == {"to": AIRFLOW_3, "route": "local"}
    assert AIRFLOW_3 in upgrade(project, "3.9", exit_code=3)["error"]
    project.run("lock", "local", "--message", "demo")
    assert "demo" in upgrade(project, "3", exit_code=3)["report"]["refusals"][0]


@pytest.mark.parametrize(
    ("current", "wanted", "older"),
    [
        (OLD, "2.9", True),
        (OLD, "2.10.5-build.1", True),
        (COMPOSER_2, "composer-2.4.6-airflow-2.11.1", True),
        (COMPOSER_2, "composer-2-airflow-2.1", True),
        ("2.10.5", "2.6", True),
        (OLD, "2.10.5-build.99", False),
        (COMPOSER_2, "composer-2-airflow-2.12", False),
        (COMPOSER_2, "2.11.1-build.1", False),
        ("2.10.5", "4", False),
    ],
)
def test_a_target_that_is_not_offered_is_called_older_only_if_it_is(current, wanted, older):
    refusal = targets.Requested.parse(wanted).not_offered(targets.target_named(current), "there is", [])
    assert ("is older" in str(refusal)) is older


def test_a_build_number_means_composer_3():
    old, new = targets.images_named([COMPOSER_2, NEW])
    assert targets.Requested.parse("2.11.1-build.21").newest_of([old, new], old) == new


def test_the_help_speaks_of_neither_files_nor_deploys(project):
    assert not re.search("(?i)deploy a|deploy un|every file", project.run("env", "upgrade", "--help").stdout)


IMAGES = st.sampled_from([targets.target_named(image.id) for image in known_images().images])


@given(IMAGES, IMAGES)
def test_no_two_images_can_be_upgraded_to_each_other(first, second):
    assert first == second or targets.composer_obstacle(first, second) or targets.composer_obstacle(second, first)


NAMES = st.sampled_from("abcd")


@given(st.dictionaries(NAMES, st.sampled_from(["", "<2", "[x]==1"])), st.sets(NAMES), st.sets(NAMES))
def test_interim_packages_keep_the_other_pins_and_none_of_those_that_change(present, changed, removed):
    for interim in interim_packages(present, changed - removed, removed):
        assert not interim.keys() & removed
        assert all(interim.get(name, "") in ("", "[x]") for name in changed)
        assert all(interim[name] == rest for name, rest in present.items() if name not in changed | removed)


def test_a_dags_reason_points_only_to_a_finding_that_is_shown(capsys):
    findings = [warning("template-error", f"Doubt {line}.", Location("dags/a.py", line)) for line in range(1, 7)]
    outcomes = [Outcome(f"dag{at}", "dags/a.py", "differs", [findings[at].message]) for at in (0, 5)]
    report = UpgradeReport(environment="dev", current=OLD, to=NEW, route="none", findings=findings, outcomes=outcomes)
    UpgradeView().show_plan(UpgradePlan(pending=True, report=report, target=target_of(NEW)), verbose=False, err=False)
    said = capsys.readouterr().out
    assert ("See dags/a.py:1 above." in said, "Doubt 6." in said, "dags/a.py:6" in said) == (True, True, False)
