"""One line that labels a trainer's phases, logs its throughput, and tells its logger of the GPUs.

Each callback imports its framework when it is first named.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gputui.callbacks.for_lightning import LightningCallback
    from gputui.callbacks.for_transformers import HuggingFaceCallback

__all__ = ["HuggingFaceCallback", "LightningCallback"]
_HOMES = {"HuggingFaceCallback": "for_transformers", "LightningCallback": "for_lightning"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
