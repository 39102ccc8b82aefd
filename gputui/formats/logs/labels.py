"""Labels, from the column that names those in force at each sample."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gputui.formats.label_cells import names_in
from gputui.formats.logs.limits import MAX_LABELS, check_limit
from gputui.formats.logs.rows import Codes, run_starts
from gputui.model.annotations import Label
from gputui.model.blocks import Times

_TICK_S = 0.001


def labels_from(cells: NDArray[np.object_], samples: Codes, times: Times) -> Iterator[Label]:
    """A label runs from the first sample that names it to the last. On one, it is an instant."""
    by_sample = np.full(len(times) + 1, "", object)
    named = cells != ""
    by_sample[samples[named]] = cells[named]
    starts: dict[str, int] = {}
    runs: list[tuple[int, int, str]] = []
    for sample in np.flatnonzero(run_starts(by_sample)).tolist():
        names = dict.fromkeys(names_in(by_sample[sample]))
        runs += [(first, sample - 1, name) for name, first in starts.items() if name not in names]
        starts = {name: starts.get(name, sample) for name in names}
        check_limit(len(runs), MAX_LABELS, "labels")
    handovers = {first for first, last, _ in runs if last > first}
    for first, last, name in sorted(runs, key=lambda run: run[0]):
        # A range that ends just where another starts would lose that sample to it.
        overlap = _TICK_S if last > first and last in handovers else 0
        yield Label(name, float(times[first]), float(times[last]) + overlap)
