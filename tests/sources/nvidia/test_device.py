"""Driver faults that the stand-in lacks, on mocked bindings."""

import ctypes
import queue
import time
from types import SimpleNamespace as Record

import pynvml as nvml
import pytest

from gputui.model.system import State
from gputui.sources.nvidia import clients, device, readers
from gputui.sources.nvidia.clients import MISREAD_WARNING
from gputui.sources.nvidia.events import DriverEvents
from tests.sources.asking import discover, fails, state_of

MIB = 2**20
UNSUPPORTED, UNKNOWN = nvml.NVML_ERROR_NOT_SUPPORTED, nvml.NVML_ERROR_UNKNOWN


def client(pid, mib=100, instance=(2**32 - 1,) * 2):
    ids = dict(zip(("gpuInstanceId", "computeInstanceId"), instance, strict=True))
    return Record(pid=pid, usedGpuMemory=mib and mib * MIB, **ids)


def opened():
    (source,) = discover().sources
    source.read()
    return source


@pytest.mark.parametrize("code", [UNKNOWN, nvml.NVML_ERROR_GPU_IS_LOST])
def test_a_gpu_with_no_handle_keeps_its_index_and_the_others_work(answers, code):
    answers(Count=4, HandleByIndex=lambda index: fails(code)() if index == 2 else index + 1)
    sources = discover().sources
    assert list(map(state_of, sources)) == [State.OK, State.OK, State.LOST, State.OK]
    assert [source.gpus[0].index for source in sources] == [0, 1, 2, 3]
    assert sources[2].read_slow().usages == ()


def test_a_gpu_that_answers_only_errors_is_lost_and_returns_as_itself(answers):
    source = opened()
    answers(UUID=fails(UNKNOWN), UtilizationRates=fails(UNKNOWN))
    for _ in range(3):
        assert (state_of(source), source.gpus[0].key) == (State.LOST, "GPU-0")
    answers(UUID="GPU-0", UtilizationRates=Record(gpu=7, memory=0))
    assert source.read()["GPU-0"]["gpu_util_pct"] == 7


def test_one_failed_call_is_a_gap_in_one_metric(answers):
    answers(PowerUsage=250_000)
    source = opened()
    answers(UtilizationRates=fails(UNKNOWN))
    assert source.read() == {"GPU-0": {"power_w": 250}}


@pytest.mark.parametrize(
    ("code", "words", "broken"),
    [
        (nvml.NVML_ERROR_LIBRARY_NOT_FOUND, "not installed", False),
        (nvml.NVML_ERROR_DRIVER_NOT_LOADED, "not loaded", False),
        (nvml.NVML_ERROR_NO_PERMISSION, "/dev/nvidiactl", True),
        (UNKNOWN, "nvidia-smi", True),
    ],
)
def test_a_driver_that_does_not_start_says_why(answers, code, words, broken):
    answers(nvmlInit=fails(code))
    found = discover()
    assert words in found.problem
    assert (found.sources, found.driver_broken) == ((), broken)


def test_gpus_are_chosen_by_nvml_index_whatever_cuda_sees(answers, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    answers(Count=3)
    assert [list(source.read()) for source in discover([2]).sources] == [["GPU-2"]]


@pytest.mark.parametrize(("version", "warnings"), [("535.54.03", 1), ("535.104.05", 0)])
def test_drivers_that_garble_processes_get_a_warning(answers, version, warnings):
    answers(nvmlSystemGetDriverVersion=version, ComputeRunningProcesses_v3=[client(1), client(2)])
    source = opened()
    usages = source.read_slow().usages
    assert len(usages) == 2 - warnings
    assert [usage.process.warning for usage in usages].count(MISREAD_WARNING) == warnings
    assert list(source.gpus[0].details.values()).count(MISREAD_WARNING) == warnings


def test_with_no_process_call_the_list_is_unavailable_not_empty(answers):
    assert "processes" not in opened().gpus[0].missing
    missing = fails(nvml.NVML_ERROR_FUNCTION_NOT_FOUND)
    answers(ComputeRunningProcesses_v3=missing, ComputeRunningProcesses_v2=missing)
    assert opened().gpus[0].missing["processes"] == "the driver is too old"


def test_a_jetson_gives_unknowns_with_reasons_and_no_impossible_pids(answers):
    answers(
        UtilizationRates=fails(UNSUPPORTED),
        ComputeRunningProcesses_v3=[client(0), client(2**32 - 1), client(1, None)],
    )
    source = opened()
    slow = source.read_slow()
    assert source.read() == slow.readings == {"GPU-0": {}}
    assert source.gpus[0].missing["gpu_util_pct"] == "not supported by this GPU"
    assert [usage.process.pid for usage in slow.usages] == [1]


def test_unified_memory_is_the_processes_sum_and_never_the_hosts(answers):
    answers(ComputeRunningProcesses_v3=lambda _: listed())
    listed = list
    source = opened()
    assert source.read_slow().readings == {"GPU-0": {"mem_used_mib": 0}}
    listed = fails(UNKNOWN)
    assert source.read_slow().readings == {"GPU-0": {}}


def test_in_a_mig_container_the_instance_is_read_though_its_parent_is_off_limits(answers):
    def memory(handle, *_):
        if handle == 1:
            raise nvml.NVMLError(nvml.NVML_ERROR_NO_PERMISSION)
        return Record(used=5 * MIB, total=40 * MIB, reserved=0)

    answers(MigMode=[1, 1], MaxMigDeviceCount=1, MigDeviceHandleByIndex=8, MemoryInfo=memory)
    source = opened()
    assert source.gpus[0].missing["mem_used_mib"] == "no permission"
    assert source.read()["GPU-7"] == {"mem_used_mib": 5, "mem_total_mib": 40}


def test_a_process_in_both_lists_has_one_row_for_each_gpu(answers):
    answers(
        Count=2, ComputeRunningProcesses_v3=[client(1)], GraphicsRunningProcesses_v3=[client(1)]
    )
    sources = discover().sources
    assert list(map(state_of, sources)) == [State.OK] * 2
    rows = [(u.gpu, u.mem_used_mib) for source in sources for u in source.read_slow().usages]
    assert rows == [("GPU-0", 100), ("GPU-1", 100)]


def test_process_load_is_asked_for_since_the_last_sample_seen(answers):
    asked, listed, late = [], [client(1)], 2**62

    def loads(_, since):
        asked.append(since)
        return [Record(pid=1, timeStamp=late, smUtil=80), Record(pid=1, timeStamp=1, smUtil=3)]

    answers(ComputeRunningProcesses_v3=listed, ProcessUtilization=loads)
    source = opened()
    assert source.read_slow().usages[0].gpu_util_pct == 80
    listed.append(client(2))
    source.read_slow()
    assert 0 < asked[0] < asked[1] == late


def test_processes_are_listed_anew_when_memory_changes_and_now_and_then(answers, monkeypatch):
    def pids_at(second, used_mib, *pids):
        running[:] = map(client, pids)
        answers(MemoryInfo=Record(used=used_mib * MIB, total=80 * MIB, reserved=0))
        monkeypatch.setattr(clients.time, "monotonic", lambda: second)
        source.read()
        return [usage.process.pid for usage in source.read_slow().usages]

    running = []
    monkeypatch.setattr(clients, "time", Record(monotonic=float, time_ns=time.time_ns))
    answers(ComputeRunningProcesses_v3=lambda _: list(running))
    answers(MemoryInfo=Record(used=0, total=80 * MIB, reserved=0))
    source = opened()
    seen = pids_at(0, 9, 1), pids_at(1, 20, 1, 2), pids_at(2, 20, 2), pids_at(6, 20, 2)
    assert seen == ([1], [1, 2], [1, 2], [2])


def test_a_sole_process_load_follows_the_gpus_with_few_calls(answers, monkeypatch):
    def utilisation(*_):
        asked.append(second)
        return [Record(pid=1, smUtil=70 if second == 20 else load, timeStamp=second)]

    asked = []
    monkeypatch.setattr(clients, "time", Record(monotonic=lambda: second, time_ns=time.time_ns))
    answers(ComputeRunningProcesses_v3=[client(1)], ProcessUtilization=utilisation)
    source = opened()
    for second, load in enumerate([100] * 20 + [36] * 8 + [46] * 3):  # noqa: B007
        answers(UtilizationRates=Record(gpu=load, memory=0))
        source.read()
        (usage,) = source.read_slow().usages
    assert (asked, usage.gpu_util_pct) == ([0, 1, 16, 20, 21, 28], 46)


def test_the_pcie_width_is_read_anew_with_the_generation_and_now_and_then(answers, monkeypatch):
    def link_at(second, generation, width):
        answers(CurrPcieLinkGeneration=generation, CurrPcieLinkWidth=width)
        monkeypatch.setattr(readers, "time", Record(monotonic=lambda: second))
        values = source.read_slow().readings["GPU-0"]
        return values["pcie_link_gen"], values["pcie_link_width"]

    answers(CurrPcieLinkGeneration=5, CurrPcieLinkWidth=16)
    source = opened()
    seen = [link_at(0, 1, 8), link_at(1, 5, 16), link_at(2, 5, 4), link_at(11, 5, 4)]
    assert seen == [(1, 8), (5, 16), (5, 16), (5, 4)]


def test_each_ecc_error_and_xid_is_its_own_event(answers):
    handle, happening, reported = ctypes.c_void_p(16), queue.SimpleQueue(), queue.SimpleQueue()
    answers(
        nvmlEventSetCreate=None,
        SupportedEventTypes=0xFFFF,
        nvmlDeviceRegisterEvents=None,
        nvmlEventSetWait_v2=lambda *_: happening.get(),
    )
    DriverEvents(lambda *event: reported.put(event)).register(handle, "GPU-0", reported.put)
    single, double = nvml.nvmlEventTypeSingleBitEccError, nvml.nvmlEventTypeDoubleBitEccError
    for kind in (single, single, double, nvml.nvmlEventTypeXidCriticalError):
        happening.put(Record(device=handle, eventType=kind, eventData=79))
    assert [reported.get(timeout=30) for _ in range(4)] == [
        ("ecc", "corrected ECC error", "GPU-0", 1),
        ("ecc", "corrected ECC error", "GPU-0", 1),
        ("ecc", "uncorrectable ECC error", "GPU-0", 2),
        ("xid", "XID 79: the GPU has fallen off the bus", "GPU-0", 79),
    ]


def test_a_gb10_that_answers_with_the_hosts_ram_is_not_believed(answers):
    ram = Record(used=34_000 * MIB, total=122_000 * MIB, reserved=0)
    answers(Name="NVIDIA GB10", MemoryInfo=ram, ComputeRunningProcesses_v3=[client(1, 700)])
    source = opened()
    assert "mem_used_mib" not in source.read()["GPU-0"]
    assert source.read_slow().readings == {"GPU-0": {"mem_used_mib": 700}}
    assert source.gpus[0].is_estimated("mem_used_mib")
    answers(Name="NVIDIA GB100")
    assert opened().read()["GPU-0"]["mem_used_mib"] == 34_000


def in_mig_mode(answers, handles):
    """They are compute instances of one GPU instance."""
    answers(
        MigMode=[1, 1],
        MaxMigDeviceCount=lambda _: len(handles),
        MigDeviceHandleByIndex=lambda _, number: handles[number],
        GpuInstanceId=3,
        ComputeInstanceId=lambda handle: handle - 8,
    )


def test_processes_go_to_their_compute_instance_also_in_a_container(answers):
    def only_instances(handle):
        return [client(handle)] if handle > 1 else fails(nvml.NVML_ERROR_NO_PERMISSION)()

    in_mig_mode(answers, [8, 9])
    for lister in ([client(8, instance=(3, 0)), client(9, instance=(3, 1))], only_instances):
        answers(ComputeRunningProcesses_v3=lister)
        source = opened()
        rows = [(usage.process.pid, usage.gpu) for usage in source.read_slow().usages]
        assert rows == [(8, "GPU-7"), (9, "GPU-8")]
        assert "processes" not in source.gpus[0].missing


def test_a_mig_instance_that_is_made_later_appears(answers, monkeypatch):
    monkeypatch.setattr(device, "CHECK_EVERY_S", 0)
    in_mig_mode(answers, handles := [8])
    source = opened()
    described = source.gpus
    source.read_slow()
    source.read()
    assert source.gpus is described
    handles.append(9)
    source.read_slow()
    assert list(source.read()) == ["GPU-0", "GPU-7", "GPU-8"]


def test_a_vgpu_guest_has_its_type_and_follows_its_licence(answers, monkeypatch):
    monkeypatch.setattr(device, "CHECK_EVERY_S", 0)
    licences = nvml.c_nvmlGridLicensableFeatures_v4_t(1, 2)
    feature = licences.gridLicensableFeatures[1]
    feature.productName, feature.featureEnabled = "NVIDIA Virtual PC", 1
    answers(VirtualizationMode=2, Name="NVIDIA A16-2B", GridLicensableFeatures=licences)
    source = opened()
    assert source.gpus[0].details["vGPU type"] == "NVIDIA A16-2B"
    assert source.gpus[0].details["Licence"].startswith("NVIDIA Virtual PC: unlicensed")
    assert source.gpus[0].licence_warning == source.gpus[0].details["Licence"]
    feature.featureState = 1
    feature.licenseExpiry = nvml.c_nvmlGridLicenseExpiry_t(2027, 3, 9, status=2)
    source.read_slow()
    source.read()
    assert source.gpus[0].details["Licence"] == "NVIDIA Virtual PC: licensed until 2027-03-09"
    assert source.gpus[0].licence_warning is None


def test_a_vgpu_host_counts_its_guests(answers):
    answers(
        VirtualizationMode=3,
        ActiveVgpus=[1, 2, 3],
        nvmlVgpuInstanceGetType=7,
        nvmlVgpuTypeGetName="A16-2B",
        nvmlVgpuInstanceGetLicenseInfo=lambda guest: Record(isLicensed=guest < 3),
    )
    assert opened().gpus[0].details["vGPUs"] == "2 x A16-2B (licensed), 1 x A16-2B (unlicensed)"


def test_driver_model_and_boost_are_described(answers):
    answers(CurrentDriverModel=1, AutoBoostedClocksEnabled=[0, 1])
    details = opened().gpus[0].details
    assert (details["Driver model"], details["Auto boost"]) == ("TCC", "off")


@pytest.mark.parametrize(
    ("capture", "encoder", "expected"),
    [
        ((0, 0, 0), (0, 0, 0), ()),
        ((1, 60, 1500), (0, 0, 0), (60, 1.5)),
        ((1, 60, 1500), (1, 30, 4000), (30, 5.5)),
        ((1, 0, 0), None, (0, 0)),
        (None, (2, 24, 9000), (24, 9)),
    ],
)
def test_frames_are_counted_only_while_a_session_runs(answers, capture, encoder, expected):
    answers(
        FBCStats=nvml.c_nvmlFBCStats_t(*capture) if capture else fails(UNSUPPORTED),
        EncoderStats=encoder or fails(UNSUPPORTED),
    )
    metrics = "protocol_fps", "protocol_latency_ms"
    found = opened().read_slow().readings["GPU-0"]
    assert tuple(found[metric] for metric in metrics if metric in found) == expected


def test_groups_that_are_not_chosen_are_not_asked_for(answers):
    def refuse(*_):
        pytest.fail("it was read")

    answers(PowerUsage=250_000, FanSpeed=refuse, ClockInfo=refuse, nvmlGpmSampleAlloc=refuse)
    answers(nvmlGpmQueryDeviceSupport=Record(isSupportedDevice=1))
    (source,) = discover(groups=["power"]).sources
    assert source.read()["GPU-0"]["power_w"] == 250
    answers(ComputeRunningProcesses_v3=[client(1)])
    assert source.read_slow().usages == ()


def loads_of(*pids_and_loads):
    return [Record(pid=pid, smUtil=load, timeStamp=1) for pid, load in pids_and_loads]


@pytest.mark.parametrize(
    ("gpu_load", "older", "newer", "expected"),
    [
        (90, loads_of((1, 90)), [], [90, 0]),
        (0, [], [], [0, 0]),
        (90, [], [], [None, None]),
        (90, loads_of((7, 90)), [], [None, None]),
        (90, loads_of((1, 2**32 - 1)), [], [None, None]),
        (90, loads_of((1, 2**32 - 1), (2, 40)), [], [None, 40]),
        (90, [], loads_of((1, 60), (2, 30)), [60, 30]),
        (90, loads_of((1, 0), (2, 0)), loads_of((2, 90)), [0, 90]),
        (90, fails(UNSUPPORTED), loads_of((1, 90)), [90, 0]),
    ],
)
def test_a_process_is_at_zero_only_if_the_load_is_accounted_for(
    answers, gpu_load, older, newer, expected
):
    answers(ComputeRunningProcesses_v3=[client(1), client(2)])
    answers(UtilizationRates=Record(gpu=gpu_load, memory=0))
    answers(ProcessUtilization=older, ProcessesUtilizationInfo=newer)
    assert [usage.gpu_util_pct for usage in opened().read_slow().usages] == expected


@pytest.mark.parametrize(("field", "up", "mib_s"), [(90, 12, 303_978), (164, 18, 455_967)])
def test_nvlink_capacity_is_that_of_the_links_that_are_up(answers, field, up, mib_s):
    def fields(_, asked):
        status = 0 if asked[0][0] == field else UNSUPPORTED
        return [Record(nvmlReturn=status, valueType=1, value=Record(uiVal=26_562))]

    assert "nvlink_max_mib_s" not in opened().gpus[0].limits
    answers(NvLinkState=lambda _, link: link < up, FieldValues=fields)
    assert opened().gpus[0].limits["nvlink_max_mib_s"] == mib_s


def test_power_over_a_long_interval_comes_from_the_energy_counter(answers, monkeypatch):
    second, clock = 0, Record(monotonic=lambda: second, time=time.time)
    monkeypatch.setattr(readers, "time", clock)
    answers(PowerUsage=700_000, TotalEnergyConsumption=lambda _: 1 + second * 250_000)
    source = opened()
    for _ in range(2):
        assert "power_w" not in source.read_load(30)
        second += 30
        assert source.read()["GPU-0"]["power_w"] == 250


@pytest.mark.parametrize(
    ("capability", "interval", "is_polled"),
    [((9, 0), 1, False), ((9, 0), 2, True), ((9, 0), 30, True), ((8, 0), 1, True)],
)
def test_without_the_counter_power_is_read_between_ticks(answers, capability, interval, is_polled):
    answers(PowerUsage=700_000, CudaComputeCapability=capability)
    assert ("power_w" in opened().read_load(interval)) is is_polled


def test_the_first_means_come_from_the_drivers_buffer(answers):
    now = time.time()
    samples = [
        Record(timeStamp=(now - age / 6) * 1e6, sampleValue=Record(uiVal=60 * (age in (1, 9))))
        for age in range(20)
    ]
    answers(Samples=(1, samples))
    (source,) = discover().sources
    assert source.read()["GPU-0"]["gpu_util_pct"] == pytest.approx(10, abs=0.01)
    assert source.read_load(1) == {}


@pytest.mark.parametrize(("unlisted_mib", "load"), [(8, 30), (500, 12)])
def test_a_process_that_has_all_the_memory_has_the_gpus_load(answers, unlisted_mib, load):
    """In a container, another process may be missing from the list."""
    sample = Record(uiVal=30)
    periods = [
        Record(timeStamp=1e6 * (time.time() - it / 5), sampleValue=sample) for it in range(9)
    ]
    used = client(1).usedGpuMemory + unlisted_mib * 2**20
    answers(
        Samples=(1, periods),
        MemoryInfo=Record(used=used, total=2**37, reserved=0),
        EncoderUtilization=[0, 0],
        DecoderUtilization=[0, 0],
        ComputeRunningProcesses_v3=[client(1)],
        ProcessUtilization=[Record(pid=1, smUtil=12, timeStamp=1)],
    )
    (source,) = discover().sources
    source.read()
    assert [it.gpu_util_pct for it in source.read_slow().usages] == [load]
