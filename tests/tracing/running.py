"""Traces a program with the collector in this process, which is quicker than `gputui record`."""

import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from gputui.model.annotations import Event, Label
from gputui.model.kernels import Dropped, Launches, Work
from gputui.model.system import Gpu
from gputui.tracing.collector import Collector
from gputui.tracing.injection import Injection
from tests.support.shared import REPOSITORY

UUIDS = [f"GPU-0000000{index}-0000-4000-8000-000000000000" for index in range(2)]
GPUS = [Gpu(uuid, index, uuid=uuid) for index, uuid in enumerate(UUIDS)]
_PRELUDE = """
import ctypes, os, sys, time
cuda = ctypes.CDLL("libcuda.so.1")
nvtx = ctypes.CDLL(os.environ["NVTX_LIBRARY"]) if "NVTX_LIBRARY" in os.environ else None
def launch(name, times=1, device=0, duration=1000):
    cuda.launch(name.encode(), device, duration, times)
"""


def cuda_program(text):
    """Python on the fake driver, with `cuda`, `nvtx` and `launch` at hand."""
    path = f"import sys; sys.path.insert(0, {str(REPOSITORY)!r})"
    return [sys.executable, "-S", "-c", path + _PRELUDE + text]


class Traced:
    """Its times are on the monotonic clock. Nothing is collected until the program has ended."""

    def __init__(self, command, *, on=True, label="", variables=()):
        home = Path(os.environ["GPUTUI_RUNTIME_DIR"])
        with closing(Injection(command[0], home, on=on, label=label)) as injection:
            self.warnings, self.switch = [], injection.switch
            collector = Collector(injection.folder, lambda: 0, self.warnings.append)
            environment = {**os.environ, **injection.variables, **dict(variables)}
            self.began = time.monotonic_ns()
            self.done = subprocess.run(command, env=environment, capture_output=True, text=True)
            self.ended = time.monotonic_ns()
            self.found = list(collector.collect(GPUS))
            self.left_behind = [path.name for path in injection.folder.glob("[!.]*")]
            collector.close()

    def _all(self, kind):
        return [item for item in self.found if isinstance(item, kind)]

    def rows(self, work=Work.KERNEL):
        return [
            (operation, *row)
            for it in self._all(Launches)
            for which, *row in zip(it.which, it.starts, it.ends, it.sizes, strict=True)
            if (operation := it.operations[which]).work is work
        ]

    @property
    def counts(self):
        return Counter(operation.name for operation, *_ in self.rows())

    @property
    def dropped(self):
        return sum(it.events for it in self._all(Dropped))

    @property
    def labels(self):
        return list({label.id: label for label in self._all(Label)}.values())

    @property
    def event_kinds(self):
        return [event.kind for event in self._all(Event)]
