"""ROCm's processes. The kernel lists those of every user, with their memory but not their load."""

from contextlib import suppress

from gputui.sources.apis.devices import bus_id
from gputui.sources.roots import read_number, read_text, sysfs


class Kfd:
    def __init__(self, card_bus_id: str) -> None:
        self._root = sysfs() / "class/kfd/kfd"
        self._ids: list[str] = []
        """A partitioned GPU has several."""
        for node in self._root.glob("topology/nodes/*"):
            lines = read_text(node / "properties").splitlines()
            properties = dict(line.partition(" ")[::2] for line in lines)
            domain, location = properties.get("domain", "0"), properties.get("location_id", "")
            gpu_id = read_number(node / "gpu_id")
            if gpu_id and domain.isdecimal() and location.isdecimal():
                # The last three bits may number a partition in place of a PCI function.
                found = bus_id(int(domain), *divmod(int(location) >> 3, 32), 0)
                if found and found[:-1] == card_bus_id[:-1]:
                    self._ids.append(str(gpu_id))

    def read(self) -> dict[int, int]:
        """Bytes by PID. ROCm opens every GPU, so only memory or a queue counts as use."""
        found = {}
        for folder in self._root.glob("proc/[0-9]*") if self._ids else ():
            size = sum(read_number(folder / f"vram_{gpu_id}") or 0 for gpu_id in self._ids)
            queues = map(read_text, folder.glob("queues/*/gpuid"))
            with suppress(OSError, ValueError):  # It may end meanwhile.
                if size or any(it in self._ids for it in queues):
                    found[int(folder.name)] = size
        return found
