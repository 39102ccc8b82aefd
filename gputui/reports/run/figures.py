"""The few figures by which a run or a label is summed up, over all its GPUs."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gputui.model.system import ESTIMATE_MARK
from gputui.reports.run.period import Period
from gputui.units import MISSING, format_duration, format_energy, format_mib, format_value

PARTIAL = " (partial)"


class Figure(NamedTuple):
    name: str
    of: Callable[[Period], float | None]
    format: Callable[[float], str]
    is_estimate: Callable[[Period], bool] = lambda _: False
    is_partial: Callable[[Period], bool] = lambda _: False

    def text(self, stretch: Period) -> str:
        if (value := self.of(stretch)) is None:
            return MISSING
        marked = ESTIMATE_MARK * self.is_estimate(stretch) + self.format(value)
        return marked + PARTIAL * self.is_partial(stretch)


def _mean_share(name: str, metric: str) -> Figure:
    return Figure(
        name,
        lambda stretch: stretch.mean(metric),
        partial(format_value, unit="%"),
        lambda stretch: any(one.is_estimated(metric) for one in stretch.averaged(metric)),
    )


TIME = Figure("Time", lambda stretch: stretch.duration, format_duration)
UTILISATION = _mean_share("Util", "gpu_util_pct")
SM_ACTIVITY = _mean_share("SM", "sm_active_pct")
PEAK_MEMORY = Figure(
    "Memory",
    lambda stretch: stretch.fullest.peak("mem_used_mib") if stretch.fullest else None,
    format_mib,
    lambda stretch: bool(stretch.fullest and stretch.fullest.is_estimated("mem_used_mib")),
)
ENERGY = Figure(
    "Energy",
    lambda stretch: stretch.energy_wh,
    format_energy,
    lambda stretch: any(one.is_estimated("power_w") for one in stretch.summed),
    lambda stretch: stretch.is_energy_partial,
)
FIGURES = {
    "duration_s": TIME,
    "energy_wh": ENERGY,
    "mean_gpu_util_pct": UTILISATION,
    "mean_sm_active_pct": SM_ACTIVITY,
    "peak_mem_used_mib": PEAK_MEMORY,
}
"""By their keys in the JSON of a comparison."""
