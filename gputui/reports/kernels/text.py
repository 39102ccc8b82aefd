"""Kernels as text: their part of a report, and what `gputui kernels` prints."""

from collections.abc import Iterator

from gputui.analysis.kernels.range import KernelRange, history, variants
from gputui.analysis.kernels.totals import NameTotal, short_name
from gputui.errors import GputuiError
from gputui.model.kernels import Work
from gputui.model.timeline import Span
from gputui.reports.json_fields import Document
from gputui.reports.kernels import tables
from gputui.reports.kernels.counters import counter_detail_table, counter_table
from gputui.reports.kernels.json import LISTS, detail_fields, kernels_document
from gputui.reports.run import Run, longest_names
from gputui.reports.run.tables import label_title, when
from gputui.reports.tables import Table, TextWriter, left_out
from gputui.units import MISSING, format_ns

_TEXT_ROWS, _TEXT_PARTS, _TEXT_NAMES = 5, 5, 2
TEXT_ROWS = 20
Chosen = dict[Work, list[NameTotal]]


def write_kernel_report(out: TextWriter, run: Run) -> None:
    if not (kernels := run.kernels):
        return
    out.gap()
    _write_summary(out, kernels, "Kernels")
    rows = _TEXT_ROWS if len(run.timeline) else 2 * _TEXT_ROWS
    for _, table in kernel_sections(run, kernels, rows, _TEXT_PARTS, _TEXT_NAMES):
        out.table(table)


def _write_summary(out: TextWriter, kernels: KernelRange, title: str) -> None:
    out.paragraph(tables.describe_kernels(kernels), lead=f"{title}:")
    for warning in tables.trace_warnings(kernels):
        out.paragraph(warning, lead="Incomplete:", colour="yellow")


def kernel_sections(
    run: Run, kernels: KernelRange, rows: int, parts: int, names: int
) -> Iterator[tuple[str, Table]]:
    """With at most so many rows in a table, phases or labels, and kernels for each of those."""
    brief = rows <= _TEXT_ROWS
    for title, work, most in ("Kernels", Work.KERNEL, rows), ("Copies", Work.COPY, rows // 2):
        yield title, tables.totals_table(kernels, kernels.totals(work), most, brief=brief)
    yield "Hardware counters", counter_table(kernels.counters, rows)
    yield "Gaps between kernels", tables.activity_table(kernels)
    if not kernels.devices:
        return
    # The GPU whose verdict the report leads with, if it was traced.
    keys = {device.key for device in kernels.devices}
    traced = (one for one in (run.whole.typical, *run.whole.gpus) if one and one.gpu.key in keys)
    if one := next(traced, None):
        phases = [
            (f"{when(run, it.span)} {it.diagnosis.title}", kernels.part([it.span], one.gpu.key))
            for it in one.longest_phases(parts)
        ]
        table = _part_table("Phase", phases, names, len(one.phases) - parts)
        yield f"Kernels by phase of GPU {one.gpu.tag}", table
    ranges = run.ranges_by_name
    longest = longest_names(ranges, parts)
    labels = [(label_title(run, name), kernels.part(ranges[name])) for name in longest]
    yield "Kernels by label", _part_table("Label", labels, names, len(ranges) - parts)


def _part_table(title: str, parts: list[tuple[str, KernelRange]], names: int, more: int) -> Table:
    rows, spans = [], []
    for name, part in parts:
        lead = [name, *_load(part)]
        top = [
            [tables.COLUMNS["share"].text(part, total), short_name(total.name)]
            for total in part.totals(Work.KERNEL)[:names]
        ]
        for cells in top or [["", "not traced" if lead[1] == MISSING else "none"]]:
            rows.append(lead + cells)
            spans.append(Span(part.spans[0].start, part.spans[-1].end))
            lead = [""] * len(lead)
    heading = [title, "Busy", "Gaps", "Longest", "Share", "Top kernels"]
    return Table(heading, rows, range(1, 5), spans, left_out(more, f"shorter {title.lower()}"))


def _load(part: KernelRange) -> list[str]:
    """The mean of the devices' busy shares, and all their gaps."""
    shares = [it.busy_share for it in part.activities if it.busy_share is not None]
    gaps = [activity.gaps for activity in part.activities if activity.gaps]
    return [
        tables.format_busy(sum(shares) / len(shares) if shares else None),
        f"{sum(it.number for it in gaps):,}",
        format_ns(max(it.longest.duration_ns for it in gaps)) if gaps else MISSING,
    ]


class Listing:
    def __init__(
        self,
        kernels: KernelRange,
        name: str | None = None,
        order: str = "total",
        top: int | None = None,
    ) -> None:
        """`name` keeps to the names that hold it. A single kernel is shown in full."""
        self._kernels, self._top, self._is_filtered = kernels, top, name is not None
        self._chosen = {
            work: tables.in_order(kernels, kernels.totals(work), order) for work in LISTS
        }
        self._counters, self._single = kernels.counters, None
        if name is not None:
            self._chosen = _named(self._chosen, name)
            names = {total.name for total in self._chosen[Work.KERNEL]}
            self._counters = [it for it in self._counters if it.operation.name in names]
            self._single = names.pop() if len(names) == 1 else None

    def document(self) -> Document:
        chosen = {work: totals[: self._top] for work, totals in self._chosen.items()}
        document = kernels_document(self._kernels, chosen, self._counters)
        if self._single is not None:
            document["kernels"][0] |= detail_fields(self._kernels, self._single)
        return document

    def write(self, out: TextWriter, title: str) -> None:
        kernels, most = self._kernels, self._top or TEXT_ROWS
        _write_summary(out, kernels, title)
        for totals in self._chosen.values():
            out.table(tables.totals_table(kernels, totals, most))
        out.table(counter_table(self._counters, most))
        if (name := self._single) is None:
            if not self._is_filtered:
                out.table(tables.activity_table(kernels))
            return
        if name != short_name(name):
            out.gap()
            out.paragraph(name, lead="Full name:")
        out.table(tables.variant_table(kernels, variants(kernels, name), most))
        out.table(tables.history_table(kernels, history(kernels, name), most))
        if self._counters:
            out.table(counter_detail_table(self._counters))


def _named(chosen: Chosen, text: str) -> Chosen:
    """A whole name wins over the longer ones that hold it."""

    def is_it(name: str) -> bool:
        return text in (name, short_name(name))

    def holds_it(name: str) -> bool:
        return any(text.casefold() in it.casefold() for it in (name, short_name(name)))

    for matches in is_it, holds_it:
        kept = {work: [it for it in totals if matches(it.name)] for work, totals in chosen.items()}
        if any(kept.values()):
            return kept
    raise GputuiError(f"no name in that range holds {text[:40]!r}; leave out --name to list them")
