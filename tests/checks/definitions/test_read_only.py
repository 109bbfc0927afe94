import json
from pathlib import Path

import pytest

from composerkit.catalog.files import DATA
from composerkit.checks.definitions import check_definition
from composerkit.core.findings import Location
from composerkit.definitions import Environment
from tests.support.definitions import AIRFLOW_3, COMPOSER, COMPOSER_2, COMPOSER_3, define, findings, rules

# How many options Google's page blocks, by Airflow release: on Composer 2, and on Composer 3.
PUBLISHED = {
    "2.4.3": (57, None),
    "2.5.1": (57, None),
    "2.5.3": (59, None),
    "2.6.3": (59, None),
    "2.7.3": (60, 115),
    "2.9.1": (62, 117),
    "2.9.3": (61, 116),
    "2.10.2": (64, 118),
    "2.10.5": (63, 117),
    "2.11.1": (64, 118),
    "3.1.0": (None, 133),
    "3.1.7": (None, 135),
    "3.1.8": (None, 135),
    "3.2.2": (None, 137),
    "3.3.1": (None, 137),
}
LISTS = json.loads((DATA / "blocked-options.json").read_text())["versions"]


@pytest.mark.parametrize(
    ("version", "composer", "count"),
    [(version, index + 2, counts[index]) for version, counts in PUBLISHED.items() for index in (0, 1) if counts[index]],
)
def test_every_published_blocked_option_is_refused(version, composer, count):
    names = LISTS[version]["blocked"] + LISTS[version]["composer3"] * (composer == 3)
    assert len([name for name in names if "*" not in name]) == count
    overrides, origins = {}, {}
    for name in names:
        section, option = name.replace("*", "anything").split(".")
        overrides.setdefault(section, {})[option] = "1"
        origins["overrides", section, option] = Location(name)
    image = f"composer-{composer}-airflow-{version}"
    env = Environment(name="dev", root=Path(), owner="a", image=image, overrides=overrides, origins=origins)
    refused = {f.location.file for f in check_definition(env) if (f.severity, f.rule) == ("error", "blocked-option")}
    assert refused == set(names)


def test_the_table_above_covers_the_data():
    assert PUBLISHED.keys() == LISTS.keys()


def test_what_is_blocked_depends_on_the_generation(project):
    own = "overrides: {scheduler-parsing_processes: 4, metrics-statsd_on: true}"
    assert rules(project, own, f"image: {COMPOSER_3}") == ["error blocked-option"] * 2
    assert rules(project, own, f"image: {COMPOSER_2}") == rules(project, own, "airflow: 2.11.1") == []


def test_without_an_image_composer_still_refuses_what_all_images_do(project):
    own = f"overrides: {{core-fernet_key_cmd: x, core-executor: x}}\nenv: {{PORT: 1}}\n{COMPOSER}"
    assert rules(project, own) == ["error blocked-option", "error reserved-variable"]


@pytest.mark.parametrize(
    "key",
    [
        "CORE-Dags_Folder",
        "core.dags_folder",
        "database-sql_alchemy_conn_cmd",
        "core-fernet_key_secret",
        "core-worker_precheck",
        "scheduler-statsd_on",
    ],
)
def test_no_spelling_gets_past_composers_list(project, key):
    assert rules(project, f"overrides: {{{key}: x}}", f"image: {COMPOSER_3}") == ["error blocked-option"]


def test_the_twins_that_google_recommends_are_allowed(project):
    base = f"image: {COMPOSER_3}"
    assert rules(project, "overrides: {smtp: {smtp_password_secret: smtp-password}}", base) == []
    [finding] = findings(project, 'overrides: {smtp: {smtp_password: "${env:P}"}}', base)
    assert "set `smtp.smtp_password_secret`" in finding.message


def test_the_new_name_of_a_blocked_option_is_a_doubt(project):
    assert rules(project, "overrides: {api-base_url: x}", f"image: {AIRFLOW_3}") == ["warning renamed-blocked-option"]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("celery-worker_concurrency: 24", []),
        ("celery-worker_concurrency: 25", ["error option-range"]),
        ("celery-worker_concurrency: 0", ["error option-range"]),
        ("core-dagbag_import_timeout: 601", ["error option-range"]),
        ("core-dagbag_import_timeout: 120, core-dag_file_processor_timeout: 180", []),
        ("scheduler: {scheduler_heartbeat_sec: 20, scheduler_health_check_threshold: 39}", ["error option-range"]),
        ("scheduler: {scheduler_heartbeat_sec: 20, scheduler_health_check_threshold: 40}", []),
        ("scheduler-min_file_process_interval: 5", ["warning option-range"]),
    ],
)
def test_composer_3_ranges(project, overrides, expected):
    assert rules(project, f"overrides: {{{overrides}}}", f"image: {COMPOSER_3}") == expected
    assert rules(project, f"overrides: {{{overrides}}}", f"image: {COMPOSER_2}") == []


def test_reserved_names_are_all_reported_and_options_are_sent_to_overrides(project):
    own = "env:\n  GCP_PROJECT: a\n  COMPOSER_GKE_NAME: a\n  AIRFLOW__CORE__PARALLELISM: 3\n  GOOGLE_CLOUD_PROJECT: a\n"
    found = findings(project, own, f"image: {COMPOSER_2}")
    assert [finding.rule for finding in found] == ["reserved-variable", "reserved-variable", "option-in-env"]
    assert "`core-parallelism` under `overrides`" in found[2].message
    assert len(findings(project, own, f"image: {COMPOSER_3}")) == 4
    assert rules(project, own, "airflow: 3.3.1") == ["warning option-in-env"]
    assert rules(project, "env: {AIRFLOW__CORE__EXECUTOR: x}", f"image: {COMPOSER_3}") == ["error blocked-option"]
    assert rules(project, "env: {1A: x, A-B: x}") == ["error invalid-variable-name"] * 2


@pytest.mark.parametrize(
    "own",
    [
        "overrides: {core-dags_folder: x}",
        "overrides: {core-base_log_folder: x}",
        "overrides: {composerkit-logs: x}",
        "env: {AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST: x}",
    ],
)
def test_plain_airflow_cannot_set_what_the_runtime_owns(project, own):
    assert "error read-only-option" in rules(project, own, "airflow: 3.3.1")


TEAM = """
    airflow: 2.11.1
    read_only: [core.max_active_tasks_per_dag, "secrets.*", Core-Sql_Alchemy_Conn, email]
    overrides: {core: {max_active_tasks_per_dag: 4, parallelism: 4}}
"""


@pytest.mark.parametrize(
    "own",
    [
        "overrides: {core: {max_active_tasks_per_dag: 5}}",
        "overrides: {CORE-MAX_ACTIVE_TASKS_PER_DAG: 5}",
        "overrides: {core-dag_concurrency: 5}",
        "overrides: {core-max_active_tasks_per_dag: null}",
        "overrides: {core: null}",
        "overrides: null",
        "overrides: {secrets-backend: x}",
        "overrides: {email-email_conn_id: x}",
        "overrides: {database-sql_alchemy_conn_secret: x}",
        "env: {AIRFLOW__SECRETS__BACKEND: x}",
        "env_file: dev.env",
        "read_only: []",
        "silence: [read-only-option]\noverrides: {secrets-backend: x}",
    ],
)
def test_no_environment_gets_past_the_teams_list(project, own):
    found = findings(project, own, TEAM, {"dev.env": "airflow__secrets__backend=x"})
    [place] = [f.location.file for f in found if (f.severity, f.rule) == ("error", "read-only-option")]
    assert place in ("environments/dev.yaml", "dev.env")


@pytest.mark.parametrize("own", ["env: null", "env_file: null", "env: {AIRFLOW__SECRETS__BACKEND: null}"])
def test_nor_does_dropping_a_shared_variable(project, own):
    files = {"base.env": "AIRFLOW__SECRETS__BACKEND=x"}
    assert rules(project, own, f"{TEAM}    env_file: base.env", files) == ["error read-only-option"]


def test_nor_does_the_variable_of_a_section_with_a_dot(project):
    own, base = (
        "env: {AIRFLOW__PROVIDERS_JDBC__ALLOW_DRIVER_PATH: true}",
        "read_only: [providers.jdbc.allow_driver_path]",
    )
    assert "error read-only-option" in rules(project, own, f"airflow: 3.3.1\n{base}")


def test_plain_airflow_may_lay_out_its_logs(project):
    assert rules(project, "overrides: {logging-log_filename_template: x.log}", "airflow: 3.3.1") == []


def test_the_teams_list_leaves_base_and_other_options_alone(project):
    assert rules(project, "protected: true\noverrides: {core-parallelism: 8}", TEAM) == []


def test_a_misspelt_entry_is_pointed_out(project):
    [first, second] = findings(project, base="read_only: [core.paralelism, 'secret.*', my_plugin.zzz]")
    assert "`core.parallelism`" in first.message
    assert "`secrets.*`" in second.message


def test_sync_refuses_an_error_and_rollback_does_not(project):
    base = f"image: {COMPOSER_3}"
    for text in ("one = 1", "two = 2"):
        define(project, base=base, files={"dags/a.py": text})
        project.run("sync", "local")
    define(project, base=f"{base}\noverrides: {{core-dags_folder: x}}\nnonsense: 1", files={"dags/a.py": "three = 3"})
    project.run("sync", "local", exit_code=3)
    define(project, base=f"{base}\noverrides: {{core-dags_folder: x}}")
    assert "blocked-option" in project.run("sync", "local", exit_code=3).stderr
    project.run("rollback", "local")
    assert (project.bucket / "dags/a.py").read_text() == "one = 1"
