"""The live dashboard: an empty frame, and what dashboard.js fills it with at each sample."""

from collections.abc import Iterator, Mapping

from gputui.analysis.ranges import last_seconds
from gputui.errors import GputuiError
from gputui.model.annotations import SWITCHES, UNHEALTHY
from gputui.model.system import HOST, STATE_TEXT, Gpu, State
from gputui.model.throttle import first_slowdown, throttled_by
from gputui.model.timeline import Timeline
from gputui.reports.run import Run
from gputui.reports.status import PROCESS_HEADING, Status, marked, process_rows, shown
from gputui.reports.tables import Table
from gputui.text import count
from gputui.units import MISSING, format_clock, format_duration, format_value
from gputui.version import __version__
from gputui.web import page
from gputui.web.chart_data import HOST_CPU, LOAD, MEMORY, POWER, Chart, Data, RunData
from gputui.web.page import Html, joined, tag
from gputui.web.privacy import for_page
from gputui.web.served import Served

_METERS = {
    "Utilisation": ("gpu_util_pct", "", "gpu"),
    "SM activity": ("sm_active_pct", "", "sm"),
    "Memory": ("mem_used_mib", "mem_total_mib", "framebuffer"),
    "Power": ("power_w", "power_limit_w", "power"),
}
"""Each column's metric, its limit, and its colour."""
_MOST_PROCESSES = 100
_MOST_EVENTS = 10
SCRIPTS = "theme.js", "plotly.js", "charts.js", "dashboard.js"
STYLES = "page.css", "dashboard.css"
_WINDOWS = {"1m": 60, "5m": 300, "15m": 900, "1h": 3600}
_USUAL_WINDOW = "5m"
_CHARTS = LOAD, MEMORY, POWER, Chart("Temperature", ("temperature",), "°C"), HOST_CPU
_MOST_VALUES = 10_000
# Only this server's scripts may run, whatever a command line or a label holds.
_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'"


def _facts(latest: Status) -> Html:
    timeline = latest.timeline
    cards = [gpu for gpu in timeline.system.gpus if gpu.instance is None]
    drivers = (gpu.driver for gpu in cards if gpu.driver)
    driver = ", ".join(dict.fromkeys(drivers))
    texts = (
        format_clock(latest.row.time, date=True) if timeline.system.dated else "",
        f"every {format_duration(timeline.interval)}",
        count(len(cards), "GPU"),
        driver and f"driver {driver}",
    )
    return joined(*(tag("span", text) for text in texts if text))


def _verdict(latest: Status, gpu: Gpu | None) -> Html:
    if gpu is None:
        return _problem("No GPU found", latest.timeline.system.gpu_problem or "none was recorded")
    subject = f"GPU {gpu.tag}: {gpu.name}"
    if (state := latest.state(gpu)) is not State.OK:
        return _problem(subject, STATE_TEXT[state], _tone(state))
    return tag("div.verdicts", page.verdict_card(subject, latest.diagnosis(gpu)))


def _fault(timeline: Timeline) -> Html:
    """The latest serious one, whichever GPU is shown."""
    if not (event := next((it for it in reversed(timeline.events) if it.is_serious), None)):
        return Html()
    where = next((f"GPU {it.tag}" for it in timeline.system.gpus if it.key == event.gpu), "Host")
    when = f"{'found ' * (event.kind == UNHEALTHY)}at {format_clock(event.time)}"
    return _problem(f"{where}: fault {when}", event.text, ".failing.fault")


def _problem(subject: str, text: str, tone: str = ".failing") -> Html:
    card = tag(f"div.card.verdict{tone}", tag("p.over", subject), tag("p.evidence", text))
    return tag("div.verdicts", card)


def _tone(state: State) -> str:
    return "" if state is State.ASLEEP else ".failing"


def _figures(latest: Status, gpu: Gpu | None) -> Iterator[tuple[str, str, str]]:
    host = latest.values(HOST)
    if gpu:
        values = latest.values(gpu.key)
        held = ", ".join(throttled_by(values, gpu))
        clock = f"{'SM ' * gpu.is_nvidia}clock {shown(values, 'sm_clock_mhz')}"
        remark = f"held down by {held}" if held else clock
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


def _gpu_table(latest: Status, chosen: Gpu | None) -> Html:
    """Nothing where there is no other to choose."""
    if len(gpus := latest.timeline.system.gpus) < 2:
        return Html()
    heading = (tag("th", name) for name in ("GPU", "Verdict", *_METERS, "Temp", "Held down by"))
    rows = (
        tag(
            "tr",
            *(tag("td", cell) for cell in _gpu_cells(latest, gpu)),
            data_gpu=gpu.tag,
            tabindex=0,
            aria_current="true" if gpu == chosen else None,
        )
        for gpu in gpus
    )
    table = tag("table.gpus", tag("thead", tag("tr", *heading)), tag("tbody", *rows))
    return tag("div.card.scroll", table)


def _gpu_cells(latest: Status, gpu: Gpu) -> Iterator[str]:
    values, state, diagnosis = latest.values(gpu.key), latest.state(gpu), latest.diagnosis(gpu)
    yield joined(gpu.tag, " ", tag("span.note", gpu.short_name))
    if state is State.OK:
        yield page.badge(diagnosis) if diagnosis else MISSING
    else:
        yield tag(f"span.badge{_tone(state)}", str(state))
    for metric, limit, colour in _METERS.values():
        full = values.get(limit) if limit else 100
        if metric in values and full:
            style = f"--colour:var(--{colour});--share:{values[metric] / full:.1%}"
            yield tag("div.meter", marked(gpu, values, metric, limit), style=style)
        else:
            yield marked(gpu, values, metric)
    yield shown(values, "temp_c")
    yield ", ".join(throttled_by(values, gpu))


def _processes(latest: Status) -> Html:
    gpus = latest.timeline.system.gpus
    if not (rows := process_rows(latest.timeline, latest.row.time)):
        why = next((gpu.missing["processes"] for gpu in gpus if "processes" in gpu.missing), None)
        seen = "" if all(gpu.is_nvidia for gpu in gpus) else "that this user may see "
        text = f"Unavailable: {why}." if why else f"No process {seen}uses a GPU."
        return tag("p.card.note", text)
    more = f"And {len(rows) - _MOST_PROCESSES:,} more." * (len(rows) > _MOST_PROCESSES)
    return page.table(Table(PROCESS_HEADING, rows[:_MOST_PROCESSES], (3, 4), note=more))


def _events(timeline: Timeline) -> Html:
    tags: dict[str | None, str] = {gpu.key: gpu.tag for gpu in timeline.system.gpus}
    newest = [event for event in reversed(timeline.events) if event.kind not in SWITCHES]
    # A flood of harmless ones must not push out a serious one.
    kept = sorted(newest, key=lambda event: not event.is_serious)[:_MOST_EVENTS]
    rows = [
        [format_clock(event.time), tags.get(event.gpu, MISSING), event.text]
        for event in sorted(kept, key=lambda event: -event.time)
    ]
    return page.table(Table(["When", "GPU", "What"], rows))


def dashboard_page(name: str) -> bytes:
    windows = (
        tag("button", window, data_last=window, aria_pressed=str(window == _USUAL_WINDOW).lower())
        for window in _WINDOWS
    )
    toolbar = tag(
        "div.toolbar",
        tag("div.tabs", *windows),
        tag("output", id="clock"),
        tag("button", "Pause", id="pause"),
    )
    hint = "Drag to zoom, which pauses the graphs. Double-click to follow again."
    body = (
        tag("noscript", "The dashboard needs JavaScript."),
        tag("p.card.notice", id="notice", role="alert", hidden=""),
        *(tag("div", id=panel) for panel in ("verdict", "tiles", "gpus")),
        tag(
            "section",
            tag("h2", id="subject"),
            tag("div.card", toolbar, id="graphs"),
            tag("p.note", hint),
        ),
        *(tag("div", id=panel) for panel in ("processes", "events")),
        tag("footer", f"Served by gputui {__version__}"),
    )
    styles = (Html(f'<link rel="stylesheet" href="dashboard/{style}">') for style in STYLES)
    scripts = (tag("script", src=f"dashboard/{script}", defer="") for script in SCRIPTS)
    return page.frame(name, _POLICY, styles=styles, facts=(), body=body, scripts=scripts)


def dashboard_state(served: Served, gpu_tag: str, window: str, *, keeps_own: bool = False) -> Data:
    """About the GPU with that tag, else the first."""
    if window not in _WINDOWS:
        raise GputuiError(f"last must be one of {', '.join(_WINDOWS)}")
    timeline = for_page(served.timeline, keeps_own=keeps_own)
    latest, gpus = Status(timeline, stalled=served.stalled), timeline.system.gpus
    gpu = next((one for one in gpus if one.tag == gpu_tag), gpus[0] if gpus else None)
    span = last_seconds(timeline, _WINDOWS[window])
    run = Run(served.name, timeline, [span], [gpu.index] if gpu else None)
    data = RunData(run, _CHARTS, _MOST_VALUES)
    return {
        "interval": timeline.interval,
        "notice": _notice(served),
        "panels": {
            "facts": _facts(latest),
            "verdict": joined(_fault(timeline), _verdict(latest, gpu)),
            "tiles": page.tiles(_figures(latest, gpu)),
            "gpus": page.section("GPUs", _gpu_table(latest, gpu)),
            "subject": f"Timeline of GPU {gpu.tag}" if gpu and gpus[1:] else "Timeline",
            "processes": page.section("Processes", _processes(latest)),
            "events": page.section("Events", _events(timeline)),
        },
        "window": max(span.duration, min(_WINDOWS.values())),
        "view": data.view(next((one for one in run.whole.gpus if one.gpu == gpu), None)),
        "run": data.document(),
    }


def _notice(served: Served) -> str:
    when = format_clock(served.timeline.span.end, date=True)
    if served.stalled:
        usual = format_duration(served.timeline.interval)
        return f"No sample has come since {when}, though one is due every {usual}."
    return "" if served.growing else f"The recording ended at {when}. Reload to see its report."
