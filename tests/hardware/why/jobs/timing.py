"""Runs one job of the calling script: SCRIPT NAME SECONDS [fixed].

The line that a user must change ends in `# cause`. The truth is the measured speed-up of the twin.
With SUITE_GATE, the job leaves the GPU alone until that file exists, and ends when it is removed.
On the simulated GPU it is a rehearsal: the job is tiny, and runs on the CPU.
"""

import json
import os
import sys
import time
from pathlib import Path

NAME, SECONDS, FIXED = sys.argv[1], float(sys.argv[2]), sys.argv[3:] == ["fixed"]
REHEARSAL = "STANDIN_SIMULATE" in os.environ
DEVICE = "cpu" if REHEARSAL else "cuda"
GATE = os.environ.get("SUITE_GATE")
WARM_UP_S, SIMULATED_STEP_S = 0.5, 0.05

if REHEARSAL:
    sys.path.append(str(Path(__file__).parents[3] / "standin"))
    import gpu


def size(real, tiny):
    return tiny if REHEARSAL else real


def spin(seconds):
    """Launches one thread that only waits."""
    if REHEARSAL:
        gpu.launch(seconds, gpu.SPIN)
    else:
        sys.modules["torch"].cuda._sleep(int(1.9e9 * seconds))


def say(**facts):
    if os.environ.get("RANK", "0") == "0":
        print("\nsuite:", json.dumps(facts), flush=True)


class Clock:
    def __init__(self):
        self.warming, self.times = [], []

    def run(self, jobs, synchronize):
        self.synchronize = gpu.synchronize if REHEARSAL else synchronize
        say(state="ready")
        while GATE and not Path(GATE).exists():
            time.sleep(0.01)
        if REHEARSAL:
            gpu.set_device(0)
            gpu.allocate(8000)
        jobs[NAME]()

    def is_done(self, samples=1):
        """Call it after each step. The first steps warm up, and do not count."""
        if REHEARSAL:
            gpu.synchronize()
            gpu.launch(SIMULATED_STEP_S, gpu.BF16)
        if not self.times:
            self.synchronize()
            self.warming.append(time.time())
            if len(self.warming) > 2 and time.time() - self.warming[1] > WARM_UP_S:
                self.times.append(time.time())
                say(state="running", pid=os.getpid())
            return False
        self.times.append(time.time())
        if time.time() - self.times[0] < SECONDS and (not GATE or Path(GATE).exists()):
            return False
        self.synchronize()
        rate = samples * (len(self.times) - 1) / (time.time() - self.times[0])
        say(state="done", rate=rate, samples=samples, steps=self.times)
        return True


clock = Clock()
