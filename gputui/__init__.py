"""A GPU monitor and recorder for the terminal.

`open`, `record`, `label` and `trace` are the Python interface, with the `Recording` that `open`
returns and `GputuiError`. Everything else in this package is internal, and may change.
"""

from __future__ import annotations

from gputui.errors import GputuiError
from gputui.version import __version__ as __version__

TYPE_CHECKING = False  # Importing `typing` for this would triple the time that the import takes.
if TYPE_CHECKING:
    from gputui.api.labelling import label, trace
    from gputui.api.logging import log
    from gputui.api.reading import Recording, open
    from gputui.api.recording import record


__all__ = ["GputuiError", "Recording", "label", "log", "open", "record", "trace"]
_HOMES = {
    "label": "labelling",
    "log": "logging",
    "open": "reading",
    "Recording": "reading",
    "record": "recording",
    "trace": "labelling",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gputui' has no attribute {name!r}")
    from importlib import import_module

    globals()[name] = getattr(import_module(f"gputui.api.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
