"""Kernels in the Chrome trace format, named as PyTorch's profiler names them."""

import json
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from gputui.analysis.kernel_range import Device, KernelRange
from gputui.formats.kernel_rows import portions
from gputui.model.kernels import NO_SIZE, Operation, Work

_CATEGORIES = {Work.KERNEL: "kernel", Work.COPY: "gpu_memcpy", Work.BARRIER: "barrier"}
_FIRST_TID = 100_000
_MOST_LANES = 64


def compact(event: Any) -> str:
    return json.dumps(event, separators=(",", ":"))


class KernelEvents:
    """Slices on one track must not straddle each other, so a stream gets more where they do."""

    def __init__(self, kernels: KernelRange, pids: Mapping[str, int], zero_ns: int) -> None:
        self._kernels, self._pids, self._zero = kernels, pids, zero_ns
        self._free_tids = count(_FIRST_TID)
        self._streams: dict[tuple[str, int | None, int | None], list[list[int]]] = {}
        """The end of each lane's last slice, and its thread id."""

    def __iter__(self) -> Iterator[str]:
        """A few events in each text."""
        operations = self._kernels.log.operations
        openings = [self._opening(it) if it.gpu in self._pids else "" for it in operations]
        lanes_of = [self._streams.setdefault((it.gpu, it.pid, it.stream), []) for it in operations]
        for rows in portions(self._kernels):
            events = []
            columns = rows.which, rows.starts - self._zero, rows.ends - self._zero, rows.all_sizes()
            for place, start, end, size in zip(*(it.tolist() for it in columns), strict=True):
                when = f'"ts":{start // 1000}.{start % 1000:03}'
                if operations[place].work is Work.MEMORY:
                    events.append(f'{openings[place]}"value":{max(0, size)}}},{when}}}')
                    continue
                lanes = lanes_of[place]
                lane = next((it for it in lanes if it[0] <= start), None)
                if lane is None and len(lanes) < _MOST_LANES:
                    lanes.append([end, next(self._free_tids)])
                    events.append(self._title(operations[place], lanes[-1][1]))
                lane = lane or lanes[-1]
                lane[0], more = end, "" if size == NO_SIZE else f',"bytes":{size}'
                when += f',"dur":{(end - start) / 1000}'
                events.append(f'{openings[place]}{more}}},"tid":{lane[1]},{when}}}')
            yield ",\n".join(events)

    def _opening(self, operation: Operation) -> str:
        """An event's text, up to within its `args`."""
        name, key, work, stream, pid, grid, block = operation
        if work is Work.MEMORY:
            name = "allocated_bytes" + f" of process {pid}" * (pid is not None)
            return compact({"ph": "C", "name": name, "pid": self._pids[key], "args": {}})[:-2]
        gpu = Device.of(self._kernels.timeline.system, key).gpu
        known = {"stream": stream, "process": pid, "grid": grid, "block": block}
        given = {field: value for field, value in known.items() if value is not None}
        args = {"device": gpu.index if gpu else key, **given}
        event = {"ph": "X", "cat": _CATEGORIES[work], "name": name, "pid": self._pids[key]}
        return compact({**event, "args": args})[:-2]

    def _title(self, operation: Operation, tid: int) -> str:
        name = "Kernels" if operation.stream is None else f"Stream {operation.stream}"
        name += f" of process {operation.pid}" * (operation.pid is not None)
        about = {"ph": "M", "name": "thread_name", "pid": self._pids[operation.gpu], "tid": tid}
        return compact({**about, "args": {"name": name}})
