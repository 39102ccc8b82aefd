"""The tables about kernels, worded once for the terminal, the page and the screen."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gputui.analysis.kernels.range import Device, KernelRange, Moment, Variant
from gputui.analysis.kernels.steps import KERNEL_METRICS, LEAST_SHARE
from gputui.analysis.kernels.totals import NameTotal, short_name
from gputui.model.catalogue import BUILT_IN
from gputui.model.kernels import Shape, Work
from gputui.model.kernels.log import MAX_LAUNCHES
from gputui.reports.tables import Table, left_out
from gputui.text import count, shortened
from gputui.units import MISSING, format_bytes, format_elapsed, format_ns, format_value

METRIC_TITLES = dict(zip(KERNEL_METRICS, ("SM", "Tensor", "DRAM", "Power"), strict=True))
_FILLED = f"samples that one kernel fills to {LEAST_SHARE:.0%}"


class Column(NamedTuple):
    title: str
    of: Callable[[KernelRange, NameTotal], float | None]
    format: Callable[[float], str]

    def text(self, kernels: KernelRange, total: NameTotal) -> str:
        return MISSING if (value := self.of(kernels, total)) is None else self.format(value)


def share_pct(kernels: KernelRange, total: NameTotal) -> float | None:
    """Of the time of its kind of work."""
    whole = kernels.time_ns(total.work)
    return 100 * total.total_ns / whole if whole and total.total_ns is not None else None


def format_percent(value: float) -> str:
    return f"{value:.1f}%" if value < 99.95 else "100%"


def format_busy(share: float | None) -> str:
    return MISSING if share is None else format_percent(100 * share)


def _sampled(metric: str) -> Column:
    def mean(kernels: KernelRange, total: NameTotal) -> float | None:
        found = kernels.sampled.get(total.name) if total.work is Work.KERNEL else None
        return found.means.get(metric) if found else None

    return Column(METRIC_TITLES[metric], mean, lambda v: format_value(v, BUILT_IN[metric].unit))


def _rate(_: KernelRange, total: NameTotal) -> float | None:
    return total.bytes * 1e9 / total.total_ns if total.bytes and total.total_ns else None


COLUMNS = {
    "share": Column("Share", share_pct, format_percent),
    "total": Column("Total", lambda _, it: it.total_ns, format_ns),
    "count": Column("Count", lambda _, it: it.count, "{:,}".format),
    "mean": Column("Mean", lambda _, it: it.mean_ns, format_ns),
    "min": Column("Min", lambda _, it: it.min_ns, format_ns),
    "max": Column("Max", lambda _, it: it.max_ns, format_ns),
    **{title.lower(): _sampled(metric) for metric, title in METRIC_TITLES.items()},
    "bytes": Column("Bytes", lambda _, it: it.bytes, format_bytes),
    "rate": Column("Rate", _rate, lambda value: f"{format_bytes(value)}/s"),
}
_ALWAYS = ("share", "total", "count", "mean", "min", "max")


def columns_for(kernels: KernelRange, totals: Sequence[NameTotal]) -> list[str]:
    """Without those that would be empty."""
    return [
        id_
        for id_, column in COLUMNS.items()
        if id_ in _ALWAYS or any(column.of(kernels, total) is not None for total in totals)
    ]


def in_order(kernels: KernelRange, totals: Sequence[NameTotal], by: str) -> list[NameTotal]:
    """By name, or with the largest first and the unknown last."""
    if by == "name":
        return sorted(totals, key=lambda total: short_name(total.name).casefold())
    values = [COLUMNS[by].of(kernels, total) for total in totals]
    ranked = sorted(zip(values, totals, strict=True), key=lambda p: (p[0] is None, -(p[0] or 0)))
    return [total for _, total in ranked]


def totals_table(
    kernels: KernelRange, totals: Sequence[NameTotal], most: int, *, brief: bool = False
) -> Table:
    """`totals` are of one kind of work."""
    if not totals:
        return Table((), ())
    work, shown = totals[0].work, totals[:most]
    ids = [id_ for id_ in columns_for(kernels, shown) if not (brief and id_ in ("min", "max"))]
    rows = [[*(COLUMNS[id_].text(kernels, it) for id_ in ids), short_name(it.name)] for it in shown]
    notes = [left_out(len(totals) - most, f"more {work} name")]
    has_readings = any(
        kernels.timeline.has(it.key, metric) for it in kernels.devices for metric in KERNEL_METRICS
    )
    if work is Work.KERNEL and has_readings:
        titles = [COLUMNS[id_].title for id_ in ids if id_ not in _ALWAYS]
        notes.append(
            f"{', '.join(titles)}: means over the {_FILLED}."
            if titles
            else f"SM, tensor, DRAM and power need {_FILLED}; there are none with such readings."
        )
    heading = [*(COLUMNS[id_].title for id_ in ids), str(work).title()]
    return Table(heading, rows, range(len(ids)), note=" ".join(filter(None, notes)))


def describe_kernels(kernels: KernelRange) -> str:
    facts = []
    for work in Work.KERNEL, Work.COPY, Work.BARRIER:
        if launches := sum(total.count for total in kernels.totals(work)):
            time = kernels.time_ns(work)
            lacks_some = any(total.total_ns is None for total in kernels.totals(work))
            took = "" if time is None else f" in {'over ' * lacks_some}{format_ns(time)}"
            facts.append(count(launches, str(work)) + took)
    if (on := kernels.tracing_ns) is None:
        return ", ".join(facts) or "no kernel ran in this range"
    if not on:
        return ", ".join(facts) or "tracing was off in this range"
    return f"{', '.join(facts) or 'no kernel was launched'}, in the {format_ns(on)} traced"


def trace_warnings(kernels: KernelRange) -> list[str]:
    found = []
    if kernels.dropped:
        found.append(
            f"The tracer dropped {count(kernels.dropped, 'event')}, so totals are too low and "
            "gaps too long."
        )
    if missed := kernels.log.left_out:
        found.append(
            f"The last {missed:,} events are past the limit of {MAX_LAUNCHES:,} and are left out; "
            "choose a shorter range."
        )
    return found


def activity_table(kernels: KernelRange) -> Table:
    """How much of the time each device ran kernels, and the gaps in the rest."""
    activities = [it for it in kernels.activities if it.launches]
    decimals = 6 if kernels.timeline.span.duration < 10 else 3
    has_memory = any(it.peak_bytes is not None for it in activities)
    rows = []
    for device, _, _, share, gaps, peak in activities:
        row = [device.tag, *[format_bytes(peak)] * has_memory, format_busy(share)]
        if gaps:
            start, length, after, before = gaps.longest
            row += [f"{gaps.number:,}", *map(format_ns, (gaps.median_ns, length))]
            row.append(format_elapsed(start / 1e9 - kernels.timeline.origin, decimals))
            row.append(" -> ".join(shortened(short_name(name), 40) for name in (after, before)))
        rows.append(row + ["0", *[MISSING] * 3, ""] * (not gaps))
    heading = ["GPU", *["Allocated"] * has_memory, "Busy", "Gaps", "Median", "Longest", "At"]
    note = "The time in which tracing was off is left out." * bool(len(kernels.pauses.starts))
    return Table([*heading, "Between"], rows, range(1, len(heading)), note=note)


def variant_table(kernels: KernelRange, variants: Sequence[Variant], most: int) -> Table:
    rows = [
        [
            Device.of(kernels.timeline.system, operation.gpu).tag,
            MISSING if operation.stream is None else str(operation.stream),
            *map(format_shape, (operation.grid, operation.block)),
            f"{launches:,}",
            *map(format_ns, (total, total / launches)),
        ]
        for operation, launches, total in variants[:most]
    ]
    heading = ["GPU", "Stream", "Grid", "Block", "Count", "Total", "Mean"]
    return Table(heading, rows, range(1, 7), note=left_out(len(variants) - most, "more shape"))


def history_table(kernels: KernelRange, moments: Sequence[Moment], most: int) -> Table:
    """Where there are too many samples, some at even steps."""
    step = -(-len(moments) // most) or 1
    rows = [
        [
            format_elapsed(time - kernels.timeline.origin, 1),
            device.tag,
            f"{launches:,}",
            format_percent(100 * share),
            *(format_value(readings.get(it), BUILT_IN[it].unit) for it in KERNEL_METRICS),
        ]
        for time, device, launches, share, readings in moments[::step]
    ]
    note = f"Readings are shown for the {_FILLED}."
    note += f" This is one sample in {step:,}; --json has them all." * (step > 1)
    heading = ["Sample", "GPU", "Count", "Fills", *METRIC_TITLES.values()]
    return Table(heading, rows, range(len(heading)), note=note)


def format_shape(shape: Shape | None) -> str:
    if shape is None:
        return MISSING
    return "x".join(map(str, shape)).removesuffix("x1").removesuffix("x1")
