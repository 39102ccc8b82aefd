"""A set of actions. The methods that are named in the catalogue carry them out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

from gputui.errors import GputuiError

if TYPE_CHECKING:
    from gputui.tui.app import GputuiApp

T = TypeVar("T")


def after(choices: Sequence[T], current: T) -> T:
    """In a circle. What is no choice is followed by the first."""
    return choices[(choices.index(current) + 1) % len(choices) if current in choices else 0]


class Controls:
    def __init__(self, app: "GputuiApp") -> None:
        self.app, self.bench = app, app.bench

    def _require_samples(self) -> None:
        if not len(self.bench.timeline):
            has_kernels = self.bench.timeline.kernels
            raise GputuiError(
                "This file has only kernels" if has_kernels else "There are no samples yet"
            )

    def _require_times(self) -> None:
        timeline = self.bench.timeline
        if timeline.kernels and not timeline.has_times:
            raise GputuiError("This file does not say when its kernels ran")
        if not timeline.has_times:
            self._require_samples()
