"""Finds the family of each process on a GPU, and groups them into jobs."""

import psutil

from gputui.model.processes import Process
from gputui.sources.files import UNREADABLE
from gputui.sources.secrets import masked_variable
from gputui.text import storable


def environment_of(process: Process) -> dict[str, str] | str:
    """Masked and sorted, or why it cannot be read. It may block, and is never stored."""
    if process.warning:
        return process.warning
    try:
        found = psutil.Process(process.pid)
        if process.started is None or abs(found.create_time() - process.started) > 1:
            return "it has ended"
        variables = sorted(found.environ().items())
    except psutil.AccessDenied:
        return "only its owner may read its environment"
    except (psutil.Error, *UNREADABLE):
        return "it has ended"
    return {storable(name): storable(masked_variable(name, value)) for name, value in variables}
