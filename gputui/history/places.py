"""Where histories are kept, and which one a command reads. Kept light, for the monitor's start."""

import os
import re
import socket
from pathlib import Path
from typing import NamedTuple

from gputui.errors import GputuiError
from gputui.folders import state_folder
from gputui.gpd.files import existing_parts, is_being_recorded

INDEX_NAME = "index.sqlite"
_BASE_NAME = "history.gpd"
_MACHINE_FOLDER = "/var/lib/gputui/history"


def host_name() -> str:
    """Fit to be in the name of a file or a systemd unit."""
    return re.sub(r"[^A-Za-z0-9.-]|^\.", "_", socket.gethostname()) or "_"


class Place(NamedTuple):
    folder: Path
    is_machine_wide: bool = False

    @classmethod
    def own(cls) -> "Place":
        return cls(state_folder() / "history" / host_name())

    @classmethod
    def machine_wide(cls) -> "Place":
        root = os.environ.get("GPUTUI_MACHINE_HISTORY") or _MACHINE_FOLDER
        return cls(Path(root).absolute() / host_name(), is_machine_wide=True)

    @property
    def base(self) -> Path:
        """The name of the rotated recording."""
        return self.folder / _BASE_NAME

    @property
    def is_closed(self) -> bool:
        """It exists, and this user may not read it."""
        return os.path.isdir(self.folder) and not os.access(self.folder, os.R_OK | os.X_OK)  # noqa: PTH112

    def parts(self) -> list[Path]:
        """Oldest first."""
        return list(existing_parts(self.base).values()) if os.access(self.folder, os.R_OK) else []

    def is_recording(self) -> bool:
        return any(map(is_being_recorded, self.parts()[-1:]))


def folder_of(part: Path) -> Path | None:
    """That of the history which this is a part of."""
    folders = Place.own().folder, Place.machine_wide().folder
    return next((it for it in folders if it == part.absolute().parent), None)


def find_history() -> Place | None:
    """One that is recording, else one that has; and the user's own before the machine's."""
    found = [place for place in (Place.own(), Place.machine_wide()) if place.parts()]
    return max(found, key=Place.is_recording, default=None)


def require_history() -> Place:
    if place := find_history():
        return place
    remedy = "start one with `gputui history on`"
    if Place.machine_wide().is_closed:
        raise GputuiError(
            f"give a FILE: you may not read this machine's history; ask its administrator, or "
            f"{remedy}"
        )
    raise GputuiError(f"give a FILE: there is no history to read; {remedy}")
