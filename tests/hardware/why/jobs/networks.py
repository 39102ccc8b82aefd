"""The models of the held-out PyTorch jobs. They are wide and shallow, so launching costs little."""

import torch
import torch._dynamo  # The first optimiser would import it, for seconds, while holding the GPU.
from timing import DEVICE, REHEARSAL, size
from torch import nn
from torch.nn import functional


def mixed_precision():
    return torch.autocast(DEVICE, torch.bfloat16, enabled=not REHEARSAL)


class FeedForward(nn.Sequential):
    def __init__(self, width):
        up, down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        super().__init__(nn.LayerNorm(width), up, nn.SiLU(), down)

    def forward(self, x):
        return x + super().forward(x)


def tower(inputs, outputs, width=2048, depth=4, block=FeedForward):
    width = size(width, 16)
    with torch.device(DEVICE):
        blocks = [block(width) for _ in range(depth)]
        return nn.Sequential(nn.Linear(inputs, width), *blocks, nn.Linear(width, outputs))


def encoder(stem, inputs, outputs, width=1536, depth=4):
    """Its stem is `nn.Embedding` for tokens, or `nn.Linear` for frames."""
    heads, width = size(width // 128, 1), size(width, 8)
    options = {"dropout": 0.0, "batch_first": True, "norm_first": True}
    with torch.device(DEVICE):
        layers = [
            nn.TransformerEncoderLayer(width, heads, 4 * width, **options)
            for _ in range(size(depth, 1))
        ]
        return nn.Sequential(stem(inputs, width), *layers, nn.Linear(width, outputs))


def dilated_network(outputs):
    """Gives `outputs` numbers for each patch of 4 by 4 pixels."""
    width = size(512, 4)
    with torch.device(DEVICE):
        layers = [nn.Conv2d(3, width, 4, 4)]
        for gap in size((1, 1, 2, 2, 1, 1), (1,)):
            layers.append(nn.Conv2d(width, width, 3, padding=gap, dilation=gap, bias=False))
            layers += nn.BatchNorm2d(width), nn.ReLU(inplace=True)
        model = nn.Sequential(*layers, nn.Conv2d(width, outputs, 1))
    return model.to(memory_format=torch.channels_last)


def table(rows, features, classes):
    """Random rows and their labels, on the device."""
    rows = size(rows, min(rows, 4096))
    return torch.randn(rows, features, device=DEVICE), torch.randint(
        classes, (rows,), device=DEVICE
    )


class Learner:
    def __init__(self, model):
        self.model = model
        self.optimiser = torch.optim.AdamW(model.parameters(), 1e-5, fused=True)

    def loss(self, inputs, labels, reduction="mean"):
        with mixed_precision():
            scores = self.model(inputs).flatten(0, -2)
            return functional.cross_entropy(scores, labels.flatten(), reduction=reduction)

    def descend(self, loss):
        loss.backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        return loss.detach()

    def learn(self, inputs, labels):
        return self.descend(self.loss(inputs, labels))
