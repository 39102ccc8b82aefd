"""Jobs for torchrun. The ranks share one GPU, so they use gloo. See timing.py."""

import itertools
import os
import time

import torch
from models import adamw, language_model, random_tokens, train_on_tokens
from timing import clock
from torch import distributed


def steps():
    """Trains, and yields between steps. Only biases and norms learn, as gloo is slow."""
    distributed.init_process_group("gloo")
    model = language_model(layers=4)
    for parameter in model.parameters():
        parameter.requires_grad_(parameter.ndim == 1)
    model = torch.nn.parallel.DistributedDataParallel(model)
    optimiser = adamw(model)
    for step in itertools.count():
        loss = train_on_tokens(model, optimiser, random_tokens(batch=128)).item()
        yield distributed.get_rank(), step, loss
        stop = torch.tensor([distributed.get_rank() == 0 and clock.is_done()], dtype=torch.int32)
        distributed.all_reduce(stop)
        if stop:
            break
    time.sleep(0.2)  # For the others to read the last message.
    os._exit(0)  # Freeing a gloo group can deadlock on the GIL.


def healthy_ranks():
    for rank, step, loss in steps():
        if rank == 0 and step % 20 == 0:
            print(f"step {step}: loss {loss:.3f}")


if __name__ == "__main__":
    clock.run(globals(), torch.cuda.synchronize)
