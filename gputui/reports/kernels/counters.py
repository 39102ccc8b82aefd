"""The tables of hardware counters, worded once for the terminal, the page and the screen."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from gputui.analysis.kernels.counters import Bound, KernelCounters, by_kernel, paired
from gputui.analysis.kernels.totals import short_name
from gputui.model.kernels import FIGURES, Counters
from gputui.reports.kernels.tables import format_shape
from gputui.reports.tables import Table, change_in_points, left_out, relative_change
from gputui.units import MISSING, format_amount, format_ns, format_value

_ROWS = 20
_OWN_COLUMNS = 3
_ADVICE = {
    Bound.COMPUTE: "Where compute limits, do less or cheaper arithmetic.",
    Bound.MEMORY: "Where memory limits, fuse kernels, use smaller types or coalesce accesses.",
    Bound.BALANCED: "A balanced kernel needs both less arithmetic and less traffic.",
    Bound.SMALL_GRID: "A small grid has too few blocks to fill the GPU once.",
    Bound.OCCUPANCY: "Where occupancy limits, too few warps fit to hide their waiting.",
    Bound.LATENCY: "Where latency limits, warps wait though nothing is near its peak.",
}


class _Column(NamedTuple):
    title: str
    text: Callable[[KernelCounters], str]
    change: Callable[[KernelCounters, KernelCounters], str] = lambda a, b: ""


def counter_table(counters: Iterable[Counters], most: int = _ROWS) -> Table:
    kernels = by_kernel(counters)
    columns = _columns(shown := kernels[:most])
    rows = [[*(it.text(kernel) for it in columns), short_name(kernel.name)] for kernel in shown]
    return _table([], columns, rows, shown, left_out(len(kernels) - most, "shorter kernel"))


def counter_comparison_table(
    a: Iterable[Counters], b: Iterable[Counters], most: int = _ROWS // 2
) -> Table:
    """Three rows for each kernel: A, B and the change."""
    pairs = paired(a, b)
    columns = _columns(shown := [kernel for pair in pairs[:most] for kernel in pair if kernel])
    rows = []
    for first, second in pairs[:most]:
        above = None
        for side, kernel in zip("AB", (first, second), strict=True):
            if kernel:
                name = short_name(kernel.name) * (kernel.name != above)
                run = side if first and second else f"{side} only"
                rows.append([run, *(column.text(kernel) for column in columns), name])
                above = kernel.name
        if first and second:
            rows.append(["", *(column.change(first, second) for column in columns), ""])
    return _table(["Run"], columns, rows, shown, left_out(len(pairs) - most, "more kernel"))


def counter_detail_table(counters: Sequence[Counters]) -> Table:
    """Every counter, over all the launches given."""
    kernel = KernelCounters(counters)
    rows = [
        [name, format_amount(mean), kernel.units.get(name, "")]
        for name, mean in kernel.means.items()
    ]
    return Table(["Counter", "Mean", "Unit"], rows, [1])


def _table(
    before: list[str],
    columns: list[_Column],
    rows: list[list[str]],
    shown: Sequence[KernelCounters],
    omitted: str,
) -> Table:
    titles = [*before, *(column.title for column in columns), "Kernel"]
    notes = [omitted]
    if shares := [title for title in ("Compute", "Memory") if title in titles]:
        notes.append(f"{' and '.join(shares)}: throughput against the GPU's peak.")
    if any({"occupancy_pct", "theoretical_occupancy_pct"} <= it.means.keys() for it in shown):
        notes.append("Occupancy: achieved/possible.")
    bounds = {kernel.limit.bound for kernel in shown if kernel.limit}
    notes += [advice for bound, advice in _ADVICE.items() if bound in bounds]
    if any(it not in titles for kernel in shown for it in kernel.own_means) and not bounds:
        notes.append("`gputui kernels --name TEXT` and --json list every counter.")
    numbers = [place for place in range(len(before), len(titles) - 1) if titles[place] != "Limit"]
    return Table(titles, rows, numbers, note=" ".join(filter(None, notes)))


def _columns(kernels: Sequence[KernelCounters]) -> list[_Column]:
    """Without those that would be empty. The profiler's own stand in for missing throughputs."""
    columns = [
        _Column("Count", lambda it: f"{len(it.launches):,}"),
        _Column(
            "Mean",
            lambda it: format_ns(it.mean_ns),
            lambda a, b: relative_change(a.mean_ns, b.mean_ns),
        ),
        _Column("Grid", lambda it: format_shape(it.grid)),
        _Column("Block", lambda it: format_shape(it.block)),
        _Column("Regs", lambda it: format_amount(it.means.get("registers"))),
        _Column("Occupancy", _occupancy, _share("Occupancy", "occupancy_pct").change),
        _share("Compute", "compute_pct"),
        _share("Memory", "memory_pct"),
    ]
    if not any({"compute_pct", "memory_pct"} & kernel.means.keys() for kernel in kernels):
        names = {name: None for kernel in kernels for name in kernel.means if name not in FIGURES}
        measured_first = sorted(names, key=lambda name: name.startswith("launch__"))
        columns += map(_own, measured_first[:_OWN_COLUMNS])
    columns.append(_Column("Limit", _limit))
    return [it for it in columns if any(it.text(kernel) != MISSING for kernel in kernels)]


def _share(title: str, figure: str) -> _Column:
    return _Column(
        title,
        lambda it: format_value(it.means.get(figure), "%"),
        lambda a, b: change_in_points(a.means.get(figure), b.means.get(figure)),
    )


def _own(name: str) -> _Column:
    return _Column(
        name,
        lambda it: format_amount(it.means.get(name)),
        lambda a, b: relative_change(a.means.get(name), b.means.get(name)),
    )


def _occupancy(kernel: KernelCounters) -> str:
    achieved = format_value(kernel.means.get("occupancy_pct"), "%")
    if (possible := kernel.means.get("theoretical_occupancy_pct")) is None:
        return achieved
    return f"{achieved.removesuffix('%')}/{format_value(possible, '%')}"


def _limit(kernel: KernelCounters) -> str:
    if not (limit := kernel.limit):
        return MISSING
    return limit.bound.value.replace("-", " ") + (f" ({limit.cause})" if limit.cause else "")
