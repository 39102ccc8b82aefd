"""Lanes of kernels and copies: bars of the busy share from afar, and named launches up close."""

from typing import NamedTuple

import numpy as np

from gputui.analysis.kernels.range import Device, allocated
from gputui.analysis.kernels.steps import NOBODY, Steps, occupation
from gputui.analysis.kernels.totals import short_name
from gputui.analysis.kernels.windows import to_ns
from gputui.model.kernels import Work
from gputui.model.kernels.log import Integers, Track
from gputui.tui.drawing.canvas import Rect, cells, role_code
from gputui.tui.drawing.glyphs import upright_bars
from gputui.tui.views.kernels.trace import Stream, Trace
from gputui.tui.widgets.frame import Ruler, Target
from gputui.units import format_bytes

_MOST_STREAMS, _TALL = 8, 2
_CLOSE_ROWS = 20_000
"""With more launches in view, they are neither told apart by stream nor named."""
_LEAST_NAMED_CELLS = 2
_WORDS = {Work.KERNEL: "kernels", Work.COPY: "copies", Work.MEMORY: "allocated"}
_SHORT_WORDS = {Work.KERNEL: "kern", Work.COPY: "copy", Work.MEMORY: "mem"}


class Lane(NamedTuple):
    device: Device
    work: Work
    track: Track
    titles: tuple[str, ...]
    """From the longest to the shortest."""


def cell_edges(ruler: Ruler) -> Integers:
    start, end = map(to_ns, ruler.span)
    return start + np.linspace(0, end - start, ruler.width + 1).astype(np.int64)


def wanted_rows(trace: Trace) -> int:
    """The same at every zoom, so that nothing jumps."""
    return sum(_heights(trace, _lanes(trace)))


def arrange_lanes(trace: Trace, ruler: Ruler, rows: int) -> list[tuple[Lane, int]]:
    """Each with its height. Short of room, streams share a lane and the last lanes are left out."""
    lanes = _lanes(trace)[:rows]
    heights = _heights(trace, lanes)
    while sum(heights) > rows:
        heights[heights.index(max(heights))] -= 1
    arranged = []
    for lane, height in zip(lanes, heights, strict=True):
        streams = _streams(trace, lane, ruler) if height > 1 else []
        if 1 < len(streams) <= height:
            arranged += [(stream, 1) for stream in streams]
        else:
            arranged.append((lane, height))
    return arranged


def draw_lane(trace: Trace, lane: Lane, rect: Rect, ruler: Ruler, left: int) -> None:
    room = rect.x - left - 1
    title = next((it for it in lane.titles if len(cells(it)) <= room), lane.titles[-1])
    trace.canvas.text(max(left, rect.x - 1 - len(cells(title))), rect.y, title, "muted", rect.x - 1)
    for y in range(rect.y, rect.bottom):
        trace.canvas.glyphs(rect.x - 1, y, "│", "border")
    trace.frame.targets.append(
        Target(rect, "launches", lane.device.key if lane.device.gpu else None, ruler)
    )
    edges = cell_edges(ruler)
    if lane.work is Work.MEMORY:
        _draw_memory(trace, lane.track, rect, edges)
    else:
        _draw_bars(trace, lane.work, lane.track, rect, edges)
        _draw_names(trace, lane.work, lane.track, rect, edges)
        _draw_untraced(trace, rect, edges)


def _lanes(trace: Trace) -> list[Lane]:
    """Those of the selected GPU come first."""
    kernels, chosen = trace.kernels, trace.options.chosen
    devices = sorted(kernels.devices, key=lambda it: bool(it.gpu) and it.gpu is not trace.frame.gpu)
    own = trace.index.tracks_of(chosen) if chosen else {}
    lanes = []
    for device in devices:
        for work, word in _WORDS.items():
            if track := kernels.log.tracks.get((device.key, work)):
                titles: tuple[str, ...] = f"{device.title} {word}", word, _SHORT_WORDS[work]
                if len(devices) > 1:
                    # "2 kernels" would read as a count.
                    short = f"{device.title} {_SHORT_WORDS[work]}"
                    titles = titles[0], short, f"{device.tag[:2]} {word[0]}"
                lanes.append(Lane(device, work, track, titles))
        if chosen and device.key in own:
            place = next((n for n, it in enumerate(lanes) if it.device is device), len(lanes)) + 1
            name = f"▸ {short_name(chosen[0])[:30]}"
            lanes.insert(place, Lane(device, chosen[1], own[device.key], (name, name)))
    return lanes


def _heights(trace: Trace, lanes: list[Lane]) -> list[int]:
    streams, tracks = trace.index.streams, trace.kernels.log.tracks
    return [
        max(_TALL, min(_MOST_STREAMS, len(streams[lane.device.key])))
        if lane.track is tracks.get((lane.device.key, Work.KERNEL))
        else 1
        for lane in lanes
    ]


def _in_view(track: Track, start: int, end: int) -> slice | None:
    """A run of rows that has all those in view, unless there are too many."""
    rows = slice(int(track.reach.searchsorted(start)), track.starting(start, end + 1).stop)
    return rows if rows.stop - rows.start <= _CLOSE_ROWS else None


def _streams(trace: Trace, lane: Lane, ruler: Ruler) -> list[Lane]:
    """Those in view."""
    streams = trace.index.streams[lane.device.key]
    if len(streams) < 2:
        return []
    if not (close := _in_view(lane.track, *map(to_ns, ruler.span))):
        return []
    rows, several = lane.track.rows.taken(close), len({pid for pid, _ in streams}) > 1
    numbers = np.zeros(len(trace.kernels.log.operations), np.int64)
    ordered = sorted(streams, key=lambda it: (it[0] or 0, it[1] or 0))
    for number, stream in enumerate(ordered):
        numbers[streams[stream]] = number
    of_row = numbers[rows.which]
    shown = np.unique(of_row).tolist()
    if len(shown) > _MOST_STREAMS:
        return []
    found = []
    for number in shown:
        track = Track(rows.taken(np.flatnonzero(of_row == number)))
        titles = _stream_titles(lane.device, ordered[number], several=several)
        found.append(Lane(lane.device, Work.KERNEL, track, titles))
    return found


def _stream_titles(device: Device, stream: Stream, *, several: bool) -> tuple[str, ...]:
    pid, number = stream
    name = "kernels" if number is None else f"stream {number}"
    whose = f"process {pid} " * several
    return f"{device.title} {whose}{name}", *[f"{pid}/{number}"] * several, name, f"s{number}"


def _draw_bars(trace: Trace, work: Work, track: Track, rect: Rect, edges: Integers) -> None:
    log, inks = trace.kernels.log, trace.index
    busy, names = occupation(log, track, Steps(edges[:-1], edges[1:]))
    colours = ["text" if it == NOBODY else inks.ink(log.names[it], work) for it in names.tolist()]
    # The top stays a little short, which keeps a full lane apart from the one above.
    bars = upright_bars((busy * (1 - 1 / (8 * rect.height))).tolist(), rect.height)
    codes = "".join(map(role_code, colours))
    for y, row in enumerate(bars, rect.y):
        trace.canvas.put(rect.x, y, row, codes)


def _draw_names(trace: Trace, work: Work, track: Track, rect: Rect, edges: Integers) -> None:
    """Over the bars, each launch that is wide enough."""
    if not (close := _in_view(track, int(edges[0]), int(edges[-1]))):
        return
    which, starts, ends, _ = track.rows.taken(close)
    middles = edges[:-1] + (edges[1:] - edges[:-1]) // 2
    firsts, stops = middles.searchsorted(starts), middles.searchsorted(ends)
    canvas, wide = trace.canvas, np.flatnonzero(stops - firsts >= _LEAST_NAMED_CELLS)
    for row in wide[-4 * rect.width :]:
        name = trace.kernels.log.operations[which[row]].name
        block = rect._replace(x=rect.x + int(firsts[row]), width=int(stops[row] - firsts[row]))
        edge = " " if starts[row] < edges[0] else "▏"
        for y in range(rect.y, rect.bottom):
            fill = "=" if trace.frame.colourless else " "
            canvas.glyphs(block.x, y, edge.ljust(block.width, fill), "background")
        canvas.tint(block, trace.index.ink(name, work))
        if block.width > 3:
            canvas.text(block.x + 1, rect.y, short_name(name), "background", block.right)


def _draw_untraced(trace: Trace, rect: Rect, edges: Integers) -> None:
    """Where tracing was off, a blank would pass for an idle GPU."""
    pauses, y = trace.kernels.pauses, rect.bottom - 1
    middles = edges[:-1] + np.diff(edges) // 2
    for x in (rect.x + np.flatnonzero(pauses.hold(middles))).tolist():
        if trace.canvas.is_blank(x, y):
            trace.canvas.glyphs(x, y, "·", "muted")


def _draw_memory(trace: Trace, track: Track, rect: Rect, edges: Integers) -> None:
    """The most in each cell, against the most in the trace."""
    held = np.append(0, allocated(trace.kernels.log, track))
    bounds = track.rows.starts.searchsorted(edges, "right")
    peaks = np.maximum(np.maximum.reduceat(held[: bounds[-1] + 1], bounds[:-1]), held[bounds[1:]])
    (row,) = upright_bars((peaks / max(1, held.max()) * 7 / 8).tolist(), 1)
    trace.canvas.glyphs(rect.x, rect.y, row, "framebuffer.pale")
    note = f" up to {format_bytes(int(peaks.max()))} "
    if len(note) < rect.width // 2:
        trace.canvas.text(rect.x, rect.y, note, "framebuffer")
