"""Do both callbacks work on a real GPU, and does `gputui.log` take its tensors without waiting?

    python tests/hardware/check_callbacks.py FOLDER [--rehearse]

It needs torch, lightning, transformers and accelerate, and uses GPU 0 for well under a minute. To
rehearse it on the CPU, put `tests/standin/with_gpus.py --hold bf16-matmul --` before it.
"""

import os
import sys
import time
import traceback
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
sys.path.insert(0, str(Path(__file__).parents[1] / "callbacks"))

import torch
import training
from training import EPOCHS, LENGTH, ROWS

import gputui

FOLDER, ON_GPU = Path(sys.argv[1]), "--rehearse" not in sys.argv
misses = []


def check(what, found, is_right):
    print(f"{'ok  ' if is_right else 'MISS'} {what}: {found}", flush=True)
    if not is_right:
        misses.append(what)


def listening_logger(name, heard):
    """Where TensorBoard is not installed."""

    def hear(values):
        for key, value in values.items():
            heard[key].append(value)

    if name == "lightning":
        from lightning.pytorch.loggers import CSVLogger

        methods = {"log_metrics": lambda _, metrics, step=None: hear(metrics)}
        return type("Listener", (CSVLogger,), methods)(FOLDER / name)
    from transformers.integrations import TensorBoardCallback

    methods = dict.fromkeys(("__init__", "on_train_begin", "on_train_end"), lambda *_, **__: None)
    methods["on_log"] = lambda *_, logs, **__: hear(logs)
    return type("Listener", (TensorBoardCallback,), methods)()


def callback(name):
    folder, heard = str(FOLDER / name), defaultdict(list)
    logger = None if find_spec("tensorboard") else listening_logger(name, heard)
    with gputui.record(FOLDER / f"{name}.gpd", interval=0.25, force=True) as run:
        getattr(training, f"with_{name}")(folder, ON_GPU, 1, logger)
    heard = heard if logger else defaultdict(list, training.from_tensorboard(folder))
    print(run.report(), "\nThe logger was", "a listener" if logger else "TensorBoard")
    names, report = [label.name for label in run.labels], run.report("train")
    check(f"{name}: labels", names, names == ["train", "eval", "checkpoint"] * EPOCHS)
    tokens, losses = report.throughput["tokens"], run.points("loss")[1]
    check(f"{name}: tokens", tokens, tokens.total == EPOCHS * ROWS * LENGTH and tokens.per_joule)
    wanted = EPOCHS * (11 if name == "lightning" else 6)
    check(f"{name}: losses", losses.round(3), len(losses) == wanted and losses.min() > 0)
    sms, energy = heard["gpu/sm_active_pct"], max(heard["gpu/energy_wh"], default=0)
    check(f"{name}: SM activity in the logger", sms, max(sms, default=0) > 30)
    recorded = run.report().energy_wh
    is_right = 0.7 * report.energy_wh < energy < 1.2 * recorded
    check(
        f"{name}: Wh in the logger, `train` and the file",
        (energy, report.energy_wh, recorded),
        is_right,
    )
    verdicts = [it for it in heard if it.startswith("gpu/verdict/")]
    check(f"{name}: verdicts in the logger", verdicts, set(verdicts) - {"gpu/verdict/idle"})


def behind_a_queue(name, work, wait):
    """`work` queues about half a second on the GPU, and gives the scalar that it ends in."""
    with gputui.record(FOLDER / f"{name}.gpd", force=True) as run:
        gputui.log(warm=work())
        wait(work())
        gputui.log(warm=0.0)
        value, before = work(), time.perf_counter()
        gputui.log(value=value)
        logged = time.perf_counter()
        wait(value)
        waited = time.perf_counter() - logged
    text = f"{1e6 * (logged - before):.0f} us, with {1e3 * waited:.0f} ms still queued"
    check(f"{name}: log took", text, logged - before < waited / 10 or not ON_GPU)
    found = run.points("value")[1].tolist()
    check(f"{name}: the value", found, found == [float(value)] == [8192])


def tensors():
    ones = torch.ones((8192, 8192 if ON_GPU else 1), device="cuda" if ON_GPU else "cpu")

    def work():
        for _ in range(25 if ON_GPU else 1):
            product = ones.T @ ones
        return product[0, 0]

    behind_a_queue("torch", work, float)


def arrays():
    import jax

    ones = jax.numpy.ones((8192, 8192 if ON_GPU else 1))

    def work():
        for _ in range(12 if ON_GPU else 1):  # JAX makes the host wait behind many more.
            product = jax.numpy.matmul(ones.T, ones, precision="highest")
        return product[0, 0]

    behind_a_queue("jax", work, float)


FOLDER.mkdir(parents=True, exist_ok=True)
parts = [(callback, "lightning"), (callback, "transformers"), (tensors,)]
for part, *arguments in parts + [(arrays,)] * bool(find_spec("jax")):
    try:
        part(*arguments)
    except Exception:
        check(part.__name__, traceback.format_exc(), False)
print(f"{len(misses)} missed: {misses}")
sys.exit(bool(misses))
