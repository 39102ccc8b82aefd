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
from gputui.model.system import HOST
from gputui.reports.description import describe_system
from gputui.reports.kernels.tables import describe_kernels, trace_warnings
from gputui.reports.kernels.text import kernel_sections
from gputui.reports.run import Run, logged, tables
from gputui.reports.run.causes import explained, leading_causes
from gputui.reports.run.desktops import desktop_table
from gputui.reports.run.hosts import host_table
from gputui.reports.run.jobs import job_table
from gputui.reports.run.period import (
    GpuPeriod,
    name_gpus,
)
from gputui.reports.tables import Table
from gputui.text import capitalised, shortened
from gputui.units import MISSING, format_ns, format_value
from gputui.web import leading, page
from gputui.web.chart_data import HOST_CPU, LOAD, MEMORY, POWER, Chart, Data, PageData
from gputui.web.page import Html, joined, tag
from gputui.web.summaries import MOST_LABELS, Summaries, most_phases, whole_summary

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
_MOST_PROCESSES, _MOST_TABS = 20, 16
_ONE_HOST = "For one host's kernels, sizing and processes, report with --host NAME."
_SUMMED_UP = (
    "gpu_util_pct sm_active_pct sm_occupancy_pct tensor_active_pct dram_bw_pct mem_util_pct "
    "mem_used_mib power_w temp_c sm_clock_mhz pcie_rx_mib_s pcie_tx_mib_s"
)
_HISTOGRAMS = "gpu sm tensor dram memory_controller framebuffer encoder decoder power cpu"
_MOST_PARTS, _NAMES_IN_PART = 30, 3
_STEPS, _MOST_LANES = 240, 16
_COLOURS = ("sm", "gpu", "tensor", "power", "dram", "framebuffer")


def report_page(run: Run) -> bytes:
    system = page.section("System", *_system(run))
    if not len(run.timeline):
        causes = leading.causes(leading_causes(run.whole))
        body = [leading.trouble(run), causes, *_kernel_sections(run), system]
        return page.standalone(run.name, tables.describe_run(run), body, None)
    summaries = Summaries({"": run})
    data = _data(run, summaries)
    is_joint = len(run.parts) > 1
    body = [
        leading.trouble(run),
        leading.desktops(run),
        whole_summary(run),
        page.section("Hosts", page.table(host_table(run))) if is_joint else Html(),
        page.section("Findings", _findings(run)),
        page.section("Warnings", *(tag("p", text) for text in tables.run_warnings(run))),
        page.section("Jobs", page.table(job_table(run, _MOST_ROWS), run)),
        timeline_section(data["views"], summaries.panels),
        page.section("Labels", _labels(run, summaries)),
        page.section("Throughput", page.table(logged.throughput_table(run, _MOST_ROWS))),
        page.section("Logged values", page.table(logged.value_table(run, _MOST_ROWS))),
        page.section("Events", _events(run)),
        *(_about_gpu(run, one, place, summaries) for place, one in enumerate(run.whole.gpus)),
        _gpus(run),
        *([tag("p.note.below", _ONE_HOST)] if is_joint else _about_host(run)),
        system,
        page.glossary(),
    ]
    return page.standalone(run.name, tables.describe_run(run), body, data)


def timeline_section(views: Sequence[Data], summaries: Html, *more: Html) -> Html:
    """With a tab for each view or, of too many, a list."""
    tabs = (
        page.button(it["name"], data_tab=place, style=it.get("tone") and page.coloured(it["tone"]))
        for place, it in enumerate(views)
    )
    if len(views) > _MOST_TABS:
        choice = tag(
            "select", *(tag("option", it["name"]) for it in views), id="view", aria_label="GPU"
        )
    else:
        choice = tag("div.tabs", *tabs)
    reset = page.button("Whole run", id="reset")
    return page.section("Timeline", page.graphs([choice, *more], reset, summaries))


def _about_host(run: Run) -> Iterator[Html]:
    yield from _kernel_sections(run)
    yield page.section("Other metrics", page.table(tables.stored_metric_table(run, _MOST_ROWS)))
    needs = tag("p.lead", run.sizing.recommendation) if run.sizing.recommendation else Html()
    yield page.section("How much machine it needs", needs, page.table(tables.sizing_table(run)))
    yield page.section("Desktops on one card", page.table(desktop_table(run)))
    yield page.section("Processes", page.table(_processes(run)))


def _gpus(run: Run) -> Html:
    """Of one GPU it would only repeat the tiles, unless it has an estimate to explain."""
    table = tables.gpu_table(run.whole)
    return page.section("GPUs", page.table(table)) if run.gpus[1:] or table.note else Html()


def _findings(run: Run) -> Html:
    found = [(n, one, it) for n, one in enumerate(run.whole.gpus) for it in one.findings]
    rows = [[tables.when(run, it.span), one.tag, it.kind, it.text] for _, one, it in found]
    table = Table(["When", "GPU", "Finding", ""], rows, spans=[it.span for _, _, it in found])
    return page.table(
        tables.with_clock(run, table), run, rows=[{"data_of": place} for place, _, _ in found]
    )


def _events(run: Run) -> Html:
    """A row has the colour of its severity, and leads to its GPU."""
    listed, _ = tables.listed_events(run, _MOST_ROWS)
    rows = [
        {
            "data_of": it.one and run.whole.gpus.index(it.one),
            "style": page.coloured(page.TONES[it.event.severity]) if it.event.is_fault else None,
        }
        for it in listed
    ]
    return page.table(tables.event_table(run, _MOST_ROWS), run, rows=rows)


def _labels(run: Run, summaries: Summaries) -> Html:
    periods = summaries.periods[""]
    choices = [{"data_choice": summaries.numbers[name]} for name in periods]
    return page.table(tables.label_table(run, MOST_LABELS, periods), run, rows=choices)


def _about_gpu(run: Run, one: GpuPeriod, place: int, summaries: Summaries) -> Html:
    of = f" of {name_gpus([one])}" * (len(run.gpus) > 1)
    spread = _histograms(one)
    statistics = tag("details", tag("summary", "Statistics"), page.table(_statistics(one)))
    phases = tables.phase_table(run, one, most_phases(run))
    choices = [{"data_choice": summaries.numbers[one, span]} for span in phases.spans]
    return tag(
        "div",
        page.section(f"Phases{of}", page.table(phases, run, rows=choices)),
        page.section(f"Share of time at each level{of}", spread and joined(spread, statistics)),
        data_view=place,
    )


def _statistics(one: GpuPeriod) -> Table:
    columns = [(one.gpu.key, metric) for metric in _SUMMED_UP.split()]
    rows = []
    for device, metric in [*columns, (HOST, "cpu_pct"), (HOST, "ram_used_mib")]:
        if found := one.period.statistics(device, metric):
            values = found.mean, found.min, found.p50, found.p95, found.max
            known = one.timeline.catalogue[metric]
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
    for part in run.parts:
        for title, facts in describe_system(part.timeline):
            host = f"{part.host}, " * (part is not run and part.host not in title)
            yield page.definitions(host + title, facts) if facts else Html()


def _data(run: Run, summaries: Summaries) -> Data:
    load, *others = _CHARTS
    if run.whole.mean("dram_bw_pct") is None:
        load = load._replace(series=(*load.series, "memory_controller"))
    data = PageData([run], [load, *others], summaries.numbers)
    views = [
        {"name": name_gpus([one]), "tone": _tone(one)} | data.view(one) for one in run.whole.gpus
    ] or [{"name": "Host"} | data.view(None)]
    slowest = [gpu for it in explained(run.whole)[:1] for gpu in it.gpus]
    interest = [(it.gpu in slowest, it is run.whole.typical) for it in run.whole.gpus]
    first = interest.index(max(interest)) if interest else 0
    return {"views": views, "first": first, "alignments": [[0]], **data.document()}


def _tone(one: GpuPeriod) -> str | None:
    return "danger" if one.faults else one.diagnosis.verdict.value if one.diagnosis else None


def _histograms(one: GpuPeriod) -> Html:
    """The share of time at each level, as bars that need no script."""
    series = one.timeline.catalogue.series
    cards = [card for name in _HISTOGRAMS.split() if (card := _histogram(one, series[name]))]
    return tag("div.histograms", *cards) if cards else Html()


def _histogram(one: GpuPeriod, series: Series) -> Html | None:
    timeline, period = one.timeline, one.period
    limit = known_limit(timeline, series, one.gpu, timeline.rows(period.span))
    values = series_values(timeline, series, one.gpu, slice(None))[period.rows]
    if not (scale := limit or peak(values)) or not (
        found := histogram(as_percent(values, scale), period.weights)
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
    notes = [f"{capitalised(describe_kernels(kernels))}.", *trace_warnings(kernels)]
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
    key = (
        tag("span", shortened(short_name(name), 44), style=style) for name, style in colours.items()
    )
    return tag("div.card", *lanes, ends, tag("p.key", *key))
