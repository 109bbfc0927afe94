"""Settings that work, and that a production environment will come to regret. All are warnings."""

from collections.abc import Iterator

from composerkit.checks.definitions.overrides.options import Setting
from composerkit.core.findings import Finding, warning
from composerkit.definitions import Environment


def production_findings(env: Environment, settings: list[Setting]) -> Iterator[Finding]:
    for setting in settings:
        doubts = _on_composer(setting) if env.follows_composer else _self_hosted(env, setting, settings)
        for rule, message in (*_anywhere(setting), *doubts):
            yield warning(rule, message, setting.location)


def _anywhere(setting: Setting) -> Iterator[tuple[str, str]]:
    name, option, value = setting.name, setting.name.rpartition(".")[2], setting.value.strip().lower()
    if option == "ssl_context" and value == "none":
        yield "unverified-tls", f"`{name}: none` accepts any server's certificate. Set it to `default`."
    if option in ("enable_xcom_pickling", "enable_xcom_deserialize_support") and setting.is_true:
        yield "unsafe-deserialization", f"`{name}` lets whoever writes an XCom run code in its readers. Turn it off."
    if option.startswith("allowed_deserialization_classes") and {"*", ".*"} & set(value.split()):
        yield "unsafe-deserialization", f"`{name}` lets an XCom build any class. List the classes that you need."
    if name == "core.test_connection" and value == "enabled":
        yield "connection-testing", f"`{name}` lets users run a hook's code on the web server. Set it to `Disabled`."


def _on_composer(setting: Setting) -> Iterator[tuple[str, str]]:
    if setting.name == "core.execute_tasks_new_python_interpreter" and setting.is_true:
        yield "harmful-option", f"With `{setting.name}` on, Composer no longer collects task logs. Remove it."
    if setting.name in ("api.auth_backends", "api.auth_backend") and setting.value.strip().endswith(".deny_all"):
        yield (
            "harmful-option",
            "This turns off Airflow's REST API, which `deploy`, `status` and `trigger` use. Remove it.",
        )


def _self_hosted(env: Environment, setting: Setting, settings: list[Setting]) -> Iterator[tuple[str, str]]:
    name, value = setting.name, setting.value.strip().lower()
    if env.protected and name.endswith(".sql_alchemy_conn") and value.startswith("sqlite"):
        yield "development-setup", "SQLite takes one writer and lives on one disk. Use PostgreSQL or MySQL."
    if env.protected and name == "core.executor" and "sequential" in value:
        yield "development-setup", "SequentialExecutor runs one task at a time. Use LocalExecutor or CeleryExecutor."
    if name == "core.executor" and any(kind in value for kind in ("celery", "kubernetes")) and env.logging is None:
        is_shipped = any(other.name.endswith(".remote_logging") and other.is_true for other in settings)
        if not is_shipped and (env.protected or not env.is_local):
            advice = "Add `logging: {project: ...}` and run `composerkit logs ship`, or turn on remote logging."
            yield "no-remote-logs", f"Task logs stay on each worker, and go when it goes. {advice}"
    if name == "logging.remote_logging" and setting.is_true and env.logging:
        yield "harmful-option", f"`{name}` competes with the Cloud Logging reader that `logging` sets up. Keep one."
    if name == "celery.celery_app_name" and value == "airflow.executors.celery_executor":
        new = "airflow.providers.celery.executors.celery_executor"
        yield "old-celery-app", f"The Celery app moved to its provider in Airflow 2.7. Remove this, or write {new}."
