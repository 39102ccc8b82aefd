"""Where a user's running samplers listen. Kept light, for `gputui.label`."""

import os
import stat

RECORDER_VARIABLE = "GPUTUI_RECORDER"
"""In a wrapped command, the ids of the recordings around it, innermost first."""


def channel_folder() -> str:
    # Not XDG_RUNTIME_DIR or TMPDIR: those differ between cron, Slurm and a login, and the first
    # is removed at logout, while a daemon runs on.
    return os.environ.get("GPUTUI_RUNTIME_DIR") or f"/tmp/gputui-{os.getuid()}"


def socket_path(sampler_id: str) -> str:
    return f"{channel_folder()}/{sampler_id}.sock"


def is_private(folder: str) -> bool:
    try:
        status = os.lstat(folder)
    except OSError:
        return False
    mine = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid()
    return mine and not status.st_mode & 0o077


def running_ids() -> list[str]:
    """It may include samplers that were killed and left their socket behind."""
    if not is_private(folder := channel_folder()):
        return []
    names = os.listdir(folder)  # noqa: PTH208 (pathlib would double what a label costs)
    return sorted(name[: -len(".sock")] for name in names if name.endswith(".sock"))


def enclosing_ids() -> list[str]:
    return [id_ for id_ in os.environ.get(RECORDER_VARIABLE, "").split(",") if id_]
