"""What a process uses and waits for, and how it was started: all that needs no Python."""

import re
from contextlib import suppress

import psutil

from gputui.model.stacks import Resources
from gputui.sources.cgroups import throttled_s
from gputui.sources.files import UNREADABLE, procfs, read_text
from gputui.sources.secrets import masked_variable
from gputui.text import plain

VARIABLES = (
    "CUBLAS_WORKSPACE_CONFIG",
    "CUDA_DEVICE_MAX_CONNECTIONS",
    "CUDA_LAUNCH_BLOCKING",
    "JAX_DEBUG_INFS",
    "JAX_DEBUG_NANS",
    "JAX_DISABLE_JIT",
    "JAX_ENABLE_X64",
    "NCCL_P2P_DISABLE",
    "NCCL_SHM_DISABLE",
    "NVIDIA_TF32_OVERRIDE",
    "OMP_NUM_THREADS",
    "PYTHONDEVMODE",
    "PYTHONMALLOC",
    "PYTHONTRACEMALLOC",
    "PYTORCH_NO_CUDA_MEMORY_CACHING",
    "TORCHDYNAMO_DISABLE",
    "TORCH_COMPILE_DISABLE",
    "TORCH_DISTRIBUTED_DEBUG",
    "TORCH_SHOW_CPP_STACKTRACES",
    "TRITON_INTERPRET",
)
"""No other variable is stored."""
_LONGEST_VALUE = 40


def variables_of(pid: int) -> dict[str, str]:
    with suppress(psutil.Error, *UNREADABLE):
        found = psutil.Process(pid).environ()
        masked = ((name, masked_variable(name, found[name])) for name in VARIABLES if name in found)
        return {name: plain(value[:_LONGEST_VALUE]) for name, value in masked}
    return {}


def resources_of(pid: int) -> Resources:
    try:
        process = psutil.Process(pid)
        times, threads = process.cpu_times(), process.num_threads()
    except (psutil.Error, *UNREADABLE):
        return Resources()
    stat, schedule, io, status, cgroup = (
        read_text(procfs() / f"{pid}/{name}")
        for name in ("stat", "schedstat", "io", "status", "cgroup")
    )
    return Resources(
        user_s=times.user,
        system_s=times.system,
        # Where the kernel keeps no account of these three, it writes 0.
        main_cpu_s=_number(r"^([1-9]\d*) ", schedule, 1e9),
        main_queued_s=_number(r"^[1-9]\d* (\d+)", schedule, 1e9),
        io_wait_s=getattr(times, "iowait", None) or None,
        major_faults=_number(r".*\) (?:\S+ ){9}(\d+)", stat),
        read_mib=_number(r"(?m)^read_bytes: (\d+)", io, 2**20),
        written_mib=_number(r"(?m)^write_bytes: (\d+)", io, 2**20),
        swap_mib=_number(r"(?m)^VmSwap:\s+(\d+)", status, 1024),
        throttled_s=throttled_s(cgroup),
        threads=threads,
    )


def _number(pattern: str, text: str, unit: float = 1) -> float | None:
    found = re.search(pattern, text)
    return round(int(found[1]) / unit, 3) if found else None
