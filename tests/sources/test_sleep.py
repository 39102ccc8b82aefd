"""Which idle GPUs are left unread so that they can sleep, and what is said of them."""

from types import SimpleNamespace as Record

import pytest

from gputui.model.system import State
from gputui.sources.nvidia import driver
from tests.sources.asking import discover, state_of
from tests.support.drm import write

NOTEBOOK, DESKTOP, RACK = 10, 3, 23


@pytest.fixture(autouse=True)
def chassis(machine):
    write(path := machine.sys / "class/dmi/id/chassis_type", NOTEBOOK)
    return path


def unread_seconds(machine, source, count):
    """The kernel says that it is awake throughout, so `read` must never call it asleep."""
    readings = [(source.read(), machine.wait(1))[0] for _ in range(count)]
    return [second for second, found in enumerate(readings) if not found]


@pytest.fixture
def radeon(machine):
    device = machine.add_card("amd/rx6900xt") / "device"
    write(device / "gpu_busy_percent", 0)
    write(device / "power/runtime_suspended_time", 9000)
    write(device / "power/control", "auto")
    return device


def test_an_idle_laptop_card_is_left_unread_and_an_event_says_so(machine, find, radeon):
    events = []
    (source,) = discover(report=lambda *event: events.append(event)).sources
    # Longer than the driver's 5 s; and since it stays awake here, the next try comes much later.
    assert unread_seconds(machine, source, 100) == [*range(11, 17), *range(78, 84)]
    assert events == [("unread", "not read for 7 s, so that it can sleep", source.gpus[0].key)] * 2


@pytest.mark.parametrize(
    ("file", "value"),
    [
        ("power/control", "on"),
        ("power/runtime_suspended_time", 0),
        ("drm/card0/card0-DP-1/enabled", "enabled"),
        ("removable", "removable"),
        ("gpu_busy_percent", 30),
        ("gpu_busy_percent", ""),
        ("vcn_busy_percent", 30),
    ],
)
def test_a_card_that_works_or_could_not_sleep_is_always_read(machine, find, radeon, file, value):
    write(radeon / file, value)
    assert unread_seconds(machine, *find(), 20) == []


@pytest.fixture
def loaded(answers):
    """Its length is the number of times that NVML is loaded now."""
    loads = []
    answers(nvmlInit=lambda: loads.append(1), nvmlShutdown=loads.pop, Name="NVIDIA RTX 4060")
    answers(UtilizationRates=Record(gpu=0, memory=0))
    return loads


def test_a_sleeping_nvidia_gpu_is_not_woken_and_keeps_its_key(machine, answers, loaded):
    status = machine.add_nvidia_card("suspended") / "power/runtime_status"
    answers(nvmlInit=lambda: pytest.fail("NVML was loaded"))
    (source,) = discover().sources
    assert (state_of(source), source.read_slow()) == (State.ASLEEP, ({}, ()))
    assert source.gpus[0].name == "NVIDIA 10de:28a0"
    answers(nvmlInit=lambda: loaded.append(1))
    write(status, "active")
    assert source.read()["0000:01:00.0"]["gpu_util_pct"] == 0
    assert (source.gpus[0].name, source.gpus[0].uuid, loaded) == ("NVIDIA RTX 4060", "GPU-0", [1])
    write(status, "suspended")
    assert (state_of(source), loaded) == (State.ASLEEP, [])


@pytest.mark.parametrize(
    ("calls", "slept_ms", "unread_s"),
    [
        ({}, 900, 21),
        ({}, 0, 0),
        ({"UtilizationRates": Record(gpu=9, memory=0)}, 900, 0),
        ({"DecoderUtilization": [20, 0]}, 900, 0),
        ({"MemoryInfo": Record(used=500 * 2**20, total=2**33, reserved=0)}, 900, 0),
    ],
)
def test_nvml_lets_go_of_an_idle_laptop_gpu(machine, answers, loaded, calls, slept_ms, unread_s):
    machine.add_nvidia_card(slept_ms=slept_ms)
    answers(**calls)
    (source,) = discover().sources
    seen = [(bool(source.read()), len(loaded), machine.wait(1))[:2] for _ in range(40)]
    assert [was_read for was_read, _ in seen].count(False) == unread_s
    # It is let go straight after the last reading, whatever the interval.
    assert [loads for _, loads in seen].count(0) == unread_s + bool(unread_s)
    assert source.gpus[0].key == "GPU-0"


@pytest.mark.parametrize(
    ("kind", "for_job"), [(DESKTOP, False), (RACK, False), ("", False), (NOTEBOOK, True)]
)
def test_only_a_laptop_pauses_and_never_for_a_job(machine, chassis, loaded, radeon, kind, for_job):
    write(chassis, kind)
    machine.add_nvidia_card(slept_ms=900)
    sources = discover(for_job=for_job).sources
    assert [unread_seconds(machine, source, 20) for source in sources] == [[], []]


def test_no_pause_where_nvidias_driver_says_that_it_never_suspends(machine, loaded):
    device = machine.add_nvidia_card(slept_ms=900)
    power = machine.proc / "driver/nvidia/gpus" / device.name / "power"
    write(power, "Runtime D3 status:          Disabled by default")
    assert unread_seconds(machine, *discover().sources, 20) == []


def test_a_desktop_card_that_wakes_is_watched_for_errors(machine, chassis, loaded, monkeypatch):
    watched = []
    events = Record(register=lambda _, key, __: watched.append(key))
    monkeypatch.setattr(driver, "DriverEvents", lambda _: events)
    write(chassis, DESKTOP)
    device = machine.add_nvidia_card("suspended", slept_ms=900)
    (source,) = discover().sources
    assert (state_of(source), loaded) == (State.ASLEEP, [])
    write(device / "power/runtime_status", "active")
    assert (unread_seconds(machine, source, 20), watched) == ([], [device.name])
