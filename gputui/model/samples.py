"""One tick's readings and the order that they are stored in, and values with times of their own."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from gputui.model.catalogue import BUILT_IN, Metric
from gputui.model.system import HOST, Gpu

STATE = "state"
"""A GPU's `State` is stored like a metric, so that every sample has one."""

Readings = Mapping[str, Mapping[str, float]]
"""Values by device key and metric id. What is missing is absent."""


class Group(NamedTuple):
    """A metric's columns, one for each device that has it."""

    metric: str
    decimals: int
    devices: tuple[str, ...]
    unit: str = ""
    """Of a metric that is not built in."""


@dataclass(frozen=True)
class Layout:
    groups: tuple[Group, ...]

    @classmethod
    def for_gpus(cls, gpus: Iterable[Gpu], wanted: Collection[str] = BUILT_IN) -> "Layout":
        gpus = tuple(gpus)
        groups = [Group(STATE, 0, tuple(gpu.key for gpu in gpus))]
        for metric in BUILT_IN.values():
            keys = tuple(gpu.key for gpu in gpus if metric.id not in gpu.missing)
            groups.append(Group(metric.id, metric.decimals, (HOST,) if metric.on_host else keys))
        kept = (group for group in groups if group.metric in wanted or group.metric == STATE)
        # With no GPU and no host metric, samples still need a column to be stored in.
        return cls(tuple(group for group in kept if group.devices) or (groups[-1],))

    @cached_property
    def columns(self) -> list[tuple[str, str]]:
        """The device and metric of each column."""
        return [(device, group.metric) for group in self.groups for device in group.devices]

    @cached_property
    def own_metrics(self) -> list[Metric]:
        """Those that are not built in."""
        return [
            Metric.stored(it.metric, it.unit, it.decimals, on_host=it.devices == (HOST,))
            for it in self.groups
            if it.metric not in BUILT_IN and it.metric != STATE
        ]

    @cached_property
    def scales(self) -> list[float]:
        return [10.0**group.decimals for group in self.groups for _ in group.devices]

    @cached_property
    def places(self) -> dict[str, tuple[int, tuple[str, ...]]]:
        """Each metric's first column, and its devices."""
        places = {}
        first = 0
        for group in self.groups:
            places[group.metric] = first, group.devices
            first += len(group.devices)
        return places

    def renamed(self, device: Callable[[str], str], name: Callable[[str], str]) -> "Layout":
        """With other keys for its devices, and other ids and units for its own metrics."""
        own = {metric.id for metric in self.own_metrics}
        groups = (it._replace(devices=tuple(map(device, it.devices))) for it in self.groups)
        return Layout(
            tuple(
                it._replace(metric=name(it.metric), unit=name(it.unit)) if it.metric in own else it
                for it in groups
            )
        )

    def arrange(self, readings: Readings) -> list[float | None]:
        nothing: Mapping[str, float] = {}
        return [readings.get(device, nothing).get(metric) for device, metric in self.columns]

    def readings(self, values: Sequence[float | None]) -> dict[str, dict[str, float]]:
        found = {
            device: {
                id_: it for id_, place in places if (it := values[place]) is not None and it == it
            }
            for device, places in self._by_device.items()
        }
        return found if all(found.values()) else {key: own for key, own in found.items() if own}

    @cached_property
    def _by_device(self) -> dict[str, list[tuple[str, int]]]:
        found: dict[str, list[tuple[str, int]]] = {}
        for place, (device, metric) in enumerate(self.columns):
            found.setdefault(device, []).append((metric, place))
        return found


class Sample(NamedTuple):
    time: float
    interval: float
    layout: Layout
    values: Sequence[float | None]


class Points(NamedTuple):
    """Values of a sparse series, such as a counter. They keep their own times, and 64 bits."""

    metric: Metric
    device: str
    times: Sequence[float]
    values: Sequence[float]
