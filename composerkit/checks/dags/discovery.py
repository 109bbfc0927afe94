"""Which files Airflow runs by itself: DAG files and plugins."""

from collections.abc import Mapping

from composerkit.airflow.settings import is_true, option_value
from composerkit.catalog.files import Version
from composerkit.checks.dags.ignore import Dialect, IgnoreFiles
from composerkit.definitions.model import Environment
from composerkit.definitions.references import resolve, unset_in
from composerkit.sources.model import SourceFile

Files = Mapping[str, SourceFile]
TEMPLATE_ENDINGS = (".sql", ".sh", ".bash", ".hql")

_ONE_OF_EACH_MAJOR = ((2, 11, 0), (3, 2, 0))


def airflow_version(env: Environment) -> Version | None:
    return env.target.airflow if env.target else None


def known_option(env: Environment, section: str, key: str) -> str | None:
    """With its references filled in. None also if this machine cannot do that."""
    value = option_value(env, section, key)
    return None if value is None or unset_in(value) else resolve(value)


def switch(env: Environment, section: str, key: str, *, default: bool) -> bool:
    value = known_option(env, section, key)
    return default if value is None else is_true(value)


def dialect_of(env: Environment, airflow: Version) -> Dialect:
    syntax = known_option(env, "core", "dag_ignore_file_syntax") or ("regexp" if airflow < (3,) else "glob")
    return Dialect("glob" if syntax == "glob" else "regexp", airflow)


def loaded_files(files: Files, env: Environment) -> set[str]:
    """The object names that Airflow loads. With no version declared, those that Airflow 2 and 3 both load."""
    version = airflow_version(env)
    versions = [version] if version else _ONE_OF_EACH_MAJOR
    loaded = loadable_files(files, env, versions[0])
    for version in versions:
        ignore_files = IgnoreFiles(files, dialect_of(env, version))
        loaded = {name for name in loaded if not ignore_files.ignores(name)}
    return loaded


def loadable_files(files: Files, env: Environment, airflow: Version) -> set[str]:
    """What Airflow would load if there were no `.airflowignore`."""
    safe_mode = switch(env, "core", "dag_discovery_safe_mode", default=True)

    def may_hold_a_dag(file: SourceFile) -> bool:
        text = file.read().lower()
        return b"airflow" in text and (b"dag" in text or (airflow >= (3,) and b"asset" in text))

    def is_loadable(name: str) -> bool:
        if not name.endswith(".py"):
            return name.endswith(".zip") and name.startswith("dags/")
        if name.startswith("dags/"):
            return not safe_mode or may_hold_a_dag(files[name])
        return name.startswith("plugins/")

    return set(filter(is_loadable, files))
