"""A frame that was brought up to date sample by sample equals one drawn from scratch."""

import asyncio
import os
import random
from collections import Counter

import numpy as np
import pytest
from textual import events

from gputui.gpd.encoder import Encoder
from gputui.gpd.framing import Scanner
from gputui.model.annotations import XID, Event, Label
from gputui.model.catalogue import BUILT_IN
from gputui.model.processes import COMPUTE, Process, Snapshot, Usage
from gputui.model.samples import STATE, Layout, Sample
from gputui.model.system import HOST, System
from gputui.sampling.client import Update
from gputui.tui.drawing.painter import Painter
from gputui.tui.views.gpus.view import GpuView
from tests.support.timelines import START, make_gpus, make_timeline
from tests.tui.driving import Emulator, ScriptedFeed, running

KEYS = ["up", "down", "M", "z", "z", "w", "n", "s", "c", "b", "l", "+", "-", "enter", "!"]
KEYS += ["backspace", "backspace", "T"]
SIZES = [(200, 50), (80, 24), (120, 36), (100, 30), (44, 14)]
LEVELS = {
    "gpu_util_pct": (0, 20, 100, 100),
    "sm_active_pct": (0, 14, 50, 96),
    "tensor_active_pct": (0, 0, 90),
    "mem_used_mib": (0, 10000, 80000),
    "power_w": (70, 300, 700),
    "temp_c": (35, 60, 85),
    "sm_clock_mhz": (1980, 1980, 1400),
    "throttle": (0, 0, 0, 4, 32),
    "mem_total_mib": (81559,),
    "power_limit_w": (700,),
    STATE: (0,),
}
HOST_LEVELS = {
    "cpu_pct": (3, 40, 100),
    "ram_used_mib": (900, 9000, 120000),
    "ram_total_mib": (131072,),
    "net_rx_mib_s": (0, 0, 9, 900),
    "net_tx_mib_s": (0,),
}


class Machine(ScriptedFeed):
    """Loads that change now and then, with gaps, lost readings, jobs, labels and faults."""

    def __init__(self, gpus, pick):
        super().__init__(make_timeline({"gpu_util_pct": []}), 0)
        self._pick, self._now, self._encoder = pick, START, Encoder()
        self._gpus, self._usages = make_gpus(gpus), {}
        self._layout = Layout.for_gpus(self._gpus, {*LEVELS, *HOST_LEVELS})
        self._choices = {gpu.key: LEVELS for gpu in self._gpus} | {HOST: HOST_LEVELS}
        self._levels = {device: {} for device in self._choices}
        self._encoder.add(System("trainer", self._gpus))

    def tick(self):
        pick = self._pick
        self._now += pick.choice([1] * 40 + [1.013, 0.987, 2, 9])
        for record in self._news(pick.choice(self._gpus).key, pick.random()):
            self._encoder.add(record)
        values = self._layout.arrange({it: self._readings(it) for it in self._choices})
        self._encoder.add(Sample(self._now, 1.0, self._layout, values))
        self.send(Update(frames=list(Scanner().feed(self._encoder.flush()))))

    def _readings(self, device):
        pick, levels = self._pick, self._levels[device]
        if not levels or pick.random() < 0.05:
            levels |= {id_: pick.choice(it) for id_, it in self._choices[device].items()}
        noisy = [id_ for id_ in levels if id_ in BUILT_IN and BUILT_IN[id_].unit == "%"]
        found = levels | {id_: levels[id_] * pick.choice([1, 1, 0.95, 0.3]) for id_ in noisy}
        return {id_: it for id_, it in found.items() if pick.random() > 0.0003}

    def _news(self, gpu, roll):
        if roll < 0.05 and not self._usages.pop(gpu, None):
            user, age = self._pick.choice(["ana", "a_long_name"]), self._pick.choice([2, 4000])
            process = Process(int(roll * 1e6), user, "python 学習.py", self._now - age)
            self._usages[gpu] = Usage(process, gpu, 900, 50, COMPUTE)
        if roll < 0.1:
            usages = [it._replace(gpu_util_pct=int(roll * 999)) for it in self._usages.values()]
            yield Snapshot(self._now, tuple(usages))
        elif roll < 0.11:
            yield Label("epoch 学", self._now, self._pick.choice([self._now, self._now + 9]))
        elif roll < 0.115:
            code = self._pick.choice([31, 79])
            yield Event(self._now, XID, f"XID {code}: a fault", gpu, code)


def seen(frame):
    """A blank's ink does not show."""
    chars, inks, papers = frame.canvas.cells
    colours = np.where(chars == ord(" "), papers, inks).tobytes(), papers.tobytes()
    return frame.canvas.lines(), colours, Counter(frame.targets)


def from_scratch(user, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(GpuView, "is_retained", False)
        patch.setattr(user.state, "strips", {})
        return user.session.main.draw(*user.app.size, colourless=False)


def shown(terminal):
    return [[(it.data, it.bg, it.data != " " and it.fg) for it in row] for row in terminal.rows]


@pytest.mark.parametrize("gpus", [1, 8])
async def test_frames_equal_those_drawn_from_scratch(gpus, monkeypatch):
    pick = random.Random(f"{gpus}{os.environ.get('GPUTUI_TEST_SEED', '')}")
    machine, advanced = Machine(gpus, pick), 0
    async with running(machine, SIZES[0], history=130) as user:
        for step in range(200):
            before = user.frame
            for _ in range(pick.choice([1] * 30 + [3, 12])):
                machine.tick()
            await asyncio.sleep(0)
            advanced += user.frame is before
            assert user.frame.row == len(user.state.timeline) - 1
            if step % (1 + gpus // 4) == 0:
                assert seen(user.frame) == seen(from_scratch(user, monkeypatch)), step
            if step % 100 == 90:  # The emulator is slow, so it gets only the last few frames.
                user.terminal.unread[:] = ["\x1b[?7l"]
                user.session.repaint()
            elif step % 100 == 99:
                fresh = Emulator(user.app.size)
                painter = Painter(ascii_only=False)
                fresh.unread.append(painter.paint(user.frame.canvas, user.app.palette))
                assert shown(user.terminal) == shown(fresh)
                await user.press("backspace")
                await user.resize(*pick.choice(SIZES))
            elif pick.random() < 0.06:
                key = pick.choice(KEYS)
                user.app.post_message(events.Key(key, key if len(key) == 1 else None))
                await user.settle()
    assert advanced > 10, "too few frames kept their layout to prove anything"
