"""What each tool calls its columns. A new tool's CSV needs nothing but an entry here."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gputui.model.system import AMD


@dataclass(frozen=True, eq=False)
class Dialect:
    """Names that it lacks mean what they do in `COMMON`."""

    name: str
    signs: str
    """A header is this tool's if it has one of these names, or all that `+` joins."""
    columns: Mapping[str, str]
    """For a metric, a time or a fact: its names, best first, each with any unit not written."""
    unused: str
    """A pattern for the tool's own names that gputui has no metric for."""
    vendor: str | None = None
    interval: float | None = None
    """The tool's default, for a log without times."""
    is_spaced: bool = False
    """Spaces may part its columns."""
    estimates: Mapping[str, str] = field(default_factory=dict)
    """By name, what a column really is, where that is only near to its metric."""
    has_gigabytes: bool = False
    """It writes memory in MB or in GB, and does not say which."""


_CHIP = "The power of the chip alone, without the rest of the board"
_MODULE = "The power of the whole module, with its CPU"

# fmt: off
REASON_BITS = {
    "gpu_idle": 0x01, "applications_clocks_setting": 0x02, "sw_power_cap": 0x04,
    "hw_slowdown": 0x08, "sync_boost": 0x10, "sw_thermal_slowdown": 0x20,
    "hw_thermal_slowdown": 0x40, "hw_power_brake_slowdown": 0x80, "display_clock_setting": 0x100,
}
# nvidia-smi's names come first, and then those that scripts commonly echo.
COMMON = Dialect(
    "any log", "",
    {
        "gpu_util_pct": "utilization.gpu, gpu_util, gpu_utilization",
        "mem_util_pct": "utilization.memory",
        "enc_util_pct": "utilization.encoder", "dec_util_pct": "utilization.decoder",
        "mem_used_mib": "memory.used, mem_used", "mem_total_mib": "memory.total, mem_total",
        "mem_free_mib": "memory.free, mem_free", "mem_reserved_mib": "memory.reserved",
        "power_w": "power.draw, power.draw.average, power.draw.instant, power",
        "power_limit_w": "enforced.power.limit, power.limit",
        "temp_c": "temperature.gpu, gpu_temp, temperature, temp", "fan_pct": "fan.speed",
        "sm_clock_mhz": "clocks.current.sm, clocks.sm, clocks.current.graphics, clocks.gr",
        "mem_clock_mhz": "clocks.current.memory, clocks.mem",
        "pcie_link_gen": "pcie.link.gen.gpucurrent, pcie.link.gen.current",
        "pcie_link_width": "pcie.link.width.current",
        "throttle": "clocks_event_reasons.active, clocks_throttle_reasons.active",
        **{it: f"clocks_event_reasons.{it}, clocks_throttle_reasons.{it}" for it in REASON_BITS},
        "timestamp": "timestamp, datetime, unix_time",
        "date": "date", "time": "time", "label": "label",
        "index": "index, gpu, gpu_index, gpu_id, idx, gpu_idx, device_index",
        "uuid": "uuid, gpu_uuid", "bus_id": "pci.bus_id, gpu_bus_id, bus_id",
        "serial": "serial, gpu_serial", "name": "name, gpu_name", "host": "host, hostname, node",
        "Driver": "driver_version", "VBIOS": "vbios_version", "Compute capability": "compute_cap",
        "sm_clock_max_mhz": "clocks.max.sm, clocks.max.graphics, clocks.max.gr",
        "mem_clock_max_mhz": "clocks.max.memory, clocks.max.mem",
        "pcie_link_gen_max": "pcie.link.gen.max", "pcie_link_width_max": "pcie.link.width.max",
    },
    r"-?|power\.(management|\w+_limit)|temperature\.(memory|gpu\.\w+)|utilization\.(jpeg|ofa)"
    r"|(ecc|pcie?|clocks\w*|retired_pages|remapped_rows|inforom|accounting|driver_model|encoder|gom"
    r"|mig|gsp|fabric|c2c|module|platform)\..+|pstate|count|\w+_mode|display_\w+",
)
# What people call them, in any order of the words. With a unit, the name needs one of that kind.
PLAIN_NAMES = {
    "gpu_util_pct": "util, gpu load, gpu usage, gpu busy, gpu %",
    "enc_util_pct": "encoder util, encoder load, encoder %",
    "dec_util_pct": "decoder util, decoder load, decoder %",
    "mem_used_mib": "mem used, mem MiB, mem usage MiB, vram used, vram MiB, vram usage MiB,"
                    " gpu ram used",
    "mem_total_mib": "mem total, mem size, vram total, vram size, gpu ram total",
    "mem_free_mib": "mem free, vram free",
    "power_w": "power, power draw, power usage, power consumption, board power, board power draw",
    "power_limit_w": "power limit, power cap",
    "temp_c": "temp, core temp",
    "temp_hotspot_c": "hotspot, hot spot, hotspot temp",
    "fan_pct": "fan %, fan speed %",
    "fan_rpm": "fan rpm, fan speed rpm",
    "sm_clock_mhz": "sm clock, core clock, graphics clock, gpu clock",
    "mem_clock_mhz": "mem clock",
    "cpu_pct": "cpu util, cpu usage, cpu %, cpu load %",
    "ram_used_mib": "ram used",
    "ram_total_mib": "ram total",
}
DCGMI = Dialect(
    "dcgmi dmon", "Entity+ID, SMACT, TENSO, DRAMA, GPUTL, FBUSD, TMPTR, SMCLK",
    {
        "gpu_util_pct": "GPUTL, GRACT [ratio]", "mem_util_pct": "MCUTL",
        "enc_util_pct": "ECUTL", "dec_util_pct": "DCUTL",
        "sm_active_pct": "SMACT [ratio]", "sm_occupancy_pct": "SMOCC [ratio]",
        "tensor_active_pct": "TENSO [ratio]", "dram_bw_pct": "DRAMA [ratio]",
        "fp16_active_pct": "FP16A [ratio]", "fp32_active_pct": "FP32A [ratio]",
        "fp64_active_pct": "FP64A [ratio]",
        "mem_used_mib": "FBUSD", "mem_total_mib": "FBTTL",
        "mem_free_mib": "FBFRE", "mem_reserved_mib": "FBRSV",
        "power_w": "POWER, POWINST", "power_limit_w": "EPLMT, PMLMT",
        "temp_c": "TMPTR", "fan_pct": "FANSP", "sm_clock_mhz": "SMCLK", "mem_clock_mhz": "MMCLK",
        "pcie_rx_mib_s": "PCIRX [B/s], RXTPT [KB/s]", "pcie_tx_mib_s": "PCITX [B/s], TXTPT [KB/s]",
        "nvlink_rx_mib_s": "NVLRX [B/s]", "nvlink_tx_mib_s": "NVLTX [B/s]",
        "pcie_link_gen": "PCILG", "pcie_link_width": "PCILW",
        "throttle": "DVCCTR", "entity": "Entity", "index": "ID", "name": "DVNAM",
    },
    "totec|mmtmp|viclk|[sm]aclk|pstat|fbusp|t[ihd][mf]ma|intac|[pt]viol|rpctr",
    interval=1, is_spaced=True,
)
AMD_METRIC = Dialect(
    "amd-smi metric",
    "gfx_activity, gpu+socket_power, used_visible_vram, gfx_0_clk, edge+hotspot, gpu+gfx_usage",
    {
        "gpu_util_pct": "gfx_activity, gfx_usage", "mem_util_pct": "umc_activity",
        "mem_used_mib": "used_vram", "mem_total_mib": "total_vram", "mem_shared_mib": "used_gtt",
        "power_w": "socket_power, current_socket_power, average_socket_power, current_power",
        "temp_c": "edge", "temp_hotspot_c": "hotspot", "fan_pct": "usage", "fan_rpm": "rpm",
        "sm_clock_mhz": "gfx_0_clk, gfx_clk, gfx_cur_clk",
        "mem_clock_mhz": "mem_0_clk, mem_clk, mem_cur_clk",
    },
    r"mem|(gfx|mem|[vdf]clk|socclk)_\d+_\w+|(mm|vcn|jpeg)_\w+|gfx_busy\w*"
    r"|\w+_(voltage|count|status|visible_vram)|(total|free)_gtt|free_vram|power_management|speed"
    r"|max|width|bandwidth|max_packet_size|current_bandwidth_\w+|perf_level|overdrive|xgmi_err"
    r"|total_energy_consumption",
    AMD,
)
AMD_MONITOR = Dialect(
    "amd-smi monitor", "gpu+gfx, gpu+gfx_clk, gpu+xcp, hotspot_temperature+memory_temperature",
    {
        "gpu_util_pct": "gfx", "mem_util_pct": "mem",
        "enc_util_pct": "encoder", "dec_util_pct": "decoder",
        "power_w": "power_usage", "power_limit_w": "max_power",
        "temp_hotspot_c": "hotspot_temperature", "sm_clock_mhz": "gfx_clk, gfx_clock",
    },
    r"xcp|memory_temperature|((en|de)coder_|[vd])clock|\w*viol\w*|\w*ecc|pcie_\w+|vram_percent"
    r"|throttle_status",
    AMD, has_gigabytes=True,
)
ROCM = Dialect(
    "rocm-smi",
    "device+GPU use, Temperature (Sensor edge), Temperature (Sensor junction), VRAM Total Memory,"
    " Average Graphics Package Power, Current Socket Graphics Package Power, sclk clock speed,"
    " GPU Memory Allocated (VRAM%)",
    {
        "gpu_util_pct": "GPU use", "mem_util_pct": "GPU Memory Read/Write Activity",
        "mem_used_mib": "VRAM Total Used Memory", "mem_total_mib": "VRAM Total Memory",
        "mem_shared_mib": "GTT Total Used Memory",
        "power_w": "Average Graphics Package Power, Current Socket Graphics Package Power",
        "power_limit_w": "Max Graphics Package Power",
        "temp_c": "Temperature (Sensor edge)", "temp_hotspot_c": "Temperature (Sensor junction)",
        "sm_clock_mhz": "sclk clock speed", "mem_clock_mhz": "mclk clock speed",
        "index": "device", "name": "Card Series, Device Name", "bus_id": "PCI Bus",
    },
    r"temperature \(sensor (mem|hbm).*|fan (speed \()?level.*|.* clock level.*|\w+ clock"
    r" speed.*|vis_vram .*|gtt total memory.*|(gfx|memory) activity|.*energy.*|voltage.*|guid"
    r"|(gpu|device|node|subsystem|unique) (id|rev)|card (model|vendor|sku)|avg\. memory bandwidth"
    r"|pcie replay count|.* version|serial number|.* overdrive value.*|performance level"
    r"|\d+|\(topology\) .*",
    AMD,
)
GPU_Z = Dialect(
    "GPU-Z", "Date+GPU Clock, Date+GPU Core Clock, Date+GPU Load",
    {
        "mem_util_pct": "Memory Controller Load",
        "mem_used_mib": "Memory Used, Memory Used (Dedicated), Memory Usage (Dedicated)",
        "mem_shared_mib": "Memory Used (Dynamic), Memory Usage (Dynamic)",
        "power_w": "Board Power Draw, Power Consumption (W), GPU Power, GPU Chip Power Draw,"
                   " GPU only Power Draw",
        "temp_hotspot_c": "GPU Temperature (Hot Spot)",
        "fan_pct": "Fan Speed (%), Fan 1 Speed (%)",
        "fan_rpm": "Fan Speed (RPM), Fan 1 Speed (RPM)",
        "ram_used_mib": "System Memory Used",
    },
    r".*\[[va]\]|.*\[% tdp\]|(cpu|memory|.*vrm) temperature.*|fan [2-9] .*|perfcap.*"
    r"|(uvd|vce|shader|video|crossbar) clock.*|(video engine|bus interface) load.*"
    r"|(mvddc|vddci?|pwr_src|pcie slot|usb-c|\d+-pin( #\d)?) power.*",
    estimates={"GPU Chip Power Draw": _CHIP, "GPU only Power Draw": _CHIP},
)
TEGRASTATS = Dialect(
    "tegrastats", "RAM total+CPU load",
    {
        "gpu_util_pct": "GR3D load", "sm_clock_mhz": "GR3D clock",
        "mem_util_pct": "EMC load", "mem_clock_mhz": "EMC clock", "temp_c": "GPU temperature",
        "power_w": "VDD_IN [mW], POM_5V_IN [mW], VIN [mW], VDD_GPU [mW], VDD_SYS_GPU [mW],"
                   " GPU power [mW], VDD_GPU_SOC [mW]",
        "cpu_pct": "CPU load", "cpu_busiest_core_pct": "CPU busiest",
        "ram_used_mib": "RAM used", "ram_total_mib": "RAM total",
    },
    "(?!timestamp$|index$).*",
    interval=1,
    estimates={
        **dict.fromkeys(("VDD_IN", "POM_5V_IN", "VIN"), _MODULE),
        **dict.fromkeys(("VDD_GPU", "VDD_SYS_GPU", "GPU power"), _CHIP),
        "VDD_GPU_SOC": "The power of the GPU and the SoC's core, without the CPU and memory",
    },
)
# Its `sm` is the share of time in which any kernel ran; its `smutil` is SM activity. `mem` is no
# sign, since in a script's own header it is as likely to mean MiB.
DMON = Dialect(
    "dmon",
    "sm, enc, dec, fb, pwr, gtemp, pclk, mclk, pcirx, rxpci, pcitx, txpci, nvlrx, nvltx, smutil,"
    " smocc, mmaact, dram, fp16, fp32, fp64, pviol, tviol",
    {
        "gpu_util_pct": "sm", "mem_util_pct": "mem", "enc_util_pct": "enc", "dec_util_pct": "dec",
        "mem_used_mib": "fb", "power_w": "pwr", "temp_c": "gtemp",
        "sm_clock_mhz": "pclk", "mem_clock_mhz": "mclk",
        "pcie_rx_mib_s": "pcirx, rxpci", "pcie_tx_mib_s": "pcitx, txpci",
        "nvlink_rx_mib_s": "nvlrx", "nvlink_tx_mib_s": "nvltx",
        "sm_active_pct": "smutil", "sm_occupancy_pct": "smocc", "tensor_active_pct": "mmaact",
        "dram_bw_pct": "dram",
        "fp16_active_pct": "fp16", "fp32_active_pct": "fp32", "fp64_active_pct": "fp64",
        "sw_power_cap": "pviol", "sw_thermal_slowdown": "tviol",
    },
    r"mtemp|jpg|ofa|bar1|ccpm|[sd]becc|pci|gract|intutil|[dhi]mmat|nv(dec|enc|jpg|ofa)\d",
    interval=1, is_spaced=True,
)
# fmt: on

DIALECTS = DCGMI, AMD_METRIC, AMD_MONITOR, ROCM, GPU_Z, TEGRASTATS, DMON
"""The first whose sign a header has is taken."""
