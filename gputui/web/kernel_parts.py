"""The part of a report's page that is about kernels."""

from collections.abc import Iterator

import numpy as np

from gputui.analysis.kernels.range import KernelRange
from gputui.analysis.kernels.steps import NOBODY, Steps, occupation
from gputui.analysis.kernels.totals import short_name
from gputui.model.kernels import Work
from gputui.reports.kernels import tables as words
from gputui.reports.kernels.text import kernel_sections
from gputui.reports.run import Run
from gputui.units import format_ns
from gputui.web import parts
from gputui.web.markup import Html, joined, tag

_MOST_ROWS, _MOST_PARTS, _NAMES_IN_PART = 100, 30, 3
_STEPS, _MOST_LANES = 240, 16
_COLOURS = ("sm", "gpu", "tensor", "power", "dram", "framebuffer")


def kernel_parts(run: Run) -> Iterator[Html]:
    if not (kernels := run.kernels):
        return
    notes = [f"{words.describe_kernels(kernels).capitalize()}.", *words.cautions(kernels)]
    yield parts.section("Trace", _lanes(kernels), *(tag("p.note", note) for note in notes))
    zoomed = run if len(run.timeline) else None
    for title, table in kernel_sections(run, kernels, _MOST_ROWS, _MOST_PARTS, _NAMES_IN_PART):
        yield parts.section(title, parts.table(table, zoomed, kind="kernels"))


def _lanes(kernels: KernelRange) -> Html:
    """Each bar is as high as its GPU was busy, in the colour of what ran most."""
    start, end = int(kernels.windows.starts[0]), int(kernels.windows.ends[-1])
    edges = start + np.linspace(0, end - start, _STEPS + 1).astype(np.int64)
    top = [total.name for total in kernels.totals(Work.KERNEL)]
    colours = {name: f"--colour:var(--{it})" for name, it in zip(top, _COLOURS, strict=False)}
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
