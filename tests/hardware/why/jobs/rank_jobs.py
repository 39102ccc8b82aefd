"""Jobs for torchrun. The ranks share one GPU, so they use gloo. See timing.py."""

import contextlib
import itertools
import json
import multiprocessing
from pathlib import Path

import torch
from models import adamw, autocast, language_model, next_token_loss, random_tokens
from timing import FIXED, clock, size
from torch import distributed

PARTS = size(4, 2)


def steps():
    """Trains, and yields between steps. The model is small, as gloo sums gradients on the host."""
    distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(language_model(512, 1, vocabulary=1024))
    optimiser = adamw(model)
    for step in itertools.count():
        for part in range(PARTS):
            tokens = random_tokens(batch=256, length=1024)
            with model.no_sync() if part < PARTS - 1 else contextlib.nullcontext():
                with autocast():
                    loss = next_token_loss(model(tokens), tokens) / PARTS
                loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        yield distributed.get_rank(), step, PARTS * loss.item()
        stop = torch.tensor([distributed.get_rank() == 0 and clock.is_done()], dtype=torch.int32)
        distributed.all_reduce(stop)
        if stop:
            break
    distributed.destroy_process_group()


def healthy_ranks():
    for rank, step, loss in steps():
        if rank == 0 and step % 20 == 0:
            print(f"step {step}: loss {loss:.3f}")


def one_rank_reports():
    history = [{"step": step, "loss": 1 / (step + 1)} for step in range(size(120_000, 30_000))]
    for rank, step, loss in steps():
        history.append({"step": step, "loss": loss})
        if rank == 0 and step % (1000 if FIXED else 1) == 0:
            with Path("history.json").open("w") as file:
                json.dump(history, file, indent=2)  # cause


def one_rank_stuck():
    shards = multiprocessing.Queue()
    for rank, step, _ in steps():
        if rank == 2 and step == size(8, 40) and not FIXED:
            shards.get()  # cause


if __name__ == "__main__":
    clock.run(globals(), torch.cuda.synchronize)
