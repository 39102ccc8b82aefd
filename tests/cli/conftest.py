from tests.recording.conftest import shell
from tests.reports.conftest import gputui

__all__ = ["gputui", "shell"]
