"""Nine PyTorch phases, each with a known bottleneck: `python workload.py phases.json SECONDS`."""

import json
import sys
import time
from pathlib import Path

import torch

bf16 = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
fp32 = torch.randn(4096, 4096, device="cuda")
source = torch.randn(1 << 29, device="cuda")
target = torch.empty_like(source)
pinned = torch.randn(1 << 27).pin_memory()
small = torch.randn(256, device="cuda")
leaked = []


def starved():
    start = time.time()
    while time.time() - start < 0.06:
        sum(range(1000))
    for _ in range(10):
        bf16 @ bf16


def tiny():
    for _ in range(500):
        small.add_(1)


def leak():
    leaked.append(torch.ones(1 << 27, device="cuda"))
    bf16 @ bf16
    time.sleep(0.2)


PHASES = {
    "idle": lambda: time.sleep(0.1),
    "one-thread-spin": lambda: torch.cuda._sleep(100_000_000),
    "bf16-matmul": lambda: [bf16 @ bf16 for _ in range(40)],
    "fp32-matmul": lambda: [fp32 @ fp32 for _ in range(20)],
    "memory-copy": lambda: [torch.add(source, 1, out=target) for _ in range(40)],
    "cpu-starved": starved,
    "host-to-device": lambda: target[: 1 << 27].copy_(pinned, non_blocking=True),
    "tiny-kernels": tiny,
    "memory-leak": leak,
}

for step in PHASES.values():
    step()
torch.cuda.synchronize()
time.sleep(2)
log = []
for name, step in PHASES.items():
    began = time.time()
    while time.time() - began < float(sys.argv[2]):
        step()
        torch.cuda.synchronize()
    log.append({"phase": name, "start": round(began, 3), "end": round(time.time(), 3)})
Path(sys.argv[1]).write_text(json.dumps(log, indent=1))
