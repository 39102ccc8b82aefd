"""A log's rows, as a column for each thing that they say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputui.importers.text import Count
from gputui.model.blocks import Times, Values

Codes = NDArray[np.intp]
Flags = NDArray[np.bool_]
_PLAIN = "lines", "times", "bases", "elapsed", "gpus", "labels"


@dataclass(frozen=True)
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
    warnings: tuple[str, ...] = ()
    """What was assumed about them, or left out of them, so far."""

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, chosen: Flags | Codes | slice) -> "Rows":
        if isinstance(chosen, np.ndarray) and chosen.dtype == np.bool_ and chosen.all():
            return self
        readings = {metric: values[chosen] for metric, values in self.readings.items()}
        return replace(self, **{it: getattr(self, it)[chosen] for it in _PLAIN}, readings=readings)

    def warned(self, *texts: str) -> "Rows":
        return replace(self, warnings=(*self.warnings, *texts))

    def without(self, dropped: Flags, why: str) -> "Rows":
        tally = Count("row", why)
        if dropped.any():
            tally.add(self.lines[dropped].min(), amount=int(dropped.sum()))
        return self.where(~dropped).warned(*tally.warnings)


def concatenated(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]

    def values(part: Rows, metric: str) -> Values:
        return part.readings.get(metric, np.broadcast_to(np.float32(np.nan), len(part)))

    metrics = dict.fromkeys(metric for part in parts for metric in part.readings)
    return Rows(
        **{name: np.concatenate([getattr(part, name) for part in parts]) for name in _PLAIN},
        readings={m: np.concatenate([values(part, m) for part in parts]) for m in metrics},
        warnings=tuple(text for part in parts for text in part.warnings),
    )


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
