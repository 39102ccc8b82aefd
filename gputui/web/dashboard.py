"""The live dashboard: an empty frame, and what dashboard.js fills it with at each sample."""

from math import isfinite
from typing import NamedTuple

from gputui.analysis.ranges import last_seconds
from gputui.errors import GputuiError
from gputui.model.timeline import Span, Timeline
from gputui.reports.run import Run
from gputui.reports.status import Status
from gputui.units import format_clock, format_duration
from gputui.version import __version__
from gputui.web import page
from gputui.web.chart_data import HOST_CPU, LOAD, MEMORY, POWER, Chart, Data, PageData
from gputui.web.glossary import LOAD_IN_BRIEF
from gputui.web.page import Html, tag
from gputui.web.panels import panels
from gputui.web.privacy import for_page
from gputui.web.served import Served

SCRIPTS = "theme.js", "plotly.js", *page.CHART_SCRIPTS, "dashboard.js"
STYLES = "page.css", "dashboard.css"
_WINDOWS = {"1m": 60, "5m": 300, "15m": 900, "1h": 3600}
_USUAL_WINDOW = "5m"
_CHARTS = LOAD, MEMORY, POWER, Chart("Temperature", ("temperature",), "°C"), HOST_CPU
_MOST_VALUES = 10_000
# Only this server's scripts may run, whatever a command line or a label holds.
_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; base-uri 'none'"


class View(NamedTuple):
    """What a browser asks for, in its own words."""

    gpu: str
    """A tag. Any other text means the first GPU that is in use."""
    last: str
    start: str
    """With `end`, where the graphs are paused, in seconds since the epoch."""
    end: str


def dashboard_page(name: str) -> bytes:
    def places(*names: str) -> Html:
        return page.joined(*(tag("div", id=it) for it in names))

    windows = (page.button(it, data_last=it, pressed=it == _USUAL_WINDOW) for it in _WINDOWS)
    choices = tag("div.tabs", id="tabs"), tag("div.tabs", *windows)
    notice = tag("p.card.notice", id="notice", role="alert", hidden="")
    chosen = tag(
        "section",
        tag("h2", id="subject"),
        places("verdict", "tiles"),
        page.graphs(choices, page.button("Pause", id="pause")),
        id="timeline",
    )
    overview = (
        places("gpus"),
        tag("p.note.below", LOAD_IN_BRIEF),
        places("jobs"),
        tag("div.beside", places("health", "labels")),
    )
    body = (
        tag("noscript", "The dashboard needs JavaScript."),
        tag("div.alerts", notice, tag("div", id="faults", role="alert")),
        tag("div.halves", tag("div", *overview), tag("div", chosen, places("events"))),
        page.glossary(),
        tag("footer", f"Served by gputui {__version__}"),
    )
    styles = (Html(f'<link rel="stylesheet" href="dashboard/{style}">') for style in STYLES)
    scripts = (tag("script", src=f"dashboard/{script}", defer="") for script in SCRIPTS)
    return page.frame(name, _POLICY, styles=styles, facts=(), body=body, scripts=scripts)


def dashboard_state(served: Served, view: View, *, keeps_own: bool = False) -> Data:
    if view.last not in _WINDOWS:
        raise GputuiError(f"last must be one of {', '.join(_WINDOWS)}")
    timeline = for_page(served.timeline, keeps_own=keeps_own)
    gpu, filled = panels(Status(timeline, stalled=served.stalled), view.gpu)
    span = last_seconds(timeline, _WINDOWS[view.last])
    shown = Span(min(span.start, span.end - min(_WINDOWS.values())), span.end)
    if paused := _paused_at(timeline, view):
        # The lines run on to the samples beyond its edges.
        shown, reach, (first, last) = paused, 2 * timeline.interval, timeline.span
        span = Span(max(first, paused.start - reach), min(last, paused.end + reach))
    run = Run(served.name, timeline, [span], [gpu.index] if gpu else None)
    data = PageData([run], _CHARTS, most_values=_MOST_VALUES)
    return {
        "interval": timeline.interval,
        "notice": _notice(served),
        "panels": filled,
        "gpu": gpu.tag if gpu else "",
        "paused": bool(paused),
        "range": shown,
        "view": data.view(next((one for one in run.whole.gpus if one.gpu == gpu), None)),
        **data.document(),
    }


def _paused_at(timeline: Timeline, view: View) -> Span | None:
    """None too if nothing of it is kept, or if it is far wider than all that is."""
    if not (view.start or view.end):
        return None
    try:
        span = Span(float(view.start), float(view.end))
    except ValueError:
        span = Span(0, 0)
    if not (isfinite(span.duration) and span.duration > 0):
        raise GputuiError("from and to must be seconds since the epoch, the earlier first")
    kept = timeline.span
    widest = 2 * max(kept.duration, *_WINDOWS.values())
    is_kept = span.end >= kept.start and span.start <= kept.end
    return span if is_kept and span.duration <= widest else None


def _notice(served: Served) -> str:
    when = format_clock(served.timeline.span.end, date=True)
    if served.stalled:
        usual = format_duration(served.timeline.interval)
        return f"No sample has come since {when}, though one is due every {usual}."
    return "" if served.growing else f"The recording ended at {when}. Reload to see its report."
