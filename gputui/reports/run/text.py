"""`gputui report`, on one screen."""

import numpy as np

from gputui.analysis.findings import Finding
from gputui.analysis.series import Columns
from gputui.plotting import line_rows
from gputui.reports.kernels.text import write_kernel_report
from gputui.reports.run import Run, tables
from gputui.reports.run.faults import disbelieved
from gputui.reports.run.period import GpuStretch
from gputui.reports.tables import Sheet, left_out
from gputui.units import format_elapsed

_MOST_ROWS = 12
_FEWEST_ROWS = 5
_MOST_EVENTS = 3
_MOST_FAULTS = 8
_PLOT_ROWS = 10
_AXIS_COLUMNS = 6
_LINES = (("gpu_util_pct", "utilisation", "·"), ("sm_active_pct", "SM activity", "•"))


def write_report(sheet: Sheet, run: Run) -> None:
    write_faults(sheet, run)
    if len(run.timeline) and not run.is_replayed:
        _write_sampled(sheet, run)
    else:
        why = "sampled while ncu replayed kernels" if run.is_replayed else "no sampled metrics"
        facts = [*tables.describe_run(run), f"{why}, so no verdict"]
        sheet.paragraph(", ".join(facts), lead=f"{run.name}:")
    write_kernel_report(sheet, run)


def write_faults(sheet: Sheet, run: Run, subject: str = "") -> None:
    faults = run.whole.faults
    for fault in faults[:_MOST_FAULTS]:
        text = tables.fault_text(run.whole, fault)
        sheet.paragraph(text, lead=f"{subject}{fault.title}:", colour="red")
    if more := left_out(len(faults) - _MOST_FAULTS, "more fault"):
        sheet.paragraph(more)


def _write_sampled(sheet: Sheet, run: Run) -> None:
    for gpus, diagnosis, example, size in tables.shared_verdicts(run.whole):
        if diagnosis is None:
            sheet.paragraph("its load was not measured in this range", lead=f"{gpus}:")
            continue
        sheet.verdict(gpus, diagnosis)
        if not example.faults:
            sheet.paragraph(diagnosis.advice, indent=2)
        if ", " in (shares := tables.time_by_verdict(example.phases)):
            sheet.paragraph(
                shares, indent=2, lead=f"Time of GPU {example.gpu.tag}:" if size > 1 else "Time:"
            )
    if not run.gpus:
        sheet.paragraph("The recording has no GPU.")
    _findings(sheet, run)
    # A file's own warnings are on stderr already.
    for reason in disbelieved(run.timeline, run.gpus, run.whole.span.end):
        sheet.paragraph(reason, lead="Left out:", colour="yellow")
    sheet.gap()
    sheet.paragraph(", ".join(tables.describe_run(run)), lead=f"{run.name}:")
    sheet.table(tables.gpu_table(run.whole))
    if typical := run.whole.typical:
        _plot(sheet, run, typical)
    rows = max(_FEWEST_ROWS, _MOST_ROWS + 1 - len(run.gpus))
    if run.ranges_by_name:
        sheet.table(tables.label_table(run, rows))
    elif typical and len(typical.phases) > 1:
        sheet.table(tables.phase_table(run, typical, rows))
    sheet.table(tables.event_table(run, _MOST_EVENTS))
    if recommendation := run.sizing.recommendation:
        sheet.gap()
        sheet.paragraph(recommendation)
    sheet.table(tables.sizing_table(run))


def _findings(sheet: Sheet, run: Run) -> None:
    """The longest of each kind, so that eight capped GPUs cannot crowd out a leak."""
    by_kind: dict[str, list[tuple[str, Finding]]] = {}
    for one in run.whole.gpus:
        for finding in one.findings:
            by_kind.setdefault(finding.kind, []).append((one.gpu.tag, finding))
    for found in by_kind.values():
        (gpu, (kind, span, text)), *others = sorted(found, key=lambda f: -f[1].span.duration)
        if others:
            tags = sorted({tag for tag, _ in others}, key=lambda tag: (len(tag), tag))
            text += f"; {len(others)} more on GPU {','.join(tags)}"
        sheet.paragraph(text, lead=f"GPU {gpu} {kind}, {tables.when(run, span)}:", colour="yellow")


def _plot(sheet: Sheet, run: Run, one: GpuStretch) -> None:
    timeline, span = run.timeline, run.whole.span
    if span.duration < timeline.interval:
        return
    columns = Columns(timeline, span, sheet.columns - _AXIS_COLUMNS)
    values = [timeline.values(one.gpu.key, metric)[columns.rows] for metric, _, _ in _LINES]
    means = columns.reduce(np.array(values)).mean
    drawn = [(*line, row) for line, row in zip(_LINES, means, strict=True) if (row >= 0).any()]
    if not drawn:
        return
    decimals = int(span.duration < 8)
    ticks = {
        place: format_elapsed(run.elapsed(span.start + place * span.duration), decimals)
        for place in (0, 0.25, 0.5, 0.75, 1)
    }
    sheet.gap()
    legend = "  ".join(f"{marker} {name}" for _, name, marker, _ in drawn)
    sheet.paragraph(legend, lead=f"GPU {one.gpu.tag} ")
    lines = [(marker, row.tolist()) for _, _, marker, row in drawn]
    sheet.lines += line_rows(lines, ticks, sheet.columns, _PLOT_ROWS)
