"""Finds a DAG in Airflow, once Airflow has parsed the last release, or says why it is not there."""

from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from functools import cache

from msgspec.structs import replace

from composerkit.airflow.rest.parsing import ParseSnapshot, ParseWatcher, is_after, object_name
from composerkit.airflow.rest.records import DagInfo
from composerkit.core.errors import Failure
from composerkit.core.findings import did_you_mean
from composerkit.operations.airflow.causes import Causes
from composerkit.operations.common.context import Context
from composerkit.platforms.local.home import Running

PARSE_SECONDS = 300
NEW_DAG_LIMIT = timedelta(seconds=60)  # how long after a switch a missing DAG may still turn up
ERRORS_SHOWN = 3


def runnable_dag(context: Context, dag_id: str) -> DagInfo:
    """Under `up` it waits, so that a run which follows a save or a rollback gets that code."""
    if running := context.platform.wait_for_release():
        declared = cache(lambda: _declared(context))
        parses: set[datetime | None] = set()  # those that have ended since the switch

        def is_parsed(dag: DagInfo | None, seen: ParseSnapshot) -> bool:
            if dag is None and _is_mistyped(dag_id, seen, running) and dag_id not in declared():
                return True
            if dag and not dag.bundle_version and is_after(dag.last_parsed, running.switched):
                parses.add(dag.last_parsed)  # the second of them also began after it
            return len(parses) > 1 or _is_parsed(dag, seen, running)

        wait_for_parse(context, dag_id, is_parsed, longest_pause=0.1)
    dag = context.platform.airflow.dag(dag_id)
    if dag is None or not dag.active or dag.has_import_errors:
        raise missing_dag(context, dag_id, dag)
    return dag


def wait_for_parse(
    context: Context, dag_id: str, is_parsed: Callable[[DagInfo | None, ParseSnapshot], bool], longest_pause: float
) -> None:
    airflow = context.platform.airflow
    watcher = ParseWatcher(lambda: airflow, context.progress, context.clock)

    def pending_in(seen: ParseSnapshot) -> list[str]:
        dag = airflow.dag(dag_id)  # a snapshot lacks one that is no longer active
        if is_parsed(dag, seen):
            return []
        if dag:
            watcher.hurry(replace(seen, dags={dag.dag_id: dag}), [dag.file])
        else:  # the file of a DAG with a similar id may be about to define this one
            watcher.hurry(seen, [one.file for one in _similar(dag_id, seen)])
        return [dag_id]

    label = f"Waiting for Airflow to parse {dag_id}"
    if watcher.wait(label, PARSE_SECONDS, pending_in, may_restart=False, longest_pause=longest_pause):
        raise Failure(f"Airflow has not parsed {dag_id} in {PARSE_SECONDS} seconds. Its logs may say why.")


def missing_dag(context: Context, dag_id: str, dag: DagInfo | None = None) -> Failure:
    airflow, causes = context.platform.airflow, Causes(context)
    broken = airflow.import_errors()
    if own := [one for one in broken if dag and one.file == dag.file]:
        return Failure(f"{dag_id} cannot run, because {causes.import_text(own[0])}")
    hint = did_you_mean(dag_id, [one.dag_id for one in airflow.dags()])
    errors = "".join(f"\n{causes.import_text(one)}" for one in broken[:ERRORS_SHOWN])
    new = "" if hint or errors else " If it is new, sync or deploy it first."
    return Failure(f"{context.env.name} has no DAG `{dag_id}`.{hint}{new}{errors}")


def _declared(context: Context) -> Collection[str]:
    """The ids that can be read from the live files without running them."""
    return {dag_id for live in context.bucket.live_manifests(context.state()).values() for dag_id in live.dags}


def _similar(dag_id: str, seen: ParseSnapshot) -> list[DagInfo]:
    return [dag for dag in seen.dags.values() if did_you_mean(dag_id, [dag.dag_id])]


def _is_mistyped(dag_id: str, seen: ParseSnapshot, running: Running) -> bool:
    similar = _similar(dag_id, seen)
    return bool(similar) and all(_is_parsed(dag, seen, running) for dag in similar)


def _is_parsed(dag: DagInfo | None, seen: ParseSnapshot, running: Running) -> bool:
    error = seen.errors.get(object_name(dag.file)) if dag and dag.has_import_errors else None
    if error and is_after(error.time, running.switched):
        return True
    if dag is None or not dag.active or dag.has_import_errors:
        return seen.time > running.settled + NEW_DAG_LIMIT
    if dag.bundle_version:
        return dag.bundle_version == running.version
    # Airflow 2 notes when a parse ends, and one may have been under way at the switch.
    return is_after(dag.last_parsed, running.switched + timedelta(seconds=1))
