"""A range of a run, for all its GPUs and for each. All is worked out when first asked for."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gputui.analysis.causes import Explanation, explain_all
from gputui.analysis.causes.thresholds import FIRST_CAUSE_FROM
from gputui.analysis.diagnosis import Diagnosis, Verdict, sum_up
from gputui.analysis.diagnosis.readings import MeanReadings, is_measured, read_channels
from gputui.analysis.diagnosis.rules import judge
from gputui.analysis.findings import Finding, find_findings
from gputui.analysis.findings.hardware import throttle_masks
from gputui.analysis.jobs import JobState, jobs_within
from gputui.analysis.phases import Phase, find_phases_within
from gputui.analysis.ranges import open_ended, shared_parts
from gputui.analysis.statistics import (
    RowChoice,
    Statistics,
    known,
    overlap,
    peak,
    rows_taken,
    statistics,
    weighted_mean,
    weights_of,
)
from gputui.model.blocks import Times, Values
from gputui.model.plausibility import ACTIVITY
from gputui.model.system import Gpu, main_gpus
from gputui.model.timeline import Span, Timeline
from gputui.reports.run.faults import Fault, early_end, find_faults
from gputui.text import some_of
from gputui.units import format_duration

_MOST_SEARCHED_SPANS = 20
_JOB_STEPS = 24
"""In a long range each opens a page of processes, and a report shows no job's means."""
_NEGLIGIBLE = 0.02
_JUDGED_PART_BELOW = 0.8
_TOTALLED = "power_w", "throttle"
LARGELY_MISSING_FROM = 0.2
"""The share of a range past which what was measured no longer speaks for it."""
LOADS = "gpu_util_pct", "sm_active_pct", "mem_util_pct", "power_w"
"""Any of them can give a verdict."""


class Period:
    def __init__(
        self,
        timeline: Timeline,
        spans: Sequence[Span],
        gpus: Sequence[Gpu],
        around: "Period | None" = None,
        others: Collection[int] = (),
        host: str = "",
    ) -> None:
        """The spans are in order, and apart. `around` holds them all, and has the same GPUs.

        The GPUs whose indices are among `others` are not the job's, and count in no sum or mean.
        `host` is given in a run of several.
        """
        self.timeline, self.spans, self.host = timeline, spans, host
        self._around = around
        self.job: str | None = around.job if around else None
        """The id of the one job to explain."""
        self.span = Span(spans[0].start, spans[-1].end)
        self.duration = sum(span.duration for span in spans)
        self.gpus: list[GpuPeriod] = [
            GpuPeriod(self, gpu, around.gpus[place] if around else None)
            for place, gpu in enumerate(gpus)
        ]
        self.whole_gpus = [one for one in self.gpus if one.gpu.instance is None] or self.gpus
        self.own = [one for one in self.gpus if one.gpu.index not in others]
        self.summed: list[GpuPeriod] = [
            one for one in self.whole_gpus if one.gpu.index not in others
        ]
        main = {gpu.key for gpu in main_gpus([one.gpu for one in self.own])}
        self._main = [one for one in self.gpus if one.gpu.key in main]

    @property
    def parts(self) -> Sequence["Period"]:
        """One for each host."""
        return [self]

    @property
    def is_replayed(self) -> bool:
        """Whether its samples are of ncu replaying kernels, and not of the program as it runs."""
        log = self.timeline.kernels
        return bool(len(self.timeline) and log.counters and not log.batches)

    @cached_property
    def rows(self) -> RowChoice:
        if not (self.duration and self.is_brief and len(self.timeline)):
            return rows_taken(self.timeline, self.spans)
        # One that happens to be taken inside may stand for hardly any of it.
        rows, seconds = self.overlap
        covering = np.flatnonzero(seconds) + int(rows.start)
        # The very first sample has no weight, but its peaks belong to no earlier range.
        is_first = self.span.start <= self.timeline.span.start <= self.span.end
        return np.union1d([0], covering) if is_first else covering

    @cached_property
    def is_brief(self) -> bool:
        """Its samples then hold as much of what came before and after."""
        return max(span.duration for span in self.spans) < self.timeline.interval

    @cached_property
    def weights(self) -> Times:
        return weights_of(self.timeline, self.rows, self.spans)

    @cached_property
    def overlap(self) -> tuple[slice, Times]:
        return overlap(self.timeline, self.spans)

    @cached_property
    def faults(self) -> list[Fault]:
        return find_faults(self.timeline, self.spans, [one.gpu for one in self.gpus], self.host)

    @cached_property
    def jobs(self) -> list[JobState]:
        """Those that used one of its GPUs, earliest first."""
        if not len(self.timeline):
            return []
        keys = {one.gpu.key for one in self.gpus}
        found = jobs_within(self.timeline, self.span, exact=not self._around, steps=_JOB_STEPS)
        return [
            it
            for it in found
            if not keys.isdisjoint(it.gpus)
            and shared_parts(self.spans, Span(it.first_seen or 0, it.ended or math.inf))
        ]

    @cached_property
    def explanations(self) -> list[Explanation]:
        jobs = [it for it in self.jobs if self.job in (None, it.job.id)]
        return explain_all(self.timeline, self.spans, jobs, [one.gpu for one in self.own])

    @cached_property
    def early_end(self) -> str | None:
        return early_end(self.timeline, self.span)

    def measured_s(self, device: str, metrics: Sequence[str]) -> float:
        """The time for which any of them is known."""
        if not len(self.timeline):
            return 0.0
        rows, seconds = self.overlap
        values = self.timeline.values(device, metrics[0])[rows]
        for metric in metrics[1:]:
            values = np.fmax(values, self.timeline.values(device, metric)[rows])
        return float(seconds @ (values == values))

    def is_largely_missing(self, measured_s: float, of: float | None = None) -> bool:
        """A label may well reach a sample past the first or last one."""
        duration = self.duration if of is None else of
        leeway = 1.5 * self.timeline.interval if measured_s else 0
        return duration - measured_s > max(LARGELY_MISSING_FROM * duration, leeway)

    def statistics(self, device: str, metric: str) -> Statistics | None:
        if not self.timeline.has(device, metric):
            return None
        series = self.timeline.sparse.get((device, metric))
        if series and not (series.is_of_intervals or self.timeline.catalogue[metric].is_counter):
            # Its points count alike, and none may be lost between two samples.
            edges = np.ravel([open_ended(self.timeline, span) for span in self.spans])
            inside = series.values[edges.searchsorted(series.times) % 2 == 1]
            return statistics(inside, np.ones(len(inside)))
        return statistics(self.timeline.values(device, metric)[self.rows], self.weights)

    def averaged(self, metric: str) -> list["GpuPeriod"]:
        """The cards that have it or, if none does, the MIG instances and integrated GPUs."""
        measured = [one for one in self.own if one.peak(metric) is not None]
        cards = [one for one in measured if one in self._main and one.gpu.instance is None]
        return cards or measured

    def mean(self, metric: str) -> float | None:
        equipped = (it for it in self._main if metric not in it.gpu.missing)
        blind = (it for it in equipped if it.peak(metric) is None and it.peak("gpu_util_pct"))
        if metric in ACTIVITY and any(blind):
            return None  # A GPU at work has broken counters, and the others cannot stand for it.
        means = known(one.mean(metric) for one in self.averaged(metric))
        return sum(means) / len(means) if means else None

    @cached_property
    def fullest(self) -> "GpuPeriod | None":
        peaks = {one: mib for one in self.own if (mib := one.peak("mem_used_mib")) is not None}
        return max(peaks, key=peaks.__getitem__, default=None)

    @cached_property
    def totals(self) -> dict[str, list[float]]:
        """By GPU: joules and seconds throttled, each with the seconds for which it is known."""
        rows, seconds = self.overlap
        first, rates = (self._around or self)._rates
        totals = rates[..., rows.start - first : rows.stop - first] @ seconds
        return dict(zip([one.gpu.key for one in self.gpus], totals.tolist(), strict=True))

    @cached_property
    def _rates(self) -> tuple[int, Values]:
        """From a row on, what `totals` adds up. Labels share it."""
        timeline, (inner, _) = self.timeline, self.overlap
        rows = slice(max(0, inner.start - 1), min(inner.stop + 1, len(timeline)))
        rates = np.empty((len(self.gpus), 4, len(timeline.times[rows])), np.float32)
        for own, one in zip(rates, self.gpus, strict=True):
            power, bits = (timeline.values(one.gpu.key, it, rows) for it in _TOTALLED)
            held = throttle_masks(timeline, one.gpu, rows) > 0
            own[:] = np.nan_to_num(power), ~np.isnan(power), held, ~np.isnan(bits)
        return rows.start, rates

    @property
    def energy_wh(self) -> float | None:
        energies = known(one.energy_wh for one in self.summed)
        return sum(energies) if energies else None

    @cached_property
    def unmeasured_s(self) -> float:
        """The longest time that is missing from a GPU's energy, if it is enough to matter."""
        if not len(self.timeline):
            return 0.0
        if self.energy_wh is None:
            return self.unless_negligible(self.duration - float(self.overlap[1].sum()))
        counted = (one for one in self.summed if one in self._main or one.energy_wh is not None)
        return max(one.unmeasured_s for one in counted)

    @property
    def is_energy_partial(self) -> bool:
        return self.energy_wh is not None and bool(self.unmeasured_s or self.early_end)

    def unless_negligible(self, seconds: float) -> float:
        return seconds if seconds > _NEGLIGIBLE * self.duration else 0.0

    @cached_property
    def typical(self) -> "GpuPeriod | None":
        """The first GPU with the commonest verdict. Idle GPUs count only if all are idle."""
        among = self._main if any(one.diagnosis for one in self._main) else self.own
        among = [one for one in among if one.diagnosis and not one.is_poorly_covered] or among
        judged = [(one.diagnosis.verdict, one) for one in among if one.diagnosis]
        working = [pair for pair in judged if pair[0] is not Verdict.IDLE] or judged
        counts = Counter(verdict for verdict, _ in working)
        return max(working, key=lambda pair: counts[pair[0]])[1] if working else None

    @property
    def diagnosis(self) -> Diagnosis | None:
        """That of the typical GPU, whose evidence says so if another's differs."""
        if not (typical := self.typical) or not (found := typical.diagnosis):
            return None
        if all(one.diagnosis == found for one in self.gpus):
            return found
        return replace(found, evidence=f"on {name_gpus([typical])}, {found.evidence}")


def name_gpus(gpus: Iterable["GpuPeriod"]) -> str:
    """`GPU 0,1` or, of several hosts, `a GPU 0,1, b GPU 0`."""
    by_host: dict[str, dict[str, None]] = {}
    for one in gpus:
        by_host.setdefault(one.period.host, {})[one.gpu.tag] = None
    return some_of((f"{host} GPU {','.join(tags)}".strip() for host, tags in by_host.items()), 4)


class GpuPeriod:
    def __init__(self, period: Period, gpu: Gpu, around: "GpuPeriod | None") -> None:
        self._around = around
        self.period, self.timeline, self.gpu = period, period.timeline, gpu
        self._by_sample: dict[int, Diagnosis | None] = {}

    @property
    def tag(self) -> str:
        return f"{self.period.host}:{self.gpu.tag}" if self.period.host else self.gpu.tag

    @cached_property
    def phases(self) -> list[Phase]:
        if not len(self.timeline) or self.period.is_replayed:
            return []
        around = self._around.phases if self._around else ()
        return find_phases_within(self.timeline, self.gpu, self.period.spans, around)

    def longest_phases(self, most: int) -> list[Phase]:
        """In order of time."""
        longest = sorted(self.phases, key=lambda phase: -phase.span.duration)[:most]
        return sorted(longest, key=lambda phase: phase.span)

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        if not (self._around and self.period.is_brief and len(self.timeline)):
            return self._judge()
        rows, _ = self.period.overlap
        if rows.stop - rows.start != 1:
            return self._judge()
        # Many labels may lie within one sample, which has no phases to search for.
        judged = self._around._by_sample
        if rows.start not in judged:
            channels = read_channels(self.timeline, self.gpu, rows)
            is_judged = is_measured(channels)[0] and not self.period.is_replayed
            found = judge(MeanReadings(*channels[:, 0].tolist()), self.gpu) if is_judged else None
            judged[rows.start] = found and replace(found, estimate=True)
        return judged[rows.start]

    def _judge(self) -> Diagnosis | None:
        if not (found := sum_up(self.phases, self.gpu)):
            return None
        if self.is_poorly_covered:
            measured = format_duration(self.period.measured_s(self.gpu.key, LOADS))
            found = replace(found, evidence=f"{found.evidence}, in the {measured} measured")
        return replace(found, estimate=True) if self.period.is_brief else found

    @cached_property
    def explanations(self) -> list[Explanation]:
        return [it for it in self.period.explanations if self.gpu in it.gpus]

    @property
    def job_at_work(self) -> Explanation | None:
        """The one job that is explained, if much of the range is its start-up or is not its own."""
        if len(self.explanations) != 1 or not (found := self.explanations[0]).job:
            return None
        judged = sum(span.duration for span in found.spans)
        is_told = found.causes or found.waiting is not None
        return found if is_told and 0 < judged < _JUDGED_PART_BELOW * self.period.duration else None

    @property
    def waits_only_around_work(self) -> bool:
        """Its verdict is of waiting, but its job kept it busy once under way."""
        if not (self.diagnosis and self.diagnosis.verdict.is_waiting and (job := self.job_at_work)):
            return False
        return job.waiting is not None and job.waiting < FIRST_CAUSE_FROM

    @cached_property
    def is_poorly_covered(self) -> bool:
        """Whether its load is missing for much of the range."""
        return self.period.is_largely_missing(self.period.measured_s(self.gpu.key, LOADS))

    @property
    def faults(self) -> list[Fault]:
        """Those of its card."""
        return [it for it in self.period.faults if it.gpu and it.gpu.index == self.gpu.index]

    @cached_property
    def findings(self) -> list[Finding]:
        if not len(self.timeline):
            return []
        spans = sorted(self.period.spans, key=lambda span: -span.duration)
        return [
            finding
            for span in sorted(spans[:_MOST_SEARCHED_SPANS])
            for finding in find_findings(self.timeline, self.gpu, span)
        ]

    def is_estimated(self, metric: str) -> bool:
        return self.gpu.is_estimated(metric) and self.peak(metric) is not None

    def mean(self, metric: str) -> float | None:
        values = self.timeline.values(self.gpu.key, metric)[self.period.rows]
        return weighted_mean(values, self.period.weights)

    def peak(self, metric: str) -> float | None:
        return peak(self.timeline.values(self.gpu.key, metric)[self.period.rows])

    @property
    def energy_wh(self) -> float | None:
        joules, powered_s, _, _ = self.period.totals[self.gpu.key]
        return joules / 3600 if powered_s else None

    @property
    def unmeasured_s(self) -> float:
        """The time that is missing from its energy, if it is enough to matter."""
        _, powered_s, _, _ = self.period.totals[self.gpu.key]
        return self.period.unless_negligible(self.period.duration - powered_s)

    @property
    def is_energy_partial(self) -> bool:
        return self.energy_wh is not None and bool(self.unmeasured_s or self.period.early_end)

    @property
    def throttled_s(self) -> float | None:
        _, _, throttled_s, known_s = self.period.totals[self.gpu.key]
        return throttled_s if known_s else None
