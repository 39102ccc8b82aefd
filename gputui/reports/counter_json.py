"""Hardware counters as JSON. docs/profilers.md describes each field."""

from collections.abc import Iterable

from gputui.analysis.kernel_counters import Measured, by_kernel, paired
from gputui.model.counters import FIGURES
from gputui.model.kernels import Counters
from gputui.reports.json_fields import Document, to_places

_PLACES = 6


def counter_json(counters: Iterable[Counters]) -> list[Document]:
    return [_fields(kernel) for kernel in by_kernel(counters)]


def counter_comparison_json(a: Iterable[Counters], b: Iterable[Counters]) -> list[Document]:
    return [{"a": it.a and _fields(it.a), "b": it.b and _fields(it.b)} for it in paired(a, b)]


def _fields(kernel: Measured) -> Document:
    limit = kernel.limit
    return {
        "name": kernel.name,
        "grid": kernel.grid,
        "block": kernel.block,
        "count": len(kernel.launches),
        "mean_ns": to_places(kernel.mean_ns, _PLACES),
        "limit": limit and limit.bound.value,
        "limit_cause": limit and limit.cause,
        **{figure: to_places(kernel.means.get(figure), _PLACES) for figure in FIGURES},
        "counters": {
            name: {"mean": to_places(mean, _PLACES), "unit": kernel.units.get(name)}
            for name, mean in kernel.own_means.items()
        },
    }
