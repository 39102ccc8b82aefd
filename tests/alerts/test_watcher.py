"""What is told, and when, as a recording grows."""

import getpass
from dataclasses import replace

import pytest

from gputui.alerts.settings import AlertSettings
from gputui.alerts.watcher import Watcher
from gputui.model.annotations import HOST_DOWN, HOST_UP, RECOVERED, XID, Event
from gputui.model.exits import Exit, Uncaught
from gputui.model.faults import xid_text
from gputui.model.health import COUNTERS, READ
from gputui.model.jobs import Activity, Job, JobPage, JobSnapshot
from gputui.model.processes import COMPUTE, Page, Process, Snapshot, Usage
from gputui.model.recording import Recording
from gputui.model.samples import STATE, Points
from gputui.model.stacks import Frame, StackSample, Thread
from gputui.model.system import CONTAINER
from tests.support.timelines import START, make_timeline

PID, STEP_S = 5_000_000, 2
WORKING = {"gpu_util_pct": 99, "sm_active_pct": 90, "tensor_active_pct": 60, "cpu": 100}
WORKING |= {
    "mem_used_mib": 9000,
    "mem_total_mib": 80_000,
    "temp_c": 60,
    "disk_write_mib_s": 0,
    STATE: 0,
}
IDLE = {"gpu_util_pct": 0, "sm_active_pct": 0, "tensor_active_pct": 0, "cpu": 0}
SPINNING = {"gpu_util_pct": 100, "sm_active_pct": 1, "tensor_active_pct": 0}
GONE = IDLE | {"mem_used_mib": 0}


class Machine:
    """One job on all of its GPUs, for as long as they have memory in use."""

    def __init__(self, gpus=1, user=None, own_only=False, take_stacks=None, calm_s=0, **settings):
        self.timeline, self.gpus, self.now = make_timeline({"temp_c": []}, gpus=gpus), gpus, START
        user, command = user or getpass.getuser(), "python train.py"
        self.process = Process(PID, user, command, START, own=own_only)
        self.job = Job(str(PID), user, "train.py", command, None, PID, START, own=own_only)
        self.warnings, self.alerts = [], []
        self.watcher = Watcher(
            AlertSettings(**settings),
            own_only=own_only,
            take_stacks=take_stacks,
            warn=self.warnings.append,
            calm_s=calm_s,
        )
        for gpu in self.timeline.system.gpus:
            self.timeline.add(Points(COUNTERS[READ], gpu.key, [START], [1]))

    def run(self, seconds, changes=None, step=STEP_S, growth=0, **more):
        """The kinds of alert meanwhile. `growth` is in MiB a second."""
        levels, told = WORKING | (changes or {}) | more, len(self.alerts)
        for _ in range(seconds // step):
            levels["mem_used_mib"] += growth * step
            self._sample(dict(levels), step)
            self.look()
        return [it.kind for it in self.alerts[told:]]

    def look(self, **options):
        found = self.watcher.check(Recording.of(self.timeline), self.now, **options)
        self.alerts += found
        return [it.kind for it in found]

    def _sample(self, levels, step):
        self.now = now = self.now + step
        cpu, used = levels.pop("cpu"), int(levels["mem_used_mib"])
        columns = {id_: [it] for id_, it in levels.items()}
        one = make_timeline(columns, gpus=self.gpus, interval=step, times=[now - START])
        keys = [gpu.key for gpu in one.system.gpus if used]
        usages = tuple(
            Usage(self.process, key, used, levels["gpu_util_pct"], COMPUTE) for key in keys
        )
        activities = (Activity(self.process, self.job, "", "S", 4, cpu, 900),) * bool(used)
        self.timeline.add(Page(now, lambda: [Snapshot(now, usages)]))
        self.timeline.add(JobPage(now, lambda _: [JobSnapshot(now, activities)]))
        self.timeline.add(one.blocks[0])

    def event(self, kind, text="", gpu="GPU-0", code=None):
        self.timeline.add(Event(self.now, kind, xid_text(code) if kind == XID else text, gpu, code))

    def exit(self, code, exception=None):
        ended = Exit(PID, START, "train.py", exception=exception, own=self.job.own).with_code(code)
        self.timeline.add(Event.of_exit(self.now, ended))


@pytest.mark.parametrize("stall", [IDLE, SPINNING], ids=["idle", "spinning"])
def test_a_hang_is_told_once_and_so_is_its_end(stall):
    machine = Machine(2, idle_after=90)
    assert machine.run(30) + machine.run(50, stall) == []
    assert machine.run(100, stall) == ["job-hung"]
    assert machine.run(30) == ["cleared"]
    hung, cleared = machine.alerts
    assert (hung.title, hung.gpus, hung.since) == (
        "trainer: train.py is hung",
        ["0", "1"],
        START + 30,
    )
    assert (cleared.clears, cleared.what) == ("job-hung", "train.py is making progress again")


@pytest.mark.parametrize(
    "pause",
    [
        IDLE | {"cpu": 100},
        IDLE | {"disk_write_mib_s": 200},
        {"gpu_util_pct": 20, "sm_active_pct": 9},
    ],
    ids=["compile", "checkpoint", "evaluation"],
)
def test_a_pause_with_a_reason_is_no_hang(pause):
    machine = Machine()
    assert machine.run(30) + machine.run(200, pause, step=4) + machine.run(20) == []


@pytest.mark.parametrize(
    ("inner", "told"),
    [([], True), ([Frame("/lib/site-packages/torch/serialization.py", 9, "save", False)], False)],
    ids=["stuck", "saving"],
)
def test_the_stacks_have_the_last_word_on_a_hang(inner, told):
    def take_stacks(pid, seconds, host):
        asked.append((pid, host))
        frames = Frame("/home/train.py", 61, "step", True, "queue.get()"), *inner
        thread = Thread(pid, "MainThread", frames, is_main=True)
        samples = [StackSample(machine.now + n / 10, pid, START, (thread,)) for n in range(20)]
        machine.timeline.stacks.extend(samples)

    asked, machine = [], Machine(take_stacks=take_stacks)
    assert machine.run(30) + machine.run(90, IDLE) == ["job-hung"] * told
    assert asked == [(PID, 0)]
    assert all("train.py:61 in step    queue.get()" in it.body for it in machine.alerts)


def test_in_a_container_the_command_is_what_cannot_be_placed():
    machine = Machine(own_only=True)
    machine.timeline.system = replace(machine.timeline.system, details={CONTAINER: "Docker"})
    machine.process = replace(machine.process, own=False, warning="not visible here")
    machine.job = replace(machine.job, own=False)
    assert machine.run(30) + machine.run(70, SPINNING) == ["job-hung"]
    assert machine.alerts[0].what == "the command is hung"


def test_the_end_of_a_hung_job_closes_its_hang():
    machine = Machine()
    assert machine.run(30) + machine.run(70, SPINNING) == ["job-hung"]
    machine.exit(-9)
    assert machine.run(60, GONE) == ["job-failed"]


@pytest.mark.parametrize("own_only", [True, False])
def test_a_failure_names_its_cause_and_its_line(own_only):
    machine = Machine(own_only=own_only)
    assert machine.run(20) + machine.run(8, mem_used_mib=47_000, growth=4000) == []
    error = Uncaught(
        "OutOfMemoryError", "CUDA out of memory", "train.py", 7, "step", "f(x)", None, "gpu"
    )
    machine.exit(1, error)
    assert machine.run(20, GONE) + machine.look(is_last=True) == ["job-failed"]
    (alert,) = machine.alerts
    assert alert.title == "trainer: train.py failed with status 1: out of GPU memory"
    assert "train.py:7 in step: f(x)" in alert.body
    assert (
        f"trainer, GPU 0, job {PID} of {getpass.getuser()}, 2026-01-01 10:00:28 UTC" in alert.body
    )


@pytest.mark.parametrize(
    ("settings", "kinds"),
    [
        ({}, ["job-ended"]),
        ({"mute": ["job-ended"]}, []),
        ({"user": "other"}, []),
        ({"user": "other", "users": ["all"]}, ["job-ended"]),
    ],
)
def test_only_wanted_ends_are_told(settings, kinds):
    machine = Machine(**settings)
    assert machine.run(10) + machine.run(20, GONE) == kinds


@pytest.mark.parametrize(
    ("code", "kind"), [(0, "job-ended"), (-2, "job-ended"), (-15, "job-failed")]
)
def test_a_time_limit_is_a_failure_and_ctrl_c_is_not(code, kind):
    machine = Machine(own_only=True)
    machine.run(4)
    machine.exit(code)
    assert machine.look(is_last=True) == [kind]


@pytest.mark.parametrize(("used", "kind"), [(9000, "job-ended"), (79_000, "job-failed")])
def test_an_end_whose_status_was_not_seen_goes_by_what_went_before(used, kind):
    machine = Machine()
    machine.run(10)
    machine.run(10, mem_used_mib=used)
    assert machine.run(10, GONE) == [kind]
    assert ("may have crashed" in machine.alerts[0].title) == (kind == "job-failed")


def test_a_script_s_end_is_told_after_the_crash_of_a_step():
    machine = Machine()
    machine.run(10)
    step = Exit(PID + 1, START, "train.py", status=1, job=machine.job.id)
    machine.timeline.add(Event.of_exit(machine.now, step))
    assert machine.run(60) == ["job-failed"]
    machine.exit(0)
    assert machine.run(10, GONE) == ["job-ended"]


def test_a_leak_is_told_before_the_memory_is_full():
    machine = Machine()
    assert machine.run(100, mem_used_mib=60_000, growth=100) == []
    assert machine.run(80, mem_used_mib=70_000, growth=100) == ["memory-full"]
    assert "at this rate is full in 50s" in machine.alerts[0].body
    assert machine.run(40, mem_used_mib=78_000) + machine.run(20) == ["cleared"]


def test_a_leak_too_fast_to_act_on_is_told_only_by_the_jobs_end():
    machine = Machine()
    assert machine.run(100, mem_used_mib=5000, growth=740) == []
    machine.exit(1, Uncaught("OutOfMemoryError", out_of="gpu"))
    assert machine.run(10, GONE) == ["job-failed"]


def test_memory_that_is_taken_by_design_is_not():
    loading, greedy = Machine(), Machine()
    assert (
        loading.run(18, mem_used_mib=1000, growth=4000) + loading.run(99, mem_used_mib=73_000) == []
    )
    assert greedy.run(10) + greedy.run(99, mem_used_mib=79_500) == []


def test_anyones_idle_hold_is_one_message_for_all_its_gpus():
    machine = Machine(4, user="other")
    assert machine.run(3540, IDLE, step=60) == []
    assert machine.run(600, IDLE, step=60) + machine.run(180, step=60) == ["held-idle", "cleared"]
    assert machine.alerts[0].what == "train.py has held GPU 0,1,2,3 idle for 1h"


def test_a_cascade_of_xids_is_one_fault_and_a_programs_own_is_none():
    machine = Machine(user="other")
    machine.run(4)
    machine.event(XID, code=13)
    assert machine.run(10) == []
    for code in 95, 45, 95, 119:
        machine.event(XID, code=code)
        machine.run(2)
    assert machine.run(60) == []
    machine.event(RECOVERED)
    machine.run(20)
    fault, cleared = machine.alerts
    assert fault.what == f"GPU 0: {xid_text(95)}"
    assert fault.details[0] == "The hardware is at fault. Reset the GPU."
    assert (cleared.clears, cleared.what) == ("gpu-fault", "GPU 0 is well again")


def test_a_stall_of_all_gpus_is_one_message_if_it_lasts():
    machine = Machine(8, user="other")
    assert machine.run(4) + machine.run(4, {STATE: 2}) + machine.run(4) == []
    assert machine.run(20, {STATE: 2}) + machine.run(20) == ["gpu-fault", "cleared"]
    assert len(machine.alerts[0].gpus) == 8


def test_a_fault_in_the_last_moment_is_still_told():
    machine = Machine()
    machine.run(4)
    machine.event(XID, code=79)
    assert machine.look(is_last=True) == ["gpu-fault"]


def test_a_lost_host_neither_ends_nor_clears_what_it_had():
    machine = Machine()
    assert machine.run(30) + machine.run(70, IDLE) == ["job-hung"]
    machine.event(HOST_DOWN, "it cannot be reached", None)
    for _ in range(9):
        machine.now += 10
        machine.look()
    machine.event(HOST_UP, gpu=None)
    machine.run(40, IDLE)
    assert [(it.kind, it.clears) for it in machine.alerts[1:]] == [
        ("host-lost", None),
        ("cleared", "host-lost"),
    ]


def test_rules_are_the_conditions_of_a_gate():
    rules = ["max(temp_c) > 85", "mean(gpu_util_pct) < 50", "duration_s > 3m", "max(fan_pct) > 9"]
    machine = Machine(user="other", notify_if=rules)
    assert machine.run(10, IDLE, step=5) + machine.run(60, step=5) == []
    machine.run(5, temp_c=90, step=5)
    machine.run(150, step=5)
    assert [it.what for it in machine.alerts] == [rules[0], rules[2], f"{rules[0]} no longer holds"]
    assert machine.alerts[0].details == ["GPU 0 has 90"]
    assert ["fan_pct was not measured" in it for it in machine.warnings] == [True]


def test_a_job_name_cannot_add_lines_or_commands():
    machine = Machine()
    machine.job = replace(machine.job, name="a\nb\x1b[2J" + "c" * 999)
    machine.run(10)
    machine.run(10, GONE)
    (alert,) = machine.alerts
    assert alert.title.startswith("trainer: a b?[2Jccc")
    assert len(alert.title) <= 240


def test_resting_while_calm_delays_no_fault_and_a_hang_only_a_little():
    machine = Machine(calm_s=14)
    assert machine.run(120) + machine.run(58, SPINNING) == []
    assert machine.run(20, SPINNING) == ["job-hung"]
    machine = Machine(calm_s=14)
    assert machine.run(4) == []
    machine.timeline.add(Event(machine.now, XID, xid_text(79), "GPU-0", 79))
    assert machine.run(4) == ["gpu-fault"]
