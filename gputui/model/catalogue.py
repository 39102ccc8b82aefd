"""The metrics that a recording can hold, and the lines that draw them.

To add one, give it an entry here and a reading in a source. Its column in every export, its name in
Prometheus, its key on screen and its row in the manual all follow from the entry.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property


@dataclass(frozen=True, eq=False)
class Series:
    """A line on the graph: the sum of the metrics that name it.

    Lines with the same id go by one key and one setting, which are those of the first.
    """

    id: str
    name: str
    key: str
    full_scale: float | str | None = 100.0
    """What the graph shows as 100%: a number, a metric, a GPU limit, or the peak in view."""
    shown: bool = False
    own_colour: str | None = None
    logged: "Metric | None" = None
    """What it draws, if that came from `gputui.log`."""

    @cached_property
    def colour(self) -> str:
        """Its role in a theme."""
        return self.own_colour or self.id

    @cached_property
    def metrics(self) -> tuple["Metric", ...]:
        own = (metric for metric in BUILT_IN.values() if metric.series is self)
        return (self.logged,) if self.logged else tuple(own)

    @cached_property
    def full_name(self) -> str:
        return self.metrics[0].name if len(self.metrics) == 1 else f"{self.name} traffic"

    @cached_property
    def unit(self) -> str:
        return self.metrics[0].unit

    @cached_property
    def on_host(self) -> bool:
        return self.metrics[0].on_host


@dataclass(frozen=True)
class Metric:
    id: str
    group: str
    name: str
    unit: str
    decimals: int
    """Samples are stored to this many places."""
    description: str
    series: Series | None = None
    exposed_as: str | None = None
    """Its name in Prometheus, between the prefix and the unit, if not that of its id."""
    on_host: bool = False
    is_counter: bool = False
    """A total that only grows, and so holds its value until the next."""
    is_count: bool = False
    """Each value is the work done since the one before."""

    @classmethod
    def stored(
        cls, id_: str, unit: str, decimals: int = 0, *, on_host: bool, is_counter: bool = False
    ) -> "Metric":
        """One that a file brings, of which nothing else is known."""
        description = "Stored in this recording"
        return cls(id_, "other", id_, unit, decimals, description, None, None, on_host, is_counter)


class Catalogue(Mapping[str, Metric]):
    """Metrics by id, in the order of an export's columns."""

    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = {metric.id: metric for metric in metrics}
        self.gpu = {id_: it for id_, it in self._metrics.items() if not it.on_host}
        self.host = {id_: it for id_, it in self._metrics.items() if it.on_host}

    def __getitem__(self, id_: str) -> Metric:
        return self._metrics[id_]

    def __contains__(self, id_: object) -> bool:
        return id_ in self._metrics

    def __iter__(self) -> Iterator[str]:
        return iter(self._metrics)

    def __len__(self) -> int:
        return len(self._metrics)

    def extended(self, metrics: Iterable[Metric]) -> "Catalogue":
        """With those that it lacks. A known id keeps its meaning."""
        new = [metric for metric in metrics if metric.id not in self._metrics]
        return Catalogue([*self._metrics.values(), *new]) if new else self

    def group(self, name: str) -> tuple[str, ...]:
        return tuple(id_ for id_, metric in self._metrics.items() if metric.group == name)

    @cached_property
    def lines(self) -> tuple[Series, ...]:
        return tuple(dict.fromkeys(it.series for it in self._metrics.values() if it.series))

    @cached_property
    def series(self) -> dict[str, Series]:
        """The first line of each id."""
        return {it.id: next(one for one in self.lines if one.id == it.id) for it in self.lines}


_PCIE = Series("bus", "PCIe", "x", "pcie_max_mib_s")
_NVLINK = Series("nvlink", "NVLink", "X", None)
_NETWORK = Series("network", "Net", "n", None)
_DISK = Series("disk", "Disk", "o", None)

# fmt: off
_GPU = (
    Metric("gpu_util_pct", "load", "GPU utilisation", "%", 1,
           "Share of time in which any kernel ran, however small",
           Series("gpu", "GPU", "g", shown=True), exposed_as="utilization"),
    Metric("sm_active_pct", "activity", "SM activity", "%", 1,
           "Share of the streaming multiprocessors that had work",
           Series("sm", "SM", "s", shown=True)),
    Metric("sm_occupancy_pct", "activity", "SM occupancy", "%", 1,
           "Resident warps, as a share of the most that fit"),
    Metric("tensor_active_pct", "activity", "Tensor activity", "%", 1,
           "Share of cycles in which the tensor cores worked",
           Series("tensor", "Tensor", "t")),
    Metric("fp16_active_pct", "activity", "FP16 activity", "%", 1,
           "Share of cycles in the FP16 pipe"),
    Metric("fp32_active_pct", "activity", "FP32 activity", "%", 1,
           "Share of cycles in the FP32 pipe"),
    Metric("fp64_active_pct", "activity", "FP64 activity", "%", 1,
           "Share of cycles in the FP64 pipe"),
    Metric("dram_bw_pct", "activity", "DRAM bandwidth", "%", 1,
           "Traffic to the GPU's memory, as a share of its peak",
           Series("dram", "DRAM", "y"), exposed_as="dram_bandwidth"),
    Metric("mem_used_mib", "memory", "Framebuffer used", "MiB", 0,
           "GPU memory in use, without what the driver reserves",
           Series("framebuffer", "Memory", "f", "mem_total_mib", shown=True),
           exposed_as="memory_used"),
    Metric("mem_total_mib", "memory", "Framebuffer size", "MiB", 0, "GPU memory installed",
           exposed_as="memory_size"),
    Metric("mem_shared_mib", "memory", "Shared memory used", "MiB", 0,
           "Host memory that the GPU has mapped, which AMD calls GTT",
           Series("framebuffer", "Shared", "f", "mem_shared_max_mib", own_colour="shared_memory"),
           exposed_as="shared_memory_used"),
    Metric("mem_util_pct", "load", "Memory controller", "%", 1,
           "Share of time in which GPU memory was read or written",
           Series("memory_controller", "MemCtl", "m"), exposed_as="memory_controller"),
    Metric("power_w", "power", "Power", "W", 1, "Board power draw",
           Series("power", "Power", "w", "power_limit_w")),
    Metric("power_limit_w", "power", "Power limit", "W", 1, "The power limit in force"),
    Metric("temp_c", "thermal", "Temperature", "°C", 0, "GPU die temperature",
           Series("temperature", "Temp", "C"), exposed_as="temperature"),
    Metric("temp_hotspot_c", "thermal", "Hotspot temperature", "°C", 0,
           "Temperature of the hottest point of the die, by which AMD cards slow down",
           Series("temperature", "Hot", "C", own_colour="hotspot"),
           exposed_as="hotspot_temperature"),
    Metric("fan_pct", "thermal", "Fan", "%", 0, "Fan speed, as a share of its maximum",
           Series("fan", "Fan", "F")),
    Metric("fan_rpm", "thermal", "Fan speed", "rpm", 0, "Speed of the fastest fan",
           Series("fan", "RPM", "F", None)),
    Metric("sm_clock_mhz", "clocks", "SM clock", "MHz", 0,
           "Clock of the SMs, or of the shader cores",
           Series("clock", "Clock", "k", "sm_clock_max_mhz")),
    Metric("mem_clock_mhz", "clocks", "Memory clock", "MHz", 0, "Clock of the GPU's memory",
           Series("memory_clock", "MemClk", "K", "mem_clock_max_mhz"), exposed_as="memory_clock"),
    Metric("throttle", "clocks", "Throttle reasons", "", 0,
           "Why the clocks are held down, as a bit mask", exposed_as="throttle_mask"),
    Metric("enc_util_pct", "video", "Encoder", "%", 1, "Video encoder load",
           Series("encoder", "Enc", "e"), exposed_as="encoder"),
    Metric("dec_util_pct", "video", "Decoder", "%", 1, "Video decoder load",
           Series("decoder", "Dec", "d"), exposed_as="decoder"),
    Metric("pcie_rx_mib_s", "links", "PCIe received", "MiB/s", 0, "PCIe traffic to the GPU", _PCIE,
           exposed_as="pcie_receive"),
    Metric("pcie_tx_mib_s", "links", "PCIe sent", "MiB/s", 0, "PCIe traffic from the GPU", _PCIE,
           exposed_as="pcie_transmit"),
    Metric("pcie_link_gen", "links", "PCIe generation", "", 0,
           "Generation that the PCIe link runs at; an idle GPU may lower it",
           exposed_as="pcie_link_generation"),
    Metric("pcie_link_width", "links", "PCIe width", "", 0, "Lanes that the PCIe link uses",
           exposed_as="pcie_link_lanes"),
    Metric("nvlink_rx_mib_s", "links", "NVLink received", "MiB/s", 0,
           "Traffic to the GPU over all NVLinks", _NVLINK, exposed_as="nvlink_receive"),
    Metric("nvlink_tx_mib_s", "links", "NVLink sent", "MiB/s", 0,
           "Traffic from the GPU over all NVLinks", _NVLINK, exposed_as="nvlink_transmit"),
    Metric("protocol_fps", "protocol", "Protocol frame rate", "fps", 0,
           "Frames delivered to a remote desktop, while a capture or encoder session runs",
           Series("protocol", "Proto", "p", None)),
    Metric("protocol_latency_ms", "protocol", "Protocol latency", "ms", 1,
           "Time to capture and encode a frame, while such a session runs",
           Series("protocol", "Delay", "p", None, own_colour="latency")),
)
_HOST = (
    Metric("cpu_pct", "host", "CPU", "%", 1, "Load of all cores together",
           Series("cpu", "CPU", "c", shown=True)),
    Metric("cpu_busiest_core_pct", "host", "Busiest core", "%", 1, "Load of the busiest core",
           exposed_as="busiest_core"),
    Metric("ram_used_mib", "host", "RAM used", "MiB", 0,
           "Host memory that is not available to programs",
           Series("ram", "RAM", "r", "ram_total_mib"), exposed_as="memory_used"),
    Metric("ram_total_mib", "host", "RAM size", "MiB", 0, "Host memory installed",
           exposed_as="memory_size"),
    Metric("net_rx_mib_s", "host", "Network received", "MiB/s", 3, "Network traffic in", _NETWORK,
           exposed_as="network_receive"),
    Metric("net_tx_mib_s", "host", "Network sent", "MiB/s", 3, "Network traffic out", _NETWORK,
           exposed_as="network_transmit"),
    Metric("disk_read_mib_s", "host", "Disk read", "MiB/s", 3, "Reads from local disks", _DISK),
    Metric("disk_write_mib_s", "host", "Disk written", "MiB/s", 3, "Writes to local disks", _DISK),
    Metric("ssh_rtt_ms", "protocol", "SSH round trip", "ms", 1,
           "Round-trip time of the SSH connection that gputui was started through, on Linux",
           Series("protocol", "SSH", "p", None, own_colour="round_trip"),
           exposed_as="ssh_round_trip"),
)

# fmt: on

BUILT_IN = Catalogue([*_GPU, *(replace(metric, on_host=True) for metric in _HOST)])
"""What gputui itself can read. A recording's own catalogue adds what else it holds."""

PROCESSES, HEALTH = "processes", "health"
"""No metrics, but they can be chosen like them."""
XIDS = "xids"
"""No metric either, but like the processes it can be missing."""
GROUPS = (
    *("load", "activity", "memory", "power", "thermal", "clocks", "video", "links", "protocol"),
    *("host", PROCESSES, HEALTH),
)
FIRST_COLUMNS = "time", "elapsed_s", "gpu", "label"
"""Of an export, before its metrics."""
LOGGED = "logged"
"""The group of what `gputui.log` was given."""
NOT_CHOSEN = "its group was not chosen with --metrics"


def metrics_in(groups: Collection[str] | None) -> frozenset[str]:
    """With None, those of every group. A metric's id stands for itself."""
    chosen = GROUPS if groups is None else groups
    ids = (id_ for group in chosen for id_ in BUILT_IN.group(group))
    return frozenset(ids) | ({PROCESSES, HEALTH, *BUILT_IN} & set(chosen))
