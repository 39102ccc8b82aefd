import os
import random
import re
import signal
import subprocess
from contextlib import ExitStack
from dataclasses import replace

import psutil
import pytest

from gputui.analysis.jobs import JobFilter
from gputui.model.jobs import Activity, Job, JobSnapshot
from gputui.model.processes import Page, Process, Snapshot, Usage
from gputui.sampling.launching import launch
from gputui.tui.views.jobs import signals
from tests.sampling.waiting import until
from tests.support.jobs import FIRST_PID, ME, add_jobs, busy_timeline
from tests.support.timelines import START, wandering_timeline
from tests.tui.driving import ScriptedFeed, make_screen, running, screen_text

FINETUNE = FIRST_PID + 1000


@pytest.fixture
def sleepers():
    """Three real processes, each with the `Process` that a list would have of it."""
    with ExitStack() as stack:
        children = []
        for n in range(3):
            variables = {"PATH": os.defpath, "PLACE": f"number-{n}", "HF_TOKEN": "hunter2hunter2"}
            child = stack.enter_context(subprocess.Popen(["sleep", "600"], env=variables))
            stack.callback(child.kill)
            started = psutil.Process(child.pid).create_time()
            child.listed = Process(child.pid, ME, f"sleep 60{n}", started)
            children.append(child)
        yield children


def with_lists(*lists, gpus=1):
    """Each holds for ten seconds."""
    timeline = wandering_timeline(10 * len(lists), gpus=gpus)
    snapshots = [Snapshot(START + 10 * n, tuple(it)) for n, it in enumerate(lists)]
    timeline.add(Page(START, lambda: snapshots))
    return timeline


def use(name, pid, memory=100, load=5, gpu=0):
    return Usage(Process(FIRST_PID + pid, "a", f"python {name}"), f"GPU-{gpu}", memory, load)


def live(timeline, rows=None):
    return ScriptedFeed(timeline, rows or len(timeline))


def apart(*processes):
    return live(with_lists([Usage(it, "GPU-0", 1, 1) for it in processes]))


def as_one_job(root, *children):
    timeline = with_lists([Usage(root, "GPU-0", 1, 1)])
    job = Job(str(root.pid), ME, "sleep", root.command, None, root.pid, root.started)
    family = root, *(replace(it, parent=root.pid) for it in children)
    return live(add_jobs(timeline, [JobSnapshot(START, tuple(Activity(it, job) for it in family))]))


def listed(text):
    """The list's lines, from its heading on."""
    lines = text.splitlines()
    return lines[next(n for n, line in enumerate(lines) if re.search("Job.*Command", line)) :]


def order(user):
    return re.findall(r"(\w+)\.py", "\n".join(listed(user.text)))


def chosen(user):
    (line,) = (line for line in listed(user.text) if line.startswith("›"))
    return line


def test_a_process_on_eight_gpus_is_one_row_without_its_interpreter():
    process = Process(FIRST_PID, "a", "/opt/env/bin/python -u /src/train.py --config x")
    usages = [Usage(process, f"GPU-{n}", 1024, 10 * n) for n in range(8)]
    (row,) = (
        it for it in listed(screen_text(make_screen(with_lists(usages, gpus=8)))) if "0-7" in it
    )
    assert re.search(r"35% +8.0 GiB .*  train.py --config x", row)


async def test_columns_are_shed_in_order_and_all_show_where_there_is_room():
    async with running(live(busy_timeline(4, 20)), (200, 50)) as user:
        headings = []
        for width in (200, 120, 80, 50):
            await user.resize(width, 50)
            headings.append(re.findall(r"GPU mem|Mem BW|[A-Z]\w+", listed(user.text)[0]))
    assert headings[0] == [
        *("Job", "User", "GPU", "Type", "Time", "Load", "GPU mem", "Mem BW", "Enc", "Dec"),
        *("CPU", "RAM", "Threads", "State", "Command"),
    ]
    assert set(headings[0]) > set(headings[1]) > set(headings[2]) > set(headings[3])
    assert {"User", "GPU", "GPU mem", "Load", "CPU", "Command"} <= set(headings[2])


async def test_a_tree_opens_and_its_workers_unfold():
    async with running(live(busy_timeline(2, 20)), (160, 50)) as user:
        await user.press("P", "right")
        assert (user.text.count("4 loader workers"), "rank 1" in user.text) == (2, True)
        await user.press("down", "down", "down", "right", "down")
        assert re.search(rf"{FIRST_PID + 11} .*loader worker", chosen(user))
        await user.press("left", "left")
        assert re.search("▸ +4 PIDs .* 4 loader workers", chosen(user))
        await user.press("left", "left")
        assert ("slurm 48211" in chosen(user), "rank 1" in user.text) == (True, False)


async def test_choosing_a_job_selects_its_gpu_and_the_keys_go_back():
    async with running(live(busy_timeline(4, 20))) as user:
        before = dict(user.state.preferences.series)
        await user.press("P")
        assert (" you " in chosen(user), user.state.selected) == (True, "GPU-2")
        await user.press("end", "g", "t", "s", "r")
        assert (user.state.selected, user.state.preferences.series) == ("GPU-3", before)
        assert "esc leave" in user.text
        await user.press("escape", "g")
        assert user.state.preferences.series != before
        assert not re.search("esc leave|tagged", user.text)


async def test_sorting_goes_both_ways_and_the_unknown_stays_last():
    usages = use("none.py", 1, None), use("small.py", 2, 10), use("big.py", 3, 9000)
    async with running(live(with_lists(usages))) as user:
        x, y, *_ = user.target("job_column", "GPU mem").rect
        await user.click(x, y)
        assert order(user) == ["big", "small", "none"]
        await user.press("P", "r")
        assert order(user) == ["small", "big", "none"]
        await user.press("s", "escape")
        assert re.search("[A-Za-z]▼", listed(user.text)[0])
        assert "GPU mem▲" not in user.text


async def test_rows_keep_still_while_choosing_and_an_ended_one_is_not_replaced():
    a, b, c = use("a.py", 1, 300), use("b.py", 2, 200), use("c.py", 3, 100)
    grown = c._replace(mem_used_mib=900)
    feed = live(with_lists((a, b, c), (a, b, grown), (a, grown)), 10)
    async with running(feed) as user:
        await user.click(*user.target("job_column", "GPU mem").rect[:2])
        await user.press("P", "down")
        feed.send_rows(10)
        await user.see("900 MiB")
        assert order(user) == ["a", "b", "c"]
        feed.send_rows(10)
        await user.see("not running")
        await user.press("k")
        assert ("b.py" in chosen(user), "not running any more" in user.text) == (True, True)
        await user.press("escape")
        assert order(user) == ["c", "a"]


async def test_filters_narrow_the_list_and_say_so():
    async with running(live(busy_timeline(8, 20))) as user:
        await user.press("P", "slash")
        await user.type("SLURM gpu1\r")
        await user.press("escape")
        assert set(order(user)) == {"pretrain"}
        assert "filter: SLURM gpu1 (1 of 4 jobs)" in user.text
        await user.press("P", "slash", "escape")
        assert "filter:" not in user.text
        user.state.only = JobFilter(pids=frozenset({FINETUNE + 1}))
        await user.press("escape")
        assert (set(order(user)), f"only --pid {FINETUNE + 1}" in user.text) == ({"finetune"}, True)


async def test_a_long_list_says_how_many_more_and_scrolls():
    async with running(live(with_lists([use(f"p{n}.py", n) for n in range(500)]))) as user:
        assert f"↓ {500 - len(order(user))} more jobs" in user.text
        await user.press("P", "end")
        assert "p499.py" in chosen(user)
        assert f"↑ {500 - len(order(user))} more jobs" in user.text


async def test_a_long_command_scrolls_and_outside_text_stays_text():
    command = f"a.py \x1b[2J[/x] {'模型 ' * 40}the-end"
    async with running(live(with_lists([use(command, 1)])), (80, 24)) as user:
        await user.press("P")
        assert "?[2J[/x]" in chosen(user)
        await user.press(*["right"] * 16)
        assert "the-end" in chosen(user)
        await user.press("c")
        assert "python a.py ?[2J[/x]" in user.text


async def test_a_file_opens_on_all_its_jobs_and_then_follows_the_cursor():
    timeline = with_lists([use("early.py", 1)], [use("late.py", 2)], [])
    async with running(timeline, (160, 40)) as user:
        await user.press("T")
        assert re.search(r"until 0:10 .*early.py.*\n.*0:10-0:20 .*late.py", user.text)
        await user.press("home")
        assert order(user) == ["early"]


async def test_the_page_has_facts_and_graphs_of_a_job_or_a_process():
    async with running(live(busy_timeline(2, 20)), (160, 45)) as user:
        await user.press("P", "enter")
        for fact in ("Job slurm 48211", "16 cores, 128 GiB RAM", "/home/user1/pretrain"):
            assert fact in user.text
        assert "/opt/conda/envs/ml/bin/python pretrain.py" in user.text
        assert re.search(r"GPU memory 122 GiB of 159 GiB.*\n", user.text)
        assert re.search(r"CPU \d+%, \d.\d of 16 cores", user.text)
        await user.press("down", "down")
        assert f"Process {FIRST_PID + 10} of job slurm 48211" in user.text
        assert "GPU memory 60.9 GiB of 79.6 GiB" in user.text


async def test_the_page_shows_a_past_peak_and_follows_the_cursor():
    timeline = with_lists([use("a.py", 1, 20480)], [use("a.py", 1, 1024)])
    async with running(live(timeline)) as user:
        await user.press("P", "enter")
        assert re.search("GPU memory 1.0 GiB.*peak 20.0 GiB", user.text)
        await user.press("home")
        assert "GPU memory 20.0 GiB" in user.text


async def test_the_page_has_a_peak_that_lasted_one_sample():
    lists = [(0, 1024), (501, 20480), (502, 1024)]
    timeline = wandering_timeline(1000)
    snapshots = [Snapshot(START + at, (use("a.py", 1, memory),)) for at, memory in lists]
    timeline.add(Page(START, lambda: snapshots))
    async with running(timeline) as user:
        await user.press("P", "enter")
        assert "peak 20.0 GiB" in user.text


async def test_a_click_chooses_opens_and_shows_the_page():
    async with running(live(busy_timeline(4, 20)), (100, 24)) as user:

        def row_of(text):
            return max(y for y, line in enumerate(user.text.splitlines()) if text in line)

        await user.click(30, row_of("slurm 48211"))
        assert ("slurm 48211" in chosen(user), "rank 0" in user.text) == (True, False)
        await user.click(2, row_of("slurm 48211"))
        await user.click(30, row_of("rank 1"), times=2)
        assert f"Process {FIRST_PID + 20} of job slurm 48211" in user.text


async def test_a_stopped_job_says_so_on_a_narrow_screen():
    (usage,) = usages = [use("a.py", 1)]
    activity = Activity(usage.process, Job("1", command="a.py"), state="T")
    timeline = add_jobs(with_lists(usages), [JobSnapshot(START, (activity,))])
    async with running(live(timeline), (80, 24)) as user:
        assert "stopped: a.py" in user.text


@pytest.mark.parametrize("seed", range(3))
async def test_any_keys_at_any_size_leave_the_screen_whole(seed):
    dice, timeline = random.Random(seed), busy_timeline(8, 20, with_jobs=seed < 2)
    async with running(timeline if seed else live(timeline)) as user:
        main, dialogs = user.session.main, "job_filter job_signal job_facts job_environment"
        for _ in range(250):
            own = [it for it in main.shown.keymap.actions if it[:4] == "job_" and it not in dialogs]
            moves = ["processes", "cursor_left", "select_left", "zoom_in", "go_start"]
            user.session.do(dice.choice([*own, *own, *moves]))
            width, height = dice.choice([1, 9, 30, 80, 200]), dice.choice([1, 3, 6, 12, 24, 50])
            canvas = main.draw(width, height, colourless=False).canvas
            assert [len(row) for row in canvas.chars] == [width] * height


async def test_the_environment_is_masked_and_says_why_it_is_missing(sleepers):
    async with running(apart(sleepers[0].listed)) as user:
        await user.press("P", "e")
        await user.see("PLACE=number-0")
        assert ("HF_TOKEN=" in user.text, "hunter2" in user.text) == (True, False)
        sleepers[0].kill()
        sleepers[0].wait()
        await user.press("escape", "e")
        await user.see("it has ended")
    async with running(with_lists([Usage(sleepers[1].listed, "GPU-0", 1, 1)])) as user:
        await user.press("P", "e")
        assert ("never stored" in user.text, "PLACE" in user.text) == (True, False)


async def test_a_whole_job_is_signalled_after_a_question_that_names_each(sleepers):
    async with running(as_one_job(*(it.listed for it in sleepers))) as user:
        await user.press("P", "k")
        assert "Signal 3 processes of job" in user.text
        assert all(re.search(rf"{it.pid}  {ME}  {it.listed.command}", user.text) for it in sleepers)
        await user.press("enter", "k", "k", "k", "k", "escape")
        assert [it.poll() for it in sleepers] == [None] * 3
        await user.press("k", "t", "y")
        assert [it.wait(30) for it in sleepers] == [-signal.SIGTERM] * 3


async def test_any_signal_goes_to_the_tagged_and_to_no_other(sleepers):
    first, second, third = sorted(sleepers, key=lambda it: it.pid)
    async with running(apart(*(it.listed for it in sleepers))) as user:
        await user.press("P", "t", "down", "t", "up", "k", "o")
        await user.type("usr1\r")
        assert "Send SIGUSR1 to 2 processes, as tagged?" in user.text
        await user.press("y")
        assert [first.wait(30), third.wait(30)] == [-signal.SIGUSR1] * 2
        assert second.poll() is None


async def test_one_that_ends_during_the_question_is_named(sleepers):
    async with running(as_one_job(sleepers[0].listed, sleepers[1].listed)) as user:
        await user.press("P", "k")
        sleepers[1].kill()
        sleepers[1].wait()
        await user.press("k", "y")
        assert sleepers[0].wait(30) == -signal.SIGKILL
        assert f"Not to process {sleepers[1].pid}: already ended" in user.text


@pytest.mark.parametrize("why", ["a file", "another host", "--read-only"])
async def test_a_file_another_host_and_read_only_never_signal(sleepers, why):
    timeline = with_lists([Usage(sleepers[0].listed, "GPU-0", 1, 1)])
    source = timeline if why == "a file" else live(timeline)
    async with running(source, read_only=why == "--read-only") as user:
        if why == "another host":
            user.state.document.recording.is_remote = True
        await user.press("P", "k", "t", "k")
        assert why in user.text
    assert sleepers[0].poll() is None


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"started": 5.0}, "another one's now"),
        ({"started": None}, "start time"),
        ({"warning": "a container"}, "a container"),
    ],
)
def test_a_reused_or_foreign_pid_is_refused(sleepers, change, why):
    outcome = signals.send([replace(sleepers[0].listed, **change)], signal.SIGKILL)
    assert why in signals.report(outcome, signal.SIGKILL)
    assert (outcome.allowed, sleepers[0].poll()) == ([], None)


def test_gputui_never_signals_itself_or_its_sampler():
    with launch() as sampler:
        until(psutil.Process(sampler.pid).environ)
        its = Process(sampler.pid, started=psutil.Process(sampler.pid).create_time())
        assert signals.check([its]) == ([], {"it is gputui's sampler": [its]})
        sampler.kill()
    me = Process(os.getpid(), started=psutil.Process().create_time())
    assert signals.check([me]) == ([], {"it is gputui itself": [me]})
