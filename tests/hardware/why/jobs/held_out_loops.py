"""Held-out PyTorch jobs whose data is at hand, three of them healthy. See timing.py."""

import collections
import itertools
import json
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from networks import Learner, encoder, mixed_precision, table, tower
from timing import DEVICE, FIXED, REHEARSAL, clock, size
from torch import nn
from torch.nn import functional


def append_line(**facts):
    with Path("metrics.jsonl").open("a") as file:
        print(json.dumps(facts), file=file)


def pinned_like(tensor):
    return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=not REHEARSAL)


def logger_polls_without_pause():
    pending = collections.deque()

    def poll():
        while True:  # cause
            if pending:  # cause
                append_line(loss=pending.popleft())

    def poll_and_sleep():
        while True:
            time.sleep(0.1)
            while pending:
                append_line(loss=pending.popleft())

    learner = Learner(tower(512, 64, width=2560, depth=2))
    rows, labels = table(16_384, 512, 64)
    learner.learn(rows, labels)
    threading.Thread(target=poll_and_sleep if FIXED else poll, daemon=True).start()
    while not clock.is_done():
        pending.append(learner.learn(rows, labels).item())


def hard_examples_one_by_one():
    learner = Learner(tower(256, 64, width=4096, depth=3))
    rows, labels = table(4096, 256, 64)
    times_hard = collections.Counter()
    while not clock.is_done():
        losses = learner.loss(rows, labels, reduction="none")
        limit = 1.2 * learner.descend(losses.mean())
        if FIXED:
            hard = (losses > limit).nonzero().flatten().tolist()
        else:
            hard = [row for row, loss in enumerate(losses.detach()) if loss > limit]  # cause
        times_hard.update(hard)


def similarities_outside_autocast():
    learner = Learner(tower(512, size(2048, 16), depth=1))
    items = torch.randn(size(16_384, 32), 512, device=DEVICE).repeat(2, 1)
    partners = torch.arange(len(items) // 2, device=DEVICE)
    for step in itertools.count():
        with mixed_precision():
            views = learner.model(functional.dropout(items, 0.1))
            left, right = functional.normalize(views).chunk(2)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=FIXED):
            similarities = (20 * left.float()) @ right.float().T  # cause
        loss = learner.descend(functional.cross_entropy(similarities, partners))
        if step % 5 == 0:
            append_line(step=step, loss=loss.item())
        if clock.is_done():
            break


def eight_thirds_of_the_width():
    class SwiGlu(nn.Module):
        def __init__(self, width):
            super().__init__()
            hidden = 128 * round(8 * width / 3 / 128 + 0.5) if FIXED else 8 * width // 3  # cause
            self.norm, self.down = nn.LayerNorm(width), nn.Linear(hidden, width, bias=False)
            self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))

        def forward(self, x):
            normal = self.norm(x)
            return x + self.down(functional.silu(self.gate(normal)) * self.up(normal))

    learner = Learner(tower(256, 128, depth=3, block=SwiGlu))
    rows, labels = table(16_384, 256, 128)
    while not clock.is_done():
        append_line(loss=learner.learn(rows, labels).item())


@torch.inference_mode()
def activations_to_pageable_memory():
    model = tower(512, size(4096, 16), depth=3).bfloat16()
    rows = table(32_768, 512, 2)[0].bfloat16()
    staging = pinned_like(model(rows)) if FIXED else None
    while not clock.is_done():
        activations = model(rows)
        on_host = staging.copy_(activations) if FIXED else activations.cpu()  # cause
        append_line(first=on_host[0, :4].tolist())


def healthy_accumulation():
    learner = Learner(encoder(nn.Embedding, 1024, 1024, width=3072, depth=2))
    model = learner.model
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(learner.optimiser, 10_000)
    sequences = torch.randint(1024, (8, size(32, 2), size(512, 16)), device=DEVICE)
    masked = sequences * (torch.rand(sequences.shape, device=DEVICE) > 0.15)
    for step in itertools.count():
        for part in range(3):
            (learner.loss(masked[part], sequences[part]) / 3).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        learner.optimiser.step()
        learner.optimiser.zero_grad()
        schedule.step()
        if step % 12 == 0:
            model.eval()
            with torch.no_grad():
                losses = [learner.loss(masked[part], sequences[part]) for part in range(3, 8)]
            model.train()
            print(f"step {step}: validation loss {torch.stack(losses).mean().item():.3f}")
        if clock.is_done():
            break


@torch.inference_mode()
def healthy_scoring():
    device = torch.get_device_module(DEVICE)
    model = tower(1024, 8, width=4096, depth=3).bfloat16()
    current = table(32_768, 1024, 2)[0].bfloat16()
    coming, copier = current.clone(), device.Stream()
    shards = [pinned_like(current).copy_(current) for _ in range(2)]
    scores = [pinned_like(current[:, :8]) for _ in range(6)]
    while not clock.is_done():
        for number, score in enumerate(scores):
            copier.wait_stream(device.current_stream())
            with device.stream(copier):
                coming.copy_(shards[number % 2], non_blocking=True)
            score.copy_(model(current), non_blocking=True)
            device.current_stream().wait_stream(copier)
            current, coming = coming, current
        device.synchronize()
        append_line(first=[score[0, 0].item() for score in scores])


def healthy_background_saving():
    learner = Learner(tower(1024, 1024, width=4096, depth=2))
    rows, labels = table(16_384, 1024, 1024)
    head = learner.model[-1].weight.detach()
    snapshot, messages, saver = pinned_like(head), queue.Queue(), ThreadPoolExecutor(1)

    def write_log():
        while True:
            append_line(**messages.get())

    threading.Thread(target=write_log, daemon=True).start()
    for step in itertools.count():
        loss = learner.learn(rows, labels)
        if step % 10 == 0:
            messages.put({"step": step, "loss": loss.item()})
        if step % 60 == 0:
            saver.submit(torch.save, {"step": step, "head": snapshot.copy_(head)}, "head.pt")
        if clock.is_done():
            break


if __name__ == "__main__":
    clock.run(globals(), torch.cuda.synchronize)
