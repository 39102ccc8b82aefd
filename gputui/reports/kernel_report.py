"""What a report says of kernels: the largest, and those of each phase and label."""

from collections.abc import Iterator, Sequence

from gputui.analysis.kernel_names import short_name
from gputui.analysis.kernel_range import KernelRange
from gputui.model.kernels import Work
from gputui.model.timeline import Span
from gputui.reports import kernel_tables as words
from gputui.reports.counter_tables import counter_table
from gputui.reports.report_tables import label_title, when
from gputui.reports.run import Run, longest_names
from gputui.reports.stretch import GpuStretch
from gputui.reports.tables import Table, left_out
from gputui.reports.terminal import Sheet
from gputui.units import MISSING, format_ns

_TEXT_ROWS, _TEXT_PARTS, _TEXT_NAMES = 5, 5, 2


def write_kernel_report(sheet: Sheet, run: Run) -> None:
    if not (kernels := run.kernels):
        return
    sheet.gap()
    sheet.paragraph(words.describe_kernels(kernels), lead="Kernels:")
    for caution in words.cautions(kernels):
        sheet.paragraph(caution, lead="Incomplete:", colour="yellow")
    rows = _TEXT_ROWS if len(run.timeline) else 2 * _TEXT_ROWS
    for _, table in kernel_sections(run, kernels, rows, _TEXT_PARTS, _TEXT_NAMES):
        sheet.table(table)


def kernel_sections(
    run: Run, kernels: KernelRange, rows: int, parts: int, names: int
) -> Iterator[tuple[str, Table]]:
    """With at most so many rows in a table, phases or labels, and kernels for each of those."""
    brief = rows <= _TEXT_ROWS
    for title, work, most in ("Kernels", Work.KERNEL, rows), ("Copies", Work.COPY, rows // 2):
        yield title, words.totals_table(kernels, kernels.totals(work), most, brief=brief)
    yield "Hardware counters", counter_table(kernels.counters, rows)
    yield "Gaps between kernels", words.activity_table(kernels)
    if not kernels.devices:
        return
    if one := _traced_gpu(run, kernels):
        yield (
            f"Kernels by phase of GPU {one.gpu.tag}",
            _phase_table(run, kernels, one, parts, names),
        )
    yield "Kernels by label", _label_table(run, kernels, parts, names)


def _traced_gpu(run: Run, kernels: KernelRange) -> GpuStretch | None:
    """The one whose verdict the report leads with, if it was traced."""
    keys = {device.key for device in kernels.devices}
    found = (one for one in (run.whole.typical, *run.whole.gpus) if one and one.gpu.key in keys)
    return next(found, None)


def _phase_table(run: Run, kernels: KernelRange, one: GpuStretch, most: int, names: int) -> Table:
    parts = [
        (f"{when(run, it.span)} {it.diagnosis.title}", kernels.part([it.span], one.gpu.key))
        for it in one.longest_phases(most)
    ]
    return _part_table("Phase", parts, names, left_out(len(one.phases) - most, "shorter phase"))


def _label_table(run: Run, kernels: KernelRange, most: int, names: int) -> Table:
    ranges = run.ranges_by_name
    parts = [(label_title(run, it), kernels.part(ranges[it])) for it in longest_names(ranges, most)]
    return _part_table("Label", parts, names, left_out(len(ranges) - most, "shorter label"))


def _part_table(
    title: str, parts: Sequence[tuple[str, KernelRange]], names: int, note: str
) -> Table:
    rows, spans = [], []
    for name, part in parts:
        lead = [name, *_load(part)]
        top = [
            [words.COLUMNS["share"].text(part, total), short_name(total.name)]
            for total in part.totals(Work.KERNEL)[:names]
        ]
        for cells in top or [["", "not traced" if lead[1] == MISSING else "none"]]:
            rows.append(lead + cells)
            spans.append(Span(part.spans[0].start, part.spans[-1].end))
            lead = [""] * len(lead)
    heading = [title, "Busy", "Gaps", "Longest", "Share", "Top kernels"]
    return Table(heading, rows, range(1, 5), spans, note)


def _load(part: KernelRange) -> list[str]:
    """The mean of the devices' busy shares, and all their gaps."""
    shares = [it.busy_share for it in part.activities if it.busy_share is not None]
    gaps = [activity.gaps for activity in part.activities if activity.gaps]
    return [
        words.format_busy(sum(shares) / len(shares) if shares else None),
        f"{sum(it.number for it in gaps):,}",
        format_ns(max(it.longest.duration_ns for it in gaps)) if gaps else MISSING,
    ]
