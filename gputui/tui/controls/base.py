"""A set of actions. The methods that are named in the catalogue carry them out."""

from typing import TYPE_CHECKING

from gputui.errors import GputuiError

if TYPE_CHECKING:
    from gputui.tui.app import GputuiApp


class Controls:
    def __init__(self, app: "GputuiApp") -> None:
        self.app, self.bench = app, app.bench

    def _require_samples(self) -> None:
        if not len(self.bench.timeline):
            raise GputuiError("There are no samples yet")
