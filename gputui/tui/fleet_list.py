"""The GPUs of many hosts as one list: its order, its filter, and the place in it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from gputui.model.system import Gpu, State

_IDLE_BELOW_PCT = 5


class Entry(NamedTuple):
    host: str
    gpu: Gpu | None
    """None stands for a host whose GPUs are not known."""
    values: Mapping[str, float]
    trouble: str | None = None
    verdict: str | None = None
    throttled_by: Sequence[str] = ()
    is_harmless: bool = False
    """The trouble is a program's own, and not the GPU's."""

    @property
    def is_failing(self) -> bool:
        return bool(self.trouble) and not str(self.trouble).startswith(str(State.ASLEEP))

    @property
    def place(self) -> tuple[str, str | None]:
        return self.host, self.gpu.key if self.gpu else None

    @property
    def load(self) -> float | None:
        return self.values.get("gpu_util_pct", self.values.get("sm_active_pct"))

    @property
    def is_idle(self) -> bool:
        return self.load is not None and self.load < _IDLE_BELOW_PCT

    @property
    def is_throttled(self) -> bool:
        return bool(self.throttled_by)


# Idle GPUs that hold the most memory come first, and throttled ones with the lowest clock.
ORDERS: dict[str, Callable[[Entry], tuple[float, ...]]] = {
    "host": lambda _: (),
    "idle": lambda it: (it.load is None, it.load or 0, -it.values.get("mem_used_mib", 0)),
    "throttled": lambda it: (
        not it.is_throttled,
        it.values.get("sm_clock_mhz", 0) * it.is_throttled,
    ),
    "failing": lambda it: (not it.is_failing, it.is_harmless),
}


class FleetList:
    def __init__(self) -> None:
        self.showing = True
        self.order, self.filter = "host", ""
        self.entries: list[Entry] = []
        self.tally: dict[str, int] = {}
        self.position = 0
        self._all: Sequence[Entry] = ()

    @property
    def current(self) -> Entry | None:
        return self.entries[self.position] if self.entries else None

    def update(self, entries: Sequence[Entry]) -> None:
        """The selection stays on its GPU."""
        held = self.current
        self._all = entries
        self.tally = {
            "GPU": sum(bool(it.gpu) for it in entries),
            "host": len({it.host for it in entries}),
            "idle": sum(it.is_idle for it in entries),
            "throttled": sum(it.is_throttled for it in entries),
            "failing": sum(it.is_failing for it in entries),
        }
        self.arrange()
        self.position = next(
            (n for n, it in enumerate(self.entries) if held and it.place == held.place), 0
        )

    def arrange(self) -> None:
        word = self.filter.casefold()
        kept = (it for it in self._all if word in it.host.casefold())
        self.entries, self.position = sorted(kept, key=ORDERS[self.order]), 0

    def move(self, steps: int) -> None:
        self.position = max(0, min(self.position + steps, len(self.entries) - 1))
