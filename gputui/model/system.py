"""The machine that was sampled."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

from gputui.errors import GputuiError

HOST = "host"
"""The device key of host metrics."""
NUMBERING = "GPU numbers"
"""The detail that says where a program's device numbers differ from gputui's."""
LEFT_OUT = "NVIDIA GPUs"
"""The detail that says why they are not listed, though other GPUs are."""
CONTAINER, DRIVER_MODEL, GUESTS = "Container", "Driver model", "vGPUs"
"""Details, of a host and of a GPU, that are there only where processes may be out of sight."""
DRIVER_SILENT = "the NVIDIA driver does not answer; see whether nvidia-smi works"
DRIVER_DENIED = "no permission to use the NVIDIA driver; ask for access to /dev/nvidiactl"
"""The problems of a driver that cannot be used, and yet may be sound."""
NOT_READ = "Columns not read"
"""The detail of a log that lists them. It is about the file, and not the machine."""
NVIDIA, AMD, INTEL = "nvidia", "amd", "intel"
ESTIMATE_MARK = "~"
"""Stands before a reading that is an estimate."""


class State(Enum):
    """Whether a GPU answered. The values are stored in files."""

    OK = 0
    LOST = 1
    STALLED = 2
    DENIED = 3
    ASLEEP = 4

    def __str__(self) -> str:
        return self.name.lower()


_MAKER = re.compile(r"^(NVIDIA |AMD Radeon (?=\w+ \w)|(AMD|Intel) (?!\w{4}:))")
STATE_TEXT = {
    State.OK: "answers again",
    State.LOST: "lost: the driver cannot reach this GPU",
    State.STALLED: "stalled: the driver does not answer",
    State.DENIED: "no permission to read this GPU",
    State.ASLEEP: "asleep",
}


@dataclass(frozen=True)
class Gpu:
    """A GPU, or a MIG instance of one."""

    key: str
    """The UUID, else the bus id, else a stand-in made from the index."""
    index: int
    name: str = "GPU"
    instance: int | None = None
    uuid: str | None = None
    bus_id: str | None = None
    limits: Mapping[str, float] = field(default_factory=dict)
    details: Mapping[str, str] = field(default_factory=dict)
    """Text to show, by its title. What code needs to know is a field."""
    missing: Mapping[str, str] = field(default_factory=dict)
    """Why there are no readings, by metric id or for `processes`."""
    averaged: frozenset[str] = frozenset()
    """Of load, memory controller and power, those whose samples are means of their whole interval.

    The others are glimpses of the driver's last period, as in logs of other programs.
    """
    vendor: str | None = None
    driver: str | None = None
    """NVIDIA's version, or the name of another vendor's kernel module."""
    cuda_version: str | None = None
    pci_id: str | None = None
    """The vendor's and the device's, as in `1002:73BF`."""
    integrated: bool = False
    """It is part of the processor."""
    licence_warning: str | None = None
    """What a virtual GPU without a licence says of it."""
    estimates: Mapping[str, str] = field(default_factory=dict)
    """What a reading really is, by the id of each metric that is not measured as defined."""

    @classmethod
    def unidentified(cls, index: int, instance: int | None = None) -> "Gpu":
        suffix = "" if instance is None else f"-mig{instance}"
        return cls(f"gpu{index}{suffix}", index, instance=instance)

    @property
    def tag(self) -> str:
        return str(self.index) if self.instance is None else f"{self.index}-mig{self.instance}"

    @property
    def order(self) -> tuple[int, int]:
        return self.index, -1 if self.instance is None else self.instance

    @property
    def short_name(self) -> str:
        """Without the words that all of a maker's GPUs have."""
        return _MAKER.sub("", self.name)

    @property
    def is_nvidia(self) -> bool:
        """Also where that is unknown, since logs come from NVIDIA's tools."""
        return self.vendor in (NVIDIA, None)

    def is_estimated(self, metric: str) -> bool:
        return metric in self.estimates


def main_gpus(gpus: Sequence[Gpu]) -> list[Gpu]:
    """Beside a card, an integrated GPU draws the desktop, and would only dilute a total."""
    return [gpu for gpu in gpus if not gpu.integrated] or list(gpus)


def estimate_details(estimates: Mapping[str, str]) -> dict[str, str]:
    return {f"Estimated {metric}": text for metric, text in estimates.items()}


class ClockOffset(NamedTuple):
    seconds: float
    """How far a host's clock was ahead of the recorder's. Its times are corrected already."""
    error: float
    """The most by which that may be wrong."""


@dataclass(frozen=True)
class System:
    host_name: str | None = None
    gpus: tuple[Gpu, ...] = ()
    details: Mapping[str, str] = field(default_factory=dict)
    gpu_problem: str | None = None
    """Why no GPU was found."""
    driver_broken: bool = False
    """There is a driver, and it cannot be used."""
    remote: bool = False
    """It was reached through SSH, and `host_name` is the name that was typed."""
    clock: ClockOffset | None = None
    dated: bool = True
    """Whether times count from the Unix epoch. Other profilers' may count from any moment."""
    cpu_threads: int | None = None
    own_name: str | None = None
    """What a remote host calls itself."""

    @property
    def cards(self) -> list[Gpu]:
        """The GPUs without their MIG instances."""
        return [gpu for gpu in self.gpus if gpu.instance is None]

    def instances_of(self, card: Gpu) -> list[Gpu]:
        return [gpu for gpu in self.gpus if gpu.index == card.index and gpu.instance is not None]

    def keys_of(self, card: Gpu) -> set[str]:
        """Its own, and those of its MIG instances."""
        return {gpu.key for gpu in self.gpus if gpu.index == card.index}

    @property
    def tags(self) -> dict[str, str]:
        """By key."""
        return {gpu.key: gpu.tag for gpu in self.gpus}

    @property
    def drivers(self) -> str:
        return ", ".join(dict.fromkeys(gpu.driver for gpu in self.gpus if gpu.driver))

    def updated_by(self, newer: "System") -> "System":
        """The newer description, keeping the GPUs that only this one knows."""
        if self.remote and newer == System(self.host_name, remote=True):
            return self  # It is only named again, and has not answered yet.
        keys = {gpu.key for gpu in newer.gpus}
        places = {gpu.order for gpu in newer.gpus}
        kept = [
            gpu
            for gpu in self.gpus
            if gpu.key not in keys and not (gpu.order in places and _is_unidentified(gpu))
        ]
        known = {gpu.order for gpu in kept}
        added = [gpu for gpu in newer.gpus if not (gpu.order in known and _is_unidentified(gpu))]
        return replace(newer, gpus=tuple(sorted([*kept, *added], key=lambda gpu: gpu.order)))

    def require_working_driver(self) -> None:
        if self.driver_broken:
            raise GputuiError(self.gpu_problem)

    def require_gpus(self, indices: Collection[int]) -> None:
        if unknown := sorted(set(indices) - {gpu.index for gpu in self.gpus}):
            hint = self.gpu_problem or "leave out --gpus to see which there are"
            raise GputuiError(f"there is no GPU {unknown[0]}; {hint}")


def _is_unidentified(gpu: Gpu) -> bool:
    return gpu.key == Gpu.unidentified(gpu.index, gpu.instance).key
