"""A version 1 file of several hosts opens for ever. Never write v1-hosts.gpd anew."""

import hashlib
from pathlib import Path

from gputui.gpd.reader import FileRecording
from gputui.model.annotations import Label

GOLDEN = Path(__file__).with_name("v1-hosts.gpd")
START = 1767261600.0


def test_the_file_is_unchanged():
    digest = "a04158093041c120ffeaa2a002d9e313d56c304baf100f7ad4e49e6421222dcd"
    assert hashlib.sha256(GOLDEN.read_bytes()).hexdigest() == digest


def test_hosts_and_their_clocks():
    hosts = FileRecording([GOLDEN]).hosts
    assert {name: (len(one.system.gpus), one.system.clock) for name, one in hosts.items()} == {
        "node1": (2, (0.0125, 0.002)),
        "ml@node2": (1, (-3.5, 0.004)),
        "node3": (0, None),
    }
    assert all((one.origin, one.warnings) == (START, []) for one in hosts.values())


def test_each_host_has_its_own_samples_processes_and_events():
    first, second, third = FileRecording([GOLDEN]).hosts.values()
    assert first.values("GPU-aaaa", "gpu_util_pct").tolist() == list(range(0, 100, 10))
    assert first.values("GPU-bbbb", "gpu_util_pct").tolist() == list(range(100, 90, -1))
    assert (second.times - START).tolist() == [0.25, 1.25, 2.25, 7.25, 8.25, 9.25]
    assert second.values("GPU-cccc", "gpu_util_pct").tolist() == [50, 51, 52, 57, 58, 59]
    assert (first.processes.at(START + 1), first.events) == (None, [])
    assert second.processes.at(START + 1)[0].process.command == "python train.py"
    assert [(e.time - START, e.kind) for e in second.events] == [
        (3, "host-down"),
        (7.25, "host-up"),
    ]
    assert (len(third), [event.kind for event in third.events]) == (0, ["host-down"])


def test_labels_are_shared():
    labels = [Label("warm-up", START + 1, START + 3, "l1")]
    labels += [Label("wait for node2", START + 4, START + 6, "l2")]
    assert [list(one.labels.values()) for one in FileRecording([GOLDEN]).hosts.values()] == [
        labels
    ] * 3
