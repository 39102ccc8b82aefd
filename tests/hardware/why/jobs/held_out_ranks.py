"""Held-out jobs for torchrun. The ranks share one GPU, so they use gloo. See timing.py."""

import os
import re
import time

import torch
from networks import Learner, tower
from timing import DEVICE, FIXED, clock, size
from torch import distributed, nn

TEXTS, LENGTH = 64, 512


def probe(next_texts):
    """Trains a linear probe on a frozen model, and yields each step's loss."""
    features = size(2048, 16)
    frozen = nn.Sequential(nn.Embedding(256, 256, device=DEVICE), tower(256, features))
    frozen = frozen.to(size(torch.bfloat16, torch.float32)).requires_grad_(False)
    learner = Learner(nn.parallel.DistributedDataParallel(nn.Linear(features, 8, device=DEVICE)))
    stop = torch.zeros(1, dtype=torch.int32)
    while not stop:
        text = bytearray("".join(next_texts()), "ascii")
        tokens = torch.frombuffer(text, dtype=torch.uint8)[: size(None, 64)].to(DEVICE).long()
        yield learner.learn(frozen(tokens), tokens.roll(-1) % 8)
        stop[0] = distributed.get_rank() == 0 and clock.is_done()
        distributed.all_reduce(stop)
    time.sleep(0.2)  # For the others to read the last message.
    os._exit(0)  # Freeing a gloo group can deadlock on the GIL.


def one_shard_has_long_texts():
    distributed.init_process_group("gloo")
    rank = distributed.get_rank()
    shard = ["Some words,  and a break.\n" * (3000 if rank == 1 else 24)] * TEXTS

    def clean(text):
        if FIXED:
            text = text[: LENGTH + 100]
        return re.sub(r"\s+", " ", text)[:LENGTH]  # cause

    for step, loss in enumerate(probe(lambda: [clean(text) for text in shard])):
        if rank == 0 and step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}")


def only_one_rank_reduces():
    distributed.init_process_group("gloo")
    metrics = distributed.new_group()
    for loss in probe(lambda: ["text" * (LENGTH // 4)] * TEXTS):
        if distributed.get_rank() == 0 and clock.times and time.time() > clock.times[0] + 2:
            if not FIXED:
                distributed.all_reduce(loss, group=metrics)  # cause
            print(f"loss {loss.item():.3f}")


if __name__ == "__main__":
    clock.run(globals(), torch.cuda.synchronize)
