from tests.recording.conftest import shell
from tests.reports.conftest import gputui
from tests.support.ssh import network

__all__ = ["gputui", "network", "shell"]
