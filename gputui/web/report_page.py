"""`gputui report -o report.html`"""

from collections.abc import Iterator

from gputui.analysis.diagnosis import verdict_shares
from gputui.model.catalogue import METRICS
from gputui.model.processes import Usage
from gputui.model.system import HOST
from gputui.reports.description import describe_system
from gputui.reports.run import Run, tables
from gputui.reports.run.figures import ENERGY, PARTIAL, PEAK_MEMORY, SM_ACTIVITY, TIME, UTILISATION
from gputui.reports.run.period import GpuStretch
from gputui.reports.tables import Table
from gputui.units import MISSING, format_duration, format_value
from gputui.web import parts
from gputui.web.chart_data import HOST_CPU, LOAD, MEMORY, POWER, Chart, Data, RunData
from gputui.web.histograms import histograms
from gputui.web.kernel_parts import kernel_parts
from gputui.web.markup import Html, joined, tag
from gputui.web.page import page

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
_PROCESS_LOOKS = 60
_SUMMED_UP = (
    "gpu_util_pct sm_active_pct sm_occupancy_pct tensor_active_pct dram_bw_pct mem_util_pct "
    "mem_used_mib power_w temp_c sm_clock_mhz pcie_rx_mib_s pcie_tx_mib_s"
)


def report_page(run: Run) -> bytes:
    if not len(run.timeline):
        body = [fault_cards(run), *kernel_parts(run), parts.section("System", *_system(run))]
        return page(run.name, tables.describe_run(run), body, None)
    body = [
        fault_cards(run),
        tag("div.verdicts", *_verdicts(run)),
        parts.tiles(_headline_figures(run)),
        parts.section("Findings", parts.table(_findings(run), run)),
        parts.section("Warnings", *(tag("p", text) for text in tables.cautions(run))),
        parts.graphs(),
        parts.section("Labels", parts.table(tables.label_table(run, _MOST_ROWS), run)),
        *(_about_gpu(run, one, place) for place, one in enumerate(run.whole.gpus)),
        *kernel_parts(run),
        parts.section("Events", parts.table(tables.event_table(run, _MOST_ROWS), run)),
        _gpus(run),
        parts.section(
            "How much machine it needs",
            tag("p", advice) if (advice := run.sizing.recommendation) else Html(),
            parts.table(tables.sizing_table(run)),
        ),
        parts.section("Processes", parts.table(_processes(run))),
        parts.section("System", *_system(run)),
    ]
    return page(run.name, tables.describe_run(run), body, _data(run))


def fault_cards(run: Run, subject: str = "Fault") -> Html:
    cards = [
        tag(
            "div.card.verdict",
            tag("p.over", subject),
            tag("p.name", fault.title),
            tag("p.evidence", tables.fault_text(run.whole, fault)),
            style="--colour:var(--danger)",
            role="alert",
        )
        for fault in run.whole.faults[:_MOST_ROWS]
    ]
    return tag("div.verdicts", *cards) if cards else Html()


def _verdicts(run: Run) -> Iterator[Html]:
    for gpus, diagnosis, example, _ in tables.shared_verdicts(run.whole):
        if diagnosis and example.faults:  # Neither a healthy colour nor advice suits it.
            said = tag("p", f"While it answered, {diagnosis.title}: {diagnosis.evidence}.")
            yield tag("div.card.verdict", tag("p.over", gpus), said)
            continue
        shares = verdict_shares(example.phases)
        bar = (tag("i", style=f"flex:{s:.4f}", data_verdict=v) for v, s in shares.items())
        key = (tag("span", f"{v} {s:.0%}", data_verdict=v) for v, s in shares.items() if s >= 0.005)
        more = (tag("div.shares", *bar), tag("p.key", *key)) if len(shares) > 1 else ()
        yield parts.verdict_card(gpus, diagnosis, *more)


def _headline_figures(run: Run) -> Iterator[tuple[str, str, str]]:
    whole, several = run.whole, len(run.whole.summed) > 1
    yield "Time", TIME.text(whole), f"{len(whole.weights):,} samples"
    for name, figure in (("Utilisation", UTILISATION), ("SM activity", SM_ACTIVITY)):
        yield name, figure.text(whole), "not measured" if figure.of(whole) is None else "mean"
    memory = run.sizing.needs["framebuffer_mib"]
    size = f"of {format_value(memory.installed, 'MiB')}" if memory and memory.installed else ""
    yield "Peak memory", PEAK_MEMORY.text(whole), size
    scope = "the job's GPUs" if run.others else "all GPUs" if several else "GPU only"
    if whole.is_energy_partial:
        why = whole.early_end or f"{format_duration(whole.unmeasured_s)} not measured"
        scope = f"partial: {why}"
    yield "Energy", ENERGY.text(whole).removesuffix(PARTIAL), scope
    held = max((s for one in whole.gpus if (s := one.throttled_s) is not None), default=None)
    share = f"{held / whole.duration:.0%} of the time" if held and whole.duration else ""
    yield "Throttled", format_duration(held) if held else tables.format_throttled(held, 0), share


def _gpus(run: Run) -> Html:
    """Of one GPU it would only repeat the tiles, unless it has an estimate to explain."""
    table = tables.gpu_table(run.whole)
    return parts.section("GPUs", parts.table(table)) if run.gpus[1:] or table.note else Html()


def _findings(run: Run) -> Table:
    found = [(one.gpu, finding) for one in run.whole.gpus for finding in one.findings]
    rows = [[f.kind, gpu.tag, tables.when(run, f.span), f.text] for gpu, f in found]
    return Table(["Finding", "GPU", "When", ""], rows, spans=[f.span for _, f in found])


def _about_gpu(run: Run, one: GpuStretch, place: int) -> Html:
    of = f" of GPU {one.gpu.tag}" * (len(run.gpus) > 1)
    spread = histograms(run, one.gpu)
    statistics = tag("details", tag("summary", "Statistics"), parts.table(_statistics(run, one)))
    return tag(
        "div",
        parts.section(f"Phases{of}", parts.table(tables.phase_table(run, one, _MOST_ROWS), run)),
        parts.section(f"Share of time at each level{of}", spread and joined(spread, statistics)),
        data_view=place,
    )


def _statistics(run: Run, one: GpuStretch) -> Table:
    columns = [(one.gpu.key, metric) for metric in _SUMMED_UP.split()]
    rows = []
    for device, metric in [*columns, (HOST, "cpu_pct"), (HOST, "ram_used_mib")]:
        if found := run.whole.statistics(device, metric):
            values = found.mean, found.min, found.p50, found.p95, found.max
            known = METRICS[metric]
            rows.append([known.name, *(format_value(value, known.unit) for value in values)])
    return Table(["", "Mean", "Least", "Median", "p95", "Most"], rows, range(1, 6))


def _processes(run: Run) -> Table:
    """From looks at even steps, since a long run's every list would take seconds to read."""
    tags, span = {gpu.key: gpu.tag for gpu in run.gpus}, run.whole.span
    seen: dict[tuple[int, float | None], list[Usage]] = {}
    for step in range(_PROCESS_LOOKS + 1):
        moment = span.start + span.duration * step / _PROCESS_LOOKS
        for usage in run.timeline.processes.at(moment) or ():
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
    for title, facts in describe_system(run.timeline):
        if facts:
            pairs = (joined(tag("dt", name), tag("dd", value)) for name, value in facts)
            yield tag("details", tag("summary", title), tag("dl.card", *pairs))


def _data(run: Run) -> Data:
    load, *others = _CHARTS
    if run.whole.mean("dram_bw_pct") is None:
        load = load._replace(series=(*load.series, "memory_controller"))
    data = RunData(run, [load, *others])
    views = [
        {"name": f"GPU {one.gpu.tag}", "verdict": one.diagnosis and one.diagnosis.verdict.value}
        | data.view(one)
        for one in run.whole.gpus
    ] or [{"name": "Host"} | data.view(None)]
    first = run.whole.gpus.index(run.whole.typical) if run.whole.typical else 0
    return {"views": views, "first": first, "runs": [data.document()], "alignments": []}
