"""Composer's limits on workloads, as of 2026-10-22.

Sources: https://docs.cloud.google.com/composer/docs/composer-3/scale-environments and the same page for composer-2.
"""

from math import inf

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
