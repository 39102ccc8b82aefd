"""The registry: every metric, and the series that draws it."""

from collections.abc import Collection
from dataclasses import dataclass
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

    @cached_property
    def colour(self) -> str:
        """Its role in a theme."""
        return self.own_colour or self.id

    @cached_property
    def metrics(self) -> tuple["Metric", ...]:
        return _SERIES_METRICS[self]

    @cached_property
    def unit(self) -> str:
        return self.metrics[0].unit

    @cached_property
    def on_host(self) -> bool:
        return self.metrics[0].id in HOST_METRICS


@dataclass(frozen=True)
class Metric:
    id: str
    name: str
    unit: str
    decimals: int
    """Readings are stored to this many places."""
    description: str
    series: Series | None = None

    @property
    def group(self) -> str:
        return next(name for name, members in METRIC_GROUPS.items() if self.id in members)


_PCIE = Series("bus", "PCIe", "x", "pcie_max_mib_s")
_NVLINK = Series("nvlink", "NVLink", "X", None)
_NETWORK = Series("network", "Net", "n", None)
_DISK = Series("disk", "Disk", "o", None)

# fmt: off
_GPU = (
    Metric("gpu_util_pct", "GPU utilisation", "%", 1,
           "Share of time in which any kernel ran, however small",
           Series("gpu", "GPU", "g", shown=True)),
    Metric("sm_active_pct", "SM activity", "%", 1,
           "Share of the streaming multiprocessors that had work",
           Series("sm", "SM", "s", shown=True)),
    Metric("sm_occupancy_pct", "SM occupancy", "%", 1,
           "Resident warps, as a share of the most that fit"),
    Metric("tensor_active_pct", "Tensor activity", "%", 1,
           "Share of cycles in which the tensor cores worked",
           Series("tensor", "Tensor", "t")),
    Metric("fp16_active_pct", "FP16 activity", "%", 1, "Share of cycles in the FP16 pipe"),
    Metric("fp32_active_pct", "FP32 activity", "%", 1, "Share of cycles in the FP32 pipe"),
    Metric("fp64_active_pct", "FP64 activity", "%", 1, "Share of cycles in the FP64 pipe"),
    Metric("dram_bw_pct", "DRAM bandwidth", "%", 1,
           "Traffic to the GPU's memory, as a share of its peak",
           Series("dram", "DRAM", "y")),
    Metric("mem_used_mib", "Framebuffer used", "MiB", 0,
           "GPU memory in use, without what the driver reserves",
           Series("framebuffer", "Memory", "f", "mem_total_mib", shown=True)),
    Metric("mem_total_mib", "Framebuffer size", "MiB", 0, "GPU memory installed"),
    Metric("mem_shared_mib", "Shared memory used", "MiB", 0,
           "Host memory that the GPU has mapped, which AMD calls GTT",
           Series("framebuffer", "Shared", "f", "mem_shared_max_mib", own_colour="shared_memory")),
    Metric("mem_util_pct", "Memory controller", "%", 1,
           "Share of time in which GPU memory was read or written",
           Series("memory_controller", "MemCtl", "m")),
    Metric("power_w", "Power", "W", 1, "Board power draw",
           Series("power", "Power", "w", "power_limit_w")),
    Metric("power_limit_w", "Power limit", "W", 1, "The power limit in force"),
    Metric("temp_c", "Temperature", "°C", 0, "GPU die temperature",
           Series("temperature", "Temp", "C")),
    Metric("temp_hotspot_c", "Hotspot temperature", "°C", 0,
           "Temperature of the hottest point of the die, by which AMD cards slow down",
           Series("temperature", "Hot", "C", own_colour="hotspot")),
    Metric("fan_pct", "Fan", "%", 0, "Fan speed, as a share of its maximum",
           Series("fan", "Fan", "F")),
    Metric("fan_rpm", "Fan speed", "rpm", 0, "Speed of the fastest fan",
           Series("fan", "RPM", "F", None)),
    Metric("sm_clock_mhz", "SM clock", "MHz", 0, "Clock of the SMs, or of the shader cores",
           Series("clock", "Clock", "k", "sm_clock_max_mhz")),
    Metric("mem_clock_mhz", "Memory clock", "MHz", 0, "Clock of the GPU's memory",
           Series("memory_clock", "MemClk", "K", "mem_clock_max_mhz")),
    Metric("throttle", "Throttle reasons", "", 0,
           "Why the clocks are held down, as a bit mask; docs/metrics.md lists the bits"),
    Metric("enc_util_pct", "Encoder", "%", 1, "Video encoder load",
           Series("encoder", "Enc", "e")),
    Metric("dec_util_pct", "Decoder", "%", 1, "Video decoder load",
           Series("decoder", "Dec", "d")),
    Metric("pcie_rx_mib_s", "PCIe received", "MiB/s", 0, "PCIe traffic to the GPU", _PCIE),
    Metric("pcie_tx_mib_s", "PCIe sent", "MiB/s", 0, "PCIe traffic from the GPU", _PCIE),
    Metric("pcie_link_gen", "PCIe generation", "", 0,
           "Generation that the PCIe link runs at; an idle GPU may lower it"),
    Metric("pcie_link_width", "PCIe width", "", 0, "Lanes that the PCIe link uses"),
    Metric("nvlink_rx_mib_s", "NVLink received", "MiB/s", 0,
           "Traffic to the GPU over all NVLinks", _NVLINK),
    Metric("nvlink_tx_mib_s", "NVLink sent", "MiB/s", 0,
           "Traffic from the GPU over all NVLinks", _NVLINK),
    Metric("protocol_fps", "Protocol frame rate", "fps", 0,
           "Frames delivered to a remote desktop, while a capture or encoder session runs",
           Series("protocol", "Proto", "p", None)),
    Metric("protocol_latency_ms", "Protocol latency", "ms", 1,
           "Time to capture and encode a frame, while such a session runs",
           Series("protocol", "Delay", "p", None, own_colour="latency")),
)
_HOST = (
    Metric("cpu_pct", "CPU", "%", 1, "Load of all cores together",
           Series("cpu", "CPU", "c", shown=True)),
    Metric("cpu_busiest_core_pct", "Busiest core", "%", 1, "Load of the busiest core"),
    Metric("ram_used_mib", "RAM used", "MiB", 0, "Host memory that is not available to programs",
           Series("ram", "RAM", "r", "ram_total_mib")),
    Metric("ram_total_mib", "RAM size", "MiB", 0, "Host memory installed"),
    Metric("net_rx_mib_s", "Network received", "MiB/s", 3, "Network traffic in", _NETWORK),
    Metric("net_tx_mib_s", "Network sent", "MiB/s", 3, "Network traffic out", _NETWORK),
    Metric("disk_read_mib_s", "Disk read", "MiB/s", 3, "Reads from local disks", _DISK),
    Metric("disk_write_mib_s", "Disk written", "MiB/s", 3, "Writes to local disks", _DISK),
    Metric("ssh_rtt_ms", "SSH round trip", "ms", 1,
           "Round-trip time of the SSH connection that gputui was started through, on Linux",
           Series("protocol", "SSH", "p", None, own_colour="round_trip")),
)

PROCESSES = "processes"
"""No metric, but it can be chosen, or be missing, like one."""
NOT_CHOSEN = "its group was not chosen with --metrics"
METRIC_GROUPS = {
    "load": ("gpu_util_pct", "mem_util_pct"),
    "activity": ("sm_active_pct", "sm_occupancy_pct", "tensor_active_pct", "fp16_active_pct",
                 "fp32_active_pct", "fp64_active_pct", "dram_bw_pct"),
    "memory": ("mem_used_mib", "mem_total_mib", "mem_shared_mib"),
    "power": ("power_w", "power_limit_w"),
    "thermal": ("temp_c", "temp_hotspot_c", "fan_pct", "fan_rpm"),
    "clocks": ("sm_clock_mhz", "mem_clock_mhz", "throttle"),
    "video": ("enc_util_pct", "dec_util_pct"),
    "links": ("pcie_rx_mib_s", "pcie_tx_mib_s", "pcie_link_gen", "pcie_link_width",
              "nvlink_rx_mib_s", "nvlink_tx_mib_s"),
    "protocol": ("protocol_fps", "protocol_latency_ms", "ssh_rtt_ms"),
    "host": tuple(metric.id for metric in _HOST if metric.id != "ssh_rtt_ms"),
    PROCESSES: (PROCESSES,),
}
# fmt: on

GPU_METRICS = {metric.id: metric for metric in _GPU}
HOST_METRICS = {metric.id: metric for metric in _HOST}
METRICS = GPU_METRICS | HOST_METRICS
LINES = tuple(dict.fromkeys(metric.series for metric in METRICS.values() if metric.series))
SERIES = {line.id: next(first for first in LINES if first.id == line.id) for line in LINES}
"""The first line of each id."""
_SERIES_METRICS = {
    series: tuple(metric for metric in METRICS.values() if metric.series is series)
    for series in LINES
}


def metrics_in(groups: Collection[str] | None) -> frozenset[str]:
    """With None, those of every group."""
    chosen = METRIC_GROUPS if groups is None else groups
    return frozenset(metric for group in chosen for metric in METRIC_GROUPS[group])
