"""Who held which GPU when: bars placed in percent, which hold at any width and on paper."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.analysis.usage.book import PastJob
from gputui.analysis.usage.ledger import IDLE, MEASURED, UNTOLD, Runs
from gputui.analysis.usage.totals import card_names, totals
from gputui.model.timeline import Span
from gputui.reports.usage import Usage
from gputui.units import format_elapsed, local_time
from gputui.web.page import Html, joined, tag

_COLUMNS = 600
_MOST_GPUS, _MOST_LANES, _MOST_TICKS = 64, 7, 7
_NAMED_FROM = 0.06
"""The part of the width from which a job has a bar of its own. Briefer ones go by their user."""
_COLOURS = "sm", "power", "gpu", "tensor", "framebuffer", "dram", "bus", "clock"
_STEPS_S = (
    *(it * unit for unit in (1, 60) for it in (1, 2, 5, 10, 15, 30)),
    *(it * 3600 for it in (1, 2, 3, 6, 12)),
    *(it * 86400 for it in (1, 2, 7, 14, 28, 91, 364, 3640)),
)


class _Bar(NamedTuple):
    first: int
    stop: int
    user: str
    job: PastJob | None
    is_idle: NDArray[np.bool_]
    """For each of its columns."""


def holders_chart(usage: Usage) -> Html:
    book = usage.book
    if not book.span.duration:
        return Html()
    users = [row.key for row in totals(book, "user")]
    colours = dict(zip(users, _COLOURS, strict=False))
    edges = np.linspace(*book.span, _COLUMNS + 1)
    by_card = book.runs[np.argsort(book.runs["card"], kind="stable")]
    starts = by_card["card"].searchsorted(np.arange(len(book.cards) + 1))
    ranked = sorted(enumerate(totals(book, "gpu")), key=lambda it: -(it[1].idle_h or 0))
    names, rows = card_names(book), []
    for card in sorted(place for place, _ in ranked[:_MOST_GPUS]):
        runs = by_card[starts[card] : starts[card + 1]]
        name = names[card] if len(book.hosts) > 1 else f"GPU {names[card]}"
        rows += [tag("span.gpu", name), _track(usage, runs, edges, colours)]
    ticks = (tag("span", text, style=f"left:{at:.2%}") for at, text in _ticks(usage))
    keys = [tag("span", user, style=_colour(user, colours)) for user in colours]
    keys += [tag("span", "others", style=_colour("", {}))] * (len(users) > len(colours))
    keys += [tag("span.idle", "held idle"), *[tag("span.gap", "not measured")] * bool(usage.gaps)]
    chosen = f"The {_MOST_GPUS} of {len(names):,} GPUs that were held idle the longest."
    return joined(
        tag(
            "div.card",
            tag("div.holders", *rows, tag("span"), tag("div.times", *ticks)),
            tag("p.users", *keys),
        ),
        tag("p.note", chosen) if len(names) > _MOST_GPUS else None,
    )


def _track(usage: Usage, runs: Runs, edges: NDArray[np.float64], colours: dict[str, str]) -> Html:
    """Jobs that share the GPU lie one above another."""
    is_gap = _filled(runs[runs["state"] == MEASURED], edges) < 0.5
    drawn = [tag("i.gap", style=_place(it, _COLUMNS)) for it in _stretches(is_gap)]
    lanes: list[list[_Bar]] = []
    for bar in sorted(_bars(usage, runs[runs["state"] <= UNTOLD], edges), key=lambda it: it[:2]):
        lane = min(lanes, key=lambda it: max(bar.first + 1, it[-1].stop), default=None)
        if lane is None or (lane[-1].stop > bar.first + 1 and len(lanes) < _MOST_LANES):
            lanes.append(lane := [])
        lane.append(bar)
    for number, lane in enumerate(lanes):
        height = f"top:{number / len(lanes):.1%};height:{1 / len(lanes):.1%}"
        drawn += [_drawn(usage, bar, f"{height};{_colour(bar.user, colours)}") for bar in lane]
    return tag("div.track", *drawn, style=f"--lanes:{max(1, len(lanes))}")


def _bars(usage: Usage, runs: Runs, edges: NDArray[np.float64]) -> Iterator[_Bar]:
    book, groups = usage.book, dict[tuple[str, PastJob | None], list[int]]()
    for holder in np.unique(runs["holder"]).tolist():
        job = book.jobs[holder]
        is_named = job.job.id and job.span.duration >= _NAMED_FROM * book.span.duration
        groups.setdefault((job.user, job if is_named else None), []).append(holder)
    owned = {key: runs[np.isin(runs["holder"], holders)] for key, holders in groups.items()}
    held = {key: _filled(own, edges) for key, own in owned.items()}
    # Brief jobs that take turns within a column would look as if they shared the GPU.
    brief = [key for key in held if not key[1]]
    foremost = np.argmax([held[key] for key in brief] or [edges[1:]], axis=0)
    for key, own in owned.items():
        is_idle = _filled(own[own["state"] == IDLE], edges) > held[key] / 2
        is_shown = (held[key] > 1e-3) & (bool(key[1]) or foremost == brief.index(key))
        for first, stop in _stretches(is_shown):
            yield _Bar(first, stop, *key, is_idle[first:stop])


def _drawn(usage: Usage, bar: _Bar, style: str) -> Html:
    width = bar.stop - bar.first
    rests = (tag("i.idle", style=_place(it, width)) for it in _stretches(bar.is_idle))
    text = (
        f"{bar.user} {bar.job.job.name or bar.job.job.id.rpartition('/')[2]}"
        if bar.job
        else bar.user
    )
    return tag(
        "div",
        *rests,
        tag("span", text) if width >= _NAMED_FROM * _COLUMNS else None,
        style=f"{_place(bar[:2], _COLUMNS)};{style}",
        title=usage.whose(bar.job) if bar.job else bar.user,
    )


def _filled(runs: Runs, edges: NDArray[np.float64]) -> NDArray[np.float64]:
    """How much of the GPU the runs take in each column."""
    since = edges - edges[0]
    total = np.zeros(len(edges))
    for name, sign in (("start", 1), ("end", -1)):
        order = np.argsort(runs[name])
        moments, shares = runs[name][order] - edges[0], runs["share"][order]
        passed = moments.searchsorted(since)
        slopes, offsets = (np.append(0, it.cumsum())[passed] for it in (shares, shares * moments))
        total += sign * (slopes * since - offsets)
    filled: NDArray[np.float64] = np.diff(total) / np.diff(edges)
    return filled


def _stretches(mask: NDArray[np.bool_]) -> list[list[int]]:
    found: list[list[int]] = (
        np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()
    )
    return found


def _place(stretch: Sequence[int], columns: int) -> str:
    first, stop = stretch
    return f"left:{first / columns:.2%};width:{(stop - first) / columns:.2%}"


def _colour(user: str, colours: dict[str, str]) -> str:
    return f"--colour:var(--{colours.get(user, 'muted')})"


def _ticks(usage: Usage) -> Iterator[tuple[float, str]]:
    """At round times of the local clock, each with its place from 0 to 1."""
    span = Span(*usage.book.span)
    step = next(it for it in _STEPS_S if span.duration / it <= _MOST_TICKS)
    if not usage.book.is_dated:
        seconds = range(0, int(0.93 * span.duration), step)
        yield from ((it / span.duration, format_elapsed(it)) for it in seconds)
        return
    start = local_time(span.start).replace(tzinfo=None)
    midnight = datetime.combine(start, datetime.min.time())
    passed = int((start - midnight).total_seconds() // step)
    for number in range(passed, passed + _MOST_TICKS + 2):
        when = midnight + timedelta(seconds=number * step)
        if 0 <= (at := (when.timestamp() - span.start) / span.duration) <= 0.93:
            clock = f"{when:%H:%M:%S}"[: 8 if step < 60 else 5]
            yield at, clock if when.time() != midnight.time() else f"{when.day} {when:%b}"
