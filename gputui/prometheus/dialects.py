"""What gputui and dcgm-exporter call each reading, in which unit, and under which labels."""

import re
from collections.abc import Iterable, Iterator, Mapping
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
# DCGM writes "no reading" as an integer from 2^31 - 16 up, or a float from 2^47, in its own unit.
_CEILINGS = {"W": 1e10, "MHz": 1e8, "MiB/s": 1e8}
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
        if not re.fullmatch(r"\d{1,5}", index) or not re.fullmatch(r"\d{0,5}", mig):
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


def _dcgm(metric: str, *names: str) -> Iterator[Field]:
    """Of two names, the first is that of dcgm-exporter 4.9 and later. Each implies its unit."""
    units = {"RATIO": _RATIO, "BYTES": _BYTES, "HERTZ": _HERTZ}
    for name in names:
        usual = _RATIO if name.startswith("PROF_") else 1.0
        yield Field(metric, f"DCGM_FI_{name}", units.get(name.rpartition("_")[2], usual))


DCGM = Dialect(
    exporter="dcgm-exporter",
    fields=(
        *_dcgm("gpu_util_pct", "DEV_GPU_UTIL_RATIO", "DEV_GPU_UTIL"),
        *_dcgm("gpu_util_pct", "PROF_GR_ENGINE_UTIL_RATIO", "PROF_GR_ENGINE_ACTIVE"),
        *_dcgm("sm_active_pct", "PROF_SM_UTIL_RATIO", "PROF_SM_ACTIVE"),
        *_dcgm("sm_occupancy_pct", "PROF_SM_OCCUPANCY_RATIO", "PROF_SM_OCCUPANCY"),
        *_dcgm("tensor_active_pct", "PROF_TENSOR_UTIL_RATIO", "PROF_PIPE_TENSOR_ACTIVE"),
        *_dcgm("fp16_active_pct", "PROF_FP16_UTIL_RATIO", "PROF_PIPE_FP16_ACTIVE"),
        *_dcgm("fp32_active_pct", "PROF_FP32_UTIL_RATIO", "PROF_PIPE_FP32_ACTIVE"),
        *_dcgm("fp64_active_pct", "PROF_FP64_UTIL_RATIO", "PROF_PIPE_FP64_ACTIVE"),
        *_dcgm("dram_bw_pct", "PROF_DRAM_UTIL_RATIO", "PROF_DRAM_ACTIVE"),
        *_dcgm("mem_used_mib", "DEV_FB_USED_BYTES", "DEV_FB_USED"),
        *_dcgm("mem_total_mib", "DEV_FB_CAPACITY_BYTES", "DEV_FB_TOTAL"),
        *_dcgm(MEM_FREE, "DEV_FB_FREE_BYTES", "DEV_FB_FREE"),
        *_dcgm(MEM_RESERVED, "DEV_FB_RESERVED_BYTES", "DEV_FB_RESERVED"),
        *_dcgm("mem_util_pct", "DEV_MEMORY_UTIL_RATIO", "DEV_MEM_COPY_UTIL"),
        *_dcgm("power_w", "DEV_BOARD_POWER_WATTS", "DEV_POWER_USAGE"),
        *_dcgm("power_limit_w", "DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS", "DEV_ENFORCED_POWER_LIMIT"),
        *_dcgm("power_limit_w", "DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS", "DEV_POWER_MGMT_LIMIT"),
        *_dcgm("temp_c", "DEV_GPU_TEMP_CELSIUS", "DEV_GPU_TEMP"),
        *_dcgm("fan_pct", "DEV_FAN_SPEED_RATIO", "DEV_FAN_SPEED"),
        *_dcgm("sm_clock_mhz", "DEV_SM_CLOCK_HERTZ", "DEV_SM_CLOCK"),
        *_dcgm("mem_clock_mhz", "DEV_MEMORY_CLOCK_HERTZ", "DEV_MEM_CLOCK"),
        *_dcgm("throttle", "DEV_CLOCKS_EVENT_REASONS", "DEV_CLOCK_THROTTLE_REASONS"),
        *_dcgm("enc_util_pct", "DEV_ENC_UTIL_RATIO", "DEV_ENC_UTIL"),
        *_dcgm("dec_util_pct", "DEV_DEC_UTIL_RATIO", "DEV_DEC_UTIL"),
        # These are rates, though some releases declare them as counters.
        *_dcgm("pcie_rx_mib_s", "PROF_PCIE_RX_BYTES"),
        *_dcgm("pcie_tx_mib_s", "PROF_PCIE_TX_BYTES"),
        *_dcgm("nvlink_rx_mib_s", "PROF_NVLINK_RX_BYTES"),
        *_dcgm("nvlink_tx_mib_s", "PROF_NVLINK_TX_BYTES"),
        *_dcgm("pcie_link_gen", "DEV_PCIE_LINK_GEN"),
        *_dcgm("pcie_link_width", "DEV_PCIE_LINK_WIDTH"),
    ),
    limits=(
        *_dcgm("sm_clock_max_mhz", "DEV_SM_MAX_CLOCK_HERTZ", "DEV_MAX_SM_CLOCK"),
        *_dcgm("mem_clock_max_mhz", "DEV_MEMORY_MAX_CLOCK_HERTZ", "DEV_MAX_MEM_CLOCK"),
        *_dcgm("temp_max_operating_c", "DEV_GPU_MAX_OP_TEMP_CELSIUS", "DEV_GPU_MAX_OP_TEMP"),
        *_dcgm("temp_slowdown_c", "DEV_GPU_TEMP_SLOWDOWN_CELSIUS", "DEV_SLOWDOWN_TEMP"),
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
