"""Gives each of a GPU's rows a time of its own, where the log's clock is coarse or absent."""

from dataclasses import replace

import numpy as np

from gputui.errors import GputuiError
from gputui.importers.logs.flaws import Flaws
from gputui.importers.logs.rows import (
    Codes,
    Flags,
    Rows,
    lower_median,
    places_in_runs,
    run_lengths,
    run_starts,
)
from gputui.model.blocks import Times
from gputui.units import format_duration

_MINUTE_S = 60.0
_FINEST_S = 0.001
_DMON_INTERVAL_S = 1.0


def resolution(times: Times) -> float:
    milliseconds = np.rint(times * 1000).astype(np.int64)
    steps = (step for step in (60_000, 1000, 100) if not (milliseconds % step).any())
    return next(steps, 1) / 1000


def repeats(gpus: Codes, pauses: Flags) -> Flags:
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
    rows: Rows, end: float, interval: float | None, cause: str, *, dmon: bool
) -> tuple[Rows, str]:
    """For a log without times, with the warning that says how they were made up."""
    rounds = _untimed_rounds(rows.gpus).cumsum()
    told = f"{cause}, so it is taken to end when the file was last changed"
    if not np.isnan(rows.elapsed).any():
        return replace(rows, times=(end + rows.elapsed - rows.elapsed.max()).round(3)), told
    if interval is None and rounds[-1] > 1:
        if not dmon:
            raise GputuiError(f"{cause}; give the time between samples, like --log-interval 1s")
        told += ", with dmon's usual 1s between samples; if that is wrong, give --log-interval"
    times = end + (rounds - rounds[-1]) * (interval or _DMON_INTERVAL_S)
    return replace(rows, times=times.round(3)), told


def spread(rows: Rows, interval: float | None, *, own_times: bool) -> tuple[Rows, list[str]]:
    """Rows in order of GPU and time. Unless `own_times`, they were dated by the line above."""
    if (np.diff(rows.times) < 0).sum() > (np.diff(rows.times) > 0).sum():
        rows = rows.where(slice(None, None, -1))
    step = resolution(rows.times)
    rows = _by_elapsed(rows, step) or replace(rows, times=_rounds_kept_whole(rows, step))
    step = resolution(rows.times)
    warnings = _disorder(rows, by_gpu := np.argsort(rows.gpus, kind="stable"))
    rows = rows.where(by_gpu[np.lexsort((rows.times[by_gpu], rows.gpus[by_gpu]))])
    starts = run_starts(rows.times) | run_starts(rows.gpus)
    if starts.all():
        return rows, warnings
    if step == _FINEST_S and own_times:
        copies = Flaws("row", "with the same time and GPU as another left out")
        copies.add(rows.lines[~starts].min(), amount=int((~starts).sum()))
        return rows.where(starts), warnings + copies.warnings
    times, usual = _shared_out(rows, starts, step, interval, own_times)
    if step == _MINUTE_S and own_times:
        warnings.append(
            f"its times have no seconds, so each minute's rows are spread out, about"
            f" {format_duration(usual)} apart"
        )
    return replace(rows, times=times.round(3)), warnings


def _untimed_rounds(gpus: Codes) -> Flags:
    """nvidia-smi lists GPUs in order, which finds the rounds even where rows are lost."""
    steps = np.diff(gpus)
    if (steps > 0).sum() >= (steps < 0).sum():
        return np.append(True, steps <= 0)
    return repeats(gpus, np.arange(len(gpus)) == 0)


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


def _disorder(rows: Rows, by_gpu: Codes) -> list[str]:
    back = (np.diff(rows.times[by_gpu]) < 0) & ~run_starts(rows.gpus[by_gpu])[1:]
    if not back.any():
        return []
    return [
        f"its time runs backwards at line {rows.lines[by_gpu][1:][back].min()}, so the rows were"
        " sorted; if summer time ended there, set TZ to the zone that it was logged in"
    ]


def _shared_out(
    rows: Rows, starts: Flags, step: float, interval: float | None, own_times: bool
) -> tuple[Times, float]:
    """The times, and the usual distance between them."""
    stamps, sizes = rows.times[starts], run_lengths(starts)
    first = run_starts(rows.gpus[starts])
    last = np.append(first[1:], True)
    room = np.where(last, np.inf, np.diff(stamps, append=np.inf))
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
        stamps = np.where(first & ~last, stamps + room - apart * sizes, stamps)
    return np.repeat(stamps, sizes) + places_in_runs(starts) * np.repeat(apart, sizes), interval
