"""A range of a run, and its figures. Each is worked out when it is first asked for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gputui.analysis.coverage import RowChoice, overlap, rows_taken
from gputui.analysis.diagnosis import Diagnosis, Verdict, sum_up
from gputui.analysis.findings import Finding, find_findings
from gputui.analysis.phases import Phase, find_phases_within
from gputui.analysis.statistics import (
    Statistics,
    known,
    peak,
    statistics,
    watt_hours,
    weighted_mean,
)
from gputui.model.blocks import Times
from gputui.model.system import Gpu, main_gpus
from gputui.model.throttle import HELD_DOWN
from gputui.model.timeline import Span, Timeline

_MOST_SEARCHED_SPANS = 20
_NEGLIGIBLE = 0.02


class Stretch:
    def __init__(
        self,
        timeline: Timeline,
        spans: Sequence[Span],
        gpus: Sequence[Gpu],
        around: "Stretch | None" = None,
    ) -> None:
        """The spans are in order, and apart. `around` holds them all, and has the same GPUs."""
        self.timeline, self.spans = timeline, spans
        self.span = Span(spans[0].start, spans[-1].end)
        self.duration = sum(span.duration for span in spans)
        self.gpus: list[GpuStretch] = [
            GpuStretch(self, gpu, around.gpus[place] if around else None)
            for place, gpu in enumerate(gpus)
        ]
        self.whole_gpus = [one for one in self.gpus if one.gpu.instance is None] or self.gpus
        main = {gpu.key for gpu in main_gpus(gpus)}
        self._main = [one for one in self.gpus if one.gpu.key in main]

    @property
    def is_replayed(self) -> bool:
        """Whether its samples are of ncu replaying kernels, and not of the program as it runs."""
        log = self.timeline.kernels
        return bool(len(self.timeline) and log.counters and not log.batches)

    @cached_property
    def rows(self) -> RowChoice:
        return rows_taken(self.timeline, self.spans)

    @cached_property
    def weights(self) -> Times:
        return self.timeline.weights[self.rows]

    @cached_property
    def overlap(self) -> tuple[slice, Times]:
        return overlap(self.timeline, self.spans)

    def statistics(self, device: str, metric: str) -> Statistics | None:
        if not self.timeline.has(device, metric):
            return None
        return statistics(self.timeline.values(device, metric)[self.rows], self.weights)

    def averaged(self, metric: str) -> list["GpuStretch"]:
        """The cards that have it or, if none does, the MIG instances and integrated GPUs."""
        measured = [one for one in self.gpus if one.peak(metric) is not None]
        cards = [one for one in measured if one in self._main and one.gpu.instance is None]
        return cards or measured

    def mean(self, metric: str) -> float | None:
        means = known(one.mean(metric) for one in self.averaged(metric))
        return sum(means) / len(means) if means else None

    @cached_property
    def fullest(self) -> "GpuStretch | None":
        peaks = {one: mib for one in self.gpus if (mib := one.peak("mem_used_mib")) is not None}
        return max(peaks, key=peaks.__getitem__, default=None)

    @property
    def energy_wh(self) -> float | None:
        energies = known(one.energy_wh for one in self.whole_gpus)
        return sum(energies) if energies else None

    @property
    def unmeasured_s(self) -> float:
        """The longest time that is missing from a GPU's energy, if it is enough to matter."""
        if not len(self.timeline):
            return 0.0
        measured = known(one.powered_s for one in self.whole_gpus)
        missing = self.duration - min(measured, default=float(self.overlap[1].sum()))
        return missing if missing > _NEGLIGIBLE * self.duration else 0.0

    @cached_property
    def typical(self) -> "GpuStretch | None":
        """The first GPU with the commonest verdict. Idle GPUs count only if all are idle."""
        among = self._main if any(one.diagnosis for one in self._main) else self.gpus
        judged = [(one.diagnosis.verdict, one) for one in among if one.diagnosis]
        working = [pair for pair in judged if pair[0] is not Verdict.IDLE] or judged
        counts = Counter(verdict for verdict, _ in working)
        return max(working, key=lambda pair: counts[pair[0]])[1] if working else None

    @property
    def diagnosis(self) -> Diagnosis | None:
        return self.typical.diagnosis if self.typical else None


class GpuStretch:
    def __init__(self, stretch: Stretch, gpu: Gpu, around: "GpuStretch | None") -> None:
        self._around = around
        self._stretch, self._timeline, self.gpu = stretch, stretch.timeline, gpu

    @cached_property
    def phases(self) -> list[Phase]:
        if not len(self._timeline) or self._stretch.is_replayed:
            return []
        around = self._around.phases if self._around else ()
        return find_phases_within(self._timeline, self.gpu, self._stretch.spans, around)

    def longest_phases(self, most: int) -> list[Phase]:
        """In order of time."""
        longest = sorted(self.phases, key=lambda phase: -phase.span.duration)[:most]
        return sorted(longest, key=lambda phase: phase.span)

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        found = sum_up(self.phases, self.gpu)
        longest = max(span.duration for span in self._stretch.spans)
        # Its samples then hold as much of what came before and after.
        is_brief = longest < self._timeline.interval
        return replace(found, estimate=True) if found and is_brief else found

    @cached_property
    def findings(self) -> list[Finding]:
        if not len(self._timeline):
            return []
        spans = sorted(self._stretch.spans, key=lambda span: -span.duration)
        return [
            finding
            for span in sorted(spans[:_MOST_SEARCHED_SPANS])
            for finding in find_findings(self._timeline, self.gpu, span)
        ]

    def is_estimated(self, metric: str) -> bool:
        return self.gpu.is_estimated(metric) and self.peak(metric) is not None

    def mean(self, metric: str) -> float | None:
        values = self._timeline.values(self.gpu.key, metric)[self._stretch.rows]
        return weighted_mean(values, self._stretch.weights)

    def peak(self, metric: str) -> float | None:
        return peak(self._timeline.values(self.gpu.key, metric)[self._stretch.rows])

    @cached_property
    def energy_wh(self) -> float | None:
        rows, seconds = self._stretch.overlap
        return watt_hours(self._timeline.values(self.gpu.key, "power_w")[rows], seconds)

    @cached_property
    def powered_s(self) -> float | None:
        """The time for which its power is known."""
        rows, seconds = self._stretch.overlap
        is_known = ~np.isnan(self._timeline.values(self.gpu.key, "power_w")[rows])
        return float(seconds[is_known].sum()) if is_known.any() else None

    @property
    def throttled_s(self) -> float | None:
        rows, seconds = self._stretch.overlap
        bits = self._timeline.values(self.gpu.key, "throttle")[rows]
        held = np.fmax(bits, 0).astype(np.int64) & HELD_DOWN > 0
        return None if np.isnan(bits).all() else float(seconds[held].sum())
