"""What is made of a remote side's bytes and clock, good and bad."""

import re

import pytest

from gputui.errors import GputuiError
from gputui.gpd.framing import Kind, frame
from gputui.hosts.connection import RemoteClock
from gputui.hosts.group import wait_after
from gputui.hosts.intake import MAX_GPUS
from gputui.hosts.smi_stream import SmiStream
from gputui.hosts.ssh import remote_script
from gputui.hosts.streams import GpdStream, Round
from gputui.model.annotations import Event, Label
from gputui.model.processes import Process, Snapshot, Usage
from gputui.model.samples import Sample
from gputui.model.system import Gpu, System
from tests.gpd.building import SYSTEM, encode, steady_sample, taken_in
from tests.support.timelines import START, make_gpus

HEADER = b"timestamp, index, name, utilization.gpu [%], fan.speed [%]\n"


def row(second, index, load=50):
    return f"2026/01/01 10:00:{second:02}.000, {index}, H100, {load} %, [N/A]\n".encode()


def test_nvidia_smi_rounds_in_any_portions_with_a_gpu_that_drops_out():
    lost = b"Unable to determine the device handle for GPU0000:01:00.0: Unknown Error\n"
    data = HEADER + row(0, 0, 7) + row(0, 1) + row(1, 0) + lost + row(2, 0) + row(2, 1, 9)
    stream = SmiStream()
    reports = [report for byte in data for report in stream.feed(bytes([byte]))]
    assert [type(report) for report in reports] == [System, Round, Event, Round, Round]
    first, second, third = (report for report in reports if isinstance(report, Round))
    assert (first.time, first.readings["gpu0"]) == (START, {"state": 0, "gpu_util_pct": 7})
    assert second.readings["gpu1"] == {"state": 1}
    assert (third.time, third.readings["gpu1"]["gpu_util_pct"]) == (START + 2, 9)


def test_every_field_that_nvidia_smi_is_asked_for_is_understood():
    fields = re.search(r"--query-gpu=(\S+)", remote_script("m", 1, gpm=True, try_gputui=True))[1]
    cells = "2026/01/01 10:00:00.000, 0, GPU-a, H100, 00000000:00:06.0, 580.1, 9 %, 8 %, 7 MiB, "
    cells += (
        "81559 MiB, 71.72 W, 700.00 W, 35, 30 %, 345 MHz, 2619 MHz, 1980 MHz, 0x0000000000000004"
    )
    stream = SmiStream()
    system, sampled = (*stream.feed(f"{fields}\n{cells}\n".encode()), *stream.feed(b""))
    values = sampled.readings["GPU-a"]
    assert (len(values), values["throttle"], values["power_limit_w"]) == (12, 4, 700)
    assert system.gpus[0].limits == {"sm_clock_max_mhz": 1980}


def test_nvidia_smi_is_read_on_through_noise_and_past_one_parser():
    stream = SmiStream()
    portions = [HEADER, b"\xff\x1b[2J" * 9000, b"\n", *[b"noise\n" * 99 + row(0, 0)] * 12, b""]
    reports = [report for data in portions for report in stream.feed(data)]
    assert sum(isinstance(report, Round) for report in reports) == 12


def test_frames_are_found_among_chatter_and_labels_stay_there():
    data = encode([SYSTEM, steady_sample(5), Label("theirs", START, START)], loose=True)
    system, sampled = GpdStream().feed(b"motd\n" + data + b"bye")
    assert (system, sampled.readings["GPU-0"]) == (SYSTEM, {"gpu_util_pct": 5})


def test_a_frame_that_inflates_too_far_is_refused():
    with pytest.raises(GputuiError, match="past the limit"):
        list(GpdStream().feed(frame(Kind.EVENT, {"text": "x" * 2**20}, deflated=True)))


def test_times_go_onto_our_clock_and_never_ahead_of_it():
    rounds = [Round(START + 100 + second, {}) for second in (-3, -3, -4, 9000)]
    samples = [record for record in taken_in([SYSTEM, *rounds]) if isinstance(record, Sample)]
    assert [sample.time for sample in samples] == [START - 3, START]


def test_the_fault_of_a_gpu_that_was_not_chosen_is_not_told_of_the_others():
    system = System("a", (Gpu("GPU-0", 0, "H100"), Gpu("GPU-1", 1, "H100")))
    faults = [Event(START, "xid", "XID 79", gpu=key) for key in ("GPU-0", "GPU-1", None)]
    _, *events = taken_in([system, *faults], gpus=[1])
    assert [event.gpu for event in events] == ["GPU-1", None]


def test_text_is_cut_and_harmless_and_events_are_rationed():
    evil = "\x1b]0;x\x07" * 5000
    usage = Usage(Process(1, evil, evil, own=True), "GPU-0", 1, 1)
    system = System(evil, (Gpu("GPU-0", 0, evil, details={evil: evil}),), {evil: evil}, evil)
    reports = [
        system,
        Snapshot(START, (usage,)),
        Round(START, {}),
        *[Event(START, evil, evil)] * 999,
    ]
    described, snapshot, _, *events = records = taken_in(reports)
    assert (described.host_name, snapshot.usages[0].process.own) == ("a", False)
    assert 0 < len(events) <= 240
    assert all("\\x1b" not in repr(record) and len(repr(record)) < 5000 for record in records)


@pytest.mark.parametrize(
    "systems",
    [[System(gpus=make_gpus(MAX_GPUS + 1))], [System(gpus=make_gpus(n)) for n in range(99)]],
    ids=["too many", "ever changing"],
)
def test_gpus_are_bounded(systems):
    with pytest.raises(GputuiError, match="GPUs"):
        taken_in(systems)


def test_the_offset_comes_from_the_quickest_round_trip_and_follows_drift():
    clock = RemoteClock()
    for asked, theirs, answered in ((0, "10.9", 1), (2, "12.01", 2.02), (3, "13.1", 3.5)):
        clock.measure(asked, theirs, answered)
    assert clock.offset == (10, 0.011)
    for second in range(20):
        clock.measure(second, f"{second + 10.11}", second + 0.02)
    assert clock.offset == (10.1, 0.011)
    with pytest.raises(GputuiError, match="was set"):
        clock.measure(30, "90.0", 30.02)


def test_a_date_without_fractions_is_good_to_half_a_second():
    (clock := RemoteClock()).measure(0, "10.%N", 0)
    assert clock.offset == (10.5, 0.5)


def test_back_off_grows_to_a_ceiling_and_is_slow_after_a_refusal():
    waits = [wait_after(failures, refused=False) for failures in (1, 2, 3, 9, 10**6)]
    assert waits[0] < waits[1] < waits[2] < waits[3] == waits[4] == 30
    assert wait_after(1, refused=True) >= 60
