"""Gives each row a Unix time of its own, even if the log's clock is partial, coarse or absent."""

import math
import re
from dataclasses import replace
from datetime import timedelta

import numpy as np

from gputui.errors import GputuiError
from gputui.importers.logs.dialects import Dialect
from gputui.importers.logs.rows import (
    Codes,
    Flags,
    Rows,
    lower_median,
    places_in_runs,
    run_lengths,
    run_starts,
)
from gputui.importers.times import (
    DAY_S,
    NAIVE_EPOCH,
    NO_TIMESTAMP,
    Base,
    Timestamp,
    TimestampParser,
    days_since_epoch,
)
from gputui.model.blocks import Times
from gputui.units import format_duration, local_time

_TWO_NUMBERS = re.compile(r"\d{5}[.,]\d+")
_DAY_ALONE = re.compile(
    r"([A-Za-z]{2,9},? )?(\d{1,4}([-/.])\w{1,3}\3\d{1,4}|[A-Za-z]{3,9} \d\d?,? \d{4}"
    r"|\d\d? [A-Za-z]{3,9} \d{4})"
)

_PERIODS = {Base.DAY: DAY_S, Base.HOUR: 3600}
_LACKS = {Base.DAY: "date", Base.HOUR: "date or hour"}
_OFFSET_STEP_S = 900
"""Zones change their offset on a quarter of an hour."""
_LATE_S = 60
"""File systems, and clocks on other machines, may put the last write before the last row."""

_MINUTE_S = 60.0
_FINEST_S = 0.001


class DateLines:
    """The `date` lines that a loop writes between rows."""

    def __init__(self, date_order: str | None) -> None:
        self.timestamps = TimestampParser(date_order)
        self.dates: dict[int, Timestamp] = {}
        """By line."""
        self.first_day: tuple[int, str] | None = None
        """The first line with a date and no time, as `date /T` writes it."""
        self._day = ""
        self._undated: tuple[int, str] | None = None
        """The last line that gave only a time of day."""
        self._latest, self._days_on = -math.inf, 0

    def try_line(self, number: int, text: str, last_row: int) -> bool:
        """Whether the line is one."""
        if _DAY_ALONE.fullmatch(text) and days_since_epoch(text.lower()):
            self._day, self.first_day = text, self.first_day or (number, text)
            self._latest, self._days_on = -math.inf, 0
            if self._undated and self._undated[0] > last_row:  # The time came first.
                self._note(self._undated[0], self._on_the_day(self._undated[1]))
            return True
        # In a column of times this is a spreadsheet's count of days; alone, it is a row.
        timestamp = NO_TIMESTAMP if _TWO_NUMBERS.fullmatch(text) else self.timestamps.read(text)
        if timestamp[1] in (Base.NONE, Base.HOUR):
            return False
        if timestamp[1] is Base.DAY:
            self._undated = number, text
            timestamp = self._on_the_day(text) if self._day else timestamp
        self._note(number, timestamp)
        return True

    def first_midnight(self) -> float:
        """On the wall clock, or NaN. Its order matters only where rows lack a date."""
        number, text = self.first_day or (0, "")
        midnight, base = self.timestamps.read(f"{text} 00:00")
        self.timestamps.order.locate(number)
        return midnight if base is Base.LOCAL else math.nan

    def _on_the_day(self, time: str) -> Timestamp:
        """One date may stand above the times of several days."""
        seconds, base = self.timestamps.read(f"{self._day} {time}")
        self._days_on += seconds < self._latest - DAY_S / 12
        self._latest = seconds
        return seconds + self._days_on * DAY_S, base

    def _note(self, number: int, timestamp: Timestamp) -> None:
        self.timestamps.order.locate(number)
        self.dates[number] = timestamp


def dated_by_lines(rows: Rows, date_lines: DateLines) -> Rows:
    """Each row takes the time of the `date` line above it."""
    seconds, bases = zip((np.nan, Base.NONE), *date_lines.dates.values(), strict=True)
    above = np.searchsorted(list(date_lines.dates), rows.lines)
    return replace(rows, times=np.array(seconds)[above], bases=np.array(bases, np.intp)[above])


def unix_times(rows: Rows, date_lines: DateLines, modified: float) -> tuple[Times, list[str]]:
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
    dates = [date for date in date_lines.dates.values() if date[1] in (Base.UTC, Base.LOCAL)]
    midnight = date_lines.first_midnight() if partial is Base.DAY and not dates else np.nan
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
    return (local_time(moment).replace(tzinfo=None) - NAIVE_EPOCH).total_seconds()


def _from_wall_clock(wall: Times) -> Times:
    """The hour that comes twice when summer time ends is told apart by the step back."""
    quarters, places = np.unique(wall // _OFFSET_STEP_S * _OFFSET_STEP_S, return_inverse=True)

    def offsets(fold: int) -> Times:
        moments = (NAIVE_EPOCH + timedelta(seconds=quarter) for quarter in quarters.tolist())
        unix = np.array([moment.replace(fold=fold).timestamp() for moment in moments])
        found: Times = (quarters - unix)[places]
        return found

    first, second = offsets(0), offsets(1)
    twice = first > second
    steps_back = (twice & (np.diff(wall, prepend=-np.inf) < 0)).cumsum()
    run_start = np.arange(len(wall)) - places_in_runs(run_starts(twice))
    again = twice & (steps_back > steps_back[run_start])
    return wall - np.where(again, second, first)


def resolution(times: Times) -> float:
    milliseconds = np.rint(times * 1000).astype(np.int64)
    steps = (step for step in (60_000, 1000, 100) if not (milliseconds % step).any())
    return next(steps, 1) / 1000


def round_starts(gpus: Codes, pauses: Flags) -> Flags:
    """True where a new round begins: at a pause, or with a GPU that the round already has."""
    starts = []
    seen: set[int] = set()
    for gpu, pause in zip(gpus.tolist(), pauses.tolist(), strict=True):
        if start := pause or gpu in seen:
            seen.clear()
        seen.add(gpu)
        starts.append(start)
    return np.array(starts)


def counted_back(
    rows: Rows, end: float, interval: float | None, cause: str, tool: Dialect | None
) -> Rows:
    """For a log without times, with the warning that says how they were made up."""
    rounds = _untimed_rounds(rows.gpus).cumsum()
    told = f"{cause}, so it is taken to end when the file was last changed"
    if not np.isnan(rows.elapsed).any():
        return replace(rows, times=(end + rows.elapsed - rows.elapsed.max()).round(3)).warned(told)
    if interval is None and rounds[-1] > 1:
        if not (tool and (interval := tool.interval)):
            raise GputuiError(f"{cause}; give the time between samples, like --log-interval 1s")
        told += (
            f", with {tool.name}'s usual {format_duration(interval)} between samples; if that is"
            " wrong, give --log-interval"
        )
    times = end + (rounds - rounds[-1]) * (interval or 0)
    return replace(rows, times=times.round(3)).warned(told)


def spread(rows: Rows, interval: float | None, *, own_times: bool) -> Rows:
    """Rows in order of GPU and time. Unless `own_times`, they were dated by the line above."""
    if (np.diff(rows.times) < 0).sum() > (np.diff(rows.times) > 0).sum():
        rows = rows.where(slice(None, None, -1))
    step = resolution(rows.times)
    rows = _by_elapsed(rows, step) or replace(rows, times=_rounds_kept_whole(rows, step))
    step = resolution(rows.times)
    rows = rows.warned(*_disorder(rows)).where(np.lexsort((rows.times, rows.gpus)))
    starts = run_starts(rows.times) | run_starts(rows.gpus)
    if starts.all():
        return rows
    if step == _FINEST_S and own_times:
        return rows.without(~starts, "with the same time and GPU as another left out")
    times, usual = _spread_evenly(rows, starts, step, interval, own_times)
    if step == _MINUTE_S and own_times:
        rows = rows.warned(
            f"its times have no seconds, so each minute's rows are spread out, about"
            f" {format_duration(usual)} apart"
        )
    return replace(rows, times=times.round(3))


def _untimed_rounds(gpus: Codes) -> Flags:
    """nvidia-smi lists GPUs in order, which finds the rounds even where rows are lost."""
    steps = np.diff(gpus)
    if (steps > 0).sum() >= (steps < 0).sum():
        return np.append(True, steps <= 0)
    return round_starts(gpus, np.arange(len(gpus)) == 0)


def _by_elapsed(rows: Rows, step: float) -> Rows | None:
    """gputui's `elapsed_s` survives a spreadsheet that shortens `time`."""
    origins = rows.times - rows.elapsed
    if step == _FINEST_S or np.isnan(origins).any() or np.ptp(origins) > step + _FINEST_S:
        return None
    return replace(rows, times=(origins.max() + rows.elapsed).round(3))


def _rounds_kept_whole(rows: Rows, step: float) -> Times:
    """The clock may turn to the next second between one GPU's row and the next's."""
    gaps, onward = np.diff(rows.times), np.diff(rows.gpus) > 0
    if onward.all() or not onward.any() or gaps[onward].mean() >= gaps[~onward].mean():
        return rows.times
    starts = np.append(True, ~(onward & (gaps >= 0) & (gaps < step * 1.5)))
    return np.repeat(rows.times[starts], run_lengths(starts))


def _disorder(rows: Rows) -> list[str]:
    by_gpu = np.argsort(rows.gpus, kind="stable")
    back = (np.diff(rows.times[by_gpu]) < 0) & ~run_starts(rows.gpus[by_gpu])[1:]
    if not back.any():
        return []
    return [
        f"its time runs backwards at line {rows.lines[by_gpu][1:][back].min()}, so the rows were"
        " sorted; if summer time ended there, set TZ to the zone that it was logged in"
    ]


def _spread_evenly(
    rows: Rows, starts: Flags, step: float, interval: float | None, own_times: bool
) -> tuple[Times, float]:
    """The times, and the usual distance between them."""
    timestamps, sizes = rows.times[starts], run_lengths(starts)
    first = run_starts(rows.gpus[starts])
    last = np.append(first[1:], True)
    room = np.where(last, np.inf, np.diff(timestamps, append=np.inf))
    inner = sizes[~first & ~last]
    if own_times or (not last.all() and lower_median(room[~last]) <= max(step, 1)):
        room = np.minimum(room, step if own_times else max(step, 1))
        if interval is None and (len(inner) or step < _MINUTE_S):
            interval = float(room.max()) / lower_median(inner if len(inner) else sizes)
    if interval is None:
        cause = "its times have no seconds" if own_times else "several samples follow one date line"
        raise GputuiError(f"{cause}; give the time between samples, like --log-interval 1s")
    apart = np.minimum(interval, room / sizes)
    if step == _MINUTE_S and own_times:  # The log began part of the way through its first minute.
        timestamps = np.where(first & ~last, timestamps + room - apart * sizes, timestamps)
    return np.repeat(timestamps, sizes) + places_in_runs(starts) * np.repeat(apart, sizes), interval
