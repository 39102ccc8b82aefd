"""`gputui report`, on one screen."""

import numpy as np

from gputui.analysis.findings import Finding
from gputui.analysis.series import Columns
from gputui.plotting import line_rows
from gputui.reports.kernels.text import write_kernel_report
from gputui.reports.run import Run, tables
from gputui.reports.run.faults import implausible_warnings
from gputui.reports.run.period import GpuPeriod
from gputui.reports.tables import TextWriter, left_out
from gputui.units import format_elapsed

_MOST_ROWS = 12
_FEWEST_ROWS = 5
_MOST_EVENTS = 3
_MOST_FAULTS = 8
_PLOT_ROWS = 10
_AXIS_COLUMNS = 6
_LINES = (("gpu_util_pct", "utilisation", "·"), ("sm_active_pct", "SM activity", "•"))


def write_report(out: TextWriter, run: Run) -> None:
    write_faults(out, run)
    if len(run.timeline) and not run.whole.is_replayed:
        _write_sampled(out, run)
    else:
        why = (
            "sampled while ncu replayed kernels" if run.whole.is_replayed else "no sampled metrics"
        )
        facts = [*tables.describe_run(run), f"{why}, so no verdict"]
        out.paragraph(", ".join(facts), lead=f"{run.name}:")
    write_kernel_report(out, run)


def write_faults(out: TextWriter, run: Run, subject: str = "") -> None:
    faults = run.whole.faults
    for fault in faults[:_MOST_FAULTS]:
        text = tables.fault_text(run.whole, fault)
        out.paragraph(text, lead=f"{subject}{fault.title}:", colour="red")
    if more := left_out(len(faults) - _MOST_FAULTS, "more fault"):
        out.paragraph(more)


def _write_sampled(out: TextWriter, run: Run) -> None:
    for gpus, diagnosis, example, size in tables.shared_verdicts(run.whole):
        if diagnosis is None:
            out.paragraph("its load was not measured in this range", lead=f"{gpus}:")
            continue
        out.verdict(gpus, diagnosis)
        if not example.faults:
            out.paragraph(diagnosis.advice, indent=2)
        if ", " in (shares := tables.time_by_verdict(example.phases)):
            out.paragraph(
                shares, indent=2, lead=f"Time of GPU {example.gpu.tag}:" if size > 1 else "Time:"
            )
    if not run.gpus:
        out.paragraph("The recording has no GPU.")
    _findings(out, run)
    # A file's own warnings are on stderr already.
    for reason in implausible_warnings(run.timeline, run.gpus, run.whole.span.end):
        out.paragraph(reason, lead="Left out:", colour="yellow")
    out.gap()
    out.paragraph(", ".join(tables.describe_run(run)), lead=f"{run.name}:")
    out.table(tables.gpu_table(run.whole))
    if typical := run.whole.typical:
        _plot(out, run, typical)
    rows = max(_FEWEST_ROWS, _MOST_ROWS + 1 - len(run.gpus))
    if run.ranges_by_name:
        out.table(tables.label_table(run, rows))
    elif typical and len(typical.phases) > 1:
        out.table(tables.phase_table(run, typical, rows))
    out.table(tables.stored_metric_table(run, _MOST_ROWS))
    out.table(tables.event_table(run, _MOST_EVENTS))
    if recommendation := run.sizing.recommendation:
        out.gap()
        out.paragraph(recommendation)
    out.table(tables.sizing_table(run))


def _findings(out: TextWriter, run: Run) -> None:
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
        out.paragraph(text, lead=f"GPU {gpu} {kind}, {tables.when(run, span)}:", colour="yellow")


def _plot(out: TextWriter, run: Run, one: GpuPeriod) -> None:
    timeline, span = run.timeline, run.whole.span
    if span.duration < timeline.interval:
        return
    columns = Columns(timeline, span, out.columns - _AXIS_COLUMNS)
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
    out.gap()
    legend = "  ".join(f"{marker} {name}" for _, name, marker, _ in drawn)
    out.paragraph(legend, lead=f"GPU {one.gpu.tag} ")
    lines = [(marker, row.tolist()) for _, _, marker, row in drawn]
    out.lines += line_rows(lines, ticks, out.columns, _PLOT_ROWS)
