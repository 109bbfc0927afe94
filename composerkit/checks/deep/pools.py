"""Tasks that the scheduler would never start, because their pool is missing or too small."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache, partial

from msgspec import Struct

from composerkit.airflow.rest.records import DEFAULT_POOL
from composerkit.checks.analysis.parsing import has_quoted
from composerkit.checks.dags.discovery import Files
from composerkit.checks.deep.records import Fault, LoadedFile
from composerkit.core.findings import Severity, did_you_mean
from composerkit.core.wording import counted
from composerkit.definitions import Environment

_DEFAULT_SLOTS = 128


class LivePools(Struct, frozen=True):
    slots: Callable[[], Mapping[str, int] | None]  # asked only if the definition does not tell; None if Airflow cannot
    ours: Collection[str] = ()  # that only this owner holds, and that go once they are no longer declared


def pool_faults(own: list[LoadedFile], files: Files, env: Environment, live: LivePools) -> Iterator[tuple[str, Fault]]:
    for loaded in own:
        outlines = loaded.rehearsal.notes.outlines
        place_of = cache(partial(_place_of, loaded=loaded, files=files))
        for dag_id in (dag.dag_id for dag in loaded.dags if dag.dag_id in outlines):
            for task, use in outlines[dag_id].tasks.items():
                if use.pool and (found := _objection(use.pool, use.pool_slots or 1, env, live)):
                    rule, severity, message = found
                    yield loaded.path, Fault(rule, severity, message, place_of(use.pool), dag_id, task, cause=message)


def _objection(pool: str, needed: int, env: Environment, live: LivePools) -> tuple[str, Severity, str] | None:
    if pool in env.pools:
        slots = env.pools[pool].slots
    elif pool == DEFAULT_POOL and needed == 1:
        return None
    elif (known := live.slots()) is None:
        if pool == DEFAULT_POOL and needed <= _DEFAULT_SLOTS:
            return None
        doubt = f"The pool `{pool}` is not under `pools`, and Airflow could not be asked about it."
        return "missing-pool", "warning", doubt + did_you_mean(pool, env.pools)
    elif pool not in known:
        lack = f"The pool `{pool}` is neither under `pools` nor in Airflow, so the task would never start."
        return "missing-pool", "error", lack + did_you_mean(pool, {*env.pools, *known})
    elif pool in live.ours and pool != DEFAULT_POOL:
        return "missing-pool", "error", f"The pool `{pool}` is no longer under `pools`, so a deploy would remove it."
    else:
        slots = known[pool]
    if slots == -1 or needed <= slots:
        return None
    message = f"It takes {counted(needed, 'slot')} of the pool `{pool}`, which has {slots}, so it would never start."
    return "pool-too-small", "error" if slots else "warning", message  # an empty pool holds tasks back on purpose


def _place_of(pool: str, loaded: LoadedFile, files: Files) -> tuple[str, int]:
    """The line that spells its name, which may be among the shared defaults."""
    for name in (name for name in (loaded.path, *loaded.modules) if name in files and name.endswith(".py")):
        for number, line in enumerate(files[name].read().splitlines(), 1):
            if b"pool" in line.lower() and has_quoted(line, pool):
                return name, number
    return loaded.path, 0
