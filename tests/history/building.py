"""Seeded series of parts, written as a recorder writes them, with all that can befall one."""

import random
from dataclasses import replace

from gputui.gpd.encoder import Interleaver
from gputui.gpd.files import part_path
from gputui.gpd.framing import SIGNATURE
from gputui.model.annotations import Event, Label, LabelRemoval
from gputui.model.catalogue import Metric
from gputui.model.exits import Exit
from gputui.model.jobs import Activity, Job, JobSnapshot
from gputui.model.logged import logged_metric
from gputui.model.processes import COMPUTE, Process, Snapshot, Usage
from gputui.model.samples import STATE, Layout, Points, Sample
from gputui.model.system import HOST, STATE_TEXT, State, System
from gputui.recording.retention import InForce
from tests.support.timelines import START, make_gpus

INTERVAL_S, PART_ROWS = 20.0, 40
_METRICS = "gpu_util_pct", "sm_active_pct", "mem_used_mib", "power_w", "throttle", "cpu_pct"
_TOKENS = Metric.stored("tokens", "", on_host=True, is_counter=True)


class _Machine:
    def __init__(self, name, dice, is_calm):
        gpus = tuple(replace(it, key=f"{name}-{it.key}") for it in make_gpus(2))
        self.system, self._dice, self._is_calm = System(name, gpus), dice, is_calm
        self._layout = Layout.for_gpus(gpus, _METRICS)
        self._jobs, self._lost, self._tokens = {}, None, 0

    def happens(self, chance):
        return not self._is_calm and self._dice.random() < chance

    def records(self, moment):
        dice, readings = self._dice, {HOST: {"cpu_pct": self._dice.randrange(100)}}
        for gpu in self.system.gpus:
            yield from self._turn_over(gpu, moment)
            load = dice.randrange(*self._jobs[gpu.key][1]) if gpu.key in self._jobs else 0
            values = {"gpu_util_pct": load, "sm_active_pct": load // 2, "power_w": 70 + 5 * load}
            values |= {"mem_used_mib": 1 + 9000 * (gpu.key in self._jobs), "throttle": 0}
            is_lost = gpu.key == self._lost
            readings[gpu.key] = {STATE: State.LOST.value} if is_lost else {STATE: 0, **values}
        if self.happens(0.004):
            was, self._lost = self._lost, None if self._lost else self.system.gpus[0].key
            state = State.OK if was else State.LOST
            yield Event(moment + INTERVAL_S, str(state), STATE_TEXT[state], was or self._lost)
        if self.happens(0.01):
            yield Event(moment, "xid", "XID 48", self.system.gpus[1].key, 48)
        if self.happens(0.005):
            self._tokens += 1000
            yield Points(_TOKENS, HOST, [moment], [self._tokens])
        if self._jobs:
            yield Points(logged_metric("samples"), HOST, [moment - 1], [64])
        running = {key: activity for key, (activity, _) in self._jobs.items()}
        usages = (Usage(it.process, key, 9000, 50, COMPUTE) for key, it in running.items())
        yield Snapshot(moment, tuple(usages))
        yield JobSnapshot(moment, tuple(running.values()))
        yield Sample(moment, INTERVAL_S, self._layout, self._layout.arrange(readings))

    def _turn_over(self, gpu, moment):
        dice = self._dice
        if gpu.key in self._jobs and dice.random() < 0.015:
            job = self._jobs.pop(gpu.key)[0].job
            yield Event.of_exit(
                moment, Exit(job.pid, job.started, job.name).with_code(dice.randrange(2))
            )
        elif gpu.key not in self._jobs and dice.random() < 0.1:
            pid, user = 500 + 10 * gpu.index + dice.randrange(3), dice.choice(["ann", "bo"])
            job = Job(str(pid), user, "train.py", "python train.py", None, pid, moment)
            activity = Activity(Process(pid, user, job.command, moment), job, "", "R", 4, 100, 900)
            self._jobs[gpu.key] = activity, dice.choice([(0, 1), (20, 40), (90, 100)])


def _label_changes(dice, moment, labels, is_crowded):
    running = [it for it in labels.values() if it.end is None]
    if running and dice.random() < 0.03:
        yield replace(running[0], end=moment)
    if not running and dice.random() < 0.02:
        yield Label(dice.choice(["train", "eval"]), moment, None)
    if labels and dice.random() < 0.005:
        old = dice.choice(list(labels.values()))
        yield dice.choice([LabelRemoval(old.id), replace(old, name="eval")])
    for step in range(2 * is_crowded):
        yield Label("step", moment - 9 + 4 * step, moment - 6 + 4 * step)


def write_series(base, seed=0, parts=12, name="trainer", start=START, *, is_calm=False):
    """Returns the times of its samples. A calm one has no gaps, kills, faults or labels."""
    dice, labels, times = random.Random(seed), {}, []
    machine, in_force, moment = _Machine(name, dice, is_calm), InForce(), start
    in_force.put(machine.system, 0)
    base.parent.mkdir(parents=True, exist_ok=True)
    for number in range(1, parts + 1):
        encoder, data, is_crowded = Interleaver(), [SIGNATURE], machine.happens(0.15)
        for record in (*(it for it, _ in in_force.at(moment)), *labels.values()):
            if not (isinstance(record, Label) and record.end):
                encoder.add(record)
        for row in range(PART_ROWS):
            if row and machine.happens(0.01):  # The recorder is stopped, and later goes on.
                data.append(encoder.finish())
                encoder, moment = Interleaver(), moment + dice.choice([100, 5000])
                encoder.add(machine.system)
            changes = [] if is_calm else list(_label_changes(dice, moment, labels, is_crowded))
            for change in changes:
                labels[change.id] = change
                if isinstance(change, LabelRemoval) or change.name == "step":
                    del labels[change.id]
            for record in (*changes, *machine.records(moment)):
                in_force.put(record, 0)
                encoder.add(record)
            times.append(moment)
            moment = round(moment + INTERVAL_S + (not is_calm) * dice.uniform(-0.5, 0.5), 3)
        is_killed = machine.happens(0.1)
        data.append(encoder.flush() if is_killed else encoder.finish())
        part_path(base, number).write_bytes(b"".join(data))
        moment += is_killed * dice.choice([0, 3000])
    return times
