"""Finds a traced device among the recording's GPUs. Ordinals differ between processes."""

from collections.abc import Sequence

from gputui.model.system import Gpu
from gputui.sources.apis.devices import bus_id_in


class Devices:
    def __init__(self, gpus: Sequence[Gpu] = ()) -> None:
        self.gpus = gpus
        self._unsampled: dict[str, list[str]] = {}

    def key(self, description: str) -> str:
        """For a device that is not sampled, its name, with a number if others share it."""
        if not description:
            return "unknown device"
        uuid, bus_id, name = description.split("\t", 2)
        for gpu in self.gpus:
            if uuid and (gpu.uuid or "").replace("-", "").lower().endswith(uuid):
                return gpu.key
        for gpu in self.gpus:
            if bus_id_in(gpu.bus_id) == bus_id:
                return gpu.key
        namesakes = self._unsampled.setdefault(name, [])
        if (identity := uuid or bus_id) not in namesakes:
            namesakes.append(identity)
        return f"{name} #{place + 1}" if (place := namesakes.index(identity)) else name
