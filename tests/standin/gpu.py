"""The simulated GPU, for a job under `with_gpus.py --simulate`. See README.md beside this file.

These are C functions, as a framework's are: they release the GIL and leave no frame on the stack.
"""

import ctypes
import json
import os

_driver = ctypes.CDLL("libnvidia-ml.so.1")
_rows = json.loads(os.environ["STANDIN_PHASES"])

BF16, FP32, MEMORY = _rows["bf16-matmul"], _rows["fp32-matmul"], _rows["memory-copy"]
SPIN, TINY, COPY = _rows["one-thread-spin"], _rows["tiny-kernels"], _rows["host-to-device"]


def _function(name, *arguments):
    return ctypes.CFUNCTYPE(None, *arguments)((name, _driver))


set_device = _function("standinOpen", ctypes.c_int)
"""Comes first, and lists the process on that GPU."""
allocate = _function("standinAllocate", ctypes.c_double)
"""MiB; less than 0 frees."""
launch = _function("standinLaunch", ctypes.c_double, ctypes.c_uint)
"""Seconds, and the sort of work. It returns at once, unless 1,024 kernels are waiting."""
synchronize = _function("standinSynchronize")
