"""The busy machine, with made-up stacks of its job that waits for two loader workers."""

from itertools import cycle

from gputui.analysis.jobs import jobs_at
from gputui.model.stacks import Frame, Inspection, StackSample, Thread
from tests.support.jobs import busy_timeline
from tests.support.timelines import START


def own(file, line, function, source):
    return Frame(f"/home/you/{file}", line, function, True, source)


def library(*names):
    folder = "/opt/conda/lib/python3.12/"
    return tuple(Frame(folder + it.split(":")[0], 1, it.split(":")[1]) for it in names)


def torch(*names):
    return library(*(f"site-packages/torch/{name}" for name in names))


MAIN = own("finetune.py", 88, "<module>", "main()")
LOOP = MAIN, own("finetune.py", 52, "main", "for pictures, labels in loader:")
NEXT = torch("utils/data/dataloader.py:__next__", "utils/data/dataloader.py:_try_get_data")
WAITS = *LOOP, *NEXT, *library("queue.py:get", "threading.py:wait")
FORWARD = (
    *(MAIN, own("finetune.py", 54, "main", "loss = criterion(model(pictures), labels)")),
    *torch("nn/modules/module.py:_call_impl"),
    own("model.py", 31, "forward", "x = self.blocks(x)"),
    *torch("nn/modules/module.py:_call_impl", "nn/modules/conv.py:_conv_forward"),
)
BACKWARD = (
    *(MAIN, own("finetune.py", 56, "main", "loss.backward()")),
    *torch("_tensor.py:backward", "autograd/graph.py:_engine_run_backward"),
)
WORKER = (
    *LOOP,
    *library("multiprocessing/process.py:_bootstrap", "multiprocessing/process.py:run"),
    *torch("utils/data/_utils/worker.py:_worker_loop", "utils/data/_utils/fetch.py:fetch"),
)
CLIPS = *WORKER, own("data.py", 41, "__getitem__", "picture[row] = np.clip(row * gain, 0, 255)")
DECODES = (
    *(*WORKER, own("data.py", 37, "__getitem__", 'picture = Image.open(path).convert("RGB")')),
    *library("site-packages/PIL/Image.py:convert", "site-packages/PIL/ImageFile.py:load"),
)
SLEEPS = library("threading.py:_bootstrap", "threading.py:run", "threading.py:wait")


def add_stacks(timeline, start, end):
    """Of each second, the main thread waits for 0.8, and the workers clip for 0.7."""
    (job,) = [it for it in jobs_at(timeline, start) if it.job.name == "finetune.py"]
    records = []
    for member in job.members:
        pid, started, on_gpu = member.process.pid, member.process.started, bool(member.usages)
        stacks = [*[WAITS] * 8, FORWARD, BACKWARD] if on_gpu else [*[CLIPS] * 7, *[DECODES] * 3]
        for tick, frames in zip(range(round(10 * (end - start))), cycle(stacks)):
            time, runs = start + (tick + 0.5) / 10, frames is not WAITS
            main = Thread(pid, "MainThread", frames, True, runs, runs)
            idle = Thread(pid + 500, "QueueFeederThread", SLEEPS, False, False, False)
            records.append(StackSample(time, pid, started, (main, idle), 0.1))
            if tick % 20 == 0:
                facts = member.process.parent, job.job.id, member.role, None, on_gpu, 16.0
                records.append(Inspection(time, pid, started, *facts))
    timeline.stacks.extend(records)
    return timeline


def starved_timeline(gpus=4):
    """A minute, of which the last 40 s have stacks."""
    return add_stacks(busy_timeline(gpus, 61), START + 20, START + 60)
