"""Problems that stand beside the verdict."""

from gputui.analysis.findings.episodes import Finding, Samples
from gputui.analysis.findings.hardware import degraded_link, straggling, throttling
from gputui.analysis.findings.memory import idle_holding_memory, memory_growth
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline

__all__ = ["NEEDED_METRICS", "Finding", "find_findings"]

_LOADS = ("gpu_util_pct", "sm_active_pct")
NEEDED_METRICS: dict[str, list[tuple[str, ...]]] = {
    "power-capped": [("throttle",), ("power_w", "power_limit_w")],
    "thermal": [("throttle",)],
    "memory-growth": [("mem_used_mib",)],
    "idle-holding-memory": [("mem_used_mib", load) for load in _LOADS],
    "straggler": [(load,) for load in _LOADS],
    "pcie-degraded": [("pcie_link_gen", "gpu_util_pct"), ("pcie_link_width", "gpu_util_pct")],
}
"""For each kind, the sets of metrics that can show it. Without one, its absence says nothing."""

_DETECTORS = (throttling, memory_growth, idle_holding_memory, straggling, degraded_link)


def find_findings(timeline: Timeline, gpu: Gpu, span: Span) -> list[Finding]:
    """Earliest first."""
    rows = timeline.rows(span)
    if rows.stop - rows.start < 2:
        return []
    samples = Samples(timeline, gpu, rows)
    found = [finding for detect in _DETECTORS for finding in detect(samples)]
    clipped = [f._replace(span=Span(max(f.span.start, span.start), f.span.end)) for f in found]
    return sorted(clipped, key=lambda finding: finding.span)
