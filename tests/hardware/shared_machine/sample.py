"""A hollow load: a recurrent network steps through one sequence, on few of the SMs."""

import argparse
import time

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--seconds", type=float, default=20)
args = parser.parse_args()

cell, state = torch.nn.Linear(256, 256).cuda(), torch.randn(1, 256, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.no_grad():
    cell(state)
    with torch.cuda.graph(graph):
        for _ in range(2000):
            state = cell(state).tanh()
end = time.monotonic() + args.seconds
while time.monotonic() < end:
    graph.replay()
    torch.cuda.synchronize()
