"""A log's rows, as a column for each thing that they say."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputui.importers.text import Count
from gputui.model.blocks import Times, Values

Codes = NDArray[np.intp]
Flags = NDArray[np.bool_]
_PLAIN = "lines", "times", "bases", "elapsed", "gpus", "labels"


@dataclass
class Rows:
    lines: Codes
    times: Times
    bases: Codes
    """What each time counts from: a `times.Base`."""
    elapsed: Times
    gpus: Codes
    """Places in a list of identities that goes with these rows."""
    labels: NDArray[np.object_]
    readings: dict[str, Values]
    warnings: list[str] = field(default_factory=list)
    """What was assumed about them, or left out of them, so far."""
    own_times: bool = False
    """Each came with a timestamp, and did not get it from a `date` line or a count."""

    def __len__(self) -> int:
        return len(self.lines)

    def keep(self, chosen: Flags | Codes | slice) -> None:
        vars(self).update({name: getattr(self, name)[chosen] for name in _PLAIN})
        self.readings = {metric: values[chosen] for metric, values in self.readings.items()}

    def drop(self, dropped: Flags, why: str, example: str = "") -> None:
        if len(lines := self.lines[dropped]):
            self.warnings += Count("row", why, len(lines), lines.min(), example).warnings
            self.keep(~dropped)


def concatenated(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    readings = {
        metric: np.concatenate(
            [it.readings.get(metric, np.broadcast_to(np.float32(np.nan), len(it))) for it in parts]
        )
        for metric in dict.fromkeys(metric for part in parts for metric in part.readings)
    }
    plain: Any = {name: np.concatenate([getattr(it, name) for it in parts]) for name in _PLAIN}
    return Rows(**plain, readings=readings)


def run_starts(values: NDArray[Any]) -> Flags:
    """True wherever a value differs from the one before."""
    starts = np.ones(len(values), np.bool_)
    starts[1:] = values[1:] != values[:-1]
    return starts


def places_in_runs(starts: Flags) -> Codes:
    """0, 1, 2 and so on, from each start."""
    places = np.arange(len(starts))
    counted: Codes = places - np.maximum.accumulate(np.where(starts, places, 0))
    return counted


def run_lengths(starts: Flags) -> Codes:
    return np.diff(np.flatnonzero(starts), append=len(starts))


def lower_median(values: NDArray[Any]) -> float:
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])
