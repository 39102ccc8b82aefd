"""Of a user's recorders that see one incident, only the first tells it to a target."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

from gputui.control.client import is_private, runtime_folder

_SAME_WITHIN_S = 120.0
"""Each recorder reads the health counters once a minute, at a moment of its own."""


class Claims:
    """Empty files in the runtime folder. In any doubt, a message goes twice rather than never."""

    def __init__(self) -> None:
        self._began = time.time()
        self._seen: dict[str, float] = {}

    def take(self, *message: object) -> bool:
        """False if another has sent it since this one began, or last came to it."""
        if not is_private(runtime_folder()):
            return True
        folder, now = Path(runtime_folder(), "alerts"), time.time()
        name = hashlib.sha256(ascii(message).encode()).hexdigest()
        self._seen = {it: at for it, at in self._seen.items() if at > now - _SAME_WITHIN_S}
        is_first = True
        with suppress(OSError):
            folder.mkdir(exist_ok=True)
            for path in folder.iterdir():
                if path.stat().st_mtime < now - _SAME_WITHIN_S:
                    path.unlink()
            try:
                (path := folder / name).touch(exist_ok=False)
            except FileExistsError:
                if is_first := path.stat().st_mtime <= self._seen.get(name, self._began):
                    path.touch()
        self._seen[name] = time.time()
        return is_first
