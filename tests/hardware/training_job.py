"""Trains ResNet-50 on random data, labelled from Python and from a shell. Prints steps a second."""

import subprocess
import time

import torch
import torchvision

import gputui

STEPS = 120
model = torchvision.models.resnet50().cuda().to(memory_format=torch.channels_last)
optimiser = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
images = torch.randn(256, 3, 224, 224, device="cuda").to(memory_format=torch.channels_last)
classes = torch.randint(1000, (256,), device="cuda")


def train(steps):
    for _ in range(steps):
        with gputui.label("step"), torch.autocast("cuda", torch.bfloat16):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(model(images), classes).backward()
            optimiser.step()
    torch.cuda.synchronize()


train(10)
subprocess.run(["gputui", "label", "measured"], stderr=subprocess.DEVNULL)
with gputui.label("train"):
    start = time.perf_counter()
    train(STEPS)
    print(STEPS / (time.perf_counter() - start))
