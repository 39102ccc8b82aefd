"""How many kernels a second a recording takes in, and what that costs the sampler.

    python -m tests.benchmarks.tracing_rate [KERNELS_A_SECOND [SECONDS]]

The kernels come from the tests' fake driver, through the real tracer and `gputui record`.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from gputui.tracing.injection import SOURCES
from tests.support.shared import GPUTUI, REPOSITORY
from tests.tracing.running import cuda_program

_PROGRAM = """
cuda.cuInit(0)
began = time.monotonic()
for step in range({steps}):
    for kind in range(50):
        launch(f"kernel_{{kind}}", {each}, duration=1000 + step)
    time.sleep(max(0, began + (step + 1) / 50 - time.monotonic()))
print(flush=True), input()"""


def main(rate=400_000, seconds=20):
    with tempfile.TemporaryDirectory() as folder:
        driver, path = Path(folder, "libcuda.so.1"), Path(folder, "run.gpd")
        source = REPOSITORY / "tests/tracing/fake_cuda.c"
        flags = "-O2", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", f"-I{SOURCES}"
        subprocess.run(["cc", *flags, source, "-ldl", "-o", driver], check=True)
        program = cuda_program(_PROGRAM.format(steps=seconds * 50, each=rate // 2500))
        with subprocess.Popen(
            [GPUTUI, "record", "-o", path, "--kernels", "--", *program],
            env={**os.environ, "LD_LIBRARY_PATH": folder, "GPUTUI_CUPTI": str(driver)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as job:
            job.stdout.readline()
            children = psutil.Process(job.pid).children()
            sampler = next(it for it in children if "gputui.sampling" in it.cmdline()[-1])
            cpu_s, resident = sum(sampler.cpu_times()[:2]), sampler.memory_info().rss
            job.communicate(b"\n")
        kernels = rate * seconds
        print(f"sampler: {cpu_s / kernels * 1e6:.2f} us of CPU a kernel, {resident >> 20} MiB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
