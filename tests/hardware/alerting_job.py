"""The jobs of check_health.py: alerting_job.py NAME ALERTS_FILE [simulated]."""

import os
import sys
import tempfile
import threading
import time
import zlib
from pathlib import Path

NAME, TOLD, SIMULATED = sys.argv[1], Path(sys.argv[2]), "simulated" in sys.argv[3:]

if SIMULATED:
    sys.path.append(str(Path(__file__).parents[1] / "standin"))
    import gpu

    gpu.set_device(0)
    gpu.allocate(4000)
    held = [4000]

    def step(*, learns):
        gpu.launch(0.02 if learns else 0.005, gpu.BF16)
        gpu.synchronize()

    def spin():
        gpu.launch(25, gpu.SPIN)
        gpu.synchronize()

    def leak():
        held.append(2048)
        if sum(held) > 80_000:
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        gpu.allocate(2048)

    def save(file):
        file.write(os.urandom(1 << 20))

else:
    import torch

    model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096) for _ in range(8))).cuda().bfloat16()
    optimiser = torch.optim.SGD(model.parameters(), lr=1e-4)
    batch, held = torch.randn(8192, 4096, device="cuda", dtype=torch.bfloat16), []

    def step(*, learns):
        with torch.set_grad_enabled(learns):
            loss = model(batch).square().mean()
        if learns:
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        loss.item()

    def spin():
        torch.cuda._sleep(200 * 10**9)  # One thread, as a collective that waits for a peer.
        torch.cuda.synchronize()

    def leak():
        held.append(torch.empty(2 << 30, dtype=torch.uint8, device="cuda"))

    def save(file):
        torch.save(model.state_dict(), file)


def repeat(seconds, work):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        work()


def train(seconds):
    repeat(seconds, lambda: step(learns=True))


def end_once_told():
    while not (TOLD.exists() and TOLD.stat().st_size):
        time.sleep(0.2)
    time.sleep(4)  # Time for a second alert, which must not come.
    os._exit(0)


def hung():
    threading.Thread(target=end_once_told, daemon=True).start()
    train(6)
    spin()


def out_of_memory():
    train(2)
    while True:
        leak()
        train(0.1)


def healthy():
    train(5)
    with tempfile.TemporaryFile() as file:
        save(file)
        file.seek(0)
        data = file.read(1 << 20)
    repeat(15, lambda: zlib.compress(data))  # A slow checkpoint: the GPU idles.
    train(2)
    repeat(5, lambda: (step(learns=False), time.sleep(0.2)))  # An evaluation that waits for data.
    train(1)


globals()[NAME]()
