"""Where a user's running samplers listen. Kept light, for `gputui.label`."""

import os
import time
from functools import lru_cache

from gputui.native.sockets import default_folder, private_since

RECORDER_VARIABLE = "GPUTUI_RECORDER"
"""In a wrapped command, the ids of the recordings around it, innermost first."""
_SETTLED_S = 2.0
"""File times are coarse, so a folder that changed more recently than this may change unseen."""


def channel_folder() -> str:
    return os.environ.get("GPUTUI_RUNTIME_DIR") or default_folder()


def socket_path(sampler_id: str) -> str:
    return f"{channel_folder()}/{sampler_id}.sock"


def is_private(folder: str) -> bool:
    return _changed_at(folder) is not None


def running_ids() -> list[str]:
    """It may include samplers that were killed and left their socket behind."""
    if (changed_at := _changed_at(folder := channel_folder())) is None:
        return []
    if time.time() - changed_at < _SETTLED_S:
        return _listed.__wrapped__(folder, changed_at)
    return _listed(folder, changed_at)


def enclosing_ids() -> list[str]:
    return os.environ.get(RECORDER_VARIABLE, "").replace(",", " ").split()


def _changed_at(folder: str) -> float | None:
    """None unless it is a folder that only this user can enter."""
    try:
        return private_since(os.lstat(folder))
    except OSError:
        return None


@lru_cache(maxsize=1)
def _listed(folder: str, changed_at: float) -> list[str]:
    names = os.listdir(folder)  # noqa: PTH208 (pathlib would double what a label costs)
    return sorted(name[: -len(".sock")] for name in names if name.endswith(".sock"))
