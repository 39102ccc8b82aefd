"""The verdicts, and how mean readings lead to one. docs/diagnosis.md gives the outline.

CPU load is not used: CUDA spins while it waits, so one core is busy whatever the limit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache, partial
from math import isnan, nan
from typing import Any, NamedTuple

from gputui.analysis.diagnosis.readings import (
    MeanReadings,
    is_point_sampled,
    nvlink_capacity,
    pcie_capacity,
)
from gputui.model.system import Gpu
from gputui.units import format_share, format_value

IDLE_BELOW = 2
DESKTOP_BELOW = 5
"""Drawing a desktop takes a few percent of a GPU's time, and is no job."""
ONE_SM_FROM = 0.5
"""SM activity that counts as work where utilisation is missing: one SM shows no more."""
FED_FROM = 80
"""Utilisation from which the gaps between kernels are not the main loss."""
LARGE_KERNELS_FROM = 70
FILLED_FROM = 50
"""Both are shares of the SMs, while a kernel runs."""
SATURATED_FROM = 50
WORKING_FROM = 15
"""Both are shares of a pipe's or of DRAM's peak, while a kernel runs. A kernel that saturates a
unit shows 75% or more, so a mean of 50% says that such kernels take most of the time."""
DRAM_LEAD = 30
"""Arithmetic needs data too, so DRAM is the limit only this many points ahead of it."""
STOPS_FROM = 0.25
"""The part of all waiting that must be dead stops, to blame the host whatever the kernels."""
COPYING_FROM = 5
LINK_IN_PRACTICE = 0.7
"""The share of a link's nominal rate that a steady copy reaches."""
CONTROLLER_SATURATED_FROM = 80
CONTROLLER_BUSY_FROM = 65
HIGH_POWER_FROM = 85
LOW_POWER_BELOW = 35
WORKING_W_FROM, WORKING_SHARE_FROM, SMALL_CARD_WORKING_FROM = 150, 30, 60
"""A large card at rest can draw those watts, and a small one that share of its limit; none both."""
LARGEST_RESTING_W = 280
"""For logs without the limit."""
CONTROLLER_ODD_FROM, CONTROLLER_IMPOSSIBLE_FROM = 1.7, 2.5
"""Multiples of DRAM bandwidth. Over the same time, the controller reads about 1.3 times that."""


class Verdict(str, Enum):
    IDLE = "idle"
    HOST_BOUND = "host-bound"
    LAUNCH_BOUND = "launch-bound"
    UNDERFILLED = "underfilled"
    TRANSFER_BOUND = "transfer-bound"
    MEMORY_BOUND = "memory-bound"
    COMPUTE_BOUND = "compute-bound"
    BALANCED = "balanced"
    BUSY = "busy"

    def __str__(self) -> str:
        return self.value

    @property
    def is_waiting(self) -> bool:
        """The GPU has time to spare between kernels."""
        return self in (Verdict.HOST_BOUND, Verdict.LAUNCH_BOUND)


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    evidence: str
    """A short sentence with the numbers."""
    advice: str
    estimate: bool = False
    """The counters that would settle it are missing."""

    @property
    def title(self) -> str:
        return f"{self.verdict} (estimate)" if self.estimate else str(self.verdict)


_ADVICE = {
    Verdict.IDLE: "If a job should be running, see whether it is loading, saving or stuck.",
    Verdict.HOST_BOUND: "Find the line that it waits for, with `gputui why`.",
    Verdict.LAUNCH_BOUND: "Try a bigger batch or CUDA graphs; `gputui why` can tell more.",
    Verdict.UNDERFILLED: "Give each kernel more work with a bigger batch, or share the GPU "
    "between jobs.",
    Verdict.TRANSFER_BOUND: "Keep data on the GPU, send less of it, or overlap pinned copies "
    "with compute.",
    Verdict.MEMORY_BOUND: "Move fewer bytes: fuse kernels, use lower precision, or reuse "
    "weights over a bigger batch.",
    Verdict.COMPUTE_BOUND: "Only less arithmetic, lower precision or more GPUs will speed up "
    "these kernels.",
    Verdict.BALANCED: "No single limit stands out; `gputui why -- COMMAND` checks its kernels.",
    Verdict.BUSY: "These counters cannot name the limit; a kernel profiler can.",
}
_MAY_BE_STUCK = "Its kernel moves no data, so the job may be stuck: `gputui why` can tell."
_USE_TENSOR_CORES = "The tensor cores are unused; try bf16, fp16 or TF32 if precision allows."
_Result = tuple[Verdict, Callable[[], str]]
"""Its evidence is put in words only when asked for, which for most phases is never."""


def verdict_of(readings: MeanReadings, gpu: Gpu) -> Verdict | None:
    """That of `judge`, at half the cost."""
    if not gpu.is_nvidia:
        return found.verdict if (found := _judge_other_maker(readings, gpu)) else None
    result, _ = _apply_rules(readings, gpu)
    return result[0] if result else None


def judge(readings: MeanReadings, gpu: Gpu) -> Diagnosis | None:
    """None if the readings say nothing of the load."""
    if not gpu.is_nvidia:
        return _judge_other_maker(readings, gpu)
    found, estimate = _apply_rules(readings, gpu)
    if not found:
        return None
    verdict, evidence = found
    advice = _ADVICE[verdict]
    if verdict is Verdict.COMPUTE_BOUND and readings.tensor_active_pct < 5:
        advice = _USE_TENSOR_CORES
    elif verdict is Verdict.UNDERFILLED and _busiest_pipe(readings)[1] + readings.dram_bw_pct == 0:
        advice = _MAY_BE_STUCK
    if estimate is None:
        estimate = (
            isnan(readings.sm_active_pct)
            or isnan(readings.gpu_util_pct)
            or (is_point_sampled(gpu) and _could_be_starved(verdict, readings))
            or _could_differ(verdict, readings, gpu)
        )
    return Diagnosis(verdict, evidence(), advice, estimate)


def draws_working_power(power: Any, limit: Any) -> Any:
    """More than a GPU at rest does. For numbers, or arrays of them."""
    of_large_card = (power >= WORKING_W_FROM) & (100 * power >= WORKING_SHARE_FROM * limit)
    by_share = (limit > 0) & (of_large_card | (100 * power >= SMALL_CARD_WORKING_FROM * limit))
    return by_share | ((power >= LARGEST_RESTING_W) & (limit != limit))


def _apply_rules(s: MeanReadings, gpu: Gpu) -> tuple[_Result | None, bool | None]:
    """And whether it is an estimate, where the rule itself says so."""
    link = _highest(*_link_shares(s, gpu))
    if found := _copying(s, gpu, link):
        return found, None
    if is_point_sampled(gpu) and (refuted := _despite_point_samples(s)):
        return refuted
    return _no_kernels(s) or _kernels(s, link), None


def _despite_point_samples(s: MeanReadings) -> tuple[_Result, bool] | None:
    """Where a true mean shows that the point samples fell between a job's steps, or on them."""
    busy, sms = s.gpu_util_pct, s.sm_active_pct

    def between() -> str:
        return f"{_load(s)}: the samples fell between its steps"

    def on() -> str:
        memory = _listed(("memory controller", s.mem_util_pct), ("DRAM", s.dram_bw_pct))
        return f"{_load(s)}, {memory}: the samples fell on its steps"

    if isnan(sms):
        resting = busy < DESKTOP_BELOW and not _video(s) >= IDLE_BELOW
        if resting and draws_working_power(s.power_w, s.power_limit_w):
            return (Verdict.HOST_BOUND, between), True
        if s.mem_util_pct >= CONTROLLER_BUSY_FROM and _power_share(s) < LOW_POWER_BELOW:
            unsteady = "too little power for that load to be steady"
            return (Verdict.BUSY, lambda: f"{_load(s)}: {unsteady}"), True
    elif IDLE_BELOW <= sms < LARGE_KERNELS_FROM:
        if busy < sms / 2:
            return (Verdict.HOST_BOUND, between), False
        if busy >= FILLED_FROM and _controller_per_dram(s) >= CONTROLLER_IMPOSSIBLE_FROM:
            return (Verdict.HOST_BOUND, on), True
    return None


def _could_be_starved(verdict: Verdict, s: MeanReadings) -> bool:
    """Whether heavy kernels in short steps would read the same, had the point samples hit those."""
    if verdict in (Verdict.IDLE, Verdict.HOST_BOUND, Verdict.TRANSFER_BOUND):
        return False
    if not 5 <= s.sm_active_pct < LARGE_KERNELS_FROM:
        return False
    if _controller_per_dram(s) >= CONTROLLER_ODD_FROM:
        return True
    return verdict is not Verdict.LAUNCH_BOUND and _works_hard(s)


def _could_differ(verdict: Verdict, s: MeanReadings, gpu: Gpu) -> bool:
    """Whether a counter that is missing could have given another verdict."""
    if verdict is Verdict.MEMORY_BOUND:
        return isnan(s.tensor_active_pct)
    if verdict is Verdict.COMPUTE_BOUND:
        return isnan(s.dram_bw_pct)
    if verdict is Verdict.TRANSFER_BOUND:
        link = _busiest_link(s, gpu)
        # PCIe may be twice as fast as was assumed, and NVLink many times.
        anyhow = link.name == "PCIe" and s.sm_active_pct < min(link.share / 2, 30)
        return link.is_assumed and not anyhow
    if verdict in (Verdict.UNDERFILLED, Verdict.LAUNCH_BOUND):
        return isnan(_highest(s.pcie_rx_mib_s, s.pcie_tx_mib_s)) and s.sm_active_pct < 30
    return False


class _Link(NamedTuple):
    name: str
    rate: float
    share: float
    """Of the time, that it takes to carry so much."""
    is_assumed: bool
    """Its speed was not recorded."""


def _copying(s: MeanReadings, gpu: Gpu, share: float) -> _Result | None:
    kernels = s.mem_util_pct if isnan(s.sm_active_pct) else s.sm_active_pct
    if not (share >= FED_FROM or (share >= COPYING_FROM and kernels < 30)):
        return None
    name, rate, _, is_assumed = _busiest_link(s, gpu)
    is_full = share >= FED_FROM and not (is_assumed and kernels >= FILLED_FROM)
    if is_full or kernels < min(share, 30):
        return (
            Verdict.TRANSFER_BOUND,
            lambda: f"{name} carries {format_value(rate, 'MiB/s')}; {_load(s)}",
        )
    return None


def _no_kernels(s: MeanReadings) -> _Result | None:
    if isnan(s.gpu_util_pct):
        rests = s.sm_active_pct < ONE_SM_FROM
    else:
        rests = s.gpu_util_pct < DESKTOP_BELOW and not s.sm_active_pct >= IDLE_BELOW
    if not rests:
        return None
    if (video := _video(s)) >= IDLE_BELOW:
        return Verdict.BUSY, lambda: f"no kernels to speak of; video engines at {_pct(video)}"
    return Verdict.IDLE, partial(_load, s)


def _kernels(s: MeanReadings, link: float) -> _Result | None:
    if isnan(s.sm_active_pct):
        return _without_sm_activity(s)
    if isnan(s.gpu_util_pct):
        return _without_utilisation(s)
    busy = max(s.gpu_util_pct, s.sm_active_pct)
    if busy >= FED_FROM:
        return _never_waiting(s, busy)
    # Copies count as utilisation, but use no SM.
    copying = min(_highest(link, 0), busy / 2)
    fill = min(100, 100 * s.sm_active_pct / (busy - copying))

    def waits(how: str) -> str:
        return f"waits {_pct(100 - busy)} of the time, {how}"

    if fill >= LARGE_KERNELS_FROM:
        return Verdict.HOST_BOUND, lambda: waits(f"though its kernels fill {_pct(fill)} of the SMs")
    # Utilisation trails SM activity and can understate the fill, but no brief kernel fills a pipe.
    pipe, arithmetic = _busiest_pipe(s)
    if (
        s.sm_active_pct >= IDLE_BELOW
        and (dense := 100 * arithmetic / s.sm_active_pct) >= SATURATED_FROM
    ):
        return Verdict.HOST_BOUND, lambda: waits(
            f"between kernels with {pipe} at {_pct(min(dense, 100))}"
        )
    if _stops_dead(s):
        return Verdict.HOST_BOUND, lambda: waits(
            f"standing still in {s.stopped:.0%} of the samples"
        )
    return Verdict.LAUNCH_BOUND, lambda: waits(f"between kernels that fill {_pct(fill)} of the SMs")


def _stops_dead(s: MeanReadings) -> bool:
    """The gaps between launches last microseconds, and never empty a whole reading."""
    return 100 * s.stopped >= STOPS_FROM * (100 - s.gpu_util_pct)


def _works_hard(s: MeanReadings) -> bool:
    """Whether a pipe or DRAM is saturated, for as much of the GPU as is active."""
    busiest = _highest(_busiest_pipe(s)[1], s.dram_bw_pct)
    return s.sm_active_pct >= 5 and 100 * busiest / s.sm_active_pct >= SATURATED_FROM


def _never_waiting(s: MeanReadings, busy: float) -> _Result:
    pipe, sms = _busiest_pipe(s), ("SMs", s.sm_active_pct)
    arithmetic, dram = 100 * pipe[1] / busy, 100 * s.dram_bw_pct / busy
    if dram >= SATURATED_FROM and not dram < arithmetic + DRAM_LEAD:
        return Verdict.MEMORY_BOUND, partial(_listed, ("DRAM", s.dram_bw_pct), pipe, sms)
    units = partial(_listed, pipe, ("DRAM", s.dram_bw_pct), sms)
    if arithmetic >= SATURATED_FROM and not arithmetic < dram:
        return Verdict.COMPUTE_BOUND, units
    if 100 * s.sm_active_pct / busy < FILLED_FROM:
        return (
            Verdict.UNDERFILLED,
            lambda: f"busy {_pct(busy)}, on only {_pct(s.sm_active_pct)} of the SMs",
        )
    if max(arithmetic, dram) >= WORKING_FROM and not isnan(arithmetic + dram):
        return Verdict.BALANCED, lambda: f"{units()}: no single limit"
    return Verdict.BUSY, lambda: f"{units()}: the limit is not among the counters"


def _without_utilisation(s: MeanReadings) -> _Result:
    """A MIG instance. Idle SMs may be waiting for the host, or be left out by small kernels."""
    if s.sm_active_pct >= LARGE_KERNELS_FROM:
        return _never_waiting(s, 100)
    pipe = _busiest_pipe(s)
    units = partial(_listed, ("SMs", s.sm_active_pct), pipe, ("DRAM", s.dram_bw_pct))
    if s.dram_bw_pct >= SATURATED_FROM:
        return Verdict.MEMORY_BOUND, units
    if _works_hard(s):
        return Verdict.HOST_BOUND, lambda: f"{units()}: works hard, but only part of the time"
    return Verdict.BUSY, lambda: f"{units()}: it either waits or runs small kernels"


def _without_sm_activity(s: MeanReadings) -> _Result | None:
    power = _power_share(s)
    busy, controller, facts = s.gpu_util_pct, s.mem_util_pct, partial(_load, s)
    if controller >= CONTROLLER_SATURATED_FROM:
        return Verdict.MEMORY_BOUND, facts
    if isnan(busy):
        return (Verdict.BUSY, facts) if power >= 50 or controller >= 10 else None
    light = controller < busy / 5 and not power >= LOW_POWER_BELOW
    if busy < FED_FROM:
        return Verdict.LAUNCH_BOUND if light and not _stops_dead(s) else Verdict.HOST_BOUND, facts
    if power >= HIGH_POWER_FROM and not isnan(controller):
        return Verdict.COMPUTE_BOUND if controller < SATURATED_FROM else Verdict.BALANCED, facts
    if power < HIGH_POWER_FROM and controller >= CONTROLLER_BUSY_FROM:
        return Verdict.MEMORY_BOUND, facts
    # A copy looks the same, so it has to be ruled out.
    if light and power < LOW_POWER_BELOW and not isnan(s.pcie_rx_mib_s):
        return Verdict.UNDERFILLED, facts
    return Verdict.BUSY, facts


def _controller_per_dram(s: MeanReadings) -> float:
    """A point sample against a true mean of much the same thing, less a margin for rounding."""
    return (s.mem_util_pct - 3) / s.dram_bw_pct if s.dram_bw_pct >= 2 else nan


def _power_share(s: MeanReadings) -> float:
    return 100 * s.power_w / s.power_limit_w if s.power_limit_w > 0 else nan


def _video(s: MeanReadings) -> float:
    return _highest(s.enc_util_pct, s.dec_util_pct)


def _link_shares(s: MeanReadings, gpu: Gpu) -> tuple[float, float]:
    """Of PCIe and NVLink."""
    return (
        100 * _highest(s.pcie_rx_mib_s, s.pcie_tx_mib_s) / (pcie_capacity(gpu) * LINK_IN_PRACTICE),
        100 * s.nvlink_rx_mib_s / (nvlink_capacity(gpu) * LINK_IN_PRACTICE),
    )


def _busiest_link(s: MeanReadings, gpu: Gpu) -> _Link:
    pcie = _highest(s.pcie_rx_mib_s, s.pcie_tx_mib_s)
    pcie_share, nvlink_share = _link_shares(s, gpu)
    if nvlink_share > _highest(pcie_share, 0):
        return _Link(
            "NVLink", s.nvlink_rx_mib_s, nvlink_share, "nvlink_max_mib_s" not in gpu.limits
        )
    return _Link("PCIe", pcie, pcie_share, "pcie_max_mib_s" not in gpu.limits)


def _busiest_pipe(s: MeanReadings) -> tuple[str, float]:
    busiest = "tensor cores", s.tensor_active_pct
    for pipe in (
        ("FP32", s.fp32_active_pct),
        ("FP16", s.fp16_active_pct),
        ("FP64", s.fp64_active_pct),
    ):
        if pipe[1] > busiest[1] or (isnan(busiest[1]) and not isnan(pipe[1])):
            busiest = pipe
    return busiest


def _load(s: MeanReadings) -> str:
    if not isnan(s.sm_active_pct):
        return _listed(("busy", s.gpu_util_pct), ("SMs", s.sm_active_pct))
    return _listed_with_power(s, ("busy", s.gpu_util_pct), ("memory controller", s.mem_util_pct))


def _highest(one: float, other: float) -> float:
    return one if one >= other or isnan(other) else other


def _judge_other_maker(s: MeanReadings, gpu: Gpu) -> Diagnosis | None:
    """None without a figure for load."""
    if isnan(s.gpu_util_pct):
        return None
    video = _highest(_video(s), 0)
    evidence = _listed_with_power(
        s,
        ("busy about" if gpu.is_estimated("gpu_util_pct") else "busy", s.gpu_util_pct),
        ("memory controller", s.mem_util_pct),
        ("video engines", video if video >= IDLE_BELOW else nan),
    )
    if s.gpu_util_pct < DESKTOP_BELOW and video < IDLE_BELOW:
        verdict = Verdict.IDLE
    elif s.mem_util_pct >= CONTROLLER_SATURATED_FROM:
        verdict = Verdict.MEMORY_BOUND
    elif DESKTOP_BELOW <= s.gpu_util_pct < FED_FROM:
        spare = "It has time to spare; a job that should fill it is waiting for data or launches."
        return Diagnosis(Verdict.BUSY, evidence, spare, estimate=True)
    else:
        verdict = Verdict.BUSY
    return Diagnosis(verdict, evidence, _ADVICE[verdict], estimate=True)


def _pct(share: float) -> str:
    return _rounded_pct(round(share, 1))


@lru_cache(maxsize=1024)  # A day has tens of thousands of phases.
def _rounded_pct(share: float) -> str:
    return format_value(share, "%")


def _listed(*shares: tuple[str, float]) -> str:
    return ", ".join([f"{name} {_pct(share)}" for name, share in shares if not isnan(share)])


def _listed_with_power(s: MeanReadings, *shares: tuple[str, float]) -> str:
    limit = s.power_limit_w if s.power_limit_w > 0 else None
    power = "" if isnan(s.power_w) else f"power {format_share(s.power_w, limit, 'W')}"
    return ", ".join(filter(None, (_listed(*shares), power)))
