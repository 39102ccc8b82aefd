"""The live dashboard: an empty frame, and what dashboard.js fills it with at each sample."""

from gputui.errors import GputuiError
from gputui.reports.latest import Latest
from gputui.reports.run import Run
from gputui.units import format_clock, format_duration
from gputui.version import __version__
from gputui.web import dashboard_panels as panels
from gputui.web import parts
from gputui.web.chart_data import HOST_CPU, LOAD, MEMORY, POWER, Chart, Data, RunData
from gputui.web.history import last
from gputui.web.markup import Html, joined, tag
from gputui.web.page import frame
from gputui.web.privacy import for_page
from gputui.web.served import Served

SCRIPTS = "theme.js", "plotly.js", "charts.js", "dashboard.js"
STYLES = "page.css", "dashboard.css"
_WINDOWS = {"1m": 60, "5m": 300, "15m": 900, "1h": 3600}
_USUAL_WINDOW = "5m"
_CHARTS = LOAD, MEMORY, POWER, Chart("Temperature", ("temperature",), "°C"), HOST_CPU
_MOST_VALUES = 10_000
# Only this server's scripts may run, whatever a command line or a label holds.
_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'"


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
    return frame(name, _POLICY, styles=styles, facts=(), body=body, scripts=scripts)


def dashboard_state(served: Served, gpu_tag: str, window: str, *, keeps_own: bool = False) -> Data:
    """About the GPU with that tag, else the first."""
    if window not in _WINDOWS:
        raise GputuiError(f"last must be one of {', '.join(_WINDOWS)}")
    timeline = for_page(served.timeline, keeps_own=keeps_own)
    latest, gpus = Latest(timeline, stalled=served.stalled), timeline.system.gpus
    gpu = next((one for one in gpus if one.tag == gpu_tag), gpus[0] if gpus else None)
    span = last(timeline, _WINDOWS[window])
    run = Run(served.name, timeline, [span], [gpu.index] if gpu else None)
    data = RunData(run, _CHARTS, _MOST_VALUES)
    return {
        "interval": timeline.interval,
        "notice": _notice(served),
        "panels": {
            "facts": panels.facts(latest),
            "verdict": joined(panels.fault(timeline), panels.verdict(latest, gpu)),
            "tiles": parts.tiles(panels.figures(latest, gpu)),
            "gpus": parts.section("GPUs", panels.gpu_table(latest, gpu)),
            "subject": f"Timeline of GPU {gpu.tag}" if gpu and gpus[1:] else "Timeline",
            "processes": parts.section("Processes", panels.processes(latest)),
            "events": parts.section("Events", panels.events(timeline)),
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
