"""How the kernel panel is set: what it shows, how it is sorted, and which name is chosen."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from gputui.model.kernels import Work

if TYPE_CHECKING:
    from gputui.tui.kernel_marks import Marks

Mode = Literal["below", "alone", "counters", "hidden"]
Name = tuple[str, Work]


@dataclass
class KernelList:
    mode: Mode = "below"
    order: str = "total"
    chosen: Name | None = None
    first_row: int = 0
    follows_choice: bool = False
    """The table scrolls to the chosen name when it is next drawn."""
    launch: tuple[float, int] = (0.0, 0)
    """Where the cursor was last put on a launch, and that launch's exact start."""
    marks: "Marks | None" = field(default=None, repr=False)
