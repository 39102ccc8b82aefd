import json
from dataclasses import replace

import numpy as np
import pytest

from gputui.model.annotations import Event, Label
from gputui.model.exits import Exit, Uncaught
from gputui.model.processes import COMPUTE, Page, Process, Snapshot, Usage, Workload
from tests.support.shared import REPOSITORY
from tests.support.timelines import START, exported, make_timeline, save

LEVELS = {"gpu_util_pct": 99, "sm_active_pct": 90, "tensor_active_pct": 75, "dram_bw_pct": 30}
LEVELS |= {"sm_clock_mhz": 1980, "power_w": 600, "mem_used_mib": 40960, "mem_total_mib": 81920}
LEVELS |= {"throttle": 0}


def node(number, job="48211", **second_gpu):
    """A minute of two GPUs. Each host starts a little later than the one before."""
    columns = {
        metric: [[level] * 61, [second_gpu.get(metric, level)] * 61]
        for metric, level in LEVELS.items()
    }
    timeline = make_timeline(columns, gpus=2, times=np.arange(61) + number / 2)
    timeline.system = replace(timeline.system, host_name=f"node{number}")
    process = Process(70, "user1", "python train.py", START - 5, Workload("slurm", job))
    usages = tuple(Usage(process, f"GPU-{n}", 40000, 99, COMPUTE) for n in range(2))
    timeline.add(Page(timeline.span.start, lambda: [Snapshot(timeline.span.start, usages)]))
    for start in (10, 30):
        timeline.add(Label("epoch", START + start + number / 100, START + start + 20))
    return timeline


def files(folder, *nodes):
    folder.mkdir(exist_ok=True)
    return [save(it, folder / f"{it.system.host_name}.gpd") for it in nodes]


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.fixture
def cluster(tmp_path):
    hot = node(2, sm_clock_mhz=1200, throttle=0x20, power_w=300)
    return files(tmp_path / "slow", node(0), node(1), hot, node(3))


def test_files_of_a_job_are_one_report_that_leads_with_the_slow_host(gputui, cluster):
    text = gputui("report", *cluster).out
    lead = "node2 is slow: SM clock 1200 MHz on GPU 1, against 1980 MHz on the other hosts"
    assert " ".join(text.split()).startswith(lead)
    assert "node2 2 99% 90% 1590 MHz 40.0 GiB 15.0 Wh compute-bound slow" in rows(text)
    assert "all 8 99% 90% 1882 MHz 40.0 GiB 75.0 Wh compute-bound" in rows(text)
    assert "48211 user1 train.py 8 on 4 hosts 09:59:55 still ran" in rows(text)
    assert "epoch (x2) 40s 99% 90% 40.0 GiB 50.0 Wh compute-bound" in rows(text)
    assert "partial" not in text


def test_json_says_whose_each_gpu_is_from_one_file_or_many(gputui, cluster, tmp_path):
    (joined := tmp_path / "all.gpd").write_bytes(b"".join(it.read_bytes() for it in cluster))
    for given in (cluster, [joined]):
        found = json.loads(gputui("report", *given, "--json").out)
        places = [(f"node{host}", index) for host in range(4) for index in range(2)]
        assert [(it["host"], it["index"]) for it in found["gpus"]] == places
        powers = [it["metrics"]["power_w"]["mean"] for it in found["labels"][1]["gpus"]]
        assert powers == [600] * 5 + [300, 600, 600]
        assert [(it["host"], it["gpus"], it["own"]) for it in found["outliers"]] == [
            ("node2", [1], 1200)
        ]
        assert [it["host"] for it in found["jobs"]] == [it["name"] for it in found["hosts"]]


@pytest.mark.parametrize(
    ("odd", "hosts", "metric"),
    [
        ({"gpu_util_pct": 40, "sm_active_pct": 36}, 2, "gpu_util_pct"),
        ({"sm_clock_mhz": 1700}, 2, "sm_clock_mhz"),
        ({"sm_active_pct": 30}, 3, "sm_active_pct"),
        ({"sm_active_pct": 30}, 2, None),
        ({"sm_clock_mhz": 1900, "gpu_util_pct": 90}, 4, None),
        ({"sm_clock_mhz": 1200, "job": "another"}, 4, None),
    ],
)
def test_only_a_host_that_stands_apart_within_its_job_is_named(
    gputui, tmp_path, odd, hosts, metric
):
    given = files(tmp_path, node(0, **odd), *map(node, range(1, hosts)))
    found = json.loads(gputui("report", *given, "--json").out)["outliers"]
    assert [(it["host"], it["metric"]) for it in found] == [("node0", metric)] * bool(metric)


def test_the_first_host_to_fail_leads_and_gates_name_it(gputui, tmp_path):
    nodes = [node(number) for number in range(3)]
    command = Exit(70, START - 5, "train.py", own=True)
    raised = replace(command, status=1, exception=Uncaught("ValueError", "loss is NaN"))
    nodes[1].add(Event.of_exit(START + 58, raised))
    nodes[1].add(Event(START + 20, "xid", "XID 79", "GPU-0", 79))
    for other in nodes[0], nodes[2]:
        other.add(Event.of_exit(START + 60, command.with_code(-15)))
    status, out, err = gputui(
        "report", *files(tmp_path, *nodes), "--fail-if", "event == job-failed"
    )
    assert rows(out)[:7] == [
        "train.py failed with status 1 on node1 at 0:58 (10:00:58): ValueError",
        "ValueError: loss is NaN",
        "",
        "train.py was killed by SIGTERM on node0 at 1:00 (10:01:00)",
        "The same on node2.",
        "",
        "node1 GPU 0 hardware fault at 0:20 (10:00:20): XID 79. Restart the machine.",
    ]
    assert (status, err.count("failed: node1: ")) == (3, 1)


def test_runs_of_several_hosts_are_compared_whole(gputui, cluster, tmp_path):
    fixed = tmp_path / "fixed.gpd"
    fixed.write_bytes(exported({f"node{n}": node(n) for n in range(4)}))
    text = gputui("compare", cluster[0].parent, fixed).out
    assert text.startswith("In A, node2 is slow")
    assert "node2 99% → 99% 90% → 90% 15.0 Wh → 20.0 Wh" in rows(text)
    found = json.loads(gputui("compare", cluster[0].parent, fixed, "--json").out)
    assert [found[side]["energy_wh"] for side in "ab"] == pytest.approx([75, 80])


def test_a_host_that_never_answered_fails_a_gate_on_faults(gputui):
    golden = REPOSITORY / "tests/golden/v1-hosts.gpd"
    status, _, err = gputui("report", golden, "--fail-if", "event == fault")
    assert (status, "node3 down at 0:00" in err) == (3, True)
