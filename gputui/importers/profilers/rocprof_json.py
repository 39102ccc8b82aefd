"""The `results.json` of the first rocprof."""

import re
from typing import Any

from gputui.importers.profilers import amd
from gputui.importers.profilers.profile import Profile
from gputui.importers.profilers.trace_events import Event, mapping, text, whole
from gputui.model.kernels import Operation, Work

_COPIES = "COPY"
_ON_DEVICE = re.compile(rf"GPU ?[0-9]+|{_COPIES}")


class RocprofTrace:
    def __init__(self) -> None:
        self._profile = Profile("rocprof")
        self._processes: dict[int | None, str] = {}

    def take(self, event: Event) -> bool:
        """No category marks work: it is whatever runs in a process named as a GPU, or `COPY`."""
        if event.get("ph") == "M":
            name = text(mapping(event.get("args")).get("name"))
            if event.get("name") == "process_name" and _ON_DEVICE.fullmatch(name):
                self._processes[whole(event.get("pid"))] = name.replace(" ", "")
        elif self._processes and (process := self._processes.get(whole(event.get("pid")))):
            args = mapping(event.get("args"))
            if "BeginNs" in args:
                name = amd.kernel_name(text(args.get("KernelName")) or text(event.get("name")))
                operation = Operation(name, process, amd.work_of(name))
                if process == _COPIES:
                    gpu = f"GPU{whole(args.get('dev-id'))}"
                    known = gpu in self._processes.values()
                    operation = Operation(name, gpu if known else "", Work.COPY)
                start, end = whole(args["BeginNs"]), whole(args.get("EndNs"))
                return bool(name) and self._profile.launch(operation, start, end)
        return True

    def finish(self, about: dict[str, Any]) -> Profile:
        return self._profile
