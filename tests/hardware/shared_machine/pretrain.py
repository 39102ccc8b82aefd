"""A healthy job: a transformer trained in bf16 on made-up tokens."""

import argparse
import time

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--layers", type=int, default=16)
parser.add_argument("--seconds", type=float, default=45)
args = parser.parse_args()

with torch.device("cuda"):
    layer = nn.TransformerEncoderLayer(2048, 16, 8192, 0.0, batch_first=True, norm_first=True)
    blocks = nn.TransformerEncoder(layer, args.layers, enable_nested_tensor=False)
    model = nn.Sequential(nn.Embedding(32_768, 2048), blocks, nn.Linear(2048, 32_768)).bfloat16()
    tokens = torch.randint(32_768, (16, 1025))
optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
end = time.monotonic() + args.seconds
while time.monotonic() < end:
    scores = model(tokens[:, :-1]).flatten(0, 1)
    nn.functional.cross_entropy(scores, tokens[:, 1:].flatten()).backward()
    optimiser.step()
    optimiser.zero_grad()
