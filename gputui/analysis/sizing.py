"""How much machine a workload needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gputui.analysis.coverage import RowChoice
from gputui.analysis.statistics import peak, statistics
from gputui.model.blocks import Values
from gputui.model.system import HOST, Gpu
from gputui.model.timeline import Timeline

HEADROOM = 0.2
_SATURATED_FROM = 0.95


@dataclass(frozen=True)
class Need:
    p95: float
    peak: float
    with_headroom: float
    installed: float | None

    @property
    def saturated(self) -> bool:
        """The workload had all there was, so it may be able to use more."""
        return self.installed is not None and self.p95 >= _SATURATED_FROM * self.installed


def sizing(timeline: Timeline, gpus: Sequence[Gpu], rows: RowChoice) -> dict[str, Need | None]:
    """Memory is sized by its peak, since running out is fatal, and processors by their p95."""

    def lanes(metric: str) -> Values:
        found = [timeline.values(gpu.key, metric)[rows] for gpu in gpus]
        return np.array(found, np.float32).reshape(len(gpus), len(weights))

    def need(values: Values, installed: float | None, *, is_memory: bool = False) -> Need | None:
        if not (found := statistics(values, weights)):
            return None
        basis = found.max if is_memory else found.p95
        return Need(found.p95, found.max, basis * (1 + HEADROOM), installed)

    def in_gpus(metric: str) -> Need | None:
        loads = lanes(metric)
        total = np.where(np.isnan(loads).all(axis=0), np.nan, np.nansum(loads, axis=0) / 100)
        return need(total.astype(np.float32), len(gpus))

    weights = timeline.weights[rows]
    fullest = np.fmax.reduce(lanes("mem_used_mib"), initial=np.nan)
    threads = timeline.system.details.get("CPU threads", "")
    cores = int(threads) if threads.isdecimal() and len(threads) < 7 else None
    cpu, ram, ram_size = (
        timeline.values(HOST, metric)[rows]
        for metric in ("cpu_pct", "ram_used_mib", "ram_total_mib")
    )
    return {
        "framebuffer_mib": need(fullest, peak(lanes("mem_total_mib").ravel()), is_memory=True),
        "gpus": in_gpus("gpu_util_pct"),
        "gpus_by_sm": in_gpus("sm_active_pct"),
        "cpu_cores": need(cpu * np.float32(cores / 100), cores) if cores else None,
        "ram_mib": need(ram, peak(ram_size), is_memory=True),
    }
