"""`gputui report`, on one screen."""

import numpy as np

from gputui.analysis.findings import Finding
from gputui.analysis.series import Columns
from gputui.plotting import Trace, as_lines, chart_rows
from gputui.reports.kernels.text import write_kernel_report
from gputui.reports.run import Run, hosts, logged, tables
from gputui.reports.run.causes import leading_cause, scope_of_verdict, write_leading_causes
from gputui.reports.run.desktops import desktop_summary, desktop_table
from gputui.reports.run.endings import told_endings
from gputui.reports.run.jobs import job_table
from gputui.reports.run.period import GpuPeriod, name_gpus
from gputui.reports.tables import TextWriter, left_out
from gputui.units import format_elapsed

_MOST_ROWS = 12
_FEWEST_ROWS = 5
_MOST_EVENTS = 3
_MOST_FAULTS = 8
_MOST_JOBS = 5
_MOST_HOSTS = 16
_PLOT_ROWS = 10
_PLOT_COLUMNS, _AXIS_COLUMNS = 72, 5
"""Narrow enough for a message or a commit."""


def write_report(out: TextWriter, run: Run) -> None:
    write_faults(out, run)
    write_leading_causes(out, run.whole)
    if len(run.parts) > 1:
        _write_hosts(out, run)
        return
    if len(run.timeline) and not run.whole.is_replayed:
        _write_sampled(out, run)
    else:
        why = (
            "sampled while ncu replayed kernels" if run.whole.is_replayed else "no sampled metrics"
        )
        facts = [*tables.describe_run(run), f"{why}, so no verdict"]
        out.paragraph(", ".join(facts), lead=f"{run.name}:")
    write_kernel_report(out, run)


def write_faults(out: TextWriter, run: Run, subject: str = "", *, only_bad: bool = False) -> None:
    """How it ended, what broke, and which host is out of step."""
    for told in told_endings(run):
        if told.lines or told.is_failure or not only_bad:
            colour = "red" if told.is_failure else "yellow" * bool(told.lines)
            out.paragraph("", lead=f"{subject}{told.title}", colour=colour)
            for line in told.lines:
                out.paragraph(line, indent=2)
            out.gap()
    faults = run.whole.faults
    for fault in faults[:_MOST_FAULTS]:
        text = tables.fault_text(run.whole, fault)
        colour = "red" if fault.event.is_serious else "yellow"
        out.paragraph(text, lead=f"{subject}{fault.title}:", colour=colour)
    if more := left_out(len(faults) - _MOST_FAULTS, "more fault"):
        out.paragraph(more)
    for outlier in hosts.outliers(run)[:_MOST_FAULTS]:
        lead = f"{subject}{hosts.outlier_title(outlier)}:"
        out.paragraph(outlier.text, lead=lead, colour="yellow")


def _write_hosts(out: TextWriter, run: Run) -> None:
    _verdicts(out, run)
    out.table(hosts.host_table(run, _MOST_HOSTS))
    out.table(job_table(run, _MOST_JOBS))
    out.table(tables.label_table(run, _MOST_ROWS))
    _write_logged(out, run)
    out.table(tables.event_table(run, _MOST_EVENTS))
    out.gap()
    out.paragraph("For one host's GPUs, phases, kernels and sizing, add --host NAME.")


def _write_sampled(out: TextWriter, run: Run) -> None:
    if summary := desktop_summary(run):
        out.paragraph("", lead=summary)
        out.table(desktop_table(run))
        out.gap()
    _verdicts(out, run)
    out.table(tables.gpu_table(run.whole))
    out.table(job_table(run, _MOST_JOBS))
    if typical := run.whole.typical:
        _plot(out, run, typical)
    rows = max(_FEWEST_ROWS, _MOST_ROWS + 1 - len(run.gpus))
    if run.ranges_by_name:
        out.table(tables.label_table(run, rows))
    elif typical and len(typical.phases) > 1:
        out.table(tables.phase_table(run, typical, rows))
    _write_logged(out, run)
    out.table(tables.stored_metric_table(run, _MOST_ROWS))
    out.table(tables.event_table(run, _MOST_EVENTS))
    if recommendation := run.sizing.recommendation:
        out.gap()
        out.paragraph(recommendation)
    out.table(tables.sizing_table(run))


def _write_logged(out: TextWriter, run: Run) -> None:
    out.table(logged.throughput_table(run, _FEWEST_ROWS))
    out.table(logged.value_table(run, _MOST_ROWS))


def _verdicts(out: TextWriter, run: Run) -> None:
    for gpus, diagnosis, example, size in tables.shared_verdicts(run.whole):
        if diagnosis is None:
            out.paragraph("its load was not measured in this range", lead=f"{gpus}:")
            continue
        out.verdict(gpus, diagnosis)
        if scope := scope_of_verdict(example):
            out.paragraph(scope, indent=2)
        is_explained = scope or leading_cause(example.period, example.gpu)
        if tables.suits_advice(run, example) and not is_explained:
            out.paragraph(diagnosis.advice, indent=2)
        if ", " in (shares := tables.time_by_verdict(example.phases)):
            lead = f"Time of {name_gpus([example])}:" if size > 1 else "Time:"
            out.paragraph(shares, indent=2, lead=lead)
    if not run.gpus:
        out.paragraph("The recording has no GPU.")
    _findings(out, run)
    # A file's own warnings are on stderr already.
    for reason in tables.left_out_readings(run):
        out.paragraph(reason, lead="Left out:", colour="yellow")
    out.gap()
    out.paragraph(", ".join(tables.describe_run(run)), lead=f"{run.name}:")


def _findings(out: TextWriter, run: Run) -> None:
    """The longest of each kind, so that eight capped GPUs cannot crowd out a leak."""
    by_kind: dict[str, list[tuple[GpuPeriod, Finding]]] = {}
    for one in run.whole.gpus:
        for finding in one.findings:
            by_kind.setdefault(finding.kind, []).append((one, finding))
    for found in by_kind.values():
        longest = max(found, key=lambda pair: pair[1].span.duration)
        one, (kind, span, text) = longest
        if others := [pair[0] for pair in found if pair is not longest]:
            text += f"; {len(others)} more on {name_gpus(others)}"
        lead = f"{name_gpus([one])} {kind}, {tables.when_and_clock(run, span)}:"
        out.paragraph(text, lead=lead, colour="yellow")


def _plot(out: TextWriter, run: Run, one: GpuPeriod) -> None:
    timeline, span = run.timeline, run.whole.span
    if span.duration < timeline.interval:
        return
    width = min(out.columns, _PLOT_COLUMNS) - _AXIS_COLUMNS
    columns = Columns(timeline, span, width)
    values = [timeline.values(one.gpu.key, it) for it in ("gpu_util_pct", "sm_active_pct")]
    busy, active = columns.reduce(np.array([it[columns.rows] for it in values])).mean
    traces = {"utilisation": Trace(busy.tolist(), "█")}
    if (active >= 0).any():
        hidden = np.where(busy + 150 / _PLOT_ROWS < active, busy, np.nan)
        traces = {
            "utilisation": Trace(busy.tolist(), "░", kind="cells"),
            "SM activity": Trace(active.tolist(), "█"),
            "utilisation, where lower": Trace(hidden.tolist(), "▓", kind="points"),
        }
    if not (traces := {name: it for name, it in traces.items() if np.isfinite(it.values).any()}):
        return
    decimals = int(span.duration < 8)
    times = {
        round(place * (width - 1)): format_elapsed(
            run.elapsed(span.start + place * span.duration), decimals
        )
        for place in (0, 0.25, 0.5, 0.75, 1)
    }
    out.gap()
    legend = "  ".join(f"{trace.glyph} {name}" for name, trace in traces.items())
    out.paragraph(legend, lead=f"GPU {one.gpu.tag} ")
    levels = {0.0: "0%", 50.0: "50%", 100.0: "100%"}
    out.lines += as_lines(chart_rows(list(traces.values()), 100, times, levels, _PLOT_ROWS))
