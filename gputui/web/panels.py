"""The dashboard's words and tables, as at the latest sample."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gputui.analysis.findings.hardware import throttled_at
from gputui.analysis.health import HostHealth, check_health
from gputui.analysis.occupancy import FAULT, FREE, HELD, allocatable
from gputui.model.annotations import SWITCHES
from gputui.model.faults import Severity
from gputui.model.system import HOST, Gpu, State
from gputui.model.throttle import first_slowdown
from gputui.model.timeline import Timeline
from gputui.reports.status import Status, job_table, marked, shown
from gputui.reports.tables import Table
from gputui.text import count
from gputui.units import MISSING, format_clock, format_duration, format_value
from gputui.web import page
from gputui.web.conditions import HUNG, Condition, condition, problem_text
from gputui.web.page import TONES, Html, joined, tag

_METERS = {
    "Utilisation": ("gpu_util_pct", "", "gpu"),
    "SM activity": ("sm_active_pct", "", "sm"),
    "Memory": ("mem_used_mib", "mem_total_mib", "framebuffer"),
    "Power": ("power_w", "power_limit_w", "power"),
}
"""Each column's metric, its limit, and its colour."""
_COUNTED = {
    FREE: ("free", "good"),
    HELD: ("held idle", "warning"),
    HUNG: ("hung", "danger"),
    FAULT: ("faulty", "danger"),
}
_MOST_JOBS, _MOST_JOBS_IN_ROW, _MOST_LABELS, _MOST_EVENTS = 100, 2, 5, 10


def panels(latest: Status, gpu_tag: str) -> tuple[Gpu | None, dict[str, str]]:
    """The GPU with that tag, else the first that is in use; and each panel by its id."""
    timeline, gpus = latest.timeline, latest.timeline.system.gpus
    health = check_health(timeline)
    found = [condition(latest, gpu, health) for gpu in gpus]
    chosen = min(found, key=lambda it: (it.gpu.tag != gpu_tag, it.kind == FREE), default=None)
    gpu = chosen.gpu if chosen else None
    tabs = (
        page.button(
            it.gpu.tag, pressed=it is chosen, data_gpu=it.gpu.tag, style=page.coloured(it.tone)
        )
        for it in found
    )
    return gpu, {
        "facts": _facts(latest),
        "faults": _faults(health),
        "gpus": _gpus(latest, found, gpu),
        "jobs": page.section("Jobs", _jobs(latest)) if gpus else "",
        "health": page.section("Health", _health(latest, health)) if gpus else "",
        "labels": page.section("Labels", _labels(timeline)),
        "subject": joined(f"GPU {gpu.tag} ", tag("span.note", gpu.name)) if gpu else "Host",
        "verdict": page.cards(_verdict(chosen)) if chosen else "",
        "tiles": page.tiles(_figures(latest, gpu)),
        "tabs": joined(tag("span.over", "GPU"), *tabs) if gpus[1:] else "",
        "events": page.section("Events", _events(timeline)),
    }


def _facts(latest: Status) -> Html:
    timeline = latest.timeline
    cards, driver = timeline.system.cards, timeline.system.drivers
    texts = (
        format_clock(latest.row.time, date=True) if timeline.system.dated else "",
        f"every {format_duration(timeline.interval)}",
        f"{len(cards)} x {model}" if (model := _only_model(latest)) else count(len(cards), "GPU"),
        driver and f"driver {driver}",
    )
    return joined(*(tag("span", text) for text in texts if text))


def _only_model(latest: Status) -> str | None:
    """Where all cards are alike, their rows need not name them."""
    models = {gpu.short_name for gpu in latest.timeline.system.cards}
    return models.pop() if len(models) == 1 else None


def _faults(health: HostHealth) -> Html:
    """The worst, which stays in sight wherever the page is scrolled to."""
    worst = [(f"GPU {it.gpu.tag}", it.problems[0]) for it in health.gpus if it.problems]
    worst += [("Host", it) for it in health.problems]
    if not (worst := [it for it in worst if it[1].severity >= Severity.WARNING]):
        return Html()
    subject, problem = max(worst, key=lambda it: it[1].severity)
    more = tag("a", f"And {len(worst) - 1} more", href="#health") if worst[1:] else None
    text = f"{subject}: {problem_text(problem)} "
    return tag("p.card.notice", text, more, style=page.coloured(TONES[problem.severity]))


def _gpus(latest: Status, found: Sequence[Condition], chosen: Gpu | None) -> Html:
    if not found:
        why = latest.timeline.system.gpu_problem or "none was recorded"
        return page.cards(page.card("No GPU found", None, tag("p.evidence", why), tone="danger"))
    units = allocatable(latest.timeline.system.gpus)
    kinds = Counter(it.kind for it in found if it.gpu in units)
    counts = (
        page.pill(f"{kinds[kind]} {word}", tone if kinds[kind] else "muted", solid=kinds[kind] > 0)
        for kind, (word, tone) in _COUNTED.items()
        if kinds[kind] or kind == FREE
    )
    rows = [list(_gpu_cells(latest, it)) for it in found]
    choices = [
        {"data_gpu": gpu.tag, "tabindex": 0, "aria_current": "true" if gpu == chosen else None}
        for gpu in latest.timeline.system.gpus
    ]
    table = Table(["GPU", "State", "Job", *_METERS, "Temp", ""], rows)
    return page.section(joined("GPUs", *counts), page.table(table, kind="gpus", rows=choices))


def _gpu_cells(latest: Status, found: Condition) -> Iterator[str]:
    gpu, values = found.gpu, latest.values(found.gpu.key)
    name = "" if _only_model(latest) else gpu.short_name
    name = name if gpu.instance is None else gpu.name.rpartition(" ")[2]
    yield joined(gpu.tag, " ", name and tag("span.note", name))
    held_down = (page.pill(it, "warning") for it in _held_down_by(latest, gpu)[:1])
    state = page.pill(found.title, found.tone, solid=found.kind in (FREE, FAULT))
    yield joined(state, *(held_down if found.diagnosis else ()))
    yield _holders(found)
    for metric, limit, colour in _METERS.values():
        full = values.get(limit) if limit else 100
        if metric in values and full:
            style = f"{page.coloured(colour)};--share:{values[metric] / full:.1%}"
            yield tag("div.meter", marked(gpu, values, metric, limit), style=style)
        else:
            yield marked(gpu, values, metric)
    yield shown(values, "temp_c")
    yield tag("a", "Graphs", href="#timeline")


def _held_down_by(latest: Status, gpu: Gpu) -> list[str]:
    answers = latest.state(gpu) is State.OK
    return list(throttled_at(latest.timeline, gpu, len(latest.timeline) - 1)) if answers else []


def _holders(found: Condition) -> Html:
    jobs = [it.job for it in found.jobs]
    if not jobs:
        return tag("span.note", "a job that cannot be seen") if found.kind == HELD else Html()
    past = tag("span.note", "last ran ") if found.jobs_are_past else None
    named = (
        tag("div", past, tag("b", it.user), " ", it.name or f"job {it.id}")
        for it in jobs[:_MOST_JOBS_IN_ROW]
    )
    more = len(jobs) - _MOST_JOBS_IN_ROW
    return joined(*named, tag("div.note", f"and {more:,} more") if more > 0 else None)


def _verdict(found: Condition) -> Html:
    if found.diagnosis:
        return page.verdict_card("Now", found.diagnosis)
    detail = found.detail and tag("p.evidence", page.sentence(found.detail))
    return page.card("Now", found.title, joined(detail), tone=found.tone)


def _figures(latest: Status, gpu: Gpu | None) -> Iterator[tuple[str, str, str]]:
    host = latest.values(HOST)
    if gpu:
        values = latest.values(gpu.key)
        held = ", ".join(_held_down_by(latest, gpu))
        clock = f"{'SM ' * gpu.is_nvidia}clock {shown(values, 'sm_clock_mhz')}"
        remark = f"held down by {held}" if held else clock * ("sm_clock_mhz" in values)
        yield "Utilisation", marked(gpu, values, "gpu_util_pct"), remark
        units = f"tensor {shown(values, 'tensor_active_pct')}, DRAM {shown(values, 'dram_bw_pct')}"
        measured = "sm_active_pct" in values
        yield "SM activity", shown(values, "sm_active_pct"), units if measured else "not measured"
        yield "Memory", marked(gpu, values, "mem_used_mib"), _of(values, "mem_total_mib")
        yield "Power", marked(gpu, values, "power_w"), _of(values, "power_limit_w")
        limit = first_slowdown(gpu)
        slows = f"{limit[0]} {format_value(limit[1], '°C')}" if limit else ""
        yield "Temperature", shown(values, "temp_c"), slows
    yield "Host CPU", shown(host, "cpu_pct"), f"RAM {shown(host, 'ram_used_mib', 'ram_total_mib')}"


def _of(values: Mapping[str, float], limit: str) -> str:
    return f"of {shown(values, limit)}" if limit in values else ""


def _jobs(latest: Status) -> Html:
    gpus = latest.timeline.system.gpus
    if not (table := job_table(latest)).rows:
        why = next((gpu.missing["processes"] for gpu in gpus if "processes" in gpu.missing), None)
        seen = "" if all(gpu.is_nvidia for gpu in gpus) else "that this user may see "
        return tag("p.card.note", f"Unavailable: {why}." if why else f"No job {seen}uses a GPU.")
    more = f"And {len(table.rows) - _MOST_JOBS:,} more." * (len(table.rows) > _MOST_JOBS)
    return page.table(replace(table, rows=table.rows[:_MOST_JOBS], note=more), kind="jobs")


def _health(latest: Status, health: HostHealth) -> Html:
    problems = [(f"GPU {one.gpu.tag}", it) for one in health.gpus for it in one.problems]
    problems += [("Host", it) for it in health.problems]
    lines = [
        tag(
            "p",
            page.pill(str(it.severity), TONES[it.severity]),
            f" {subject}: {problem_text(it, briefly=False)}",
        )
        for subject, it in sorted(problems, key=lambda it: -it[1].severity)
    ]
    statuses: dict[str, list[str]] = {}
    unchecked: dict[str, list[str]] = {str(it): [] for it in health.unchecked}
    for one in health.gpus:
        is_overdue = latest.state(one.gpu) is State.STALLED and not one.problems
        statuses.setdefault("unknown" if is_overdue else str(one.status), []).append(one.gpu.tag)
        for text in map(str, one.unchecked):
            unchecked.setdefault(text, []).append(one.gpu.tag)
    for status, tone, text in (
        ("unknown", "muted", "could not be checked"),
        ("ok", "good", "no problem found"),
    ):
        if tags := statuses.get(status):
            lines.append(tag("p", page.pill(status, tone), f" GPU {', '.join(tags)}: {text}."))
    if unchecked:
        listed = (
            f"GPU {', '.join(tags)}, " * (0 < len(tags) < len(health.gpus)) + it
            for it, tags in unchecked.items()
        )
        summary = tag("summary", f"{count(len(unchecked), 'thing')} could not be checked")
        lines.append(tag("details", summary, *(tag("p.note", text) for text in listed)))
    return tag("div.card.lines", *lines)


def _labels(timeline: Timeline) -> Html:
    """Those that still run, and the latest."""
    newest = reversed(timeline.labels_within(timeline.span))
    labels = sorted(newest, key=lambda label: label.end is not None)[:_MOST_LABELS]
    spans = list(map(timeline.label_span, labels))
    rows = [
        [
            label.name,
            format_clock(label.start),
            "a mark"
            if label.is_instant
            else format_duration(round(span.duration, 1)) + " so far" * (label.end is None),
        ]
        for label, span in zip(labels, spans, strict=True)
    ]
    table = Table(["Label", "Began", "Length"], rows)
    return page.table(table, rows=[page.zooming(*span) for span in spans])


def _events(timeline: Timeline) -> Html:
    tags = timeline.system.tags
    newest = [event for event in reversed(timeline.events) if event.kind not in SWITCHES]
    # A flood of harmless ones must not push out a serious one.
    worst = sorted(newest, key=lambda event: -event.severity)[:_MOST_EVENTS]
    events = sorted(worst, key=lambda event: -event.time)
    rows = [
        [
            format_clock(it.time),
            tags.get(it.gpu or "", MISSING),
            page.pill(str(it.severity), TONES[it.severity]),
            it.text,
        ]
        for it in events
    ]
    choices = [
        {**page.zooming(it.time, it.time), "data_gpu": tags.get(it.gpu or "")} for it in events
    ]
    return page.table(Table(["When", "GPU", "Severity", "What"], rows), rows=choices)
