"""A PyTorch job that does the tasks named on its input, and answers each with a line of JSON."""

import json
import multiprocessing
import sys
import time
from collections import Counter

import torch

import gputui


def seconds_each(launch, count):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        launch()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / count


class Job:
    def __init__(self):
        torch.manual_seed(0)
        self.matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
        self.number = torch.zeros(1, device="cuda")
        self.model = None

    def large(self):
        return seconds_each(lambda: self.matrix @ self.matrix, 250)

    def tiny(self):
        return seconds_each(lambda: self.number.add_(1), 50_000)

    def build_model(self):
        layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True)
        self.model = torch.nn.TransformerEncoder(layer, 6).cuda()
        self.optimizer = torch.optim.AdamW(self.model.parameters())
        self.batch = torch.randn(16, 512, 1024, device="cuda")
        self._train(3)

    def _train(self, steps):
        for _ in range(steps):
            with torch.autocast("cuda", torch.bfloat16):
                loss = self.model(self.batch).square().mean()
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
        torch.cuda.synchronize()

    def train(self):
        with gputui.label("train"):
            self._train(20)

    def profile(self):
        """The count and the nanoseconds of each kernel, by PyTorch's own profiler."""
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            self._train(20)
        counts, totals = Counter(), Counter()
        for event in profile.profiler.kineto_results.events():
            is_on_gpu = event.device_type() == torch.autograd.DeviceType.CUDA
            is_copy = event.name().startswith(("Memcpy", "Memset"))
            if is_on_gpu and not is_copy and not event.is_user_annotation():
                counts[event.name()] += 1
                totals[event.name()] += event.duration_ns()
        return counts, totals

    def bursts(self):
        for _ in range(2):
            time.sleep(0.7)
            with gputui.label("burst"):
                torch.cuda.nvtx.range_push("nvtx burst")
                seconds_each(lambda: self.matrix @ self.matrix, 600)
                torch.cuda.nvtx.range_pop()
        time.sleep(0.7)

    def switches(self):
        """Tracing goes off while its kernels are still queued. 300 are traced."""
        for _ in range(30):
            with gputui.trace():
                torch.cuda._sleep(2_000_000)
                for _ in range(9):
                    self.number.add_(1)
            self.number.mul_(1)
        torch.cuda.synchronize()


def worker():
    seconds_each(torch.zeros(1, device="cuda").cos_, 100)
    time.sleep(0.3)


def start_children():
    children = [
        multiprocessing.get_context(how).Process(target=worker) for how in ("fork", "spawn")
    ]
    for child in children:
        child.start()
    for child in children:
        child.join()


if __name__ == "__main__":
    if sys.argv[1:] == ["children"]:
        sys.exit(start_children())
    job = Job()
    for task in sys.stdin:
        print(json.dumps(getattr(job, task.strip())()), flush=True)
