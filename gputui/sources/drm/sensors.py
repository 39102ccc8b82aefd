"""A card's sensors, as its driver's module finds them, and the ways to read one."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from gputui.sources.files import read_number, read_text

Reader = Callable[[], float | None]
"""None is no value this time. The next call may have one."""
MIB = 2**20
SHORTEST_SPAN_S = 0.05


@dataclass
class Sensors:
    integrated: bool
    readers: dict[str, Reader] = field(default_factory=dict)
    """By metric id."""
    estimates: dict[str, str] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    """Where there is more to say than that the driver does not report it."""
    limits: dict[str, float | None] = field(default_factory=dict)
    details: dict[str, str | None] = field(default_factory=dict)

    def add(self, metric: str, reader: Reader | None, estimate: str | None = None) -> None:
        """The first reader that is added for a metric counts."""
        if reader and metric not in self.readers:
            self.readers[metric] = reader
            if estimate:
                self.estimates[metric] = estimate


def number(path: Path | None, per: float = 1) -> Reader | None:
    """None if there is no such file."""
    if path is None or not path.exists():
        return None
    return lambda: None if (value := read_number(path)) is None else value / per


def constant(path: Path | None, per: float = 1) -> float | None:
    reader = number(path, per)
    return reader() if reader else None


def either(paths: Iterable[Path], per: float = 1) -> Reader | None:
    """The first that answers: a file can exist, and fail on every read."""
    readers = [reader for path in paths if (reader := number(path, per))]

    def read() -> float | None:
        return next((value for reader in readers if (value := reader()) is not None), None)

    return read if readers else None


def is_silent(path: Path) -> bool:
    """It exists and cannot be read just now, as during a reset. That says nothing of later."""
    try:
        path.read_bytes()
    except OSError:
        return path.exists()
    return False


def highest(paths: Iterable[Path]) -> Reader | None:
    def read() -> float | None:
        return max((n for n in map(read_number, found) if n is not None), default=None)

    return read if (found := list(paths)) else None


def find_hwmon(device: Path, driver: str) -> Path:
    """i915 may have a folder for each tile beside the card's. It need not exist."""
    named = (it for it in sorted(device.glob("hwmon/hwmon*")) if read_text(it / "name") == driver)
    return next(named, device / "hwmon/none")


def labelled(hwmon: Path, kind: str, label: str, suffix: str = "input") -> Path | None:
    """Such as `temp2_input`, where `temp2_label` says `junction`."""
    found = next((it for it in hwmon.glob(f"{kind}*_label") if read_text(it) == label), None)
    return found and found.with_name(found.name.replace("label", suffix))


class Rate:
    """A counter's growth per second since the last call. It may wrap, restart or step back."""

    def __init__(
        self, path: Path, *, most: float, wraps_at: int | None = None, longest_s: float = 86400.0
    ) -> None:
        """A rate above `most` is a reset, not a reading."""
        self._path, self._most, self._wraps_at, self._longest = path, most, wraps_at, longest_s
        self._before: tuple[float, int] | None = None

    def __call__(self) -> float | None:
        count, now, before = read_number(self._path), time.monotonic(), self._before
        if before and now - before[0] < SHORTEST_SPAN_S:
            return None
        self._before = None if count is None else (now, count)
        if count is None or before is None or now - before[0] > self._longest:
            return None
        step = count - before[1]
        if step < 0 and self._wraps_at:
            step += self._wraps_at
        rate = step / (now - before[0])
        return rate if 0 <= rate <= self._most else None
