"""The options with which `up` joins Airflow's components on loopback, and those of a definition that it sets aside."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from composerkit.airflow.settings import (
    PASSWORD_OR_SESSION,
    QUIET_START,
    airflow_environ,
    env_lines,
    folder_environ,
    is_option_in,
    is_wiring,
    reaches_out,
)
from composerkit.core.ports import LOOPBACK
from composerkit.platforms.local.home import MAIN, USER, Home

MOUNTED = "_COMPOSERKIT_MOUNTED"  # names the tree that Python finds at /home/airflow/gcs

# What `up` wires besides. The end is open because of the `_cmd` and `_secret` forms.
_OURS = """
    CORE__EXECUTOR* CORE__AUTH_MANAGER* CORE__SIMPLE_AUTH*
    CORE__INTERNAL_API* CORE__DATABASE_ACCESS_ISOLATION* CORE__DEFAULT_IMPERSONATION* CELERY__BROKER*
    CELERY__RESULT_BACKEND* CELERY__SSL* CELERY__*CONFIG* CELERY_*_TRANSPORT_OPTIONS__* API_AUTH__* FAB__* API__*SSL*
    WEBSERVER__*SSL* WEBSERVER__CONFIG_FILE* WEBSERVER__COOKIE_SECURE* WEBSERVER__*LOGFILE* *__SECRET_KEY*
    *__ENABLE_HEALTH_CHECK* LOGGING__REMOTE_* LOGGING__*_LOCATION* *__*CHILD_PROCESS_LOG_DIRECTORY*
"""
# With these a task would reach the real systems. The deep check runs no task, and keeps them for DAGs to read.
_FOR_REAL_TASKS = ("AIRFLOW_CONN_", "OPENLINEAGE_", "OTEL_", "SENTRY_", "SENDGRID_")


class Wiring(Struct, frozen=True, kw_only=True):
    home: Home
    major: int
    port: int
    database_url: str
    broker_url: str | None = None
    rehearsal: bool = False
    composer_image: bool = False

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    @property
    def on_sqlite(self) -> bool:
        return self.database_url.startswith("sqlite")

    @property
    def passwords_file(self) -> Path:
        return self.home.airflow / "passwords.json"

    def defaults(self) -> dict[str, str]:
        """Sized for a laptop; a definition may say otherwise."""
        options = {
            "core": {"parallelism": "8" if self.broker_url else "4", "dags_are_paused_at_creation": "True"},
            "celery": {"worker_concurrency": "2"},
            # Each step of a run waits for it. On Airflow 2, each turn of the scheduler also looks after the parsing.
            "scheduler": {"scheduler_idle_sleep_time": "0.2" if self.major < 3 else "0.1"},
            "usage_data_collection": {"enabled": "False"},
        }
        return airflow_environ(options, QUIET_START | {"PYTHONUNBUFFERED": "1", "NO_COLOR": "1"}, {})

    def for_other_machines(self) -> str:
        """`shared` as lines for a shell."""
        return env_lines(airflow_environ(self.shared(), {}, {}))

    def shared(self) -> dict[str, dict[str, str]]:
        """What every component must agree on, on whichever machine it runs."""
        secrets = self.home.secrets()
        executor = "CeleryExecutor" if self.broker_url else "LocalExecutor"
        options = {
            "core": {"executor": executor, "fernet_key": secrets.fernet_key},
            # SQLite has one writer at a time, and the others give up after 5 seconds by default.
            "database": {
                "sql_alchemy_conn": f"{self.database_url}?timeout=60" if self.on_sqlite else self.database_url
            },
            "webserver" if self.major < 3 else "api": {"secret_key": secrets.signing_key, "base_url": self.url},
        }
        if self.major >= 3:
            options["core"]["execution_api_server_url"] = f"{self.url}/execution/"
            options["api_auth"] = {"jwt_secret": secrets.signing_key}
        if self.broker_url:
            options["celery"] = {"broker_url": self.broker_url, "result_backend": f"db+{self.database_url}"}
        return options

    def fixed(self, node: str = MAIN, settings: Mapping[str, str] = {}) -> dict[str, str]:
        """What no definition changes. `settings` are those that it goes over."""
        # In this mode a file that the poller has just written does not wait for `min_file_process_interval`.
        parsing = {"file_parsing_sort_mode": "modified_time"}
        options = {
            "core": {
                "hostname_callable": "composerkit.platforms.local.database.db_script.hostname",
                "min_serialized_dag_update_interval": "0",
                "min_serialized_dag_fetch_interval": "0",
            },
            "logging": {"base_log_folder": str(self.home.logs)},
        }
        if self.major < 3:
            standalone = str(not self.on_sqlite)
            options["scheduler"] = parsing | {"dag_dir_list_interval": "1", "standalone_dag_processor": standalone}
            options["webserver"] = {"web_server_host": LOOPBACK, "web_server_port": str(self.port), "workers": "1"}
            options["api"] = {"auth_backends": PASSWORD_OR_SESSION}
        else:
            options["dag_processor"] = parsing | {"refresh_interval": "1", "bundle_refresh_check_interval": "1"}
            options["api"] = {"host": LOOPBACK, "port": str(self.port), "workers": "1"}
            options["core"]["simple_auth_manager_users"] = f"{USER}:admin"
            options["core"]["simple_auth_manager_passwords_file"] = str(self.passwords_file)
        if self.rehearsal:
            # The real schedule must not start on this machine. Pausing is not enough: a DAG can opt out of that.
            options.setdefault("scheduler", {})["use_job_schedule"] = "False"
            options["core"]["dags_are_paused_at_creation"] = "True"
        folder = folder_environ(self.home.airflow, tree := self.home.releases(node) / "current", settings)
        if self.composer_image:
            folder[MOUNTED] = str(tree)
        if self.major < 3 and self.on_sqlite:
            # Airflow 2 wants SequentialExecutor there, which imports Airflow anew for each task.
            folder["_AIRFLOW__SKIP_DATABASE_EXECUTOR_COMPATIBILITY_CHECK"] = "1"
            # SQLite locks no rows, so a task that schedules its successors races the scheduler and queues them twice.
            options["scheduler"]["schedule_after_task_execution"] = "False"
        folder["AIRFLOW_CONFIG"] = str(self.home.airflow / "airflow.cfg")
        return airflow_environ(self.shared(), {}, {}) | airflow_environ(options, folder, {})


def set_aside(environ: Mapping[str, str], fixed: Mapping[str, str], *, rehearsal: bool) -> list[str]:
    """The names among a definition's variables that `up` does not pass on."""

    def is_set_aside(name: str) -> bool:
        if name in fixed:
            return environ[name].lower() != fixed[name].lower()
        is_for_real = reaches_out(name) or name.startswith(_FOR_REAL_TASKS)
        return is_wiring(name) or is_option_in(name, _OURS) or (rehearsal and is_for_real)

    return sorted(filter(is_set_aside, environ))
