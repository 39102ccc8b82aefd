"""The verdict of the latest sample, as `gputui status` gives it."""

import json
import subprocess

from tests.support.shared import GPUTUI, with_gpus


def status(*words, **machine):
    command = [*with_gpus(**machine), GPUTUI, "status", *words]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_status_shows_the_verdict():
    assert "GPU 0: underfilled: busy 100%, on only 0.8% of the SMs" in status(
        hold="one-thread-spin"
    )
    [gpu] = json.loads(status("--json", hold="memory-copy", fault="consumer"))["gpus"]
    assert (gpu["verdict"], gpu["estimate"]) == ("memory-bound", True)
    assert (gpu["metrics"]["pcie_link_gen"], gpu["metrics"]["pcie_link_width"]) == (5, 16)


def test_status_has_no_verdict_for_a_gpu_that_is_off_limits():
    gpus = json.loads(status("--json", gpus=2, hold="bf16-matmul", fault="denied"))["gpus"]
    assert [gpu["verdict"] for gpu in gpus] == [None, "compute-bound"]
