"""Follows Slurm's allocations on a thread of its own, since its controller may be slow."""

import math
import threading
import time
from collections.abc import Sequence
from queue import SimpleQueue

from gputui import debug
from gputui.model.allocations import REPEAT_EVERY_S, Allocations
from gputui.model.processes import Usage
from gputui.model.system import Gpu
from gputui.sources.slurm.commands import NoAnswer
from gputui.sources.slurm.tracking import ASK_EVERY_S, Grant, GrantTracker, Numbering

_LOOK_EVERY_S = 10.0


class AllocationWatcher:
    def __init__(self, gpus: Sequence[Gpu], *, are_all: bool) -> None:
        self._are_all, self._keys = are_all, [gpu.key for gpu in gpus]
        self._numbering = Numbering(gpus, are_all=are_all)
        self._last: list[tuple[list[Grant], int]] = []
        self._again: list[tuple[list[Grant], int]] = []
        self._answers: SimpleQueue[tuple[list[Grant], int]] = SimpleQueue()
        self._has_tried = threading.Event()
        self._told = Allocations(-math.inf, ())
        threading.Thread(target=self._follow, name="slurm", daemon=True).start()

    def wait_for_first_answer(self) -> None:
        self._has_tried.wait()

    def describe(self, gpus: Sequence[Gpu]) -> None:
        """A GPU that is slow to open gets its key late."""
        if (keys := [gpu.key for gpu in gpus]) != self._keys:
            self._keys, self._again = keys, self._last
            self._numbering = Numbering(gpus, are_all=self._are_all)

    def news(self, now: float, usages: Sequence[Usage]) -> Allocations | None:
        """What is to be recorded at this tick. While Slurm is silent, the last record ages."""
        entries, ended = self._told.entries if self._numbering.is_confined else None, []
        answers, self._again = [*self._again], []
        while not self._answers.empty():
            answers.append(self._answers.get())
        for grants, total in answers:
            self._last = [([it for it in grants if not it.ended_as], total)]
            found = self._numbering.allocations(grants, total, usages)
            ended += [it for it in found if it.ended_as]
            entries = (*(it for it in found if not it.ended_as), *ended)
        is_old = entries and now - self._told.time >= REPEAT_EVERY_S
        if entries is None or not (is_old or entries != self._told.entries):
            return None
        self._told = Allocations(now, entries)
        return self._told

    def _follow(self) -> None:
        tracker = GrantTracker(lambda *answer: self._answers.put(answer))
        while not self._numbering.is_confined and (tracker.node is None or tracker.node.gpus):
            pause = _LOOK_EVERY_S
            try:
                if (grants := tracker.read(time.monotonic())) is not None and tracker.node:
                    self._answers.put((grants, tracker.node.gpus))
            except NoAnswer as error:
                debug.log(f"Slurm does not answer: {error}")
                pause = ASK_EVERY_S
            finally:
                self._has_tried.set()
            time.sleep(pause)
