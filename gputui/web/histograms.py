"""How much of the time each reading spent at each level, as bars that need no script."""

from gputui.analysis.series import as_percent, full_scale, series_values
from gputui.analysis.statistics import histogram
from gputui.model.catalogue import SERIES, Series
from gputui.model.system import Gpu
from gputui.reports.run import Run
from gputui.units import format_value
from gputui.web.markup import Html, tag

_SHOWN = ("gpu", "sm", "tensor", "dram", "memory_controller", "framebuffer", "power", "cpu")


def histograms(run: Run, gpu: Gpu) -> Html:
    cards = [card for name in _SHOWN if (card := _card(run, gpu, SERIES[name]))]
    return tag("div.histograms", *cards) if cards else Html()


def _card(run: Run, gpu: Gpu, series: Series) -> Html | None:
    timeline, everything = run.timeline, slice(None)
    scale = full_scale(timeline, series, gpu, timeline.rows(run.whole.span))
    values = series_values(timeline, series, gpu, everything)[run.whole.rows]
    if not (found := histogram(as_percent(values, scale), run.whole.weights)):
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
    axis = (format_value(scale * part, series.unit) if part else "0" for part in (0, 0.5, 1))
    zero = f"at zero {found.idle_share:.0%}" if found.idle_share >= 0.005 else None
    return tag(
        "div.card.histogram",
        tag("p.spread", tag("b", series.metrics[0].name), tag("span.note", zero)),
        tag("div.bars", *bars, style=f"--colour:var(--{series.id})"),
        tag("p.spread.note", *(tag("span", text) for text in axis)),
    )
