"""What unitrace writes with `--chrome-kernel-logging` or `--chrome-device-logging`."""

import re
from typing import Any

from gputui.importers.profilers import intel
from gputui.importers.profilers.profile import Profile
from gputui.importers.profilers.trace_events import Event, text, times, whole

_TILE = re.compile(r"Tile #[0-9]{1,3}: ")


class UnitraceTrace:
    def __init__(self) -> None:
        self._profile = Profile("unitrace", dated=True)
        self._devices: dict[int | None, str] = {}

    def take(self, event: Event) -> bool:
        if event.get("cat") != "gpu_op" or event.get("ph") != "X":
            return True
        # Each device is a process, with an id that counts down from the largest there is.
        device = self._devices.setdefault(whole(event.get("pid")), str(len(self._devices)))
        operation, size = intel.operation(_TILE.sub("", text(event.get("name")), 1), device)
        operation = operation._replace(stream=whole(event.get("tid")))
        start, end = times(event)
        return bool(operation.name) and self._profile.launch(operation, start, end, size)

    def finish(self, about: dict[str, Any]) -> Profile:
        return self._profile
