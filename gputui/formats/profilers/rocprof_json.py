"""The `results.json` of the first rocprof."""

import re
from typing import Any

from gputui.formats.profilers import amd
from gputui.formats.profilers.profile import Profile
from gputui.formats.profilers.trace_events import Event, mapping, text, whole
from gputui.model.kernels import Operation

_GPU = re.compile(r"GPU ?[0-9]+")


class RocprofTrace:
    def __init__(self) -> None:
        self._profile = Profile("rocprof")
        self._gpus: dict[int | None, str] = {}

    def take(self, event: Event) -> bool:
        """No category marks a kernel: it is whatever runs in a process that is named as a GPU."""
        if event.get("ph") == "M":
            name = text(mapping(event.get("args")).get("name"))
            if event.get("name") == "process_name" and _GPU.fullmatch(name):
                self._gpus[whole(event.get("pid"))] = name
        elif self._gpus and (gpu := self._gpus.get(whole(event.get("pid")))):
            args = mapping(event.get("args"))
            if "BeginNs" in args:
                name = amd.kernel_name(text(args.get("KernelName")) or text(event.get("name")))
                start, end = whole(args["BeginNs"]), whole(args.get("EndNs"))
                return bool(name) and self._profile.launch(Operation(name, gpu), start, end)
        return True

    def finish(self, about: dict[str, Any]) -> Profile:
        return self._profile
