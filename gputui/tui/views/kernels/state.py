"""How the kernel view is set: what it shows, how it is sorted, and which name is chosen."""

from dataclasses import dataclass
from typing import Literal

from gputui.model.kernels import Work
from gputui.model.timeline import Timeline

Mode = Literal["below", "alone", "counters", "hidden"]
Name = tuple[str, Work]


@dataclass
class KernelState:
    wanted_mode: Mode = "below"
    order: str = "total"
    chosen: Name | None = None
    first_row: int = 0
    follows_choice: bool = False
    """The table keeps the chosen name in sight, until it is scrolled."""
    launch: tuple[float, int] = (0.0, 0)
    """Where the cursor was last put on a launch, and that launch's exact start."""

    def mode(self, timeline: Timeline) -> Mode:
        modes = modes_for(timeline)
        return self.wanted_mode if self.wanted_mode in modes else modes[0]

    def first_shown(self, rows: int, height: int, chosen: int | None) -> int:
        first = self.first_row
        if self.follows_choice and chosen is not None:
            first = min(max(first, chosen - height + 1), chosen)
        return max(0, min(first, rows - height))


def modes_for(timeline: Timeline) -> list[Mode]:
    """Those that it has anything for. It opens in the first."""
    log, is_sampled = timeline.kernels, bool(len(timeline))
    offered: dict[Mode, object] = {
        "below": is_sampled and (log.batches or log.totals or log.dropped),
        "alone": log.batches or log.totals or (log.dropped and not is_sampled),
        "counters": log.counters,
        "hidden": is_sampled or not log,
    }
    modes = [mode for mode, is_offered in offered.items() if is_offered]
    return modes if "alone" in modes or not log.counters else [*modes[:1], "alone", *modes[1:]]
