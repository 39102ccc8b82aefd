"""Causes that a GPU's counters show, in the time for which it is busy."""

from collections.abc import Collection, Iterator
from math import isnan

import numpy as np

from gputui.analysis.causes import thresholds as at
from gputui.analysis.causes.load import Load
from gputui.analysis.causes.results import Cause, Kind
from gputui.analysis.causes.subject import Subject
from gputui.analysis.causes.traces import (
    ATTENTION_ADVICE,
    ELEMENTWISE_ADVICE,
    FP32_ADVICE,
    FP32_TEXT,
    UNALIGNED_ADVICE,
)
from gputui.analysis.diagnosis.rules import Verdict
from gputui.analysis.findings.hardware import throttle_masks
from gputui.analysis.jobs import short_command
from gputui.model import throttle
from gputui.model.processes import Process
from gputui.text import count, shortened

_CLOCK_SETTING = 0x02


def rivals(subject: Subject, load: Load) -> dict[Process, float]:
    """The other processes that work on its GPU, with their mean loads. The busiest is first."""
    # In a container, the job itself is listed under a PID that has no place in its tree.
    own = {it.pid for it in subject.processes.values() if it in subject.drivers or not it.parent}
    loads = subject.gpu_loads
    found = {
        it.process.pid: it.process
        for usages in subject.usages
        for it in usages
        if it.gpu == load.gpu.key and it.process.pid not in own and loads.get(it.process.pid, 0) > 1
    }
    if not own or sum(loads[pid] for pid in found) < at.OTHERS_FROM:
        return {}
    return {found[pid]: loads[pid] for pid in sorted(found, key=lambda pid: -loads[pid])}


def own_load(subject: Subject, load: Load) -> float:
    on_it = {it.process.pid for each in subject.usages for it in each if it.gpu == load.gpu.key}
    return sum(subject.gpu_loads.get(it.pid, 0) for it in subject.drivers if it.pid in on_it)


def shared_gpu(others: dict[Process, float], own: float, on_gpu: float | None) -> Cause:
    """`own` is the job's load, and `on_gpu` the share of its time in which it may await a turn."""
    theirs, first = sum(others.values()), next(iter(others))
    turns = len(others) * own / 100 * 1.25 if on_gpu is None else on_gpu - own / 100 / 2
    if own >= at.OTHERS_FROM:  # Both then have work queued, and get turns of the same length.
        turns = min(turns, len(others) / (len(others) + 1))
    who = "another process takes" if len(others) == 1 else f"{count(len(others), 'process')} take"
    command = shortened(short_command(first.command), 50)
    named = ", ".join(filter(None, (f"PID {first.pid}", first.user, command)))
    return Cause(
        Kind.SHARED_GPU,
        f"{who} turns on the same GPU",
        "Give each job a GPU of its own, as `gputui free` finds one, or end the other.",
        max(0.0, min(theirs / 100, turns)),
        evidence=(f"{named} loads it {others[first]:.0f}%, and this job {own:.0f}%.",),
    )


def slowed_clock(load: Load) -> Cause | None:
    """Every busy H100 meets its power limit. That is a cause only if the limit was lowered."""
    gpu = load.gpu
    if not (top := gpu.limits.get("sm_clock_max_mhz")) or not (load.column("throttle") > 1).any():
        return None
    bits, clock = throttle_masks(load.timeline, gpu, load.rows), load.column("sm_clock_mhz")
    limit, usual = load.mean("power_limit_w"), gpu.limits.get("power_default_limit_w", np.nan)
    is_lowered = limit < at.LOWERED_LIMIT_BELOW * usual
    heat = "" if isnan(degrees := load.mean("temp_c")) else f", at {degrees:.0f}°C,"
    reasons = [
        (
            throttle.THERMAL_BITS,
            Kind.THERMAL_CAP,
            f"GPU {gpu.tag} is too hot{heat} and slows down",
            "Have its fans and airflow checked, or use another GPU.",
        ),
        (
            throttle.POWER_CAP * is_lowered,
            Kind.POWER_CAP,
            f"GPU {gpu.tag}'s power limit is set to {limit:.0f} W of its usual {usual:.0f} W",
            f"Have an administrator run nvidia-smi -i {gpu.index} -pl {usual:.0f}.",
        ),
        (
            throttle.POWER_BRAKE,
            Kind.POWER_CAP,
            f"the power supply brakes GPU {gpu.tag}",
            "Have its power supply and cables checked.",
        ),
        (
            _CLOCK_SETTING,
            Kind.POWER_CAP,
            f"GPU {gpu.tag}'s clock is set low",
            f"Have an administrator run nvidia-smi -i {gpu.index} -rgc, and -rac.",
        ),
    ]
    lost = np.fmax(1 - clock / (at.HEALTHY_CLOCK * top), 0) * (1 - load.waits)
    found = []
    for mask, kind, text, advice in reasons:
        if (is_held := (bits & mask > 0) & (lost > 0)).any():
            evidence = f"The clock is held at {clock[is_held].mean():.0f} of {top:.0f} MHz."
            found.append(
                Cause(kind, text, advice, load.mean_of(lost * is_held), evidence=(evidence,))
            )
    return max(found, key=lambda cause: cause.share, default=None)


def underfilled(load: Load) -> Cause | None:
    if load.verdict is not Verdict.UNDERFILLED:
        return None
    if isnan(fill := load.fill):
        lost, evidence = at.GUESSED_SHARE, "It draws little power, and hardly touches its memory."
    else:
        lost, evidence = 1 - fill / at.FULL_FILL, f"They use {fill:.0%} of the SMs."
    return Cause(
        Kind.SMALL_BATCH,
        "its kernels are too small to fill the GPU",
        "Give each kernel more work: a bigger batch, or more blocks in its grid.",
        load.busy * lost,
        evidence=(evidence,),
    )


def untraced_kernels(load: Load, in_source: Collection[Kind]) -> Iterator[Cause]:
    """What the pipes say of kernels without names. `in_source` is what the job's lines suggest."""
    metrics = "fp32_active_pct", "fp16_active_pct", "tensor_active_pct", "dram_bw_pct"
    fp32, fp16, tensor, dram = map(load.while_busy, metrics)
    readings = {"tensor cores": tensor, "FP32": fp32, "DRAM": dram}
    known = (f"{name} {value:.0f}%" for name, value in readings.items() if not isnan(value))
    units = f"While it is busy: {', '.join(known)}."
    is_product = load.while_busy("sm_occupancy_pct") < at.PRODUCT_OCCUPANCY_BELOW
    least, most = at.UNALIGNED_TENSOR
    streams = dram if tensor < at.UNFUSED_TENSOR_BELOW else 0
    if fp32 >= at.FP32_FROM and tensor < at.TENSOR_UNUSED_BELOW and is_product:
        lost = min(1, fp32 / at.FP32_OF_PURE_PRODUCTS) * (1 - 1 / at.TENSOR_CORE_GAIN)
        yield Cause(Kind.FP32, FP32_TEXT, FP32_ADVICE, load.busy * lost, evidence=(units,))
    elif Kind.UNFUSED_ATTENTION in in_source and streams >= at.ATTENTION_DRAM_FROM and tensor > 1:
        text = "attention is written out, and probably passes its scores through memory"
        lost = load.busy * at.GUESSED_SHARE
        yield Cause(Kind.UNFUSED_ATTENTION, text, ATTENTION_ADVICE, lost, evidence=(units,))
    elif Kind.UNFUSED_ELEMENTWISE in in_source and streams >= at.ELEMENTWISE_DRAM_FROM:
        text = "a chain of elementwise operations probably passes over the same data many times"
        lost = load.busy * at.GUESSED_SHARE
        yield Cause(Kind.UNFUSED_ELEMENTWISE, text, ELEMENTWISE_ADVICE, lost, evidence=(units,))
    elif (
        least <= tensor < most
        and dram < at.UNALIGNED_DRAM_BELOW
        and fp32 + fp16 < at.UNALIGNED_SCALAR_BELOW
        and load.fill >= at.FULL_FILL
        and is_product
    ):
        text = "matrix kernels run far below their peak, probably for an odd size"
        lost = load.busy * (1 - tensor / at.TENSOR_OF_PURE_PRODUCTS)
        yield Cause(Kind.UNALIGNED_SHAPES, text, UNALIGNED_ADVICE, lost, evidence=(units,))
