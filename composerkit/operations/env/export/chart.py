"""The image and the values with which the official Airflow Helm chart runs every component through `pull`."""

import re
from pathlib import Path
from typing import Literal

import yaml
from msgspec import Struct

from composerkit.airflow.settings import (
    PASSWORD_OR_SESSION,
    airflow_environ,
    log_reader_options,
    option_value,
    option_variable,
)
from composerkit.airflow.venvs.packages import TOOLKIT_PYTHON
from composerkit.catalog import Target
from composerkit.catalog.files import version_of
from composerkit.definitions import Environment
from composerkit.definitions.references import REFERENCE
from composerkit.logs.templates import TEMPLATE_OPTION
from composerkit.scaffold.files import rendered
from composerkit.scaffold.pipeline import own_git_url
from composerkit.worker.airflow_options import airflow_options

Executor = Literal["celery", "kubernetes"]
Values = dict[str, object]

KEYS_SECRET, ENV_SECRET = "airflow-keys", "airflow-env"
_VOLUME, _LOGS, _PIP = "/opt/airflow/composerkit", "/opt/airflow/logs", "/etc/composerkit"
_RELEASES = f"{_VOLUME}/releases"
_TOOLKIT = ["python", "-m", "composerkit"]  # the image's entry point takes any other first word for Airflow's
_HEADER = "# Written by `composerkit env export`. Keep your own values in a second file, and give helm both.\n"


class Chart(Struct, frozen=True, kw_only=True):
    env: Environment
    target: Target
    bucket: str
    logs: str  # where they are shipped to
    executor: Executor
    repository: str
    tag: str
    service_account: str | None

    @property
    def major(self) -> int:
        return self.target.airflow[0]

    def files(self) -> dict[str, str]:
        python = max(self.target.python, TOOLKIT_PYTHON, key=version_of)
        url = re.sub(r'(["\\$])', r"\\\1", own_git_url() or "")
        dockerfile = rendered("helm", {"airflow": self.target.airflow_version, "python": python, "url": url})
        values = yaml.dump(self._values(), Dumper=_WithoutAliases, sort_keys=False, width=1000)
        return dict(dockerfile) | {"values.yaml": _HEADER + values}

    def secrets(self) -> dict[str, list[str]]:
        """The keys that each Kubernetes Secret must have."""
        keys = ["connection", "fernet-key", "webserver-secret-key", *(["pip.conf"] if self.env.pip_conf else [])]
        settings = airflow_environ(self.env.overrides, self.env.env, self.env.variables)
        names = {name for value in settings.values() for name in REFERENCE.findall(value)}
        if self.major >= 3:  # by variable, since only later charts have values for these
            names |= {option_variable("api_auth", "jwt_secret"), option_variable("api", "secret_key")}
        return {KEYS_SECRET: keys} | ({ENV_SECRET: sorted(names)} if names else {})

    def _values(self) -> Values:
        volumes: list[Values] = [{"name": "composerkit", "emptyDir": {}}]
        mounts: list[Values] = [{"name": "composerkit", "mountPath": _VOLUME}]
        if self.env.pip_conf:
            secret = {"secretName": KEYS_SECRET, "items": [{"key": "pip.conf", "path": "pip.conf"}]}
            volumes.append({"name": "pip-conf", "secret": secret})
            mounts.append({"name": "pip-conf", "mountPath": _PIP, "readOnly": True})
        env_from = [{"secretRef": {"name": ENV_SECRET, "optional": ENV_SECRET not in self.secrets()}}]
        return {
            "airflowVersion": self.target.airflow_version,
            "executor": f"{self.executor.title()}Executor",
            "images": {"airflow": {"repository": self.repository, "tag": self.tag}},
            "postgresql": {"enabled": False},
            "data": {"metadataSecretName": KEYS_SECRET},
            "fernetKeySecretName": KEYS_SECRET,
            "webserverSecretKeySecretName": KEYS_SECRET,
            "extraEnvFrom": yaml.safe_dump(env_from),
            "env": [{"name": name, "value": _no_variables(value)} for name, value in self._environ().items()],
            "config": {"core": {"auth_manager": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"}},
            "volumes": volumes,
            "volumeMounts": mounts,
            **self._components(),
        }

    def _environ(self) -> dict[str, str]:
        """The definition's own settings are not here: they come with each release."""
        options = airflow_options(Path(_RELEASES), self.major, self.bucket)
        options |= log_reader_options(self.logs)
        if self.major >= 3:
            options["dag_processor"]["refresh_interval"] = "10"
            # With the defaults, a slow restart of the API server kills a task or loses its result.
            options["workers"] = {
                "max_failed_heartbeats": "20",
                "execution_api_retries": "30",
                "execution_api_retry_wait_max": "10",
            }
        else:
            options["scheduler"] = {"dag_dir_list_interval": "10"}
            options["api"] = {"auth_backends": PASSWORD_OR_SESSION}
        return airflow_environ(options, {"UV_CACHE_DIR": f"{_VOLUME}/uv"}, {})

    def _components(self) -> dict[str, Values]:
        shipping: Values = {"extraInitContainers": [self._shipper()]}
        first_start: Values = {"startupProbe": {"failureThreshold": 60}}  # it installs the packages
        web: Values = {
            "replicas": 2,  # one answers while the other restarts
            "readinessProbe": {"periodSeconds": 3, "failureThreshold": 2},
            "livenessProbe": {"periodSeconds": 10, "failureThreshold": 30},
            **first_start,
        }
        workers: Values
        if self.executor == "celery":
            # Celery answers no ping while it finishes its tasks, so the chart's probe would have them killed.
            workers = self._following("celery", "worker") | {"replicas": 2, "livenessProbe": {"enabled": False}}
        else:
            workers = {"command": ["/usr/bin/dumb-init", "--", "/entrypoint", *self._pull(), "--"]}
        components: dict[str, Values] = {
            "scheduler": self._following("scheduler") | shipping | first_start,
            "triggerer": self._following("triggerer") | shipping,
            "workers": workers | shipping | {"terminationGracePeriodSeconds": 3600},
        }
        if self.major >= 3:
            components["dagProcessor"] = self._following("dag-processor") | shipping
            components["apiServer"] = self._following("api-server") | web
        else:
            components["webserver"] = self._following("webserver") | web
        if self.service_account:
            for component in components.values():
                component["serviceAccount"] = {"annotations": {"iam.gke.io/gcp-service-account": self.service_account}}
        components.setdefault("webserver", {})["defaultUser"] = {"enabled": False}  # its password is `admin`
        return components

    def _pull(self) -> list[str]:
        indexes = ["--pip-conf", f"{_PIP}/pip.conf"] if self.env.pip_conf else []
        return [*_TOOLKIT, "pull", _as_text(self.bucket), _RELEASES, *indexes]

    def _following(self, *command: str) -> Values:
        return {"args": [*self._pull(), "--follow", "--settle", "30", "--", "airflow", *command]}

    def _shipper(self) -> Values:
        """As a sidecar it ends after Airflow, so it ships the last lines and lets a task's pod finish."""
        shipper: Values = {
            "name": "ship-logs",
            "image": '{{ template "airflow_image" . }}',
            "restartPolicy": "Always",
            "command": [*_TOOLKIT, "logs", "ship", _as_text(self.logs), _LOGS, "--follow", "--releases", _RELEASES],
            "volumeMounts": [{"name": "logs", "mountPath": _LOGS}, {"name": "composerkit", "mountPath": _VOLUME}],
        }
        name = option_variable(*TEMPLATE_OPTION)
        if template := option_value(self.env, *TEMPLATE_OPTION):
            shipper["env"] = [{"name": name, "value": _as_text(template)}]
        return shipper


class _WithoutAliases(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _no_variables(text: str) -> str:
    """Kubernetes expands `$(NAME)` in commands and variables."""
    return text.replace("$", "$$")


def _as_text(text: str) -> str:
    """For a value that the chart also renders as a template."""
    return _no_variables(text).replace("{{", "{{`{{`}}")
