"""Starts a sampler process, which then waits for its options. Light enough to come before all."""

import os
import subprocess
import sys

from gputui.native.processes import DETACHED, own_python

USERS_PYTHONPATH = "GPUTUI_USERS_PYTHONPATH"
"""The variable that keeps the user's own, while the sampler process starts with ours."""
# The working folder is taken off the path, so that a user's own queue.py or json.py stays out.
# asyncio does without `ssl`, which would cost megabytes. Imports leave no garbage to search for.
_PREPARE = "import gc, sys; gc.disable(); del sys.path[0]; sys.modules['ssl'] = None"
_started_early: list[subprocess.Popen[bytes]] = []


def start_early() -> None:
    """For the next `launch`. Its imports then run beside those of the command line."""
    _started_early.append(launch())


def launch(*, for_hosts: bool = False) -> subprocess.Popen[bytes]:
    if _started_early and not for_hosts:
        return _started_early.pop()
    search_path = os.pathsep.join(entry for entry in sys.path[1:] if entry)
    package_folder = __file__.rsplit(os.sep, 3)[0]
    paths = {
        "PYTHONPATH": search_path + os.pathsep + package_folder,
        USERS_PYTHONPATH: os.environ.get("PYTHONPATH", ""),
    }
    python, variables = own_python()
    module = "gputui.hosts.group" if for_hosts else "gputui.sampling.process"
    return subprocess.Popen(
        [python, "-c", f"{_PREPARE}; from {module} import main; main()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        env={**os.environ, **paths, **variables, "OPENBLAS_NUM_THREADS": "1"},
        **DETACHED,
    )
