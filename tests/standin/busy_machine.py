#!/usr/bin/env python3
"""Runs a command on the stand-in driver, with real process trees on its GPUs. See README.md."""

import argparse
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROLES = "pretrain", "pretrain", "finetune", "notebook", "free", "free", "server", "free"
PHASES = {
    "pretrain": "bf16-matmul",
    "finetune": "cpu-starved",
    "notebook": "idle",
    "server": "memory-copy",
}
COMMANDS = {
    "pretrain": "torchrun --nproc-per-node {count} pretrain.py --config 8b.yaml --workers 2",
    "finetune": "finetune.py --workers 2 --hf-token hf_notARealTokenButLongEnough1",
    "notebook": "-m ipykernel_launcher -f kernel-1.json",
    "server": "serve.py --port 8000",
}
PROGRAM = """
import os, sys, time
rank, gpus = int(os.environ.get("RANK", 0)), os.environ["GPUS"].split()
data, duty = bytearray(b"x" * (24 << 20)), float(os.environ["DUTY"])
workers = int(sys.argv[sys.argv.index("--workers") + 1]) if "--workers" in sys.argv else 0
if all(os.fork() for _ in range(workers)):
    places = gpus[rank : rank + 1] if "RANK" in os.environ else gpus
    os.write(1, (" ".join(f"{os.getpid()}@{gpu}" for gpu in places) + "\\n").encode())
elif os.path.exists("/proc/self/comm"):
    with open("/proc/self/comm", "w") as name:
        name.write("pt_data_worker")
while True:
    end = time.process_time() + duty / 5
    while time.process_time() < end:
        pass
    time.sleep((1 - duty) / 5)
"""
LAUNCHER = """
import os, subprocess, sys
ranks = [
    subprocess.Popen([sys.executable, *sys.argv[3:]], env=os.environ | {"RANK": str(rank)})
    for rank in range(int(sys.argv[2]))
]
for rank in ranks:
    rank.wait()
"""


@contextmanager
def launched(role, gpus, folder, duty=0.02):
    """Gives the words for `--pid`. Each process uses the share `duty` of a core."""
    for name in ("pretrain.py", "finetune.py", "serve.py", "ipykernel_launcher.py"):
        Path(folder, name).write_text(PROGRAM)
    Path(folder, "torchrun").write_text(LAUNCHER)
    variables = {"GPUS": " ".join(map(str, gpus)), "DUTY": str(duty * (role != "notebook"))}
    command = f"{shlex.quote(sys.executable)} {COMMANDS[role].format(count=len(gpus))}"
    # As if typed into a shell, which ends its whole process group when its input does.
    with subprocess.Popen(
        ["sh"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=folder,
        env={"PATH": os.defpath, "WANDB_API_KEY": "not-a-real-key", **variables},
        start_new_session=True,
    ) as shell:
        print(f"trap 'kill 0' EXIT; {command} &", file=shell.stdin, flush=True)
        lines = len(gpus) if role == "pretrain" else 1
        yield [word for _ in range(lines) for word in shell.stdout.readline().split()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, default=8, choices=range(1, 17), metavar="1..16")
    parser.add_argument("--fault", help="as with_gpus.py takes it; most hit the last GPU")
    parser.add_argument("--duty", type=float, default=0.02, help="of a core, for each process")
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()
    roles = [ROLES[n % 8] for n in range(args.gpus)] if args.gpus > 1 else ["finetune"]
    words = ["--gpus", str(args.gpus), *(["--fault", args.fault] if args.fault else [])]
    for gpu, role in enumerate(roles):
        words += [f"--free={gpu}"] if role == "free" else [f"--hold-gpu={PHASES[role]}@{gpu}"]
    signal.signal(signal.SIGINT, lambda *_: None)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="busy-"))
        for role in (it for it in COMMANDS if it in roles):
            gpus = [gpu for gpu, it in enumerate(roles) if it == role]
            pids = stack.enter_context(launched(role, gpus, folder, args.duty))
            words += [f"--pid={pid}" for pid in pids]
        # In a container, gputui would doubt PIDs that have no GPU open.
        variables = {"GPUTUI_PROCFS": "/proc", **os.environ}
        command = [sys.executable, HERE / "with_gpus.py", *words, "--", *args.command]
        return subprocess.call(command, env=variables)


if __name__ == "__main__":
    sys.exit(main())
