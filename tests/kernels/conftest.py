from tests.reports.conftest import gputui
from tests.tui.conftest import plain_surroundings

__all__ = ["gputui", "plain_surroundings"]
