"""`gputui report -o report.html`"""

from collections.abc import Iterator, Sequence

import numpy as np

from gputui.analysis.kernels.range import KernelRange
from gputui.analysis.kernels.steps import NOBODY, Steps, occupation
from gputui.analysis.kernels.totals import short_name
from gputui.analysis.series import as_percent, known_limit, series_values
from gputui.analysis.sizing import process_snapshots
from gputui.analysis.statistics import histogram, peak
from gputui.model.catalogue import Series
from gputui.model.kernels import Work
from gputui.model.processes import Usage
from gputui.model.system import HOST, Gpu
from gputui.reports.description import describe_system
from gputui.reports.kernels.tables import describe_kernels, trace_warnings
from gputui.reports.kernels.text import kernel_sections
from gputui.reports.run import Run, longest_names, tables
from gputui.reports.run.period import (
    GpuPeriod,
)
from gputui.reports.tables import Table
from gputui.units import MISSING, format_ns, format_value
from gputui.web import page
from gputui.web.chart_data import HOST_CPU, LOAD, MEMORY, POWER, Chart, Data, RunData
from gputui.web.page import Html, joined, tag
from gputui.web.summaries import Summaries, fault_cards, whole_summary

_CHARTS = (
    LOAD,
    MEMORY,
    POWER,
    Chart("SM clock", ("clock",), "MHz"),
    Chart("Bus", ("bus", "nvlink"), "GiB/s", 1024),
    HOST_CPU,
    Chart("Host traffic", ("disk", "network"), "MiB/s"),
)
_MOST_ROWS = 100
_MOST_PROCESSES = 20
_SUMMED_UP = (
    "gpu_util_pct sm_active_pct sm_occupancy_pct tensor_active_pct dram_bw_pct mem_util_pct "
    "mem_used_mib power_w temp_c sm_clock_mhz pcie_rx_mib_s pcie_tx_mib_s"
)
_HISTOGRAMS = ("gpu", "sm", "tensor", "dram", "memory_controller", "framebuffer", "power", "cpu")
_MOST_PARTS, _NAMES_IN_PART = 30, 3
_STEPS, _MOST_LANES = 240, 16
_COLOURS = ("sm", "gpu", "tensor", "power", "dram", "framebuffer")


def report_page(run: Run) -> bytes:
    if not len(run.timeline):
        body = [fault_cards(run), *_kernel_sections(run), page.section("System", *_system(run))]
        return page.standalone(run.name, tables.describe_run(run), body, None)
    summaries = Summaries(run, _MOST_ROWS)
    data = _data(run, summaries)
    body = [
        fault_cards(run),
        whole_summary(run),
        page.section("Findings", _findings(run)),
        page.section("Warnings", *(tag("p", text) for text in tables.run_warnings(run))),
        timeline_section(data["views"], *summaries.panels),
        page.section("Labels", _labels(run, summaries)),
        *(_about_gpu(run, one, place, summaries) for place, one in enumerate(run.whole.gpus)),
        *_kernel_sections(run),
        page.section("Other metrics", page.table(tables.stored_metric_table(run, _MOST_ROWS))),
        page.section("Events", page.table(tables.event_table(run, _MOST_ROWS), run)),
        _gpus(run),
        page.section(
            "How much machine it needs",
            tag("p.lead", advice) if (advice := run.sizing.recommendation) else Html(),
            page.table(tables.sizing_table(run)),
        ),
        page.section("Processes", page.table(_processes(run))),
        page.section("System", *_system(run)),
        page.glossary(),
    ]
    return page.standalone(run.name, tables.describe_run(run), body, data)


def timeline_section(views: Sequence[Data], *summaries: Html, choice: Html | None = None) -> Html:
    """With a tab for each view."""
    tabs = (
        page.button(it["name"], data_tab=place, style=it.get("tone") and page.coloured(it["tone"]))
        for place, it in enumerate(views)
    )
    controls = tag("div.tabs", *tabs), choice or Html()
    reset = page.button("Whole run", id="reset")
    return page.section("Timeline", page.graphs(controls, reset, *summaries))


def _gpus(run: Run) -> Html:
    """Of one GPU it would only repeat the tiles, unless it has an estimate to explain."""
    table = tables.gpu_table(run.whole)
    return page.section("GPUs", page.table(table)) if run.gpus[1:] or table.note else Html()


def _findings(run: Run) -> Html:
    found = [(n, one.gpu, it) for n, one in enumerate(run.whole.gpus) for it in one.findings]
    rows = [[it.kind, gpu.tag, tables.when(run, it.span), it.text] for _, gpu, it in found]
    table = Table(["Finding", "GPU", "When", ""], rows, spans=[it.span for _, _, it in found])
    return page.table(table, run, rows=[{"data_of": place} for place, _, _ in found])


def _labels(run: Run, summaries: Summaries) -> Html:
    names = longest_names(run.ranges_by_name, _MOST_ROWS)
    choices = [{"data_choice": summaries.numbers[name]} for name in names]
    return page.table(tables.label_table(run, _MOST_ROWS), run, rows=choices)


def _about_gpu(run: Run, one: GpuPeriod, place: int, summaries: Summaries) -> Html:
    of = f" of GPU {one.gpu.tag}" * (len(run.gpus) > 1)
    spread = _histograms(run, one.gpu)
    statistics = tag("details", tag("summary", "Statistics"), page.table(_statistics(run, one)))
    phases = tables.phase_table(run, one, _MOST_ROWS)
    choices = [{"data_choice": summaries.numbers[one, span]} for span in phases.spans]
    return tag(
        "div",
        page.section(f"Phases{of}", page.table(phases, run, rows=choices)),
        page.section(f"Share of time at each level{of}", spread and joined(spread, statistics)),
        data_view=place,
    )


def _statistics(run: Run, one: GpuPeriod) -> Table:
    columns = [(one.gpu.key, metric) for metric in _SUMMED_UP.split()]
    rows = []
    for device, metric in [*columns, (HOST, "cpu_pct"), (HOST, "ram_used_mib")]:
        if found := run.whole.statistics(device, metric):
            values = found.mean, found.min, found.p50, found.p95, found.max
            known = run.timeline.catalogue[metric]
            rows.append([known.name, *(format_value(value, known.unit) for value in values)])
    return Table(["", "Mean", "Least", "Median", "p95", "Most"], rows, range(1, 6))


def _processes(run: Run) -> Table:
    tags = {gpu.key: gpu.tag for gpu in run.gpus}
    seen: dict[tuple[int, float | None], list[Usage]] = {}
    for snapshot in process_snapshots(run.timeline, [run.whole.span]):
        for usage in snapshot:
            if usage.gpu in tags:
                seen.setdefault((usage.process.pid, usage.process.started), []).append(usage)

    def most_held(usages: list[Usage]) -> int | None:
        return max((u.mem_used_mib for u in usages if u.mem_used_mib is not None), default=None)

    largest = sorted(seen.values(), key=lambda usages: -(most_held(usages) or 0))
    rows = [
        [
            str(usages[0].process.pid),
            usages[0].process.user or MISSING,
            ",".join(dict.fromkeys(tags[usage.gpu] for usage in usages)),
            format_value(most_held(usages), "MiB"),
            usages[0].process.description or MISSING,
        ]
        for usages in largest[:_MOST_PROCESSES]
    ]
    return Table(["PID", "User", "GPU", "Memory seen", "Command"], rows, (3,))


def _system(run: Run) -> Iterator[Html]:
    return (page.definitions(title, it) for title, it in describe_system(run.timeline) if it)


def _data(run: Run, summaries: Summaries) -> Data:
    load, *others = _CHARTS
    if run.whole.mean("dram_bw_pct") is None:
        load = load._replace(series=(*load.series, "memory_controller"))
    data = RunData(run, [load, *others], summaries=summaries.numbers)
    views = [
        {"name": f"GPU {one.gpu.tag}", "tone": _tone(one)} | data.view(one)
        for one in run.whole.gpus
    ] or [{"name": "Host"} | data.view(None)]
    first = run.whole.gpus.index(run.whole.typical) if run.whole.typical else 0
    return {"views": views, "first": first, "runs": [data.document()], "alignments": [[0]]}


def _tone(one: GpuPeriod) -> str | None:
    return "danger" if one.faults else one.diagnosis and one.diagnosis.verdict.value


def _histograms(run: Run, gpu: Gpu) -> Html:
    """The share of time at each level, as bars that need no script."""
    series = run.timeline.catalogue.series
    cards = [card for name in _HISTOGRAMS if (card := _histogram(run, gpu, series[name]))]
    return tag("div.histograms", *cards) if cards else Html()


def _histogram(run: Run, gpu: Gpu, series: Series) -> Html | None:
    timeline = run.timeline
    limit = known_limit(timeline, series, gpu, timeline.rows(run.whole.span))
    values = series_values(timeline, series, gpu, slice(None))[run.whole.rows]
    if not (scale := limit or peak(values)) or not (
        found := histogram(as_percent(values, scale), run.whole.weights)
    ):
        return None
    tallest, step = max(found.shares), scale / len(found.shares)
    bars = [
        tag(
            "div",
            tag("span", f"{share:.0%}") if share >= 0.005 else None,
            style=f"height:{100 * share / tallest:.1f}%",
            title=f"{format_value(place * step, series.unit)} to "
            f"{format_value((place + 1) * step, series.unit)}: {share:.1%} of the time",
        )
        for place, share in enumerate(found.shares)
    ]
    half, end = (format_value(scale * part, series.unit) for part in (0.5, 1))
    axis = "0", half, end if limit else f"peak {end}"
    zero = f"at zero {found.idle_share:.0%}" if found.idle_share >= 0.005 else None
    return tag(
        "div.card.histogram",
        tag("p.spread", tag("b", series.metrics[0].name), tag("span.note", zero)),
        tag("div.bars", *bars, style=page.coloured(series.id)),
        tag("p.scale.note", *(tag("span", text) for text in axis)),
    )


def _kernel_sections(run: Run) -> Iterator[Html]:
    if not (kernels := run.kernels):
        return
    notes = [f"{describe_kernels(kernels).capitalize()}.", *trace_warnings(kernels)]
    yield page.section("Trace", _lanes(kernels), *(tag("p.note", note) for note in notes))
    zoomed = run if len(run.timeline) else None
    for title, table in kernel_sections(run, kernels, _MOST_ROWS, _MOST_PARTS, _NAMES_IN_PART):
        yield page.section(title, page.table(table, zoomed, kind="kernels"))


def _lanes(kernels: KernelRange) -> Html:
    """Each bar is as high as its GPU was busy, in the colour of what ran most."""
    start, end = int(kernels.windows.starts[0]), int(kernels.windows.ends[-1])
    edges = start + np.linspace(0, end - start, _STEPS + 1).astype(np.int64)
    top = [total.name for total in kernels.totals(Work.KERNEL)]
    colours = {name: page.coloured(it) for name, it in zip(top, _COLOURS, strict=False)}
    lanes = []
    for device, _, track in list(kernels.tracks(Work.KERNEL))[:_MOST_LANES]:
        bars = []
        for share, place in zip(
            *occupation(kernels.log, track, Steps(edges[:-1], edges[1:])), strict=True
        ):
            name = "" if place == NOBODY else kernels.log.names[place]
            style = f"height:{max(3 * bool(name), 100 * share):.0f}%;{colours.get(name, '')}"
            tip = f"{share:.0%} busy, mostly {short_name(name)[:100]}" if name else None
            bars.append(tag("i", style=style, title=tip))
        lanes.append(joined(tag("p.over", device.title), tag("div.launches", *bars)))
    if not lanes:
        return Html()
    ends = tag("p.spread.note", tag("span", "0"), tag("span", format_ns(end - start)))
    key = (tag("span", short_name(name)[:50], style=style) for name, style in colours.items())
    return tag("div.card", *lanes, ends, tag("p.key", *key))
