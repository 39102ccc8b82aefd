"""A GPU that an earlier fault has left in need of a reset."""

import json
import os
import shlex

from gputui.analysis.occupancy import occupancy
from gputui.model.annotations import HOST_DOWN, RECOVERED, UNHEALTHY, Event
from gputui.model.health import COUNTERS
from gputui.model.samples import Points
from gputui.recording.retention import InForce
from tests.support.shared import GPUTUI, with_gpus
from tests.support.shell import timeline_of
from tests.support.ssh import write_script
from tests.support.timelines import START, make_timeline
from tests.tui.driving import make_screen, screen_text

TEXT = "needs a reset after an earlier fault: a memory row waits to be remapped"
FOUND = Event(START, UNHEALTHY, TEXT, "GPU-0")


def with_an_empty_sick_gpu():
    return [*with_gpus(2, hold="idle", fault="remap")[:-1], "--free", "1", "--"]


def test_it_is_not_free(shell, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    status, out, err = shell.run("free", before=with_an_empty_sick_gpu())
    assert (status, out, f"GPU 1: fault: {TEXT}" in err) == (1, "", True)
    out = shell.run("status", before=with_an_empty_sick_gpu())[1]
    assert (TEXT in " ".join(out.split()), "free" in out) == (True, False)


def test_nor_is_it_on_another_host(shell, network):
    far = shlex.join([*with_an_empty_sick_gpu(), GPUTUI])
    program = network.add("a", gpus=0).home / ".local/bin/gputui"
    write_script(program, f'PATH={shlex.quote(os.environ["PATH"])} exec {far} "$@"')
    status, out, err = shell.run("free", "--host", "a")
    assert (status, out, f"a GPU 1: fault: {TEXT}" in err) == (1, "", True)


def test_a_report_does_not_blame_the_run(shell):
    shell.run("record", "-d", "1s", "-o", "run.gpd", before=with_an_empty_sick_gpu())
    assert [it.kind for it in timeline_of().events] == [UNHEALTHY]
    status, out, _ = shell.run("report", "run.gpd", "--fail-if", "event == fault")
    assert (status, out.startswith("GPU 1 was already unhealthy: ")) == (0, True)
    status, out, _ = shell.run("report", "run.gpd", "--json", "--fail-if", "event == unhealthy")
    assert status != 0
    assert [(it["gpu"], it["kind"]) for it in json.loads(out)["faults"]] == [(1, UNHEALTHY)]


def test_neither_work_nor_time_cures_it_but_an_outage_may():
    timeline = make_timeline({"gpu_util_pct": [90] * 9000 + [0] * 99, "mem_used_mib": [0] * 9099})
    timeline.add(FOUND)
    assert f"GPU 0: {TEXT}" in screen_text(make_screen(timeline))
    timeline.trim(START + 8500)
    (gpu,), last = timeline.system.gpus, len(timeline) - 1
    assert occupancy(timeline, gpu, last).state == "fault"
    timeline.add(Event(START + 9050, HOST_DOWN, "down"))
    assert occupancy(timeline, gpu, last).state == "free"


def test_a_reset_cures_it():
    timeline = make_timeline({"gpu_util_pct": [0] * 99, "mem_used_mib": [0] * 99})
    recovered = Event(START + 50, RECOVERED, "has been put right", "GPU-0")
    held = InForce()
    for event in FOUND, recovered:
        timeline.add(event)
        held.put(event, 0)
    (gpu,) = timeline.system.gpus
    assert [occupancy(timeline, gpu, row).state for row in (49, 50)] == ["fault", "free"]
    assert TEXT not in screen_text(make_screen(timeline))
    assert held.at(START + 99) == []


def test_so_does_one_between_two_recordings():
    timeline = make_timeline({"gpu_util_pct": [0] * 99, "mem_used_mib": [0] * 99})
    timeline.add(FOUND)
    timeline.add(Points(COUNTERS["remap_pending"], "GPU-0", [START, START + 50], [1, 0]))
    (gpu,) = timeline.system.gpus
    assert [occupancy(timeline, gpu, row).state for row in (49, 50)] == ["fault", "free"]
    assert TEXT not in screen_text(make_screen(timeline))


def test_a_file_that_begins_later_has_it_too():
    held = InForce()
    held.put(FOUND, 1)
    assert held.at(START + 9) == [(Event(START + 9, UNHEALTHY, TEXT, "GPU-0"), 1)]
    held.put(Event(START + 10, HOST_DOWN, "down"), 1)
    assert held.at(START + 11) == []
