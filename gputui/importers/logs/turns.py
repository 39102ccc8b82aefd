"""Finds the rounds in a log whose rows do not say which GPU they are about."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gputui.errors import GputuiError
from gputui.importers.logs.rows import (
    Codes,
    Flags,
    Rows,
    lower_median,
    places_in_runs,
    run_lengths,
    run_starts,
)
from gputui.importers.logs.spacing import resolution

_LARGEST_ROUND = 64
_LARGEST_SLOW_ROUND = 8
_LARGEST_PAIRED_ROUND = 16
_REGULAR_SHARE = 0.7
_SLOWEST_ANSWER_S = 0.5
"""nvidia-smi takes less than this from one GPU's row to the next."""
_QUICKEST_LOOP_S = 0.09
"""Rows closer than this are more likely several GPUs than one."""


class Clues(NamedTuple):
    own_times: bool
    """Each row has a timestamp."""
    timed: bool
    """That, or a `date` line above it."""
    breaks: Sequence[int]
    """The lines where a new run of nvidia-smi may begin."""
    gpus: int | None
    """What the user said."""


def find_turns(rows: Rows, kinds: Codes, clues: Clues) -> Flags:
    """True for the first row of each round. `kinds` tells the rows' GPU names apart."""
    if clues.gpus == 1 or len(rows) == 1:
        return np.ones(len(rows), np.bool_)
    close = lower_median(abs(np.diff(rows.times))) if clues.own_times else 0
    runs = run_starts(np.searchsorted(sorted(clues.breaks), rows.lines))
    splits = [*_bursts(rows, close), runs] if clues.own_times else [runs]
    for starts in (*(splits if close < _SLOWEST_ANSWER_S else ()), *_cycle_of_names(kinds)):
        size = _usual_size(starts)
        if clues.gpus and clues.gpus in (size, run_lengths(starts).max()):
            return _every(clues.gpus, starts)
        if size and not clues.gpus and (size <= _LARGEST_SLOW_ROUND or close < _QUICKEST_LOOP_S):
            return _every(size, starts)
    if clues.gpus:
        return _every(clues.gpus, runs)
    if close >= _QUICKEST_LOOP_S:
        return np.ones(len(rows), np.bool_)
    if len(np.unique(kinds)) == len(rows):
        return _every(len(rows), runs)
    remedy = "--log-gpus N" + ("" if clues.timed else ", and how often with --log-interval")
    raise GputuiError(
        "it has no index, uuid or bus id to tell GPUs apart, and its rows fall in no clear rounds;"
        f" say how many GPUs were logged with {remedy}"
    )


def _every(size: int, starts: Flags) -> Flags:
    rounds: Flags = places_in_runs(starts) % min(size, len(starts)) == 0
    return rounds


def _bursts(rows: Rows, close: float) -> Iterator[Flags]:
    """Ways to split the rows at the pauses between them, the most regular first."""
    gaps = abs(np.diff(rows.times, prepend=-np.inf))
    # Four rows to each whole second may as well be one GPU, four times a second.
    least = max(close * 3, resolution(rows.times) * 1.5)
    splits = [gaps > least * factor for factor in (1, 3, 9, 27, 81, 243)]

    def is_part_of_a_round(starts: Flags) -> bool:
        """GPUs may answer in pairs, say, so that a round is a burst of bursts."""
        pause = lower_median(gaps[starts])
        largest = _LARGEST_PAIRED_ROUND if pause < _QUICKEST_LOOP_S else _LARGEST_SLOW_ROUND
        sizes = (_usual_size(other) or 0 for other in splits)
        own = _usual_size(starts) or 0
        return pause < _SLOWEST_ANSWER_S and any(own < size <= largest for size in sizes)

    yield from sorted(splits, key=lambda starts: (is_part_of_a_round(starts), -_regularity(starts)))


def _cycle_of_names(kinds: Codes) -> Iterator[Flags]:
    if kinds.min() == kinds.max():
        return
    for size in range(2, min(_LARGEST_ROUND, len(kinds) // 2) + 1):
        if (kinds[size:] == kinds[:-size]).mean() > 0.98:
            yield np.arange(len(kinds)) % size == 0
            return


def _rows_by_size(starts: Flags) -> Codes:
    sizes = np.minimum(run_lengths(starts), _LARGEST_ROUND + 1)
    if len(sizes) > 2:  # The log may end within a round.
        sizes[-1] = max(sizes[-2:])
    return np.bincount(sizes) * np.arange(sizes.max() + 1)


def _regularity(starts: Flags) -> float:
    rows = _rows_by_size(starts)
    return float(rows.max() / rows.sum()) if starts.sum() > 1 else 0.0


def _usual_size(starts: Flags) -> int | None:
    size = int(_rows_by_size(starts).argmax())
    return size if size <= _LARGEST_ROUND and _regularity(starts) >= _REGULAR_SHARE else None
