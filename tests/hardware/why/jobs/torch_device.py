"""PyTorch jobs that use their GPU badly. See timing.py."""

import itertools
import math

import torch
from models import (
    SIDE,
    adamw,
    autocast,
    causal_attention,
    language_model,
    random_tokens,
    resnet,
    train_on_tokens,
)
from timing import DEVICE, FIXED, REHEARSAL, clock, size
from torch import nn
from torch.nn import functional


def pretrain(model, batch=32, length=512, mixed=True):
    optimiser = adamw(model)
    for step in itertools.count():
        loss = train_on_tokens(model, optimiser, random_tokens(batch, length), mixed)
        if step % 10 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
        if clock.is_done(batch):
            break


def full_precision():
    pretrain(language_model(), mixed=FIXED)  # cause


def odd_vocabulary():
    pretrain(language_model(2048, 2, vocabulary=50304 if FIXED else 50257), batch=16)  # cause


def tiny_batches():
    pretrain(language_model(), batch=128 if FIXED else 2, length=128)  # cause


def shared_card():
    """The cause is another job."""
    pretrain(language_model())


def handwritten_attention():
    def attention(query, key, value):
        length = query.shape[-2]
        future = torch.ones(length, length, dtype=torch.bool, device=DEVICE).triu(1)
        scores = query @ key.transpose(-2, -1) / math.sqrt(query.shape[-1])  # cause
        return scores.masked_fill(future, -math.inf).softmax(-1) @ value  # cause

    model = language_model(layers=4, attention=causal_attention if FIXED else attention)
    pretrain(model, batch=8, length=2048)


def handwritten_activation():
    class Gelu(nn.Module):
        def forward(self, x):
            return 0.5 * x * (1 + torch.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))  # cause

    width, activation = size(1024, 16), nn.GELU("tanh") if FIXED else Gelu()
    with torch.device(DEVICE):
        layers = [part for _ in range(8) for part in (nn.Linear(width, width), activation)]
        field = nn.Sequential(nn.Linear(8, width), *layers, nn.Linear(width, 8)).bfloat16()
    optimiser = adamw(field)
    while not clock.is_done():
        points = torch.rand(size(262_144, 64), 8, device=DEVICE, dtype=torch.bfloat16)
        loss = functional.mse_loss(field(points), points.sin())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        loss.item()


def channels_first():
    layout = torch.channels_last if FIXED else torch.contiguous_format  # cause
    model, batch = resnet(layout), size(128, 2)
    optimiser = torch.optim.SGD(model.parameters(), 0.001)
    pictures = torch.rand(batch, 3, SIDE, SIDE, device=DEVICE).to(memory_format=layout)
    labels = torch.randint(1000, (batch,), device=DEVICE)
    while not clock.is_done():
        with autocast(torch.float16):
            loss = functional.cross_entropy(model(pictures), labels)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


def pageable_features():
    width = size(4096, 16)
    features = torch.rand(size(8192, 8), width).repeat(4, 1)
    if FIXED and not REHEARSAL:
        features = features.pin_memory()
    with torch.device(DEVICE):
        layers = [part for _ in range(6) for part in (nn.Linear(width, width), nn.ReLU())]
        ranker = nn.Sequential(*layers, nn.Linear(width, 8)).bfloat16()
    with torch.inference_mode():
        while not clock.is_done():
            batch = features.to(DEVICE, non_blocking=True)  # cause
            ranker(batch.bfloat16())[:, 0].argmax().item()


if __name__ == "__main__":
    clock.run(globals(), torch.cuda.synchronize)
