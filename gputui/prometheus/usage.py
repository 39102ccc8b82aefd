"""A cluster's usage, which the server adds up.

It judges each GPU minute by minute, and answers with the sums for each GPU, holder and step.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gputui import progress
from gputui.analysis.diagnosis.readings import MeanReadings
from gputui.analysis.diagnosis.rules import DESKTOP_BELOW, IDLE_BELOW, judge
from gputui.analysis.occupancy import PAUSE_S, UNSEEN_WITH_OVERHEAD_MIB
from gputui.analysis.usage.book import Book, joined
from gputui.analysis.usage.ledger import (
    BUSY,
    IDLE,
    MEASURED,
    NOBODY,
    RUN,
    UNTOLD,
    Holder,
    Ledger,
    Runs,
    seconds_of,
)
from gputui.errors import GputuiError
from gputui.model.blocks import Times
from gputui.model.jobs import Job
from gputui.model.processes import Workload
from gputui.model.system import Gpu
from gputui.model.timeline import Span
from gputui.prometheus.client import Client, TooMuch, Track, in_parallel
from gputui.prometheus.dialects import DIALECTS, Dialect, Labels, ceiling
from gputui.prometheus.tracks import by, window
from gputui.text import natural_key, some_of
from gputui.units import format_clock

_PODS = ("exported_pod", "exported_namespace"), ("pod_name", "pod_namespace"), ("pod", "namespace")
"""Prometheus renames the exporter's labels if it has given the target some of the same names."""
_HOLDER_LABELS = "hpc_job", *(label for pair in _PODS for label in pair)
_MOST_STEPS, _MOST_POINTS = 200, 100_000
_LONGEST_QUERY_S = 86400
_PROBES, _PROBE_S = 100, 600
_PROFILE = re.compile(r" (?:\dc\.)?(\d)g\.\S+$")
_Sums = dict[str, Times]
"""By figure, a value for each step: a mean over all of it, or a peak."""


class _Device(NamedTuple):
    """A card or a MIG instance."""

    gpu: Gpu
    own: _Sums
    jobs: dict[Job, _Sums]


class _Grid(NamedTuple):
    tick: int
    """The seconds that are judged at once."""
    edges: list[int]
    """Of the steps, which are whole ticks. The last step may be shorter than the others."""


def read_book(client: Client, span: Span, hosts: Sequence[str] = ()) -> Book:
    probed = {dialect: _probe(client, dialect, span) for dialect in DIALECTS}
    used = [dialect for dialect, (gpus, _) in probed.items() if gpus] or DIALECTS
    grid = _grid(span, *map(max, zip(*probed.values(), strict=True)))
    ledgers = [it for dialect in used for it in _ledgers(client, dialect, grid)]
    if not (known := sorted({str(ledger.host) for _, ledger in ledgers})):
        start, end = (format_clock(moment, date=True) for moment in span)
        raise GputuiError(f"{client.url} has no GPU metrics from {start} to {end}")
    if unknown := [host for host in hosts if host not in known]:
        raise GputuiError(f"{client.url} has no GPUs of {unknown[0]!r}; it has {some_of(known)}")
    chosen = (it for it in ledgers if not hosts or it[1].host in hosts)
    book = joined(chosen, [Span(grid.edges[0], grid.edges[-1])])
    return book._replace(step_s=grid.edges[1] - grid.edges[0])


def _probe(client: Client, dialect: Dialect, span: Span) -> tuple[float, float]:
    """How many GPUs there are, and the seconds between scrapes."""
    counts = " or ".join(f"count_over_time({name}{window(_PROBE_S)})" for name in dialect.rosters)
    each, step = by("max", dialect.identity, counts), max(60.0, span.duration / _PROBES)
    gpus, scrapes = (
        max((value for it in client.steps(query, *span, step) for value in it.values), default=0)
        for query in (f"count({each})", f"quantile(0.25, {each})")
    )
    return gpus, _PROBE_S / scrapes if scrapes else 0


def _grid(span: Span, gpus: float, scrape_s: float) -> _Grid:
    """A tick holds two scrapes, so that a late one cannot leave it empty."""
    tick = int(PAUSE_S * max(1, math.ceil(1.8 * scrape_s / PAUSE_S)))
    last = int(span.end // tick * tick)
    first = min(last - tick, round(span.start / tick) * tick)
    steps = max(min(_MOST_STEPS, _MOST_POINTS / max(1, gpus)), (last - first) / _LONGEST_QUERY_S)
    return _Grid(tick, [*range(first, last, tick * math.ceil((last - first) / tick / steps)), last])


def _expressions(dialect: Dialect, tick: int) -> dict[str, str]:
    """Each gives one tick's value: for each GPU or, from `held` on, for each of its holders."""
    gpu = (*dialect.identity, *dialect.name_labels)
    on = f"on ({','.join(gpu)})"

    def reading(metric: str, over_time: str) -> str:
        """Pods that share a GPU each have a copy of its value, or a part beside the whole."""
        terms = (
            f"({over_time}_over_time({it.name}{window(tick)}) * {it.factor} < {ceiling(metric)})"
            for it in dialect.fields
            if it.id == metric
        )
        return f"({' or '.join(by('max', gpu, term) for term in terms)})"

    def labelled(matcher: str) -> str:
        seen = (f"count_over_time({name}{{{matcher}}}{window(tick)})" for name in dialect.rosters)
        return f"({' or '.join(seen)})"

    mib, power = reading("mem_used_mib", "max"), reading("power_w", "avg")
    busiest = f"({reading('gpu_util_pct', 'max')} or {reading('sm_active_pct', 'max')})"
    # The exporter's own pod labels every GPU that no other pod has.
    pods = labelled('pod!="",pod!~".*dcgm-exporter.*"')
    named = [labelled(f'{label}!=""') for label in ("hpc_job", "exported_pod", "pod_name")]
    named.append(f"({pods} unless on (instance,pod) count_over_time(up{window(tick)}))")
    holders = by("group", (*gpu, *_HOLDER_LABELS), " or ".join(named))
    unnamed = f"{mib} >= {UNSEEN_WITH_OVERHEAD_MIB} or {busiest} >= {DESKTOP_BELOW}"
    divided = f"{holders} / {on} group_left () {by('count', gpu, holders)}"
    held = f"({divided} or {on} {by('group', gpu, unnamed)})"
    times = f"{held} * {on} group_left ()"
    return {
        "measured": by("group", gpu, f"{mib} or {busiest}"),
        "drawn": power,
        "held": held,
        "busy": f"{times} ({busiest} >= bool {IDLE_BELOW})",
        "idle": f"{times} ({busiest} < bool {IDLE_BELOW})",
        "load": f"{times} clamp_max({reading('gpu_util_pct', 'avg')} / 100, 1)",
        "sms": f"{times} ({reading('sm_active_pct', 'avg')} / 100)",
        "power_w": f"{times} {power}",
        "peak_mib": f"({held} > bool 0) * {on} group_left () {mib}",
    }


def _fetch(
    client: Client, tick: int, figure: str, expression: str, edges: list[int]
) -> list[Track]:
    """Of equal steps. They are asked for a second late, so that no tick lies on an edge."""
    step, function = edges[1] - edges[0], "max" if figure == "peak_mib" else "sum"
    query = f"{function}_over_time(({expression})[{step}s:{tick}s])"
    query += "" if function == "max" else f" / {step // tick}"
    try:
        return client.steps(query, edges[1] + 1, edges[-1] + 1, step)
    except TooMuch:
        if len(edges) == 2:
            raise
    halves = edges[: len(edges) // 2 + 1], edges[len(edges) // 2 :]
    return [it for half in halves for it in _fetch(client, tick, figure, expression, half)]


def _answers(client: Client, dialect: Dialect, grid: _Grid) -> Iterator[tuple[str, Labels, Times]]:
    tick, edges = grid
    size, equal = max(1, _LONGEST_QUERY_S // (edges[1] - edges[0])), edges[:-1]
    pieces = [*(equal[at : at + size + 1] for at in range(0, len(equal) - 1, size)), edges[-2:]]
    for figure, expression in progress.tracked([*_expressions(dialect, tick).items()], "Asking"):
        for tracks in in_parallel(partial(_fetch, client, tick, figure, expression), pieces):
            for labels, times, values in tracks:
                lane = np.full(len(edges) - 1, np.nan)
                lane[(np.searchsorted(edges, np.array(times) - 2) - 1).clip(0, len(lane) - 1)] = (
                    values
                )
                yield figure, labels, lane


def _job_of(labels: Labels) -> Job:
    """A pod's user is its namespace. dcgm-exporter does not say whose a Slurm job is."""
    if number := labels.get("hpc_job"):
        return Job(number, workload=Workload("slurm", number))
    for pod, namespace in _PODS:
        if name := labels.get(pod):
            id_ = "/".join(filter(None, (labels.get(namespace), name)))
            return Job(id_, labels.get(namespace), workload=Workload("pod", id_))
    return Job("")


def _ledgers(client: Client, dialect: Dialect, grid: _Grid) -> Iterator[tuple[str, Ledger]]:
    """One for each card."""
    cards: dict[tuple[str, int, str], dict[str, _Device]] = defaultdict(dict)
    for figure, labels, lane in _answers(client, dialect, grid):
        if gpu := dialect.gpu_of(labels):
            card = cards[dialect.host_of(labels), gpu.index, gpu.key.partition("-mig")[0]]
            device = card.setdefault(gpu.key, _Device(gpu, {}, defaultdict(dict)))
            sums = device.own if figure in ("measured", "drawn") else device.jobs[_job_of(labels)]
            known = sums.get(figure, lane * np.nan)  # An exporter's restart begins new series.
            is_added = figure != "peak_mib" and ~np.isnan(known + lane)
            sums[figure] = np.where(is_added, known + lane, np.fmax(known, lane))
    for host, index, key in sorted(cards, key=lambda it: (natural_key(it[0]), it)):
        if devices := [it for it in cards[host, index, key].values() if "measured" in it.own]:
            whole = Gpu(key, index, _PROFILE.sub("", devices[0].gpu.name))
            yield dialect.exporter, _ledger(host, whole, devices, np.array(grid.edges, float))


def _ledger(host: str, card: Gpu, devices: Sequence[_Device], edges: Times) -> Ledger:
    # Two exporters may report one GPU at once.
    copies = [np.fmax(1, it.own["measured"]) for it in devices]
    measured, drawn = (
        np.fmax.reduce(
            [it.own.get(name, np.nan) / n for it, n in zip(devices, copies, strict=True)]
        )
        for name in ("measured", "drawn")
    )
    holders: list[Holder] = []
    pieces = [_runs(edges, NOBODY, MEASURED, measured, {"power_w": drawn})]
    for device, count in zip(devices, copies, strict=True):
        for job, sums in device.jobs.items():
            runs = _holder_runs(edges, len(holders), sums, _fraction(device.gpu) / count)
            runs["instance"] = device.gpu.order[1]
            holders.append(_holder(job, runs[runs["state"] == BUSY], card))
            pieces.append(runs)
    return Ledger(host, True, [card], holders, [], np.concatenate(pieces))


def _fraction(gpu: Gpu) -> float:
    """Of its card. A MIG profile such as `3g.40gb` counts slices."""
    if gpu.instance is None:
        return 1
    slices = 4 if re.search(r"\bA30\b|RTX", gpu.name) else 7
    return (int(profile[1]) if (profile := _PROFILE.search(gpu.name)) else 1) / slices


def _holder_runs(edges: Times, holder: int, sums: _Sums, scale: Times) -> Runs:
    """A step's busy and idle time lie side by side, since their order is not known."""
    held, busy, idle = (np.nan_to_num(sums.get(it, 0)) * scale for it in ("held", "busy", "idle"))
    load, sms, power_w = (sums.get(it, np.nan) * scale for it in ("load", "sms", "power_w"))
    pieces = []
    for state, share in ((BUSY, busy), (IDLE, idle), (UNTOLD, held - busy - idle)):
        of_held = share / np.fmax(held, 1e-9)
        of_work = np.where(busy > 0, state == BUSY, of_held)
        figures = {"load": load * of_work, "sms": sms * of_work, "power_w": power_w * of_held}
        figures["peak_mib"] = sums.get("peak_mib", np.nan * held)
        pieces.append(_runs(edges, holder, state, share, figures))
    return np.concatenate(pieces)


def _runs(edges: Times, holder: int, state: int, share: Times, figures: _Sums) -> Runs:
    runs = np.zeros(len(share), RUN)
    runs[["load", "sms", "peak_mib"]], runs["has_process"], runs["instance"] = np.nan, True, -1
    runs["holder"], runs["state"], runs["start"], runs["end"] = holder, state, edges[:-1], edges[1:]
    for name, values in (figures | {"share": share}).items():
        runs[name] = values
    kept: Runs = runs[share > 1e-9]
    return kept


def _holder(job: Job, busy: Runs, card: Gpu) -> Holder:
    if not (seconds := float(seconds_of(busy) @ busy["share"])):
        return Holder(job)
    load, sms = (100 * float(seconds_of(busy) @ busy[it]) / seconds for it in ("load", "sms"))
    found = judge(MeanReadings(load, sms), card)
    return Holder(job, diagnoses=[(seconds, replace(found, estimate=True))] if found else [])
