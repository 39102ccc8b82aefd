"""What gputui and dcgm-exporter call each reading, in which unit, and under which labels."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from gputui.model.catalogue import BUILT_IN, Metric
from gputui.model.system import Gpu

Labels = Mapping[str, str]
MEM_FREE, MEM_RESERVED = "mem_free_mib", "mem_reserved_mib"
"""No metrics of ours. dcgm-exporter's default set has these in place of the total."""


class Field(NamedTuple):
    id: str
    """A metric's, or a limit's."""
    name: str
    factor: float = 1.0
    """From Prometheus's unit to ours."""


_RATIO, _BYTES, _HERTZ, _SECONDS = 100.0, 2.0**-20, 1e-6, 1e3
# DCGM writes "no reading" as a number from 2^31 - 16 up, and it may be one of a mean's terms.
_CEILINGS = {"%": 1e6, "°C": 1e6, "W": 1e6, "MHz": 1e6, "MiB/s": 1e8}
_OTHER_CEILING = 1e9
_UTIL_RATIO = "DCGM_FI_DEV_GPU_UTIL_RATIO"


def factor_of(field: Field, values: Iterable[float]) -> float:
    """DCGM 4.6 already had one of the later names, for the old field in percent."""
    in_percent = field.name == _UTIL_RATIO and any(2 <= value <= 100 for value in values)
    return 1.0 if in_percent else field.factor


def ceiling(metric: str) -> float:
    known = BUILT_IN.get(metric)
    return _CEILINGS.get(known.unit if known else "", _OTHER_CEILING)


def is_given(metric: str, value: Any) -> Any:
    """For a number or an array. Whether a metric's reading can be true is for `plausibility`."""
    return (value >= (-ceiling(metric) if metric in BUILT_IN else 0)) & (value < ceiling(metric))


@dataclass(frozen=True, eq=False)
class Dialect:
    exporter: str
    fields: tuple[Field, ...]
    """Where several give one metric, the first that has a value counts."""
    limits: tuple[Field, ...]
    rosters: tuple[str, ...]
    """Each GPU has a series of at least one of these, with all its labels."""
    xid: str
    xid_lingers: bool
    """The code stays until the exporter is restarted."""
    host_labels: tuple[str, ...]
    """The first that is set names the host."""
    mig_label: str
    uuid_label: str
    name_labels: tuple[str, ...]
    bus_label: str
    driver_label: str
    newer_xid: str = ""
    newer_driver_label: str = ""
    state: str | None = None
    verdict: str | None = None

    @property
    def identity(self) -> tuple[str, ...]:
        """The labels that tell one GPU's series from another's."""
        return *self.host_labels, "gpu", self.mig_label, self.uuid_label

    @property
    def xids(self) -> list[str]:
        return list(filter(None, (self.newer_xid, self.xid)))

    def host_of(self, labels: Labels) -> str:
        return next(filter(None, map(labels.get, self.host_labels)), "")

    def key_of(self, labels: Labels) -> str:
        # dcgm-exporter gives a MIG instance the UUID of its card.
        card = labels.get(self.uuid_label) or f"gpu{labels.get('gpu', '')}"
        mig = labels.get(self.mig_label)
        return f"{card}-mig{mig}" if mig else card

    def gpu_of(self, labels: Labels) -> Gpu | None:
        """None for what is no GPU, such as an NVSwitch."""
        index, mig = labels.get("gpu", ""), labels.get(self.mig_label, "")
        if not _is_index(index) or (mig and not _is_index(mig)):
            return None
        driver = labels.get(self.newer_driver_label) or labels.get(self.driver_label)
        return Gpu(
            key=self.key_of(labels),
            index=int(index),
            name=" ".join(filter(None, map(labels.get, self.name_labels))) or "GPU",
            instance=int(mig) if mig else None,
            uuid=labels.get(self.uuid_label),
            bus_id=labels.get(self.bus_label),
            details={"Driver": driver} if driver else {},
            driver=driver or None,
        )


def _is_index(text: str) -> bool:
    return text.isdecimal() and len(text) < 6


INFO, STATE_SET, VERDICT_SET, RECENT_XID = (
    f"gputui_gpu_{name}" for name in ("info", "state", "verdict", "recent_xid")
)

_BASE_UNITS = {
    "%": ("ratio", _RATIO),
    "MiB": ("bytes", _BYTES),
    "MiB/s": ("bytes_per_second", _BYTES),
    "W": ("watts", 1.0),
    "°C": ("celsius", 1.0),
    "MHz": ("hertz", _HERTZ),
    "ms": ("seconds", _SECONDS),
    "fps": ("frames_per_second", 1.0),
}


def exposed(metric: Metric) -> Field:
    """Prometheus wants base units, and has them at the end of a name."""
    unit, factor = _BASE_UNITS.get(metric.unit, (metric.unit, 1.0))
    stem = metric.exposed_as or re.sub(r"_(pct|mib_s|mib|w|c|rpm|mhz|fps|ms)$", "", metric.id)
    parts = "gputui", "host" if metric.on_host else "gpu", stem, unit
    return Field(metric.id, "_".join(filter(None, parts)), factor)


GPUTUI = Dialect(
    exporter="gputui serve",
    fields=tuple(map(exposed, BUILT_IN.values())),
    limits=(
        Field("sm_clock_max_mhz", "gputui_gpu_sm_clock_max_hertz", _HERTZ),
        Field("mem_clock_max_mhz", "gputui_gpu_memory_clock_max_hertz", _HERTZ),
        Field("temp_slowdown_c", "gputui_gpu_temperature_slowdown_celsius"),
        Field("temp_max_operating_c", "gputui_gpu_temperature_max_operating_celsius"),
        Field("nvlink_max_mib_s", "gputui_gpu_nvlink_max_bytes_per_second", _BYTES),
        Field("pcie_max_mib_s", "gputui_gpu_pcie_max_bytes_per_second", _BYTES),
    ),
    rosters=(INFO,),
    xid=RECENT_XID,
    xid_lingers=False,
    host_labels=("hostname", "instance"),
    mig_label="mig",
    uuid_label="uuid",
    name_labels=("name",),
    bus_label="bus_id",
    driver_label="driver",
    state=STATE_SET,
    verdict=VERDICT_SET,
)

# Where a field has two names, the first is that of dcgm-exporter 4.9 and later.
DCGM = Dialect(
    exporter="dcgm-exporter",
    fields=(
        Field("gpu_util_pct", _UTIL_RATIO, _RATIO),
        Field("gpu_util_pct", "DCGM_FI_DEV_GPU_UTIL"),
        Field("gpu_util_pct", "DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO", _RATIO),
        Field("gpu_util_pct", "DCGM_FI_PROF_GR_ENGINE_ACTIVE", _RATIO),
        Field("sm_active_pct", "DCGM_FI_PROF_SM_UTIL_RATIO", _RATIO),
        Field("sm_active_pct", "DCGM_FI_PROF_SM_ACTIVE", _RATIO),
        Field("sm_occupancy_pct", "DCGM_FI_PROF_SM_OCCUPANCY_RATIO", _RATIO),
        Field("sm_occupancy_pct", "DCGM_FI_PROF_SM_OCCUPANCY", _RATIO),
        Field("tensor_active_pct", "DCGM_FI_PROF_TENSOR_UTIL_RATIO", _RATIO),
        Field("tensor_active_pct", "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", _RATIO),
        Field("fp16_active_pct", "DCGM_FI_PROF_FP16_UTIL_RATIO", _RATIO),
        Field("fp16_active_pct", "DCGM_FI_PROF_PIPE_FP16_ACTIVE", _RATIO),
        Field("fp32_active_pct", "DCGM_FI_PROF_FP32_UTIL_RATIO", _RATIO),
        Field("fp32_active_pct", "DCGM_FI_PROF_PIPE_FP32_ACTIVE", _RATIO),
        Field("fp64_active_pct", "DCGM_FI_PROF_FP64_UTIL_RATIO", _RATIO),
        Field("fp64_active_pct", "DCGM_FI_PROF_PIPE_FP64_ACTIVE", _RATIO),
        Field("dram_bw_pct", "DCGM_FI_PROF_DRAM_UTIL_RATIO", _RATIO),
        Field("dram_bw_pct", "DCGM_FI_PROF_DRAM_ACTIVE", _RATIO),
        Field("mem_used_mib", "DCGM_FI_DEV_FB_USED_BYTES", _BYTES),
        Field("mem_used_mib", "DCGM_FI_DEV_FB_USED"),
        Field("mem_total_mib", "DCGM_FI_DEV_FB_CAPACITY_BYTES", _BYTES),
        Field("mem_total_mib", "DCGM_FI_DEV_FB_TOTAL"),
        Field(MEM_FREE, "DCGM_FI_DEV_FB_FREE_BYTES", _BYTES),
        Field(MEM_FREE, "DCGM_FI_DEV_FB_FREE"),
        Field(MEM_RESERVED, "DCGM_FI_DEV_FB_RESERVED_BYTES", _BYTES),
        Field(MEM_RESERVED, "DCGM_FI_DEV_FB_RESERVED"),
        Field("mem_util_pct", "DCGM_FI_DEV_MEMORY_UTIL_RATIO", _RATIO),
        Field("mem_util_pct", "DCGM_FI_DEV_MEM_COPY_UTIL"),
        Field("power_w", "DCGM_FI_DEV_BOARD_POWER_WATTS"),
        Field("power_w", "DCGM_FI_DEV_POWER_USAGE"),
        Field("power_limit_w", "DCGM_FI_DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS"),
        Field("power_limit_w", "DCGM_FI_DEV_ENFORCED_POWER_LIMIT"),
        Field("power_limit_w", "DCGM_FI_DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS"),
        Field("power_limit_w", "DCGM_FI_DEV_POWER_MGMT_LIMIT"),
        Field("temp_c", "DCGM_FI_DEV_GPU_TEMP_CELSIUS"),
        Field("temp_c", "DCGM_FI_DEV_GPU_TEMP"),
        Field("fan_pct", "DCGM_FI_DEV_FAN_SPEED_RATIO", _RATIO),
        Field("fan_pct", "DCGM_FI_DEV_FAN_SPEED"),
        Field("sm_clock_mhz", "DCGM_FI_DEV_SM_CLOCK_HERTZ", _HERTZ),
        Field("sm_clock_mhz", "DCGM_FI_DEV_SM_CLOCK"),
        Field("mem_clock_mhz", "DCGM_FI_DEV_MEMORY_CLOCK_HERTZ", _HERTZ),
        Field("mem_clock_mhz", "DCGM_FI_DEV_MEM_CLOCK"),
        Field("throttle", "DCGM_FI_DEV_CLOCKS_EVENT_REASONS"),
        Field("throttle", "DCGM_FI_DEV_CLOCK_THROTTLE_REASONS"),
        Field("enc_util_pct", "DCGM_FI_DEV_ENC_UTIL_RATIO", _RATIO),
        Field("enc_util_pct", "DCGM_FI_DEV_ENC_UTIL"),
        Field("dec_util_pct", "DCGM_FI_DEV_DEC_UTIL_RATIO", _RATIO),
        Field("dec_util_pct", "DCGM_FI_DEV_DEC_UTIL"),
        # These are rates, though some releases declare them as counters.
        Field("pcie_rx_mib_s", "DCGM_FI_PROF_PCIE_RX_BYTES", _BYTES),
        Field("pcie_tx_mib_s", "DCGM_FI_PROF_PCIE_TX_BYTES", _BYTES),
        Field("nvlink_rx_mib_s", "DCGM_FI_PROF_NVLINK_RX_BYTES", _BYTES),
        Field("nvlink_tx_mib_s", "DCGM_FI_PROF_NVLINK_TX_BYTES", _BYTES),
        Field("pcie_link_gen", "DCGM_FI_DEV_PCIE_LINK_GEN"),
        Field("pcie_link_width", "DCGM_FI_DEV_PCIE_LINK_WIDTH"),
    ),
    limits=(
        Field("sm_clock_max_mhz", "DCGM_FI_DEV_SM_MAX_CLOCK_HERTZ", _HERTZ),
        Field("sm_clock_max_mhz", "DCGM_FI_DEV_MAX_SM_CLOCK"),
        Field("mem_clock_max_mhz", "DCGM_FI_DEV_MEMORY_MAX_CLOCK_HERTZ", _HERTZ),
        Field("mem_clock_max_mhz", "DCGM_FI_DEV_MAX_MEM_CLOCK"),
        Field("temp_max_operating_c", "DCGM_FI_DEV_GPU_MAX_OP_TEMP_CELSIUS"),
        Field("temp_max_operating_c", "DCGM_FI_DEV_GPU_MAX_OP_TEMP"),
        Field("temp_slowdown_c", "DCGM_FI_DEV_GPU_TEMP_SLOWDOWN_CELSIUS"),
        Field("temp_slowdown_c", "DCGM_FI_DEV_SLOWDOWN_TEMP"),
    ),
    rosters=(
        *("DCGM_FI_DEV_FB_USED_BYTES", _UTIL_RATIO, "DCGM_FI_PROF_GR_ENGINE_UTIL_RATIO"),
        *("DCGM_FI_DEV_FB_USED", "DCGM_FI_DEV_GPU_UTIL", "DCGM_FI_PROF_GR_ENGINE_ACTIVE"),
    ),
    xid="DCGM_FI_DEV_XID_ERRORS",
    newer_xid="DCGM_FI_DEV_XID_ERROR",
    xid_lingers=True,
    host_labels=("Hostname", "hostname", "instance"),
    mig_label="GPU_I_ID",
    uuid_label="UUID",
    name_labels=("modelName", "GPU_I_PROFILE"),
    bus_label="pci_bus_id",
    driver_label="DCGM_FI_DRIVER_VERSION",
    newer_driver_label="DCGM_FI_SYSTEM_DRIVER_VERSION",
)

DIALECTS = GPUTUI, DCGM
"""Where both report a GPU, the first is used."""
