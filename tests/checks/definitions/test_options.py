import pytest

from composerkit.definitions.secrets import in_clear
from tests.support.definitions import AIRFLOW_3, COMPOSER, COMPOSER_3, findings, rules


@pytest.mark.parametrize(
    ("airflow", "overrides", "expected", "words"),
    [
        ("2.11.1", "core-parallelism: many", "error option-type", "whole number"),
        ("2.7.3", "core-parallelism: 1.5", "error option-type", "whole number"),
        ("2.11.1", "core-dags_are_paused_at_creation: on", "error option-type", "true or false"),
        ("3.3.1", "logging-logging_level: debug", "error option-type", "DEBUG"),
        ("2.11.1", "secrets-backend_kwargs: \"{'a': 1}\"", "error option-type", "JSON"),
        ("2.11.1", "core-parallelism: ''", "warning option-type", "whole number"),
        ("3.0.0", "core-dag_file_processor_timeout: 240", "warning moved-option", "`dag_processor-dag_file_proc"),
        ("3.3.1", "scheduler-min_file_process_interval: 60", "warning moved-option", "ignores the old name"),
        ("2.11.1", "core-dag_concurrency: 4", "warning moved-option", "still reads"),
        ("2.11.1", "core-sql_alchemy_conn_cmd: x", "warning moved-option", "database-sql_alchemy_conn_cmd"),
        ("3.3.1", "core-check_slas: true", "warning removed-option", "no longer has"),
        ("2.11.1", "core-store_serialized_dags: true", "warning removed-option", "no longer has"),
        ("2.11.1", "core-paralelism: 4", "warning unknown-option", "Did you mean `core.parallelism`?"),
        ("2.11.1", "scheduler-parallelism: 4", "warning unknown-option", "Did you mean `core.parallelism`?"),
        ("2.11.1", "dag_processor-refresh_interval: 4", "warning unknown-option", "`scheduler.dag_dir_list_interval`"),
        ("2.11.1", "core-parallelism_cmd: x", "warning unknown-option", "core.parallelism"),
        ("3.3.1", "core-zzz: 1", "warning unknown-option", "plugin reads it"),
        ("2.11.1", "schedular-parsing_processes: 1", "warning unknown-option", "`scheduler.parsing_processes`"),
        ("2.11.1", "airflow-parallelism: 1", "warning unknown-option", "`core.parallelism`"),
        ("2.11.1", "core: {a b: 1}", "error invalid-option-name", "letters"),
        ("3.3.1", "email-ssl_context: none", "warning unverified-tls", "certificate"),
        ("2.11.1", "core-enable_xcom_pickling: True", "warning unsafe-deserialization", "run code"),
        ("2.11.1", "core-enable_xcom_pickling: 'T # for now'", "warning unsafe-deserialization", "run code"),
        ("2.11.1", "api-enable_xcom_deserialize_support: 1", "warning unsafe-deserialization", "run code"),
        ("3.3.1", "core-test_connection: Enabled", "warning connection-testing", "Disabled"),
        ("2.11.1", "celery-celery_app_name: airflow.executors.celery_executor", "warning old-celery-app", "providers"),
        ("3.3.1", "core-executor: CeleryExecutor", "warning no-remote-logs", "logs ship"),
        ("3.9.0", "core-parallelism: 4", "warning unknown-version", "nearest"),
    ],
)
def test_an_override_against_its_airflow(project, airflow, overrides, expected, words):
    [finding] = findings(project, f"overrides: {{{overrides}}}", f"airflow: {airflow}")
    assert f"{finding.severity} {finding.rule}" == expected
    assert words in finding.message


def test_sound_overrides_pass(project):
    own = """
        overrides:
          core: {parallelism: "${env:N}", dagbag_import_timeout: 45.5, dag_discovery_safe_mode: F}
          webserver: {expose_config: non-sensitive-only, rbac_user_registration_role: Viewer}
          secrets: {backend_kwargs: '{"connections_prefix": "airflow-connections"}'}
    """
    assert rules(project, own, f"image: {COMPOSER_3}") == []


def test_an_old_and_a_new_name_must_agree(project):
    own = "overrides: {core-dag_file_processor_timeout: 240, dag_processor-dag_file_processor_timeout: %s}"
    assert rules(project, own % 60, f"image: {AIRFLOW_3}") == ["error conflicting-options"]
    assert rules(project, own % 240, f"image: {AIRFLOW_3}") == ["warning moved-option"]


def test_a_development_setup_matters_only_where_protected(project):
    own = "overrides: {core-executor: SequentialExecutor, database-sql_alchemy_conn: 'sqlite:////a.db'}\n"
    assert rules(project, own, "airflow: 2.11.1") == []
    assert rules(project, f"{own}protected: true", "airflow: 2.11.1") == ["warning development-setup"] * 2


def test_workers_whose_logs_are_shipped_pass(project):
    assert rules(project, "overrides: {core-executor: CeleryExecutor}\nlogging: {project: a}", "airflow: 3.3.1") == []


def test_an_option_that_composer_accepts_to_its_harm(project):
    own = "overrides: {core-execute_tasks_new_python_interpreter: true}"
    assert rules(project, own, f"image: {COMPOSER_3}") == ["warning harmful-option"]


def test_secrets(project):
    own = 'env: {API_TOKEN: "${env:T}", DB: "postgres://me:${env:P}@db", REGION: "${env:R}"}\n'
    assert rules(project, own) == []
    assert rules(project, own + COMPOSER) == ["warning secret-in-composer"] * 2
    assert rules(project, "env: {API_TOKEN: abc}\nvariables: {db_password: abc}") == ["warning secret-in-clear"] * 2


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("api_auth.jwt_secret", "abc", True),
        ("apiKey", "123456", True),
        ("PASSWORD_PROD", "abc", True),
        ("CONN", "host=db password=abc", True),
        ("CONN", "redis://:abc@db:6379/0", True),
        ("CONN", "postgres://me:a/b@db/x", True),
        ("KEY", "-----BEGIN PRIVATE KEY-----", True),
        ("API_TOKEN", "Bearer ${env:T}", False),
        ("CONN", "postgres://me@db/x", False),
        ("URL", "https://example.com:8080/users/a@b.org", False),
        ("TOKEN_URL", "https://example.com/token", False),
        ("SECRET_NAME", "db-password", False),
        ("DB_SECRET", "projects/p/secrets/db/versions/1", False),
        ("PARTITION_KEY", "day", False),
        ("USE_TOKEN", "true", False),
        ("MAX_TOKENS", "4096", False),
    ],
)
def test_what_looks_like_a_secret(name, value, is_secret):
    assert in_clear(name, value) == is_secret


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (COMPOSER_3, []),
        ("composer-3-airflow-2", []),
        ("composer-3-airflow-2.10.5-build.12", ["warning unsupported-image"]),
        ("composer-3-airflow-2.10.5-build.3", ["warning unsupported-image"]),
        ("composer-2.5.0-airflow-2.6.3", ["warning unsupported-image"]),
        ("composer-2.13.1-airflow-2.10.5", ["warning unsupported-image"]),
        ("composer-3-airflow-3.3.1-build.99", ["warning unknown-version"]),
    ],
)
def test_an_images_support(project, image, expected):
    assert rules(project, f"image: {image}") == expected


@pytest.mark.parametrize(
    ("image", "is_newer"),
    [
        ("composer-2.16.1-airflow-2.10.5", False),
        ("composer-3-airflow-3.1.0-build.1", False),
        ("composer-2.19.0-airflow-2.11.1", True),
        ("composer-3-airflow-2.10.5-build.99", True),
    ],
)
def test_only_an_image_newer_than_the_list_asks_for_a_newer_composerkit(project, image, is_newer):
    (note,) = findings(project, f"image: {image}")
    assert ("upgrade composerkit" in note.message) == is_newer


def test_a_newer_image_takes_the_nearest_rules_and_says_so(project):
    note, blocked = findings(project, "image: composer-3-airflow-3.9.0-build.1\noverrides: {core-multi_team: true}")
    assert "Airflow 3.3.1" in note.message
    assert blocked.rule == "blocked-option"


def test_support_is_judged_by_the_day(project, monkeypatch):
    monkeypatch.setenv("COMPOSERKIT_TODAY", "2099-01-01")
    assert rules(project, base=f"image: {COMPOSER_3}") == ["warning unsupported-image"]
    monkeypatch.setenv("COMPOSERKIT_TODAY", "soon")
    assert "YYYY-MM-DD" in project.run("check", exit_code=2).stderr


def test_a_packages_section_and_composers_own_options_are_known(project):
    overrides = "{cosmos: {debug: 1}, astro_sdk-sql_schema: x, webserver-web_server_name: a, sentry-release: b}"
    assert findings(project, f"overrides: {overrides}", "image: composer-3-airflow-2.11.1-build.21") == []
