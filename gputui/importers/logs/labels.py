"""Labels, from the column that names those in force at each sample."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gputui.importers.logs.limits import MAX_LABELS, check_limit
from gputui.importers.logs.rows import Codes, run_starts
from gputui.model.annotations import MAX_LABEL_LENGTH, Label
from gputui.model.blocks import Times
from gputui.text import names_in

_TICK_S = 0.001


def labels_from(cells: NDArray[np.object_], samples: Codes, times: Times) -> Iterator[Label]:
    """A label lasts until just before the sample that lacks it. On one alone, it is an instant."""
    by_sample = np.full(len(times) + 1, "", object)
    named = cells != ""
    by_sample[samples[named]] = cells[named]
    starts: dict[str, int] = {}
    runs: list[tuple[int, int, str]] = []
    for sample in np.flatnonzero(run_starts(by_sample)).tolist():
        names = dict.fromkeys(name[:MAX_LABEL_LENGTH] for name in names_in(by_sample[sample]))
        runs += [(first, sample - 1, name) for name, first in starts.items() if name not in names]
        starts = {name: starts.get(name, sample) for name in names}
        check_limit(len(runs), MAX_LABELS, "labels")
    steps = np.diff(times, append=times[-1:])
    steps = np.minimum(steps, np.median(steps[:-1])) if runs and len(times) > 1 else steps
    for first, last, name in sorted(runs, key=lambda run: run[0]):
        rest = max(0.0, float(steps[last]) - _TICK_S) if last > first else 0
        yield Label(name, float(times[first]), float(times[last]) + rest)
