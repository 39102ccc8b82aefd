"""Health counters from NVML and from amdgpu, and XIDs from the kernel's log."""

import ctypes
import queue
import time
from types import SimpleNamespace

import pynvml as nvml
import pytest

from gputui.model.system import Gpu
from gputui.sources.drm import amd
from gputui.sources.kernel_log import logged_xids, with_keys
from gputui.sources.nvidia.events import DriverEvents
from gputui.sources.nvidia.health import HealthReader
from tests.sources.asking import fails
from tests.support.drm import write


def with_fields(answers, known):
    """By field, or by field and scope. One that is not supported holds junk."""

    def answer(field, scope):
        value = known.get((field, scope), known.get(field))
        status = nvml.NVML_ERROR_NOT_SUPPORTED * (value is None)
        wide = SimpleNamespace(ullVal=1 if value is None else value)
        return SimpleNamespace(nvmlReturn=status, valueType=3, value=wide)

    answers(FieldValues=lambda _, asked: [answer(*it) for it in asked])


def read(**options):
    return HealthReader(1, in_mig_mode=False).read(**{"in_full": True, **options})


def test_each_field_is_the_one_that_the_bindings_name(answers):
    names = {
        "ECC_SBE_VOL_TOTAL": 1,
        "ECC_DBE_VOL_TOTAL": 2,
        "ECC_SBE_AGG_TOTAL": 3,
        "ECC_DBE_AGG_TOTAL": 2**40,
        "RETIRED_SBE": 10,
        "RETIRED_DBE": 20,
        "RETIRED_PENDING": 5,
        "REMAPPED_COR": 100,
        "REMAPPED_UNC": 200,
        "REMAPPED_PENDING": 6,
        "REMAPPED_FAILURE": 7,
        "GET_GPU_RECOVERY_ACTION": 8,
        "PCIE_REPLAY_COUNTER": 9,
        "MEMORY_TEMP": 44,
        "CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN": 1_500_000_000,
        "CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN": 2 * 10**9,
        "CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN": 3 * 10**9,
    }
    with_fields(answers, {getattr(nvml, f"NVML_FI_DEV_{name}"): it for name, it in names.items()})
    urgent = {"ecc_uncorrected": 2, "retirement_pending": 5, "remap_pending": 6}
    urgent |= {"remap_failed": 7, "recovery_action": 8}
    assert read(in_full=False) == urgent
    assert read() == urgent | {
        "ecc_corrected": 1,
        "ecc_corrected_lifetime": 3,
        "ecc_uncorrected_lifetime": 2**40,
        "retired_pages": 30,
        "remapped_rows": 300,
        "pcie_replays": 9,
        "temp_memory_c": 44,
        "thermal_slowdown_s": 1.5,
        "overheated_s": 2,
        "power_brake_s": 3,
    }


def test_what_a_card_lacks_is_absent(answers):
    with_fields(answers, {nvml.NVML_FI_DEV_MEMORY_TEMP: 0})
    assert read() == {}


def test_a_link_that_sleeps_is_up(answers):
    state, errors = nvml.NVML_FI_DEV_NVLINK_GET_STATE, nvml.NVML_FI_DEV_NVLINK_ERROR_DL_CRC
    answers(NvLinkState=lambda _, link: link == 0 if link < 3 else fails(2)())
    with_fields(answers, {(state, 0): 1, (state, 1): 2, (state, 2): 0, errors: 5})
    assert read() == {"nvlinks_up": 2, "nvlink_errors": 15}


@pytest.mark.parametrize(
    ("state", "status", "summary", "expected"),
    [(0, 0, 0, None), (3, 3, 0, None), (3, 0, 1, 0), (2, 0, 0, 1), (3, 999, 0, 2), (3, 0, 3, 3)],
)
def test_the_fabric_is_read_as_the_bindings_lay_it_out(answers, state, status, summary, expected):
    def answer(_, reference):
        info = ctypes.cast(reference, ctypes.POINTER(nvml.c_nvmlGpuFabricInfo_v3_t)).contents
        assert info.version == nvml.nvmlGpuFabricInfo_v3
        info.state, info.status, info.healthSummary = state, status, summary
        return 0

    answers(GpuFabricInfoV=answer)
    assert read().get("fabric_state") == expected


@pytest.mark.parametrize("creates", [True, False])
def test_a_driver_that_announces_no_xids_says_so(answers, creates):
    if creates:
        answers(nvmlEventSetCreate=None)
    refusals = queue.SimpleQueue()
    DriverEvents(print).register(ctypes.c_void_p(16), "GPU-0", refusals.put)
    assert refusals.get(timeout=30) == "the driver does not let them be watched (Not Supported)"


def test_amds_blocks_are_summed(tmp_path):
    assert amd.read_health(tmp_path) == {}
    write(tmp_path / "ras/umc_err_count", "ue: 1\nce: 20\nde: 300")
    write(tmp_path / "ras/gfx_err_count", "ue: 2\nce: 0")
    write(tmp_path / "ras/gpu_vram_bad_pages", "0x00000001 : 0x00001000 : R\n0x02 : 0x1000 : P")
    write(tmp_path / "pcie_replay_count", 4)
    assert amd.read_health(tmp_path) == {
        "ecc_corrected": 20,
        "ecc_uncorrected": 3,
        "retired_pages": 1,
        "retirement_pending": 1,
        "retirement_failed": 0,
        "pcie_replays": 4,
    }


def test_only_the_kernels_own_xids_are_taken_from_its_log(machine):
    with pytest.raises(FileNotFoundError):
        logged_xids()
    now = round(time.monotonic() * 1e6)
    lines = [
        f"4,1,{now},-;NVRM: Xid (PCI:0000:3b:00): 31, pid=7, name=python, MMU Fault",
        " DEVICE=+pci:0000:3b:00.0",
        f"4,2,{now},-,caller=T9;NVRM: Xid (PCI:0000:5e:00): 79, GPU has fallen off the bus.",
        f"12,3,{now},-;NVRM: Xid (PCI:0000:3b:00): 95, written by a program",
        f"6,4,{now},-;audit: comm=NVRM: Xid (PCI:0000:3b:00): 48, a name",
    ]
    write(machine.proc / "self/root/dev/kmsg", "\n".join(lines))
    found = with_keys(logged_xids(), [Gpu("GPU-0", 0, bus_id="00000000:3B:00.0")])
    assert [(it.gpu, it.code) for it in found] == [("GPU-0", 31), ("0000:5e:00", 79)]
    assert found[0].time == pytest.approx(time.time(), abs=30)
