"""Turns the times that a log gives, on whatever base, into seconds since the Unix epoch."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from gputui.importers.logs.margins import Margins
from gputui.importers.logs.rows import Rows, places_in_runs, run_starts
from gputui.importers.logs.stamps import DAY_S, Base
from gputui.model.blocks import Times
from gputui.units import local_time

_PERIODS = {Base.DAY: DAY_S, Base.HOUR: 3600}
_LACKS = {Base.DAY: "date", Base.HOUR: "date or hour"}
_OFFSET_STEP_S = 900
"""Zones change their offset on a quarter of an hour."""
_NAIVE_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001
_LATE_S = 60
"""File systems, and clocks on other machines, may put the last write before the last row."""


def dated_by_margins(rows: Rows, margins: Margins) -> Rows:
    """Each row takes the time of the `date` line above it."""
    seconds, bases = zip((np.nan, Base.NONE), *margins.dates.values(), strict=True)
    above = np.searchsorted(list(margins.dates), rows.lines)
    return replace(rows, times=np.array(seconds)[above], bases=np.array(bases, np.intp)[above])


def unix_times(rows: Rows, margins: Margins, modified: float) -> tuple[Times, list[str]]:
    """NaN where a row's time is unknown, and warnings."""
    counts = np.bincount(rows.bases, minlength=len(Base))
    partial = max(_PERIODS, key=lambda base: counts[base])
    if counts[partial] <= counts[Base.UTC] + counts[Base.LOCAL]:
        times = np.where(rows.bases == Base.UTC, rows.times, np.nan)
        local = rows.bases == Base.LOCAL
        times[local] = _from_wall_clock(rows.times[local])
        return times.round(3), []
    times, period = np.full(len(rows), np.nan), _PERIODS[partial]
    wall = _unwrapped(rows.times[rows.bases == partial], period)
    dates = [stamp for stamp in margins.dates.values() if stamp[1] in (Base.UTC, Base.LOCAL)]
    midnight = margins.first_midnight() if partial is Base.DAY and not dates else np.nan
    is_dated = bool(dates) or not np.isnan(midnight)
    if dates:
        start = _to_wall_clock(dates[0][0]) if dates[0][1] is Base.UTC else dates[0][0]
        wall += round((start - wall[0]) / period) * period
    elif is_dated:
        wall += midnight
    else:
        wall += (_to_wall_clock(modified) + _LATE_S - wall.max()) // period * period
    times[rows.bases == partial] = _from_wall_clock(wall)
    warning = f"its times have no {_LACKS[partial]}, so that of the file's last change is used"
    return times.round(3), [] if is_dated else [warning]


def _unwrapped(seconds: Times, period: int) -> Times:
    # A step back of a twelfth of the period or less is a clock being set, not a new day.
    wraps = np.diff(seconds, prepend=seconds[0]) < -period / 12
    unwrapped: Times = seconds + wraps.cumsum() * period
    return unwrapped


def _to_wall_clock(moment: float) -> float:
    return (local_time(moment).replace(tzinfo=None) - _NAIVE_EPOCH).total_seconds()


def _from_wall_clock(wall: Times) -> Times:
    """The hour that comes twice when summer time ends is told apart by the step back."""
    quarters, places = np.unique(wall // _OFFSET_STEP_S * _OFFSET_STEP_S, return_inverse=True)

    def offsets(fold: int) -> Times:
        moments = (_NAIVE_EPOCH + timedelta(seconds=quarter) for quarter in quarters.tolist())
        unix = np.array([moment.replace(fold=fold).timestamp() for moment in moments])
        found: Times = (quarters - unix)[places]
        return found

    first, second = offsets(0), offsets(1)
    twice = first > second
    steps_back = (twice & (np.diff(wall, prepend=-np.inf) < 0)).cumsum()
    run_start = np.arange(len(wall)) - places_in_runs(run_starts(twice))
    again = twice & (steps_back > steps_back[run_start])
    return wall - np.where(again, second, first)
