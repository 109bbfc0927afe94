"""Loads files as Airflow's DAG processor does, on any version from 2.6."""

import gc
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from airflow import plugins_manager, settings
from airflow.configuration import conf
from airflow.serialization import serialized_objects

from .ahead.libraries import Libraries
from .ahead.shortcuts import take_shortcuts
from .previews import describe_dag
from .reads.unseen import untraced
from .rehearsal.aspects import not_rehearsed, rehearse
from .rehearsal.description.steady import hold_still
from .rehearsal.templates.rendering import render
from .rehearsal.templates.runs import runs_of
from .storing import check_storable
from .watching import ImportWatcher

try:
    from airflow.dag_processing.dagbag import DagBag
except ImportError:
    from airflow.models.dagbag import DagBag

_SERIALIZER = getattr(serialized_objects, "DagSerialization", None) or serialized_objects.SerializedDAG
_WARM_UP = """
from datetime import datetime
from airflow import DAG
try:
    from airflow.sdk import task
except ImportError:
    from airflow.decorators import task

with DAG("warm_up", schedule="@daily", start_date=datetime(2020, 1, 1)):
    task(task_id="first")(lambda: None)() >> task(task_id="second")(lambda day: None)("{{ ds }}")
"""


def limits() -> dict[str, float]:
    def number(key: str, old_section: str) -> float:
        return float(conf.get("dag_processor" if conf.has_option("dag_processor", key) else old_section, key))

    timeouts = conf.getfloat("core", "dagbag_import_timeout"), number("dag_file_processor_timeout", "core")
    timeout = min((seconds for seconds in timeouts if seconds > 0), default=300)
    return {
        "timeout": timeout,
        "slow": timeout / 10,
        "interval": number("min_file_process_interval", "scheduler"),
        "processes": number("parsing_processes", "scheduler"),
    }


def load_plugins(watcher: ImportWatcher) -> dict[str, Any]:
    _load_plugins()
    errors = getattr(plugins_manager, "get_import_errors", lambda: plugins_manager.import_errors)()
    failed = (path for path in watcher.failures if any(path.endswith(name) for name in errors))
    return {"problems": [watcher.describe(watcher.failures[path]) for path in failed]}


def _load_plugins() -> None:
    (getattr(plugins_manager, "_get_plugins", None) or plugins_manager.ensure_plugins_loaded)()


def warm_up(scratch: Path, *, with_plugins: bool) -> None:
    """Pays once for all that Airflow sets up on first use."""
    if not with_plugins:
        settings.PLUGINS_FOLDER = str(scratch / "no-plugins")
    take_shortcuts()
    (scratch / "warm_up.py").write_text(_WARM_UP, encoding="utf-8")
    with suppress(BaseException):
        _load_plugins()
    # Airflow 2 has it there from the start. On Airflow 3 only a DAG file finds it, and a plugin does not.
    if (folder := conf.get("core", "dags_folder")) not in sys.path:
        sys.path.append(folder)
    with suppress(Exception):
        for dag in DagBag(str(scratch / "warm_up.py")).dags.values():
            describe_dag(dag, scheduled := _as_scheduled(dag), None)
            if with_plugins:  # whose macros this loads
                render(dag.get_task("second"), runs_of(scheduled)[0])
    gc.freeze()


def create_database(_: str) -> dict[str, Any]:
    from airflow.utils.db import initdb

    initdb()
    return {"problems": []}


def each_on_an_empty_database(load: Callable[[list[str]], list[Any]], paths: list[str]) -> list[Any]:
    """Together at first, since few of the files that use the database write to it."""

    def state() -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in Path(settings.AIRFLOW_HOME).glob("airflow.db*")}

    def load_and_undo(some: list[str]) -> tuple[list[Any], bool]:
        results, after = load(some), state()
        for path in after:
            path.unlink()
        for path, data in empty.items():
            path.write_bytes(data)
        return results, after != empty

    empty = state()
    results, has_changed = load_and_undo(paths)
    return [load_and_undo([path])[0][0] for path in paths] if has_changed and len(paths) > 1 else results


def dag_files(folder: Path) -> list[str]:
    """Airflow's own walk, with the parsing taken out."""
    bag = DagBag(str(folder), collect_dags=False)
    if hasattr(bag, "_find_definitions"):  # from 3.4, which also lists the members of a zip file
        definitions = bag._find_definitions(folder, safe_mode=conf.getboolean("core", "dag_discovery_safe_mode"))
        found = (Path(repr(definition)) for _, definition in definitions)
        return sorted({str(next(part for part in (path, *path.parents) if part.exists())) for path in found})
    paths: list[str] = []

    def note(path: str, **_: object) -> list[object]:
        paths.append(str(path))
        return []

    bag.process_file = note
    bag.collect_dags(str(folder))
    return sorted(paths)


def load_file(
    path: str, watcher: ImportWatcher, libraries: Libraries, preview: dict[str, Any] | None, *, describes: bool = False
) -> dict[str, Any]:
    if describes:
        hold_still(watcher.root)
    watcher.failures.clear()
    watcher.modules.clear()
    watcher.opened.clear()
    started, worked = time.perf_counter(), time.process_time()
    bag = _bag_of(path)
    seconds, worked = time.perf_counter() - started, time.process_time() - worked
    if path in watcher.failures:
        problems = [watcher.describe(watcher.failures[path])]
    else:
        problems = [_from_text(text) for text in bag.import_errors.values()]
    dags, pairs = [], []
    for dag in bag.dags.values():
        try:
            scheduled = _as_scheduled(dag)
            dags.append(describe_dag(dag, scheduled, preview))
            pairs.append((dag, scheduled))
        except Exception as problem:
            problems.append(watcher.describe(problem))
    return {
        "seconds": seconds + libraries.seconds,
        "waited": seconds - worked,
        "in_doubt": libraries.in_doubt or any(map(libraries.may_explain, watcher.failures.values())),
        "dags": dags,
        "problems": problems,
        "modules": sorted(watcher.modules),
        "rehearsal": not_rehearsed(path, pairs, "the rehearsal ended its process"),
        "then": lambda: {
            "rehearsal": rehearse(path, [] if preview else pairs, watcher, describes=describes),
            "missed": libraries.missed(),
        },
    }


def _bag_of(path: str) -> Any:
    """A DagBag only logs what goes wrong around a file's own code, and the file would pass with no DAG."""
    bag, raised = DagBag(path, collect_dags=False), []
    process = bag.process_file

    def process_file(*args: Any, **options: Any) -> Any:
        try:
            return process(*args, **options)
        except Exception as problem:
            raised.append(problem)
            raise

    bag.process_file = process_file
    bag.collect_dags(path)
    if raised:
        raise raised[0]
    return bag


@untraced()
def _as_scheduled(dag: Any) -> Any:
    """The scheduler sees only what survives being stored."""
    serialized = _SERIALIZER.to_dict(dag)
    check_storable(dag, serialized)
    return _SERIALIZER.from_dict(serialized)


def _from_text(text: str) -> dict[str, Any]:
    lines = re.findall(r"^(?:\w+\.)*(\w+): (.*)", text, re.MULTILINE)
    kind, message = lines[-1] if lines else ("Error", text)
    return {"kinds": [kind], "text": message, "frame": None}
