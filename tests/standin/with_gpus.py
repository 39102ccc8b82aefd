#!/usr/bin/env python3
"""Runs a command as if the machine had H100s. See README.md beside this file."""

import argparse
import hashlib
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
CAPTURE = HERE.parent / "captures" / "h100"
FAULTS = [
    "lost",
    "hang",
    "cold",
    "xid",
    "xid-fatal",
    "remap",
    "links",
    "denied",
    "mismatch",
    "consumer",
    "unified",
    "wsl",
    "container",
    "mig",
    "old-driver",
    "beat",
    "power-spike",
    "gpm-zero",
    "gpm-over",
    "blackwell",
]
COLUMNS = [
    "util_gpu",
    "util_memory",
    "memory_used",
    "power_mw",
    "temperature",
    "clock_sm",
    "clock_memory",
    "clock_event_reasons",
]


def build(rows: list[dict]) -> Path:
    """Compile the library once per source and capture; return its folder."""
    parts = (([row[column] for column in COLUMNS], list(row["gpm"].values())) for row in rows)
    lines = (f"{{{str(classic)[1:-1]}, {{{str(gpm)[1:-1]}}}}}" for classic, gpm in parts)
    header = "static const Row TRACE[] = {\n" + ",\n".join(lines) + "};\n"
    source = (HERE / "nvml.c").read_bytes() + (HERE / "simulated.h").read_bytes()
    digest = hashlib.sha256(source + header.encode()).hexdigest()[:12]
    folder = Path(tempfile.gettempdir()) / f"nvml-standin-{os.getuid()}-{digest}"
    if not (folder / "libnvidia-ml.so.1").exists():
        folder.mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as work:
            Path(work, "trace.h").write_text(header)
            built = Path(work, "built.so")
            compile_ = ["cc", "-O2", "-shared", "-fPIC", "-I", work, HERE / "nvml.c", "-o", built]
            subprocess.run(compile_, check=True)
            built.replace(folder / "libnvidia-ml.so.1")
    return folder


def main() -> None:
    rows = [json.loads(line) for line in (CAPTURE / "trace.jsonl").read_text().splitlines()]
    phases = {p["phase"]: p for p in json.loads((CAPTURE / "phases.json").read_text())}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, default=1, choices=range(17), metavar="0..16")
    parser.add_argument("--hold", choices=phases, help="answer with one fixed row of this phase")
    parser.add_argument("--hold-gpu", action="append", default=[], help="PHASE@GPU")
    parser.add_argument("--fault", choices=FAULTS, default="")
    parser.add_argument("--pid", action="append", help="PID, or PID@GPU (default: the caller)")
    parser.add_argument("--pid-file", default="", help="more of them, read at every call")
    parser.add_argument("--free", type=int, action="append", default=[], help="an empty GPU")
    parser.add_argument("--simulate", metavar="FILE", help="report what jobs do through gpu.py")
    parser.add_argument("command", nargs="+")
    args = parser.parse_args()

    def middle_row(phase: str) -> int:
        middle = (phases[phase]["start"] + phases[phase]["end"]) / 2
        return next(i for i, row in enumerate(rows) if row["time"] >= middle)

    first_phase = next(i for i, row in enumerate(rows) if row["time"] >= phases["idle"]["start"])
    own_rows = {int(gpu): middle_row(it) for it, gpu in (word.split("@") for word in args.hold_gpu)}
    search_path = [str(build(rows)), os.environ.get("LD_LIBRARY_PATH")]
    os.environ.update(
        LD_LIBRARY_PATH=":".join(filter(None, search_path)),
        STANDIN_GPUS=str(args.gpus),
        STANDIN_ROW=str(middle_row(args.hold) if args.hold else -1),
        STANDIN_OWN_ROWS=" ".join(str(own_rows.get(gpu, 0)) for gpu in range(16)),
        STANDIN_IDLE_ROW=str(middle_row("idle")),
        STANDIN_BUSY_ROW=str(middle_row("bf16-matmul")),
        STANDIN_FREE=str(sum(1 << gpu for gpu in set(args.free))),
        STANDIN_FAULT=args.fault,
        STANDIN_START=str(time.monotonic()),
        STANDIN_EPOCH=str(time.monotonic() - first_phase * 0.25),
        STANDIN_PIDS=" ".join(args.pid or ([] if args.pid_file else [str(os.getppid())])),
        STANDIN_PID_FILE=args.pid_file and str(Path(args.pid_file).resolve()),
    )
    if args.simulate:
        os.environ.update(
            STANDIN_SIMULATE=str(Path(args.simulate).resolve()),
            STANDIN_PHASES=json.dumps({phase: middle_row(phase) for phase in phases}),
            GPUTUI_PROCFS="/proc",  # In a container, gputui would doubt PIDs that have no GPU open.
        )
    os.execvp(args.command[0], args.command)


if __name__ == "__main__":
    main()
