"""A history's limits, and keeping its folder within them and closed to all but its readers."""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gputui.errors import GputuiError
from gputui.history.places import INDEX_NAME, Place
from gputui.native.files import open_movable, remove_unless_open

_SETTINGS_NAME = "settings.json"
_LONGEST_PART_S, _FEWEST_PARTS = 3600.0, 24


class Settings(NamedTuple):
    keep_s: float = 30 * 86400.0
    max_mib: float = 2048.0
    interval_s: float = 1.0
    readers: str = ""
    """The group that may read a machine's history."""

    @classmethod
    def of(cls, place: Place) -> "Settings":
        """A damaged file is an error, since the defaults might delete what it meant to keep."""
        path = place.folder / _SETTINGS_NAME
        try:
            stored = json.loads(path.read_bytes())
            found = cls(*(type(usual)(stored[name]) for name, usual in cls()._asdict().items()))
            if min(found.keep_s, found.max_mib, found.interval_s) > 0:
                return found
        except FileNotFoundError:
            return cls()
        except (ValueError, LookupError, TypeError):
            pass
        raise GputuiError(f"{path} is damaged; delete it, and give `gputui history on` its limits")

    def save(self, place: Place) -> None:
        staging = place.folder / f".{_SETTINGS_NAME}"
        with open(staging, "w", encoding="utf-8", opener=open_movable) as file:
            json.dump(self._asdict(), file, indent=2)
            file.flush()
            os.fsync(file.fileno())
        staging.replace(place.folder / _SETTINGS_NAME)

    @property
    def part_s(self) -> float:
        """Parts expire whole, so each is a small share of what is kept."""
        return max(self.interval_s, min(_LONGEST_PART_S, self.keep_s / _FEWEST_PARTS))


def create_folder(place: Place) -> None:
    """Any user may see that a machine has a history, whatever root's umask."""
    for folder in reversed([it for it in place.folder.parents if not it.exists()]):
        folder.mkdir(0o700, exist_ok=True)
        if place.is_machine_wide:
            folder.chmod(0o755)
    place.folder.mkdir(0o700, exist_ok=True)


def size_of(place: Place) -> int:
    return sum(status.st_size for _, status in _statuses([*place.parts(), _index(place)]))


def remove_old_parts(place: Place, settings: Settings) -> None:
    """Never the newest, which is being written."""
    parts = _statuses(place.parts())
    total = sum(status.st_size for _, status in parts)
    # The index shrinks with the parts.
    room = settings.max_mib * 2**20 * total / max(1, size_of(place))
    for path, status in parts[:-1]:
        if total > room or status.st_mtime < time.time() - settings.keep_s:
            remove_unless_open(path)
            total -= status.st_size


def group_id(name: str) -> int:
    if sys.platform == "win32":
        raise GputuiError("--readers needs Unix groups; share the folder through its properties")
    import grp

    try:
        return grp.getgrnam(name).gr_gid
    except (KeyError, ValueError):
        raise GputuiError(f"there is no group {name[:40]!r}") from None


def admit_readers(place: Place, readers: str) -> None:
    """To the parts, the index and the settings. Later parts take after the last."""
    if sys.platform == "win32" or not place.is_machine_wide:
        return
    group = group_id(readers) if readers else os.getgid()
    files = *place.parts(), _index(place), place.folder / _SETTINGS_NAME
    for path, status in _statuses([place.folder, *files]):
        mode = (0o750 if readers else 0o700) & (0o777 if path == place.folder else 0o666)
        # Touching a part needlessly would make the index take it for a new one.
        if (status.st_gid, status.st_mode & 0o777) != (group, mode):
            with suppress(FileNotFoundError):
                path.chmod(mode & 0o700)
                os.chown(path, -1, group)
                path.chmod(mode)


def _index(place: Place) -> Path:
    return place.folder / INDEX_NAME


def _statuses(paths: list[Path]) -> list[tuple[Path, os.stat_result]]:
    found = []
    for path in paths:
        with suppress(FileNotFoundError):
            found.append((path, path.stat()))
    return found
