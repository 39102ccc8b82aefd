"""Watches a workload in the installed monitor, and saves what is on screen. It needs PyTorch.

    python -m tests.hardware.check_screen FOLDER [COMMAND...]

COMMAND must run workload.py, which is the default. FOLDER gets seen.gpd, to open elsewhere,
and screen.ansi, all that the terminal was sent. It takes two minutes.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

import gputui
from tests.support.terminal import Terminal

EXPECTED = (
    r"100% busy, but only \d\.\d% of SMs active",
    r"compute-bound  power-capped",
    r"GPU 0 .*  memory-bound",
    r"GPU 0 .*  host-bound",
    r"GPU 0 .*  transfer-bound",
    r"GPU 0 .*  launch-bound",
)


def main(folder, *command):
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    workload = [
        sys.executable,
        Path(__file__).with_name("workload.py"),
        folder / "phases.json",
        "10",
    ]
    env = {"XDG_CONFIG_HOME": str(folder), "XDG_STATE_HOME": str(folder)}
    with Terminal(["gputui"], (160, 44), env, folder) as terminal:
        terminal.wait_for("GPU 0")
        with subprocess.Popen(command or workload) as job:
            for pattern in EXPECTED:
                print("seen:", terminal.wait_for(pattern)[0], flush=True)
            terminal.wait_for("workload.py")
            (folder / "screen.ansi").write_bytes(terminal.output)
            terminal.wait_for(lambda: job.poll() is not None)
        terminal.type("Sseen\r")
        print(terminal.wait_for(r"Saved .*gpd")[0])
        terminal.type("\x03")
        status = terminal.wait_for_exit()
    recording = gputui.open(folder / "seen.gpd")
    peak = np.nanmax(recording.column("tensor_active_pct"))
    print(f"{len(recording)} samples, tensor activity up to {peak}%, exit status {status}")
    return 0 if peak > 80 and status == job.returncode == 0 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
