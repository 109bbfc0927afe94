"""Composer's limits on workloads, as of 2026-10-22.

Sources: https://docs.cloud.google.com/composer/docs/composer-3/scale-environments and the same page for composer-2.
"""

from collections.abc import Iterator, Mapping
from math import inf
from typing import Any

from msgspec import Struct

_TOLERANCE = 1e-4  # the API keeps 32-bit floats


class Span(Struct, frozen=True):
    low: float
    high: float
    step: float | None = None
    also: tuple[float, ...] = ()

    def allows(self, value: float) -> bool:
        steps = (value - self.low) / self.step if self.step else 0
        in_range = self.low - _TOLERANCE <= value <= self.high + _TOLERANCE
        return value in self.also or (in_range and abs(steps - round(steps)) < _TOLERANCE)

    def __str__(self) -> str:
        others = f"{', '.join(f'{value:g}' for value in self.also)}, or " if self.also else ""
        steps = f" in steps of {self.step:g}" if self.step else ""
        if self.high in (self.low, inf):
            return f"{others}{'at least' if self.high == inf else 'exactly'} {self.low:g}"
        return f"{others}from {self.low:g} to {self.high:g}{steps}"


MEMORY_PER_CPU = {2: Span(1, 6.5), 3: Span(1, 8)}

# What high resilience asks of these counts.
RESILIENT = {
    ("scheduler", "count"): Span(2, 2),
    ("worker", "min_count"): Span(2, inf),
    ("worker", "max_count"): Span(2, inf),
    ("dag_processor", "count"): Span(2, inf),
    ("triggerer", "count"): Span(2, inf, also=(0,)),
}

WORKER_BOUNDS = "workloads.worker.min_count", "workloads.worker.max_count"
_WORKERS = {"min_count": Span(1, 100), "max_count": Span(1, 100)}
_POD_2 = {"cpu": Span(0.5, 28, 0.25), "memory_gb": Span(0.5, 80), "storage_gb": Span(0.05, 10)}
_POD_3 = {"cpu": Span(2, 32, 2, also=(0.5, 1)), "memory_gb": Span(1, 256, 0.25), "storage_gb": Span(0, 100, 1)}

# By generation, component and key. A key that is not here cannot be set.
WORKLOADS: dict[int, dict[str, dict[str, Span]]] = {
    2: {
        "scheduler": {"count": Span(1, 10), **_POD_2},
        "worker": _WORKERS | _POD_2,
        "triggerer": {"count": Span(0, 10), "cpu": Span(0.5, 1, 0.25), "memory_gb": Span(0.5, 80)},
        "web_server": _POD_2 | {"memory_gb": Span(1, 80)},
    },
    3: {
        "scheduler": {"count": Span(1, 3), **_POD_3, "cpu": Span(0.5, 2, 0.5), "memory_gb": Span(1, 8, 0.25)},
        "dag_processor": {"count": Span(1, 3), **_POD_3},
        "worker": _WORKERS | _POD_3,
        "triggerer": {"count": Span(0, 10), "cpu": Span(0.5, 1, 0.5), "memory_gb": Span(1, 8, 0.25)},
        "web_server": _POD_3 | {"cpu": Span(2, 4, 2, also=(1,)), "memory_gb": Span(2, 32, 0.25)},
    },
}


class Contradiction(Struct, frozen=True):
    rule: str
    keys: tuple[str, ...]  # of the values that do not go together; the first is the one to change
    message: str


def contradictions(fields: Mapping[str, Any], generation: int | None) -> Iterator[Contradiction]:
    """The rules across a `composer` block's values, by their dotted keys. A value that is not known breaks none."""
    least, most = map(fields.get, WORKER_BOUNDS)
    if least is not None and most is not None and least > most:
        message = f"This leaves at least {least} workers and at most {most}. Lower `min_count`, or raise `max_count`."
        yield Contradiction("invalid-workload", WORKER_BOUNDS, message)
    if generation:
        yield from _of_memory(fields, generation)
    if fields.get("mode") == "development":
        yield from _of_development(fields)
    if fields.get("resilience") == "high":
        yield from _of_resilience(fields, generation)


def _of_memory(fields: Mapping[str, Any], generation: int) -> Iterator[Contradiction]:
    ratio = MEMORY_PER_CPU[generation]
    for name in WORKLOADS[generation]:
        keys = f"workloads.{name}.memory_gb", f"workloads.{name}.cpu"
        memory, cpu = map(fields.get, keys)
        if cpu and memory and fields.get(f"workloads.{name}.count") != 0 and not ratio.allows(memory / cpu):
            message = (
                f"This leaves the {name} with {memory:g} GB for {cpu:g} vCPU, and each vCPU takes {ratio} GB. "
                f"With this `cpu`, choose a `memory_gb` {Span(ratio.low * cpu, ratio.high * cpu)}."
            )
            yield Contradiction("invalid-workload", keys, message)


def _of_development(fields: Mapping[str, Any]) -> Iterator[Contradiction]:
    start = "An environment in development mode"
    if fields.get("size", "small") != "small":
        yield Contradiction("invalid-mode", ("size",), f"{start} is always small. Remove `size`.")
    if workloads := [key for key in fields if key.startswith("workloads.")]:
        message = f"{start} has fixed resources. Remove `workloads`."
        yield Contradiction("invalid-mode", ("workloads", *workloads), message)
    if fields.get("resilience") == "high":
        yield Contradiction("invalid-mode", ("resilience",), f"{start} has standard resilience. Remove `resilience`.")


def _of_resilience(fields: Mapping[str, Any], generation: int | None) -> Iterator[Contradiction]:
    if generation == 2 and fields.get("network.private_ip") is False:
        message = "On Composer 2, high resilience needs `network.private_ip`, which is fixed at creation."
        yield Contradiction("invalid-resilience", ("network.private_ip", "resilience"), message)
    for (name, key), wanted in RESILIENT.items():
        if (count := fields.get(field := f"workloads.{name}.{key}")) is not None and not wanted.allows(count):
            message = f"With high resilience, the {name}'s `{key}` must be {wanted}."
            yield Contradiction("invalid-resilience", (field,), f"{message} Change it, or set `resilience: standard`.")
