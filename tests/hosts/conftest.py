from tests.recording.conftest import shell
from tests.support.ssh import network

__all__ = ["network", "shell"]
