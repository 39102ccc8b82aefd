"""The report's tables, worded once for the terminal and for the page."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from gputui.analysis.diagnosis import Diagnosis, Verdict, verdict_shares
from gputui.analysis.phases import Phase
from gputui.analysis.sizing import HEADROOM
from gputui.model.annotations import Event
from gputui.model.catalogue import BUILT_IN, LOGGED
from gputui.model.system import ESTIMATE_MARK, HOST
from gputui.model.timeline import Span
from gputui.reports.run import Run, longest_names
from gputui.reports.run.faults import Fault, implausible_warnings
from gputui.reports.run.figures import ENERGY, PARTIAL, PEAK_MEMORY, SM_ACTIVITY, TIME, UTILISATION
from gputui.reports.run.hosts import outliers
from gputui.reports.run.period import LOADS, GpuPeriod, Period, name_gpus
from gputui.reports.tables import Cell, Table, left_out
from gputui.text import count
from gputui.units import (
    MISSING,
    format_amount,
    format_clock,
    format_duration,
    format_elapsed,
    format_energy,
    format_mib,
    format_share,
    format_value,
)

_LABEL_FIGURES = TIME, UTILISATION, SM_ACTIVITY, PEAK_MEMORY, ENERGY
_MARKED = {"gpu_util_pct": "Util", "mem_used_mib": "Memory", "power_w": "Power"}
_OF_A_DESKTOP = Verdict.BUSY, Verdict.IDLE, Verdict.HOST_BOUND
_LOAD_SPREAD = 10
"""Points of load by which GPUs with one verdict may differ before both ends are quoted."""
_RESOURCES = {
    "framebuffer_mib": "Framebuffer, per GPU",
    "gpus": "GPUs, by utilisation",
    "gpus_by_sm": "GPUs, by SM activity",
    "cpu_cores": "CPU cores, whole host",
    "ram_mib": "RAM, whole host",
}


class SharedVerdict(NamedTuple):
    gpus: str
    diagnosis: Diagnosis | None
    example: GpuPeriod
    """The GPU whose phases stand for them all."""
    size: int


def describe_run(run: Run) -> list[str]:
    names = Counter(one.gpu.name for one in run.whole.whole_gpus)
    spans, missing = len(run.whole.spans), run.whole.unmeasured_s
    cards = (one for one in run.whole.summed if one.unmeasured_s)
    has_load = (one.period.measured_s(one.gpu.key, LOADS) for one in cards)
    only_power = missing and not run.whole.unless_negligible(
        run.whole.duration - min(has_load, default=0)
    )
    what = "power" if only_power and run.whole.energy_wh is not None else "it"
    length = format_duration(run.whole.duration)
    if (recorded := format_duration(run.timeline.extent.duration)) != length and run.is_excerpt:
        length += f" of the {recorded} recorded"
    facts = (
        run.host if run.host != run.name else None,
        count(len(run.parts), "host") if len(run.parts) > 1 else None,
        *(f"{times} x {name}" if names.total() > 1 else name for name, times in names.items()),
        run.job and f"only while job {run.job} held a GPU",
        run.label and f'only the label "{run.label}"',
        run.start and format_clock(run.whole.span.start, date=True),
        length + f" in {spans:,} parts" * (spans > 1) if run.timeline.has_times else None,
        f"{format_duration(missing)} of {what} not measured" if missing else None,
        run.whole.early_end,
    )
    return [fact for fact in facts if fact]


def fault_text(period: Period, fault: Fault) -> str:
    """With the time that it cost, and what to do."""
    text = fault.text
    if fault.is_death and fault.gpu:
        period = next(part for part in period.parts if part.host == fault.host)
        card = (one for one in period.gpus if one.gpu.index == fault.gpu.index)
        measured = max(period.measured_s(one.gpu.key, LOADS) for one in card)
        if missing := period.unless_negligible(period.duration - measured):
            part = f"{format_duration(missing)} of" if measured else "all of"
            text += f"; {part} the {format_duration(period.duration)} went unmeasured"
    return f"{text}. {fault.remedy}." if fault.remedy and not fault.is_earlier else text


def run_warnings(run: Run) -> list[str]:
    """What was wrong with the file or its readings."""
    return [*run.timeline.warnings, *left_out_readings(run)]


def left_out_readings(run: Run) -> list[str]:
    return [
        f"{part.host}: " * (part is not run) + reason
        for part in run.parts
        for reason in implausible_warnings(part.timeline, part.gpus, part.whole.span.end)
    ]


def shared_verdicts(period: Period) -> list[SharedVerdict]:
    """The GPUs by verdict, the commonest first. A card whose instances are judged is left out.

    One that failed, or that went largely unmeasured, is never among the sound ones. One that a
    wrapped command did not use is there only if it failed.
    """
    judged = (one for one in period.gpus if one.gpu.instance is not None and one.diagnosis)
    split = {(one.period, one.gpu.index) for one in judged}
    groups: dict[tuple[object, ...], list[GpuPeriod]] = {}
    for one in period.gpus:
        if one not in period.own and not one.faults:
            continue
        if one.gpu.instance is not None or (one.period, one.gpu.index) not in split:
            found = one.diagnosis
            # Nearly any load is `busy` on other makers' GPUs, so one cannot stand for unlike ones.
            model = "" if one.gpu.is_nvidia else one.gpu.name
            alike = (found.title, model, one.is_poorly_covered, bool(one.faults)) if found else ()
            groups.setdefault(alike, []).append(one)
    ordered = sorted(groups.values(), key=lambda group: period.typical not in group)
    return [SharedVerdict(_name(it, period), _together(it), it[0], len(it)) for it in ordered]


def _name(group: Sequence[GpuPeriod], period: Period) -> str:
    if len(hosts := {one.period for one in group}) < 2:
        return name_gpus(group)
    everyone = "All " * (len(group) == len(period.gpus))
    return f"{everyone}{len(group)} GPUs on {len(hosts)} hosts"


def _together(group: Sequence[GpuPeriod]) -> Diagnosis | None:
    """Where their evidence differs, it says whose it is."""
    found = {one: one.diagnosis for one in group if one.diagnosis}
    first = group[0].diagnosis
    if first is None or all(other.evidence == first.evidence for other in found.values()):
        return first
    loads = {one: one.mean("gpu_util_pct") or one.mean("sm_active_pct") or 0 for one in group}
    ends = max(loads, key=loads.__getitem__), min(loads, key=loads.__getitem__)
    quoted = ends if loads[ends[0]] - loads[ends[1]] >= _LOAD_SPREAD else group[:1]
    evidence = "; ".join(f"on {name_gpus([one])}, {found[one].evidence}" for one in quoted)
    return replace(found[quoted[0]], evidence=evidence)


def suits_advice(run: Run, one: GpuPeriod) -> bool:
    """A verdict's advice is no cure for a fault, a crash, a slow host or a desktop's pauses."""
    is_desktop = run.desktops and one.diagnosis and one.diagnosis.verdict in _OF_A_DESKTOP
    return not (one.faults or run.ran_out_of_memory or outliers(run) or is_desktop)


def time_by_verdict(phases: Sequence[Phase]) -> str:
    shares = verdict_shares(phases).items()
    return ", ".join(f"{verdict} {share:.0%}" for verdict, share in shares if share >= 0.005)


def when(run: Run, span: Span) -> str:
    start, end = (format_elapsed(run.elapsed(moment)) for moment in span)
    return f"{start}-{end}" if span.duration else start


def when_and_clock(run: Run, span: Span) -> str:
    return when(run, span) + (f" (from {clock})" if (clock := run.clock(span.start)) else "")


def with_clock(run: Run, table: Table) -> Table:
    """With the clock time at which each row begins, after its first column."""
    if not run.timeline.system.dated:
        return table
    heading = [table.heading[0], "Clock", *table.heading[1:]]
    pairs = zip(table.rows, table.spans, strict=True)
    rows = [[row[0], run.clock(span.start), *row[1:]] for row, span in pairs]
    return replace(table, heading=heading, rows=rows, numbers=[it + 1 for it in table.numbers])


def format_throttled(seconds: float | None, duration: float) -> str:
    if not seconds or not duration:
        return "not measured" if seconds is None else "never"
    return f"{format_duration(seconds)} ({seconds / duration:.0%})"


def gpu_table(period: Period) -> Table:
    others = ",".join(one.tag for one in period.whole_gpus if one not in period.summed)
    rows = [
        [
            one.tag,
            _mark(one, "gpu_util_pct") + format_value(one.mean("gpu_util_pct"), "%"),
            format_value(one.mean("sm_active_pct"), "%"),
            _mark(one, "mem_used_mib")
            + format_share(one.peak("mem_used_mib"), one.peak("mem_total_mib"), "MiB"),
            _mark(one, "power_w") + format_value(one.mean("power_w"), "W"),
            _mark(one, "power_w") + format_energy(one.energy_wh) + PARTIAL * one.is_energy_partial,
            format_throttled(one.throttled_s, one.period.duration),
        ]
        for one in period.gpus
    ]
    if len(period.whole_gpus) > 1:
        means = UTILISATION.text(period), SM_ACTIVITY.text(period)
        rows.append(["job" if others else "all", *means, "", "", ENERGY.text(period), ""])
    heading = ["GPU", "Util", "SM", "Peak memory", "Power", "Energy", "Throttled"]
    note = " ".join(
        f"GPU {one.tag}: {ESTIMATE_MARK}{title} is {one.gpu.estimates[metric]}."
        for one in period.gpus
        for metric, title in _MARKED.items()
        if one.is_estimated(metric)
    )
    if others:
        note += f" Sums, means and sizing leave out GPU {others}, which the command did not use."
    return Table(heading, rows, range(1, 7), note=note.strip())


def _mark(one: GpuPeriod, metric: str) -> str:
    return ESTIMATE_MARK * one.is_estimated(metric)


def label_title(run: Run, name: str) -> str:
    repeats = len(run.ranges_by_name[name])
    return f"{name} (x{repeats:,})" if repeats > 1 else name


def label_table(run: Run, most: int, known: Mapping[str, Period] = {}) -> Table:
    """A row for each name. Of too many, those that took longest. `known` spares judging twice."""
    ranges = run.ranges_by_name
    names = longest_names(ranges, most)
    periods = [known.get(name) or run.period(ranges[name]) for name in names]
    rows: list[list[Cell]] = [
        [
            label_title(run, name),
            *(figure.text(period) for figure in _LABEL_FIGURES),
            period.diagnosis or MISSING,
        ]
        for name, period in zip(names, periods, strict=True)
    ]
    heading = ["Label", *(figure.name for figure in _LABEL_FIGURES), "Verdict"]
    spans = [period.span for period in periods]
    return Table(heading, rows, range(1, 6), spans, left_out(len(ranges) - most, "shorter label"))


def phase_table(run: Run, one: GpuPeriod, most: int) -> Table:
    phases = one.longest_phases(most)
    rows: list[list[Cell]] = [
        [when(run, phase.span), phase.diagnosis, phase.diagnosis.evidence] for phase in phases
    ]
    note = left_out(len(one.phases) - most, "shorter phase")
    spans = [phase.span for phase in phases]
    return with_clock(run, Table(["Phase", "Verdict", "Evidence"], rows, (), spans, note))


def stored_metric_table(run: Run, most: int) -> Table:
    """Of the metrics that the file brought, and that gputui does not read itself."""
    known = run.timeline.catalogue.values()
    stored = [metric for metric in known if metric.id not in BUILT_IN and metric.group != LOGGED]
    devices = {gpu.key: f"GPU {gpu.tag}" for gpu in run.gpus} | {HOST: "host"}
    rows = [
        [metric.name, title, *map(format_amount, (it.mean, it.min, it.p95, it.max)), metric.unit]
        for metric in stored
        for device, title in devices.items()
        if (it := run.whole.statistics(device, metric.id))
    ]
    heading = ["Metric", "Of", "Mean", "Least", "p95", "Most", "Unit"]
    return Table(heading, rows[:most], range(2, 6), note=left_out(len(rows) - most, "more row"))


def sizing_table(run: Run) -> Table:
    rows, needs = [], run.sizing.needs
    for resource, need in needs.items():
        if need:
            amounts = need.p95, need.peak, need.with_headroom, need.installed
            cells = [_amount(amount, resource) for amount in amounts]
            remark = "saturated" if need.saturated else "its limit" * need.is_confined
            if resource == "gpus_by_sm" and needs["gpus"]:
                cells[2:], remark = ["", ""], ""  # The row above has the one answer.
            rows.append([_RESOURCES[resource], *cells, remark])
    note = f"Memory and cores have {HEADROOM:.0%} headroom."
    if needs["cpu_cores"] or needs["ram_mib"]:
        note += " CPU and RAM count other jobs too."
    return Table(["Sizing", "p95", "Peak", "Needs", "Has", ""], rows, range(1, 5), note=note)


class ListedEvent(NamedTuple):
    event: Event
    where: str = ""
    one: GpuPeriod | None = None


def listed_events(run: Run, most: int) -> tuple[list[ListedEvent], int]:
    """The gravest by time, with marks counted last; and how many are left out."""
    found = []
    for part in run.parts:
        gpus: dict[str | None, GpuPeriod] = {one.gpu.key: one for one in part.whole.gpus}
        for event in _beside_endings(part):
            one = gpus.get(event.gpu)
            found.append(ListedEvent(event, one.tag if one else part.whole.host, one))
    found.sort(key=lambda it: (not it.event.is_serious, it.event.time))
    marks = (Event(span.start, "mark", name) for name, span in run.labels if not span.duration)
    found += map(ListedEvent, marks)
    return sorted(found[:most], key=lambda it: (it.event.time, it.where)), len(found) - most


def _beside_endings(run: Run) -> Iterator[Event]:
    """The table of jobs has their ends, but not the crash of a step that a job outlived."""
    ids, told = {it.job.id for it in run.jobs}, {it.exit for it in run.endings}
    for event in run.events:
        if not (it := event.exit) or (it.has_crashed and it.job in ids and it not in told):
            yield event


def event_table(run: Run, most: int) -> Table:
    listed, more = listed_events(run, most)
    cells = [
        [format_elapsed(run.elapsed(it.time)), where, it.kind, it.text] for it, where, _ in listed
    ]
    spans, note = [Span(it.time, it.time) for it, _, _ in listed], left_out(more, "more event")
    return with_clock(run, Table(["When", "GPU", "Kind", "Event"], cells, (), spans, note))


def _amount(amount: float | None, resource: str) -> str:
    if amount is None:
        return MISSING
    if resource.endswith("_mib"):
        return format_mib(amount)
    return f"{amount:.0f}" if isinstance(amount, int) else f"{amount:.{1 if amount >= 10 else 2}f}"
