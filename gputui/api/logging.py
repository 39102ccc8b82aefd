"""`gputui.log`: as cheap as a label, and it never waits for a GPU."""

import json
import math
import os
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, SupportsFloat

from gputui.api.labelling import before_flush, sender
from gputui.control.client import enclosing_ids, running_ids
from gputui.control.requests import LOG_LINE
from gputui.model.logged import MAX_NAME_LENGTH, logged_metric
from gputui.native.processes import after_fork

MAX_NAMES = 64
BURST_CALLS, CALLS_A_SECOND = 2000, 200
"""Calls that come faster are folded into one."""
_MOST_WAITING, _MOST_WARNINGS = 4096, 16
_LAST_WAIT_S = 2.0
_encode = json.JSONEncoder(separators=(",", ":")).encode


def log(**values: SupportsFloat | None) -> None:
    """Put numbers on the timeline of the recordings that `gputui.label` would reach.

    A name such as `tokens`, `samples` or `steps` counts the work done since the last call, and
    becomes a rate. A CUDA tensor or JAX array is copied in the background, and read by a later
    call. It never raises.
    """
    try:
        if enclosing_ids() or running_ids():
            _logger.log(values)
    except Exception:  # Not `suppress`: every microsecond here is the user's.
        return


class _Copy(NamedTuple):
    """A number on its way from a device."""

    is_ready: Callable[[], bool]
    source: Any


class _Logger:
    def __init__(self) -> None:
        self._names: set[str] = set()
        self._warned: set[str] = set()
        self.forget()

    def forget(self) -> None:
        """A forked child must not send again what its parent holds."""
        self._lock = threading.RLock()
        self._waiting: deque[tuple[float, str, _Copy]] = deque()
        self._folded: dict[str, float] = {}
        self._folded_at = self._filled_at = 0.0
        self._spare = float(BURST_CALLS)

    def log(self, values: Mapping[str, Any]) -> None:
        now, numbers = time.monotonic(), {}
        with self._lock:
            if self._waiting and not _is_capturing():
                self._read_copies()
            for name, value in values.items():
                if value is None or not (name in self._names or self._admits(name)):
                    continue
                found = value if type(value) is float else self._number(name, value)
                if isinstance(found, _Copy):
                    self._waiting.append((now, name, found))
                elif found is not None:
                    numbers[name] = found
            if numbers:
                self._put(numbers, now)

    def flush(self) -> None:
        """The one call that waits for a device, and not for ever: its kernel may be hung."""
        deadline = time.monotonic() + _LAST_WAIT_S
        with self._lock:
            while self._read_copies() and time.monotonic() < deadline:
                time.sleep(0.002)
            self._send_folded()
            for name in {name for _, name, _ in self._waiting}:
                self._warn(name, "its last values still wait for the GPU")

    def _admits(self, name: str) -> bool:
        if len(name) > MAX_NAME_LENGTH:
            self._warn(name, f"a name takes at most {MAX_NAME_LENGTH} characters")
        elif len(self._names) >= MAX_NAMES:
            self._warn(name, f"a program may log {MAX_NAMES} names")
        else:
            self._names.add(name)
        return name in self._names

    def _number(self, name: str, value: Any) -> float | _Copy | None:
        try:
            found = float(value) if type(value) is int else _without_waiting(value)
            if isinstance(found, _Copy) and len(self._waiting) >= _MOST_WAITING:
                raise ValueError(f"{_MOST_WAITING:,} earlier values still wait for the GPU")
        except Exception as error:
            self._warn(name, str(error).partition("\n")[0])
            return None
        return found

    def _read_copies(self) -> int:
        """Those of one call stay together, with its time. Returns how many still wait."""
        calls: dict[float, dict[str, float]] = {}
        while self._waiting:
            at, name, copy = self._waiting[0]
            try:
                if not copy.is_ready():
                    break
                calls.setdefault(at, {})[name] = float(copy.source.item())
            except Exception as error:  # The array was donated, or its device has failed.
                self._warn(name, str(error).partition("\n")[0])
            self._waiting.popleft()
        for at, numbers in calls.items():
            self._put(numbers, at)
        return len(self._waiting)

    def _put(self, numbers: dict[str, float], at: float) -> None:
        if at > self._filled_at:
            self._spare = min(BURST_CALLS, self._spare + (at - self._filled_at) * CALLS_A_SECOND)
            self._filled_at = at
        if self._spare >= 1:
            self._send_folded()
            self._send(numbers, at)
            return
        for name, value in numbers.items():
            before = self._folded.get(name, 0.0)
            if logged_metric(name).is_count and 0 <= value < math.inf:
                self._folded[name] = before + value
            elif math.isfinite(before) and not logged_metric(name).is_count:  # A NaN is news.
                self._folded[name] = value
        self._folded_at = max(self._folded_at, at)

    def _send_folded(self) -> None:
        if self._folded:
            folded, self._folded = self._folded, {}
            self._send(folded, self._folded_at)

    def _send(self, numbers: dict[str, float], at: float) -> None:
        self._spare -= 1
        around = enclosing_ids()
        who = "" if around else f',"outsider":{os.getpid()}'
        sender.send(around or running_ids(), LOG_LINE % (_encode(numbers), at, who), optional=True)

    def _warn(self, name: str, reason: str) -> None:
        name = name[:MAX_NAME_LENGTH]
        if name not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(name)
            with suppress(Warning):  # Under `-W error`, the other values still go.
                text = f"gputui.log leaves out {name!r}: {reason}"
                warnings.warn(text, RuntimeWarning, stacklevel=5)


def _without_waiting(value: Any) -> float | _Copy:
    """`float` of an array on a device would stop the host until the device had caught up."""
    if isinstance(value, str | bytes) or not hasattr(value, "__float__"):
        raise TypeError(f"a {type(value).__name__} is not a number")
    if (size := math.prod(getattr(value, "shape", ()))) != 1:
        raise ValueError(f"it has {size:,} elements, not one")
    if getattr(value, "is_cuda", False):
        cuda = sys.modules["torch"].cuda
        if _is_capturing():
            raise ValueError("a CUDA graph is being captured")
        # The copy takes its place in the stream, and lands in pinned memory.
        copy, done = value.detach().to("cpu", non_blocking=True), cuda.Event()
        done.record(cuda.current_stream(value.device))
        return _Copy(done.query, copy)
    if hasattr(value, "copy_to_host_async"):  # JAX
        value.copy_to_host_async()
        return _Copy(value.is_ready, value)
    if "cpu" not in (device := str(getattr(value, "device", "cpu"))).lower():
        raise ValueError(f"reading it would wait for {device}; pass float(...) to do that")
    return float(value.item() if hasattr(value, "item") else value)


def _is_capturing() -> bool:
    """Asking after an event would spoil the CUDA graph."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return bool(cuda and cuda.is_initialized() and cuda.is_current_stream_capturing())


_logger = _Logger()
after_fork(_logger.forget)
before_flush.append(_logger.flush)
