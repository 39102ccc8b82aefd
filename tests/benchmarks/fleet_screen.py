"""The screen with many hosts: keys while 32 stream through SSH, and 4,096 GPUs from Prometheus.

python -m tests.benchmarks.fleet_screen
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.benchmarks.fleet_overview import loaded_fleet
from tests.support.shared import GPUTUI
from tests.support.ssh import Network
from tests.support.terminal import Terminal

HOSTS, SIZE = 32, (200, 50)
DOWN = "\x1b[B"


def seconds_until(terminal, typed, sign):
    """From the key to its sign in the output: samples keep changing the screen too."""
    terminal.output, pressed = b"", time.monotonic()
    terminal.type(typed)
    while sign.encode() not in terminal.output:
        terminal.read(0.002, draw=False)
    taken = time.monotonic() - pressed
    terminal.read(0.13, draw=False)
    return taken


def through_ssh(folder, env):
    """One sshd answers to every name, and each login runs gputui on eight stand-in GPUs."""
    network, names = Network(folder), [f"node{n}" for n in range(HOSTS)]
    try:
        server = network.add(names[0], gpus=8)
        for name in names[1:]:
            network.name(name, server.port, f"HostKeyAlias {names[0]}")
        env = env | {"PATH": f"{network.bin}{os.pathsep}{os.environ['PATH']}"}
        with Terminal([GPUTUI, "--host", ",".join(names)], SIZE, env) as terminal:
            deadline = time.monotonic() + 180
            while f"{8 * HOSTS} GPUs on" not in terminal.text or "unreachable" in terminal.text:
                assert time.monotonic() < deadline, terminal.text
                terminal.read(1)
            terminal.read(10, draw=False)
            moves = [seconds_until(terminal, DOWN, "▸") for _ in range(20)]
            signs = ("\r", "╭"), ("H", "GPUs on")
            switches = [seconds_until(terminal, *sign) for sign in signs * 20]
    finally:
        network.stop()
    for name, steps in (("move in the list", moves), ("open a host, or go back", switches)):
        p50, p95 = np.percentile(steps, (50, 95)) * 1000
        print(f"{HOSTS} hosts of 8 GPUs, {name}: p50 {p50:.0f} ms, p95 {p95:.0f} ms")


def from_prometheus(env):
    firsts = []
    with loaded_fleet() as url:
        for _ in range(5):
            with Terminal([GPUTUI, "--prometheus", url], SIZE, env) as terminal:
                firsts.append(seconds_until(terminal, "", "4,096"))
    print(f"4,096 GPUs: median {statistics.median(firsts):.2f} s, slowest {max(firsts):.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        variables = dict.fromkeys(("XDG_CONFIG_HOME", "XDG_STATE_HOME", "GPUTUI_RUNTIME_DIR"), home)
        through_ssh(Path(home), variables)
        from_prometheus(variables)
