"""Trains for 4 s, and then ends as its argument says: clean, memory, or wait (to be killed)."""

import os
import sys
import time

if "STANDIN_PHASES" in os.environ:
    sys.path.append(os.path.join(os.path.dirname(__file__), "..", "standin"))  # noqa: PTH118, PTH120
    import gpu

    gpu.set_device(0)
    kept = [gpu.allocate(500)]

    def step():
        gpu.launch(0.05, gpu.BF16)
        gpu.synchronize()

    def leak():
        if len(kept) > 79:
            raise RuntimeError("CUDA out of memory.")
        kept.append(gpu.allocate(1000))

else:
    import torch

    matrix, kept = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16), []

    def step():
        for _ in range(20):
            matrix @ matrix
        torch.cuda.synchronize()

    def leak():
        kept.append(torch.empty(2**30, device="cuda", dtype=torch.uint8))


step()
print("working", flush=True)
start = time.monotonic()
while time.monotonic() - start < (60 if sys.argv[1] == "wait" else 4):
    step()
while sys.argv[1] == "memory":
    leak()
    step()
