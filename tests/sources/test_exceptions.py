import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from gputui.sources.exceptions import VARIABLE, ExceptionLog, blames_a_kill
from gputui.startup import with_hook

LIBRARY = "/env/lib/python3.12/site-packages/torch/nn.py"
FROM_LOADER = f"""Caught KeyError in DataLoader worker process 0.
Original Traceback (most recent call last):
  File "/src/data.py", line 5, in __getitem__
    return row["label"]
           ~~~^^^^^^^^^
  File "{LIBRARY}", line 9, in get
KeyError: 'label'
"""


@pytest.fixture
def log():
    with closing(ExceptionLog()) as log:
        yield log


def leave(log, pid, kind, message="", *, rank="", ago=0):
    frames = [("/src/train.py", 3, "main", "model(x)"), (LIBRARY, 9, "forward", "return f(x)")]
    word = {"pid": pid, "time": time.time() - ago, "rank": rank, "type": kind, "message": message}
    with Path(log.variables[VARIABLE]).open("a") as file:
        print(ascii(word | {"frames": frames}), file=file)


def run(log, script, text):
    script.write_text(text)
    outcomes = []
    for environment in os.environ, with_hook({**os.environ, **log.variables, "RANK": "3"}):
        job = subprocess.Popen([sys.executable, script], env=environment, stderr=subprocess.PIPE)
        outcomes.append((job.communicate()[1], job.returncode))
    assert outcomes[0] == outcomes[1]
    return job.returncode, log.fatal(job.pid, job.returncode)


def test_the_job_keeps_its_stderr_and_hook_and_its_secrets_are_masked(log, tmp_path):
    text = "import json, sys\nsys.excepthook = lambda *_: print('mine', file=sys.stderr)\n"
    text += "def load():\n    raise OSError('no entry with token=hunter2\\nmore')\n"
    text += "json.loads('{}', object_hook=lambda _: load())\n"
    status, found = run(log, tmp_path / "train.py", text)
    assert (status, found.type, found.rank) == (1, "OSError", 3)
    assert found.place == f"{tmp_path}/train.py:4 in load"
    assert found.message == "no entry with token=***"
    assert found.source.startswith("raise OSError('no entry with token=***")


def test_a_job_still_dies_of_ctrl_c(log, tmp_path):
    status, found = run(log, tmp_path / "train.py", "raise KeyboardInterrupt")
    assert (status, found.type) == (-signal.SIGINT, "KeyboardInterrupt")


def test_under_a_launcher_it_is_that_of_the_first_rank_to_fail(log):
    leave(log, 11, "ValueError", rank="0", ago=600)
    leave(log, 12, "torch.OutOfMemoryError", "CUDA out of memory. Tried", rank="5", ago=31)
    leave(log, 13, "torch.distributed.DistBackendError", "NCCL error", rank="0", ago=30)
    leave(log, 10, "torch.distributed.elastic.multiprocessing.errors.ChildFailedError")
    found = log.fatal(10, 1)
    assert (found.rank, found.out_of, found.place) == (5, "gpu", "/src/train.py:3 in main")
    assert log.fatal(10, 0) is None


def test_a_helper_that_failed_does_not_explain_a_signal(log):
    leave(log, 11, "ModuleNotFoundError")
    leave(log, 12, "ValueError")
    assert (log.fatal(10, 1).type, log.fatal(10, -9)) == ("ValueError", None)


def test_a_worker_s_traceback_is_followed(log):
    leave(log, 10, "KeyError", FROM_LOADER)
    found = log.fatal(10, 1)
    assert (found.place, found.message) == ("/src/data.py:5 in __getitem__", "'label'")
    assert found.source == 'return row["label"]'


@pytest.mark.parametrize(
    ("kind", "message", "out_of"),
    [
        ("RuntimeError", "CUDA error: out of memory", "gpu"),
        ("jax.errors.JaxRuntimeError", "RESOURCE_EXHAUSTED: Out of memory while trying", "gpu"),
        ("cupy.cuda.memory.OutOfMemoryError", "Out of memory allocating 8 bytes", "gpu"),
        ("numpy._core._exceptions._ArrayMemoryError", "Unable to allocate 7 TiB", "ram"),
        ("RuntimeError", "DefaultCPUAllocator: can't allocate memory: you tried", "ram"),
        ("RuntimeError", "CUDA error: an illegal memory access was encountered", None),
    ],
)
def test_it_says_what_ran_out(log, kind, message, out_of):
    leave(log, 10, kind, message)
    assert log.fatal(10, 1).out_of == out_of


def test_a_rank_that_was_killed_comes_before_those_that_then_lost_it(log):
    leave(log, 12, "RuntimeError", "Connection closed by peer", rank="0", ago=1)
    table = "====\nFailures:\n  rank      : 0 (local_rank: 0)\n  exitcode  : 1 (pid: 12)\n"
    table += "Root Cause (first observed failure):\n  rank      : 1\n  exitcode  : -9 (pid: 13)"
    leave(log, 10, "torch.distributed.elastic.multiprocessing.errors.ChildFailedError", table)
    found = log.fatal(10, 1)
    assert (found.message, found.place) == ("rank 1 was killed by SIGKILL", None)
    assert blames_a_kill(found)
