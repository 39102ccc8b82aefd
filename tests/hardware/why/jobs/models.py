"""The models and data that the PyTorch jobs share. A step takes tens of milliseconds on an H100."""

import io
import random

import numpy as np
import torch
import torch._dynamo  # The first optimiser would import it, for seconds, while holding the GPU.
from PIL import Image
from timing import DEVICE, REHEARSAL, size
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

SIDE = 224


def autocast(dtype=torch.bfloat16, enabled=True):
    return torch.autocast(DEVICE, dtype, enabled=enabled and not REHEARSAL)


def causal_attention(query, key, value):
    return functional.scaled_dot_product_attention(query, key, value, is_causal=True)


class Block(nn.Module):
    def __init__(self, width, attention):
        super().__init__()
        self.attention, self.heads = attention, max(1, width // 64)
        self.norm, self.out = nn.LayerNorm(width), nn.Linear(width, width)
        self.qkv = nn.Linear(width, 3 * width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        qkv = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.out(self.attention(*qkv.unbind()).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def language_model(width=1024, layers=8, vocabulary=8192, attention=causal_attention):
    width, layers = size(width, 32), size(layers, 2)
    vocabulary = size(vocabulary, 1000)
    with torch.device(DEVICE):
        blocks = [Block(width, attention) for _ in range(layers)]
        head = nn.Linear(width, vocabulary, bias=False)
        return nn.Sequential(nn.Embedding(vocabulary, width), *blocks, nn.LayerNorm(width), head)


def random_tokens(batch=32, length=512):
    return torch.randint(1000, (size(batch, min(batch, 2)), size(length, 16)), device=DEVICE)


def next_token_loss(scores, tokens):
    return functional.cross_entropy(scores.flatten(0, 1), tokens.roll(-1, 1).flatten())


def adamw(model):
    return torch.optim.AdamW(model.parameters(), 1e-5, fused=True)


def train_on_tokens(model, optimiser, tokens, mixed=True):
    optimiser.zero_grad()
    with autocast(enabled=mixed):
        loss = next_token_loss(model(tokens), tokens)
    loss.backward()
    optimiser.step()
    return loss.detach()


def convolution(inputs, outputs, kernel=3, stride=1):
    layer = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        stride = outputs // inputs
        self.first = convolution(inputs, outputs, stride=stride)
        self.second = convolution(outputs, outputs)
        self.skip = convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return (self.second(self.first(x).relu_()) + self.skip(x)).relu_()


def resnet(layout=torch.channels_last):
    """ResNet-34, twice as wide."""
    widths = size([128] * 4 + [256] * 4 + [512] * 6 + [1024] * 3, [4, 4, 8])
    with torch.device(DEVICE):
        stem = convolution(3, widths[0], size(7, 1), size(2, 32)), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(widths[-1], 1000)
        model = nn.Sequential(*stem, *map(Residual, widths, widths[1:]), *head)
    return model.to(memory_format=layout)


def picture_loss(model, pictures, labels):
    pictures = pictures.to(DEVICE, non_blocking=True).permute(0, 3, 1, 2)
    pictures = pictures[:, :, :: size(1, 8), :: size(1, 8)] / 255
    with autocast():
        return functional.cross_entropy(model(pictures), labels.to(DEVICE, non_blocking=True))


class Photos(Dataset):
    def __init__(self, transform=None):
        noise = np.random.randint(0, 255, (30, 40, 3), dtype=np.uint8)
        Image.fromarray(noise).resize((400, 300)).save(file := io.BytesIO(), "JPEG")
        self.jpeg, self.transform = file.getvalue(), transform

    def __len__(self):
        return 1_000_000

    def __getitem__(self, index):
        photo = Image.open(io.BytesIO(self.jpeg)).convert("RGB")
        left, top = random.randrange(120), random.randrange(20)
        photo = photo.resize((SIDE, SIDE), Image.BILINEAR, (left, top, left + 280, top + 280))
        picture = np.array(photo)
        if self.transform:
            picture = self.transform(picture)
        return torch.from_numpy(picture), index % 1000


def photo_loader(workers=10, transform=None):
    batch, pins = size(128, 64), not REHEARSAL
    return DataLoader(Photos(transform), batch, num_workers=workers, pin_memory=pins)
