"""CPU time and peak memory of `gputui kernels` on large files of other profilers.

python -m tests.benchmarks.profiles
"""

import gzip
import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.importers.profilers.files import ROCPROF_KERNELS, captured
from tests.support.shared import GPUTUI


def torch_trace(file):
    """Our own capture, again and again."""
    text = captured("torch-trace.json")
    head, opening, rest = text.partition('"traceEvents": [')
    events = rest[: rest.rindex("]")]
    file.write(head + opening + events)
    for _ in range(repeats := 10_000):
        file.write("," + events)
    file.write("]}")
    return f"{len(json.loads(text)['traceEvents']) * repeats:,} events"


def rocprof_trace(file):
    file.write(ROCPROF_KERNELS.splitlines(True)[0])
    for n in range(rows := 1_000_000):
        name, start = f"void kernel<{n % 40}>({'float const*, ' * 8}int)", 10**15 + n * 5000
        file.write(f'"KERNEL_DISPATCH","Agent 4",1,{n},11,"{name}",{start},{start + 4000}')
        file.write(",64,1,1,1024,4,1\n")
    return f"{rows:,} kernels"


def ncu_page(name, heading_rows):
    def write(file):
        lines = captured(name).splitlines(True)
        file.writelines(lines[:heading_rows])
        for n in range(1, 1430):
            file.writelines(f'"{n}{line[1:]}' for line in lines[heading_rows:])
        return f"{7 * n:,} launches"

    return write


FILES = {
    "torch.json.gz": torch_trace,
    "rocprof.csv": rocprof_trace,
    "ncu-raw.csv": ncu_page("ncu-raw.csv", 2),
    "ncu-details.csv": ncu_page("ncu-details.csv", 1),
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, write in FILES.items():
            path = Path(folder, name)
            with gzip.open(path, "wt", 1) if name.endswith(".gz") else path.open("w") as file:
                content = write(file)
                size = file.tell()
            child = subprocess.Popen([GPUTUI, "kernels", path], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            assert status == 0
            seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000
            print(f"{name}: {content}, {size / 1e6:.0f} MB: {seconds:.1f} s, {peak:.0f} MB")
            path.unlink()
