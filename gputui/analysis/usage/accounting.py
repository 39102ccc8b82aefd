"""Makes the ledger of a timeline."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.analysis.causes import explain
from gputui.analysis.causes.subject import inspected_jobs
from gputui.analysis.diagnosis import sum_up
from gputui.analysis.diagnosis.readings import Mask
from gputui.analysis.diagnosis.rules import ONE_SM_FROM
from gputui.analysis.endings import Ending
from gputui.analysis.occupancy import LOADS
from gputui.analysis.phases import find_phases_within
from gputui.analysis.ranges import open_ended
from gputui.analysis.usage.ledger import (
    BUSY,
    IDLE,
    MEASURED,
    NOBODY,
    RUN,
    SEAM_S,
    UNCLEAR,
    UNTOLD,
    End,
    Ledger,
    Runs,
    spans_of,
    with_pauses_busy,
)
from gputui.analysis.usage.sharing import Division, Holders, divisions
from gputui.model.blocks import HALF_TICK, Times, Values
from gputui.model.samples import STATE
from gputui.model.system import Gpu, State, main_gpus
from gputui.model.timeline import Span, Timeline

VERSION = "usage-5"
"""Names stored ledgers, and changes whenever they would."""
_LISTED_WITHIN_S = 6.0
_CPU_EVERY_S, _CPU_READINGS = 900.0, range(4, 65)
_SLURM_OUTCOMES = {
    "COMPLETED": ("finished", "completed"),
    "FAILED": ("failed", "failed"),
    "NODE_FAIL": ("failed", "its node failed"),
    "OUT_OF_MEMORY": ("out-of-ram", "ran out of RAM"),
    "TIMEOUT": ("timed-out", "reached its time limit"),
    "CANCELLED": ("stopped", "was cancelled"),
    "PREEMPTED": ("stopped", "was preempted"),
}


def account(timeline: Timeline, span: Span) -> dict[str, Any]:
    """The ledger as plain data, for the index."""
    return ledger_of(timeline, span).as_data()


def ledger_of(timeline: Timeline, span: Span) -> Ledger:
    """Each sample stands for the time before it, and is judged with the process list of its own."""
    holders, system = Holders(timeline), timeline.system
    cards = main_gpus(system.cards)
    pieces = [np.empty(0, RUN)]
    if len((samples := _samples(timeline, span)).ends):
        times = timeline.times[samples.rows]
        divided = divisions(timeline, Span(times[0] + HALF_TICK, times[-1] + HALF_TICK), holders)
        for place, card in enumerate(cards):
            for runs in _card_runs(samples, card, divided, holders):
                runs["card"] = place
                pieces.append(runs)
    runs = np.concatenate(pieces)
    _read_cpu(timeline, holders, runs)
    _read_stacks(timeline, span, holders)
    return Ledger(system.host_name, system.dated, cards, holders.all, _ends(timeline, span), runs)


class _Samples(NamedTuple):
    timeline: Timeline
    rows: slice
    starts: Times
    ends: Times

    def of(self, gpu: Gpu, metric: str) -> Values:
        return self.timeline.values(gpu.key, metric)[self.rows]


def _samples(timeline: Timeline, span: Span) -> _Samples:
    """A recording's first sample tells of the time before it, and counts for nothing."""
    times = timeline.times
    first, last = times.searchsorted((span.start + HALF_TICK, span.end - HALF_TICK)).tolist()
    rows = slice(max(1, first), min(last + 1, len(times)))
    starts = np.maximum(times[rows] - timeline.weights[rows], span.start)
    kept = int(starts.searchsorted(span.end))
    rows = slice(rows.start, rows.start + kept)
    return _Samples(timeline, rows, starts[:kept], np.minimum(times[rows], span.end))


class _Device:
    """A whole GPU or a MIG instance, sample by sample."""

    def __init__(self, samples: _Samples, gpu: Gpu, divided: Sequence[Division]) -> None:
        self.gpu, self._divided = gpu, divided
        times = samples.timeline.times[samples.rows] + HALF_TICK
        self._firsts = np.append(times.searchsorted([it.time for it in divided]), len(times))
        working_pct, held_mib, is_listed = self._spread([it[1:4] for it in divided]).T
        loads = [samples.of(gpu, metric) for metric in LOADS]
        state, load = samples.of(gpu, STATE), np.fmax.reduce(loads)
        self.mib, self.power_w = samples.of(gpu, "mem_used_mib"), samples.of(gpu, "power_w")
        self.load, self.sms = load / 100, loads[1] / 100
        is_asleep = state == State.ASLEEP.value
        answers = ~(state > 0) & ~np.isnan(np.fmax.reduce([state, load, self.mib, self.power_w]))
        is_present = answers | is_asleep
        self.is_loaded = (load >= working_pct) | (np.isnan(loads[0]) & (loads[1] >= ONE_SM_FROM))
        self.has_load = ~np.isnan(np.fmax(loads[0], loads[1])) | is_asleep
        is_claimed = self._spread([bool(it.claims) for it in divided])
        self.is_unseen = ~is_claimed & (self.is_loaded | (self.mib >= held_mib))
        self._stretch_claims(samples, is_claimed)
        self.is_read: Mask = answers & ~np.isnan(np.fmax(load, self.power_w))
        is_known = ~np.isnan(self.mib) | ((is_listed > 0) & self.is_read) | is_asleep
        self.is_known: Mask = is_present & (is_known | is_claimed | self.is_loaded)

    def _stretch_claims(self, samples: _Samples, is_claimed: Mask) -> None:
        """The list of processes trails the GPU's memory, as a job begins and as it ends."""
        firsts, is_claimed = self._firsts, np.append(is_claimed, False)
        edges = np.flatnonzero(np.diff(self.is_unseen, prepend=False, append=False))
        for first, stop in edges.reshape(-1, 2).tolist():
            if samples.ends[stop - 1] - samples.starts[first] <= _LISTED_WITHIN_S:
                if is_claimed[stop]:
                    firsts[(first < firsts) & (firsts <= stop)] = first
                elif is_claimed[first - 1]:
                    firsts[(first <= firsts) & (firsts < stop)] = stop
                self.is_unseen[first:stop] = not (is_claimed[stop] or is_claimed[first - 1])

    def _spread(self, values: Sequence[Any]) -> NDArray[Any]:
        return np.repeat(values, np.diff(self._firsts), axis=0)

    def claims(self, holders: Holders) -> Iterator[tuple[int, NDArray[np.intp], Times]]:
        """Each holder's samples, and for each of those the figures of its `Claim`."""
        by_holder: dict[int, list[tuple[float, ...]]] = {}
        for place, division in enumerate(self._divided):
            for holder, *figures in division.claims:
                by_holder.setdefault(holder, []).append((place, *figures))
        for holder, found in by_holder.items():
            places = (table := np.array(found))[:, 0].astype(np.intp)
            firsts = self._firsts[places]
            counts = self._firsts[places + 1] - firsts
            picked = np.arange(counts.sum()) + np.repeat(firsts - counts.cumsum() + counts, counts)
            yield holder, picked, np.repeat(table[:, 1:], counts, axis=0)
        if len(picked := np.flatnonzero(self.is_unseen)):
            whole = np.ones((len(picked), 5))
            whole[:, 3] = self.mib[picked]
            yield holders.unseen(), picked, whole


def _card_runs(
    samples: _Samples, card: Gpu, divided: dict[str, list[Division]], holders: Holders
) -> Iterator[Runs]:
    instances = samples.timeline.system.instances_of(card)
    whole = _Device(samples, card, divided[card.key])
    parts = [_Device(samples, it, divided[it.key]) for it in instances]
    is_divided = np.any([np.zeros_like(whole.is_known), *(it.is_known for it in parts)], axis=0)
    is_known = whole.is_known | is_divided
    for state, chosen in (MEASURED, is_known | whole.is_read), (UNCLEAR, whole.is_read & ~is_known):
        picked = np.flatnonzero(chosen)
        figures = {"share": np.ones(len(picked)), "power_w": whole.power_w[picked]}
        states = np.full(len(picked), state, np.int8)
        yield _runs(samples, picked, states, NOBODY, figures, whole.mib[picked])
    fractions = [(whole.is_known & ~is_divided).astype(float), *_fractions(samples, card, parts)]
    for device, fraction in zip((whole, *parts), fractions, strict=True):
        yield from _device_runs(samples, device, fraction, whole.power_w, holders)


def _fractions(samples: _Samples, card: Gpu, parts: Sequence[_Device]) -> list[Times]:
    """What part of its card each MIG instance is, by memory. Compute instances may share theirs."""
    sizes = [samples.of(it.gpu, "mem_total_mib").astype(float) for it in parts]
    sizes = [np.where(it.is_known, size, 0) for it, size in zip(parts, sizes, strict=True)]
    room = np.fmax(samples.of(card, "mem_total_mib"), total := sum(sizes))
    count = np.maximum(1, sum(it.is_known for it in parts))
    return [
        np.where(total > 0, size / np.fmax(room, 1), it.is_known / count)
        for it, size in zip(parts, sizes, strict=True)
    ]


def _device_runs(
    samples: _Samples, device: _Device, fraction: Times, power_w: Values, holders: Holders
) -> Iterator[Runs]:
    for holder, claimed, table in device.claims(holders):
        if not (kept := fraction[claimed] > 0).any():
            continue
        picked, (idle_share, busy_share, load_share, mib, has_process) = (
            claimed[kept],
            table[kept].T,
        )
        is_loaded, part = device.is_loaded[picked], fraction[picked]
        is_told = device.has_load[picked] | is_loaded
        states = np.where(is_loaded & (load_share > 0), BUSY, np.where(is_told, IDLE, UNTOLD))
        share = np.where(is_loaded, busy_share, idle_share)
        of_work = part * np.where(is_loaded, load_share, share)
        figures = {
            "share": part * share,
            "load": of_work * device.load[picked],
            "sms": of_work * device.sms[picked],
            "power_w": of_work * power_w[picked],
            "has_process": has_process,
        }
        # Windows tells no process's memory, and one that has a GPU to itself needs no telling.
        mib = np.where(np.isnan(mib) & (idle_share * has_process == 1), device.mib[picked], mib)
        runs = _runs(samples, picked, states.astype(np.int8), holder, figures, mib)
        runs["instance"] = device.gpu.order[1]
        if busy := spans_of(runs[runs["state"] == BUSY]):
            phases = find_phases_within(samples.timeline, device.gpu, busy)
            if found := sum_up(phases, device.gpu):
                holders.all[holder].diagnoses.append((sum(it.duration for it in busy), found))
        yield runs


def _runs(
    samples: _Samples,
    picked: NDArray[np.intp],
    states: NDArray[np.int8],
    holder: int,
    figures: dict[str, NDArray[Any]],
    mib: Values,
) -> Runs:
    """Joins neighbouring samples of one state."""
    if not len(picked):
        return np.empty(0, RUN)
    starts, ends = samples.starts[picked], samples.ends[picked]
    follows = starts[1:] - ends[:-1] <= SEAM_S
    states = with_pauses_busy(states, starts, ends, follows)
    goes_on = follows & (states[1:] == states[:-1])
    for name in figures.keys() & {"has_process"}:
        goes_on &= figures[name][1:] == figures[name][:-1]
    firsts = np.flatnonzero(np.append(True, ~goes_on))
    runs = np.zeros(len(firsts), RUN)
    runs["instance"], runs["holder"], runs["state"] = -1, holder, states[firsts]
    runs["start"], runs["end"] = starts[firsts], np.maximum.reduceat(ends, firsts)
    runs["peak_mib"], runs[["load", "sms"]] = np.fmax.reduceat(mib, firsts), np.nan
    seconds = np.add.reduceat(ends - starts, firsts)
    for name, values in figures.items():
        sums = np.add.reduceat(np.fmax(values, 0) * (ends - starts), firsts)
        runs[name] = np.where(np.fmax.reduceat(values, firsts) >= 0, sums / seconds, np.nan)
    return runs


def _read_cpu(timeline: Timeline, holders: Holders, runs: Runs) -> None:
    """At a few moments: to decode every snapshot of jobs would take longer than all else."""
    busy = runs[runs["state"] == BUSY]
    if not (len(busy) and timeline.jobs.pages):
        return
    first, last = busy["start"].min(), busy["end"].max()
    count = min(max(round((last - first) / _CPU_EVERY_S), _CPU_READINGS[0]), _CPU_READINGS[-1])
    for moment in np.linspace(first, last, count + 2)[1:-1].tolist():
        totals: dict[str, int] = {}
        for it in timeline.activities_at(moment):
            if it.cpu_pct is not None:
                totals[it.job.id] = totals.get(it.job.id, 0) + it.cpu_pct
        for place in set(busy["holder"][(busy["start"] < moment) & (moment <= busy["end"])]):
            if (holder := holders.all[place]).job.id in totals:
                holder.cpu_pcts.append(totals[holder.job.id])


def _read_stacks(timeline: Timeline, span: Span, holders: Holders) -> None:
    for job in inspected_jobs(timeline, span):
        found = explain(timeline, [span], job)
        for holder in holders.all if found.stacks and found.causes else ():
            its = holder.job
            if its.id == job.job.id and (its.workload or its.started == job.job.started):
                holder.causes.append((found.lost_s, found.causes[0].summary))


def _ends(timeline: Timeline, span: Span) -> list[End]:
    reach, found = open_ended(timeline, span), []
    for event in timeline.events_within(reach):
        if exit_ := event.exit:
            ending = Ending(event.time, exit_, None)
            process = exit_.pid, exit_.started, exit_.own
            found.append(
                End(event.time, ending.outcome, ending.text, *process, None, timeline.interval)
            )
    for time, entries in timeline.allocations.between(*span):
        for it in entries:
            if told := _SLURM_OUTCOMES.get(it.ended_as or ""):
                found.append(End(time, *told, slurm_job=it.job.id))
    return found
