"""Verdicts on AMD and Intel GPUs.

The other rules rest on how NVIDIA's counters and power behave, so these claim much less.
"""

from math import isnan, nan

from gputui.analysis.evidence import listed_with_power
from gputui.analysis.signals import Signals
from gputui.analysis.verdicts import DESKTOP_BELOW, IDLE_BELOW, Diagnosis, Verdict
from gputui.model.system import Gpu

_FED_FROM = 80
_CONTROLLER_SATURATED_FROM = 80


def judge_other_maker(s: Signals, gpu: Gpu, advice: dict[Verdict, str]) -> Diagnosis | None:
    """None without a figure for load."""
    if isnan(s.gpu_util_pct):
        return None
    video = max((it for it in (s.enc_util_pct, s.dec_util_pct) if not isnan(it)), default=0)
    evidence = listed_with_power(
        s,
        ("busy about" if gpu.is_estimated("gpu_util_pct") else "busy", s.gpu_util_pct),
        ("memory controller", s.mem_util_pct),
        ("video engines", video if video >= IDLE_BELOW else nan),
    )
    if s.gpu_util_pct < DESKTOP_BELOW and video < IDLE_BELOW:
        verdict = Verdict.IDLE
    elif s.mem_util_pct >= _CONTROLLER_SATURATED_FROM:
        verdict = Verdict.MEMORY_BOUND
    elif DESKTOP_BELOW <= s.gpu_util_pct < _FED_FROM:
        spare = "It has time to spare; a job that should fill it is waiting for data or launches."
        return Diagnosis(Verdict.BUSY, evidence, spare, estimate=True)
    else:
        verdict = Verdict.BUSY
    return Diagnosis(verdict, evidence, advice[verdict], estimate=True)
