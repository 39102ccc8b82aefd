"""Trains ResNet-101 for 70 steps, with a slow line in its data set."""

import torch
import torchvision
from data import Photos

loader = torch.utils.data.DataLoader(Photos(70 * 128), 128, num_workers=8, pin_memory=True)
with torch.device("cuda"):
    model = torchvision.models.resnet101().to(memory_format=torch.channels_last)
optimiser = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
for step, (pictures, classes) in enumerate(loader):
    pictures = pictures.cuda(non_blocking=True).permute(0, 3, 1, 2) / 255
    with torch.autocast("cuda", torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(model(pictures), classes.cuda(non_blocking=True))
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    if step % 20 == 0:
        print(f"step {step}: loss {loss.item():.3f}", flush=True)
