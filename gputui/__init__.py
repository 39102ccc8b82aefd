"""A GPU monitor and recorder for the terminal.

The names in `__all__` and `gputui.callbacks` are the Python interface. Everything else in this
package is internal, and may change.
"""

from __future__ import annotations

from gputui.errors import GputuiError
from gputui.version import __version__ as __version__

TYPE_CHECKING = False  # Importing `typing` for this would triple the time that the import takes.
if TYPE_CHECKING:
    from gputui import callbacks as callbacks
    from gputui.api.current import Status, status
    from gputui.api.labelling import label, trace
    from gputui.api.logging import log
    from gputui.api.reading import Recording, open
    from gputui.api.recording import record
    from gputui.api.reporting import Report


__all__ = [
    "GputuiError",
    "Recording",
    "Report",
    "Status",
    "label",
    "log",
    "open",
    "record",
    "status",
    "trace",
]
_HOMES = {
    "label": "labelling",
    "log": "logging",
    "open": "reading",
    "Recording": "reading",
    "record": "recording",
    "Report": "reporting",
    "Status": "current",
    "status": "current",
    "trace": "labelling",
}


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name == "callbacks":
        return import_module("gputui.callbacks")
    if name not in _HOMES:
        raise AttributeError(f"module 'gputui' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"gputui.api.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
