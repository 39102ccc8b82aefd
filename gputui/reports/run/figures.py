"""The figures that sum up a period, named and formatted alike in every table."""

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

    def text(self, period: Period) -> str:
        if (value := self.of(period)) is None:
            return MISSING
        marked = ESTIMATE_MARK * self.is_estimate(period) + self.format(value)
        return marked + PARTIAL * self.is_partial(period)


def _mean_share(name: str, metric: str) -> Figure:
    return Figure(
        name,
        lambda period: period.mean(metric),
        partial(format_value, unit="%"),
        lambda period: any(one.is_estimated(metric) for one in period.averaged(metric)),
    )


TIME = Figure("Time", lambda period: period.duration, format_duration)
UTILISATION = _mean_share("Util", "gpu_util_pct")
SM_ACTIVITY = _mean_share("SM", "sm_active_pct")
PEAK_MEMORY = Figure(
    "Memory",
    lambda period: period.fullest.peak("mem_used_mib") if period.fullest else None,
    format_mib,
    lambda period: bool(period.fullest and period.fullest.is_estimated("mem_used_mib")),
)
ENERGY = Figure(
    "Energy",
    lambda period: period.energy_wh,
    format_energy,
    lambda period: any(one.is_estimated("power_w") for one in period.summed),
    lambda period: period.is_energy_partial,
)
FIGURES = {
    "duration_s": TIME,
    "energy_wh": ENERGY,
    "mean_gpu_util_pct": UTILISATION,
    "mean_sm_active_pct": SM_ACTIVITY,
    "peak_mem_used_mib": PEAK_MEMORY,
}
"""By their keys in the JSON of a comparison."""
