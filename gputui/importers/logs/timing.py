"""Gives each row a Unix time of its own, even if the log's clock is partial, coarse or absent."""

import math
import re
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
_MINUTE_S, _FINEST_S = 60.0, 0.001
_ENDS_THEN = "so it is taken to end when the file was last changed"
_ASK_INTERVAL = "give the time between samples, like --log-interval 1s"


class DateLines:
    """The `date` lines that a loop writes between rows."""

    def __init__(self, date_order: str | None) -> None:
        self.timestamps = TimestampParser(date_order)
        self.dates: dict[int, Timestamp] = {}
        """By line."""
        self._first_day = self._day = ""
        """Lines with a date and no time, as `date /T` writes it."""
        self._undated: tuple[int, str] | None = None
        """The last line that gave only a time of day."""
        self._latest, self._days_on = -math.inf, 0

    def try_line(self, number: int, text: str, last_row: int) -> bool:
        """Whether the line is one."""
        if _DAY_ALONE.fullmatch(text) and days_since_epoch(text.lower()):
            self._day, self._first_day = text, self._first_day or text
            self._latest, self._days_on = -math.inf, 0
            if self._undated and self._undated[0] > last_row:  # The time came first.
                self.dates[self._undated[0]] = self._on_the_day(self._undated[1])
            return True
        # In a column of times this is a spreadsheet's count of days; alone, it is a row.
        timestamp = NO_TIMESTAMP if _TWO_NUMBERS.fullmatch(text) else self.timestamps.read(text)
        if timestamp[1] in (Base.NONE, Base.HOUR):
            return False
        if timestamp[1] is Base.DAY:
            self._undated = number, text
            timestamp = self._on_the_day(text) if self._day else timestamp
        self.dates[number] = timestamp
        return True

    def first_midnight(self) -> float:
        """On the wall clock, or NaN. Its order matters only where rows lack a date."""
        midnight, base = self.timestamps.read(f"{self._first_day} 00:00")
        return midnight if base is Base.LOCAL else math.nan

    def _on_the_day(self, time: str) -> Timestamp:
        """One date may stand above the times of several days."""
        seconds, base = self.timestamps.read(f"{self._day} {time}")
        self._days_on += seconds < self._latest - DAY_S / 12
        self._latest = seconds
        return seconds + self._days_on * DAY_S, base


def date_rows(rows: Rows, date_lines: DateLines, modified: float) -> None:
    """Makes Unix times of their own, or else of the `date` line above each. NaN is unknown."""
    if not rows.own_times:
        above = np.searchsorted(list(date_lines.dates), rows.lines)
        rows.times, bases = np.array([NO_TIMESTAMP, *date_lines.dates.values()])[above].T
        rows.bases = bases.astype(np.intp)
    counts = np.bincount(rows.bases, minlength=len(Base))
    base = max(_PERIODS, key=lambda base: counts[base])
    if counts[base] <= counts[Base.UTC] + counts[Base.LOCAL]:
        base, times = Base.LOCAL, np.where(rows.bases == Base.UTC, rows.times, np.nan)
        wall = rows.times[rows.bases == base]
    else:
        times, period = np.full(len(rows), np.nan), _PERIODS[base]
        wall = _unwrapped(rows.times[rows.bases == base], period)
        dates = [date for date in date_lines.dates.values() if date[1] in (Base.UTC, Base.LOCAL)]
        if dates:
            start = _to_wall_clock(dates[0][0]) if dates[0][1] is Base.UTC else dates[0][0]
            wall += round((start - wall[0]) / period) * period
        elif base is Base.DAY and not np.isnan(midnight := date_lines.first_midnight()):
            wall += midnight
        else:
            wall += (_to_wall_clock(modified) + _LATE_S - wall.max()) // period * period
            rows.warnings.append(
                f"its times have no {_LACKS[base]}, so that of the file's last change is used"
            )
    times[rows.bases == base] = _from_wall_clock(wall)
    rows.times = times.round(3)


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


def date_by_elapsed(rows: Rows, end: float) -> None:
    rows.drop(np.isnan(rows.elapsed), "without a readable time left out")
    rows.times, rows.own_times = (end + (rows.elapsed - rows.elapsed.max())).round(3), True
    rows.warnings.append(f"it has no timestamps, only seconds since its start, {_ENDS_THEN}")


def count_back(rows: Rows, end: float, interval: float | None, cause: str, tool: Dialect) -> None:
    """For a log without times, with the warning that says how they were made up."""
    # nvidia-smi lists GPUs in order, which finds the rounds even where rows are lost.
    steps = np.diff(rows.gpus, prepend=np.inf)
    is_in_order = (steps[1:] > 0).sum() >= (steps[1:] < 0).sum()
    rounds = (steps <= 0 if is_in_order else round_starts(rows.gpus, np.isinf(steps))).cumsum()
    told = f"{cause}, {_ENDS_THEN}"
    if interval is None and rounds[-1] > 1:
        if not (interval := tool.interval):
            raise GputuiError(f"{cause}; {_ASK_INTERVAL}")
        told += (
            f", with {tool.name}'s usual {format_duration(interval)} between samples; if that is"
            " wrong, give --log-interval"
        )
    rows.times = (end + (rounds - rounds[-1]) * (interval or 0)).round(3)
    rows.warnings.append(told)


def spread(rows: Rows, interval: float | None) -> None:
    """Puts rows in order of GPU and time, and those of one GPU and timestamp apart."""
    if (np.diff(rows.times) < 0).sum() > (np.diff(rows.times) > 0).sum():
        rows.keep(slice(None, None, -1))
    rows.times = _refined(rows, resolution(rows.times))
    rows.keep(rows.gpus.argsort(kind="stable"))
    if (back := (np.diff(rows.times, prepend=0) < 0) & ~run_starts(rows.gpus)).any():
        rows.warnings.append(
            f"its time runs backwards at line {rows.lines[back].min()}, so the rows were sorted;"
            " if summer time ended there, set TZ to the zone that it was logged in"
        )
        rows.keep(np.lexsort((rows.times, rows.gpus)))
    starts, step = run_starts(rows.times) | run_starts(rows.gpus), resolution(rows.times)
    if step == _FINEST_S and rows.own_times:
        rows.drop(~starts, "with the same time and GPU as another left out")
    elif not starts.all():
        _spread_evenly(rows, starts, step, interval)


def _refined(rows: Rows, step: float) -> Times:
    # gputui's `elapsed_s` survives a spreadsheet that shortens `time`.
    origins = rows.times - rows.elapsed
    if step > _FINEST_S and np.ptp(origins) <= step + _FINEST_S:
        return np.round(float(origins.max()) + rows.elapsed, 3)
    # The clock may turn to the next second between one GPU's row and the next's.
    gaps, onward = np.diff(rows.times), np.diff(rows.gpus) > 0
    if onward.all() or not onward.any() or gaps[onward].mean() >= gaps[~onward].mean():
        return rows.times
    starts = np.append(True, ~(onward & (gaps >= 0) & (gaps < step * 1.5)))
    return np.repeat(rows.times[starts], run_lengths(starts))


def _spread_evenly(rows: Rows, starts: Flags, step: float, interval: float | None) -> None:
    own_times = rows.own_times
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
        raise GputuiError(f"{cause}; {_ASK_INTERVAL}")
    apart = np.minimum(interval, room / sizes)
    if step == _MINUTE_S and own_times:  # The log began part of the way through its first minute.
        timestamps = np.where(first & ~last, timestamps + room - apart * sizes, timestamps)
        rows.warnings.append(
            "its times have no seconds, so each minute's rows are spread out, about"
            f" {format_duration(interval)} apart"
        )
    offsets = places_in_runs(starts) * np.repeat(apart, sizes)
    rows.times = (np.repeat(timestamps, sizes) + offsets).round(3)
